package session

import (
	"context"
	"errors"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A Named conversation is one whose transcript pinch keeps under a key. Only
// such a one can be pinned, reset or summarised.
type Named struct {
	base
	caller request.Caller
	// isRetry says that the caller has sent this turn before.
	isRetry bool
}

func (s Sessions) namedFor(req *request.Request) *Named {
	n := &Named{base: s.newBase(req.Agent.ID, req.Caller, req.Messages), caller: req.Caller, isRetry: req.Retry}
	for _, message := range req.Messages {
		n.request = history.ExtendDigest(n.request, message)
	}
	n.addRequest = n.addMessages
	return n
}

// addMessages adds the input, after any history that seeds the session.
func (n *Named) addMessages(change *store.Change) {
	session := n.session
	for _, message := range n.earlier[min(session.Last, len(n.earlier)):] {
		n.add(change, "", message)
	}
	session.LastTurn = store.LastTurn{Request: n.request, Seq: session.Last + 1, TokensBefore: session.ContextTokens}
	n.add(change, "", n.input)
}

// enter waits for a session's lane, and loads the session.
func (s Sessions) enter(ctx context.Context, n *Named, onWait func(holderPID int)) (err error) {
	name := laneOf(n.session)
	n.leave, err = s.Lanes.EnterUnlessCrowded(ctx, name, request.MaxWaiting, func() {
		if onWait != nil {
			onWait(s.Lanes.Holder(name))
		}
	})
	if errors.Is(err, lane.ErrCrowded) {
		return request.ErrBusy
	} else if err != nil {
		return err
	}
	if err := n.load(s.Resets); err != nil {
		n.Close()
		return err
	}
	return nil
}

func (n *Named) load(resets config.Session) error {
	stored, err := n.db.Named(n.session.Agent, n.caller.Account, n.caller.SessionKey)
	if err != nil || stored == nil {
		return err
	}
	n.adopt(stored)
	// A tool's result, or a retry, belongs to the turn before it, however late it comes.
	isRepeat := n.repeatsLastTurn()
	startsTurn := !isRepeat && len(history.ResultsOf(n.input)) == 0
	if stored.Last > 0 && startsTurn && dueForReset(resets, n.channel, stored.Updated, time.Now()) {
		n.renew()
		// Nobody asked for this reset, so a conversation that is pinned to a local model stays there.
		n.session.Model, n.session.Thinking = stored.Model, stored.Thinking
		return nil
	}
	if stored.Last == 0 {
		stored.User = n.caller.User
	}
	stored.Shared = stored.Shared || stored.User != n.caller.User
	// The request's history seeds only a key's first session: a client goes on
	// resending the turns from before a reset.
	if stored.Last == 0 && !stored.AfterReset {
		return nil
	}
	n.earlier = nil
	if isRepeat {
		if err := n.repeatLastTurn(); err != nil {
			return err
		}
	}
	before := *stored
	before.Last = n.storedBefore
	n.record, err = n.db.Record(&before)
	return err
}

// repeatsLastTurn tells a retry or a regenerate from a new turn. A client that sends
// its history would have added the last answer to it. One that sends only a message
// may well say "yes" twice, so that counts only if the first got no answer.
func (n *Named) repeatsLastTurn() bool {
	last := n.session.LastTurn
	if last.Seq <= n.session.SummarySeq || last.Request != n.request {
		return false
	}
	age := time.Since(n.session.Updated)
	if len(n.earlier) > 0 || last.Unfinished {
		return age < retryWindow
	}
	return n.isRetry && age < lostAnswerWindow
}

func dueForReset(resets config.Session, channel string, lastUsed, now time.Time) bool {
	policy, specific := resets.ResetByChannel[channel]
	if !specific {
		policy = resets.Reset
	}
	boundary := time.Date(now.Year(), now.Month(), now.Day(), policy.AtHour, 0, 0, 0, now.Location())
	if boundary.After(now) {
		boundary = boundary.AddDate(0, 0, -1)
	}
	return policy.Daily && lastUsed.Before(boundary) || policy.Idle > 0 && now.Sub(lastUsed) > policy.Idle
}

// renew replaces the session with an empty one of the same key.
func (n *Named) renew() {
	if n.stored {
		n.replaces = n.session.ID
	}
	n.session, n.stored = newSession(n.session.Agent, n.caller), false
	n.session.AfterReset = true
	n.storedBefore, n.tokensBefore, n.inputStored, n.earlierToolRuns = 0, 0, false, nil
	n.earlier, n.record = nil, history.RecordOf("", nil)
}

// Replaces returns the id of the session that session.reset has just ended, or "".
func (n *Named) Replaces() string { return n.replaces }

// save writes the session's state to the disk.
func (n *Named) save() error { return n.update(n.db.Save, unchanged) }

// Claim stores a session that is new, so that it can be deleted, with what a CLI
// keeps of it, even if its first turn never ends.
func (n *Named) Claim() error {
	if n.stored {
		return nil
	}
	// On a full disk the turn is still worth answering, and its commit reports the error.
	_ = n.update(n.db.Note, unchanged)
	return nil
}

// Commit implements [Conversation].
func (n *Named) Commit(turn Turn) error {
	if turn.Answer == nil && len(turn.ToolRuns) == 0 && len(turn.Attempts) == 0 {
		return nil
	}
	return n.update(n.db.Save, func(change *store.Change) { n.grow(change, turn) })
}

// Reset ends the session, and starts an empty one that is pinned to a model unless that is "".
func (n *Named) Reset(model string) error {
	n.renew()
	return n.PinModel(model)
}

// ForgetCLISessions has each CLI start a new session, from the transcript.
func (n *Named) ForgetCLISessions() error {
	for backend, binding := range n.session.Bindings {
		binding.SessionID = ""
		n.bind(backend, binding)
	}
	return n.save()
}

// PinModel makes the session use one model alone, or for "" the agent's chain.
func (n *Named) PinModel(ref string) error {
	n.session.Model = ref
	return n.save()
}

// PinThinking sets the session's thinking level, or for "" leaves it to the agent.
func (n *Named) PinThinking(level plugin.ThinkingLevel) error {
	n.session.Thinking = level
	return n.save()
}

// Import stores a CLI's transcript as a new session under the caller's key.
func (s Sessions) Import(ctx context.Context, agent string, caller request.Caller, transcript *plugin.Transcript) (store.Session, error) {
	n := &Named{base: s.newBase(agent, caller, nil), caller: caller}
	if err := s.enter(ctx, n, nil); err != nil {
		return store.Session{}, err
	}
	defer n.Close()
	if n.session.Last > 0 {
		return store.Session{}, request.Invalid("session %q exists; choose another with --session-key", caller.SessionKey)
	}
	err := n.update(n.db.Save, func(change *store.Change) {
		n.session.Updated, change.Summary = time.Now(), transcript.Summary
		if transcript.Summary != "" {
			// The summary is the first message too, which stands for the turns that it covers.
			n.add(change, "", plugin.TextMessage(plugin.User, transcript.Summary))
			n.session.SummarySeq = 1
		}
		for _, message := range transcript.Messages {
			n.add(change, "", message)
		}
	})
	return n.Session(), err
}
