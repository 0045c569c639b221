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
	// stored says that the store has this session.
	stored bool
	// replaces is the session that this one ends when it is first saved.
	replaces string
}

func (s Sessions) named(agent string, caller request.Caller, messages []plugin.Message) *Named {
	return &Named{base: s.newBase(agent, caller, messages), caller: caller}
}

// enter waits for a session's lane, and loads the session.
func (s Sessions) enter(ctx context.Context, n *Named, onWait func()) (err error) {
	n.leave, err = s.Lanes.EnterUnlessCrowded(ctx, laneOf(n.session), request.MaxWaiting, onWait)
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
	n.session, n.stored = stored, true
	if stored.Last > 0 && dueForReset(resets, n.channel, stored.Updated, time.Now()) {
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
	if stored.Last > 0 || stored.AfterReset {
		n.earlier = nil
		n.record, err = n.db.Record(stored)
	}
	return err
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
	n.earlier, n.record = nil, history.RecordOf("", nil)
}

// Replaces returns the id of the session that session.reset has just ended, or "".
func (n *Named) Replaces() string { return n.replaces }

// save writes a change to the disk.
func (n *Named) save(change store.Change) error { return n.write(n.db.Save, change) }

func (n *Named) write(write func(store.Change) error, change store.Change) error {
	change.Session, change.Replaces = n.session, n.replaces
	err := write(change)
	if err == nil {
		n.stored, n.replaces = true, ""
	}
	return err
}

// Claim stores a session that is new, so that it can be deleted, with what a CLI
// keeps of it, even if its first turn never ends.
func (n *Named) Claim() error {
	if n.stored {
		return nil
	}
	// On a full disk the turn is still worth answering, and its commit reports the error.
	_ = n.write(n.db.Note, store.Change{})
	return nil
}

// Commit implements [Conversation]. A turn that nobody answered enters the
// transcript only if tools ran, so that the next does not run them again unknowingly.
func (n *Named) Commit(turn Turn) error {
	var answer []plugin.Message
	switch {
	case turn.Answer != nil:
		answer = withToolRuns(turn.Answer.Messages, turn.ToolRuns)
	case len(turn.ToolRuns) > 0:
		answer = []plugin.Message{history.AssistantMessage(turn.ToolRuns, "(This turn ended before an answer.)", nil)}
	case len(turn.Attempts) == 0:
		return nil
	}
	return n.save(n.grow(turn, answer))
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
	return n.save(store.Change{})
}

// PinModel makes the session use one model alone, or for "" the agent's chain.
func (n *Named) PinModel(ref string) error {
	n.session.Model = ref
	return n.save(store.Change{})
}

// PinThinking sets the session's thinking level, or for "" leaves it to the agent.
func (n *Named) PinThinking(level plugin.ThinkingLevel) error {
	n.session.Thinking = level
	return n.save(store.Change{})
}

// Import stores a CLI's transcript as a new session under the caller's key.
func (s Sessions) Import(ctx context.Context, agent string, caller request.Caller, transcript *plugin.Transcript) (store.Session, error) {
	n := s.named(agent, caller, nil)
	if err := s.enter(ctx, n, func() {}); err != nil {
		return store.Session{}, err
	}
	defer n.Close()
	if n.session.Last > 0 {
		return store.Session{}, request.Invalid("session %q exists; choose another with --session-key", caller.SessionKey)
	}
	n.session.Updated = time.Now()
	change := store.Change{Summary: transcript.Summary}
	if transcript.Summary != "" {
		// The summary is the first message too, which stands for the turns that it covers.
		n.add(&change, "", plugin.TextMessage(plugin.User, transcript.Summary))
		n.session.SummarySeq = 1
	}
	n.add(&change, "", transcript.Messages...)
	return n.Session(), n.save(change)
}
