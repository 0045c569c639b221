package session

import (
	"context"
	"slices"
	"strconv"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	// resentLife is how long a conversation that its client resends is kept after its last turn.
	resentLife = 7 * 24 * time.Hour
	// retryPatience is how long a retry waits for its first try to end, which the
	// client has only just given up. It covers the time that a CLI is given to exit.
	retryPatience = 3 * time.Second
)

// A resent conversation is one whose request holds the whole history. It is found
// in the store by a digest of its messages, and only when something needs it there.
type resent struct {
	base
	lanes *lane.Lanes
	plain bool
	// owner is a digest of the caller, with which every digest of the conversation
	// starts. So no other agent, account or user can match it.
	owner  string
	system []plugin.Part
	// heads holds the digest of the conversation up to each message of earlier, and then up to the input.
	heads []string
}

func (s Sessions) resent(req *request.Request) *resent {
	caller := []string{req.Agent.ID, req.Account, strconv.FormatBool(req.Plain)}
	if req.User != "" {
		caller = append(caller, req.User)
	}
	return &resent{base: s.newBase(req.Agent.ID, req.Caller, req.Messages), lanes: s.Lanes, plain: req.Plain, system: req.System, owner: history.Hash(caller...)}
}

// openResent looks an agent's conversation up at once, since the store may know of
// tools that ran and that the request does not show.
func (s Sessions) openResent(ctx context.Context, req *request.Request) (Conversation, error) {
	r := s.resent(req)
	if r.plain {
		return r, nil
	}
	err := r.takeUnfinished(ctx)
	if err == nil && req.Retry && !r.claimed() {
		err = r.takeAnswered()
	}
	if err == nil {
		err = r.Claim()
	}
	if err == nil {
		err = r.findToolRuns()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *resent) Past() history.Conversation {
	past := r.base.Past()
	past.Heads = r.heads
	return past
}

func (r *resent) claimed() bool { return r.leave != nil }

func (r *resent) computeDigests() {
	if r.request != "" {
		return
	}
	head := r.owner
	for _, message := range r.earlier {
		head = history.ExtendDigest(head, message)
		r.heads = append(r.heads, head)
	}
	head = history.ExtendDigest(head, r.input)
	r.heads = append(r.heads, head)
	// The same words under another system prompt may ask for something else.
	r.request = history.Hash(head, plugin.TextOf(r.system))
}

// takeAnswered takes the session in which this request has just been answered, if
// tools ran for it, since the client says that it did not get the answer.
func (r *resent) takeAnswered() error {
	places, err := r.db.MessagesByHead([]string{r.request})
	if err != nil || len(places) == 0 {
		return err
	}
	session, leave, err := tryHold(r.db, r.lanes, &store.Session{ID: places[len(places)-1].SessionID})
	if session == nil || session.LastTurn.Request != r.request || time.Since(session.Updated) > lostAnswerWindow {
		leave()
		return err
	}
	r.adopt(session)
	r.leave = leave
	return r.repeatLastTurn()
}

// takeUnfinished takes the session of an earlier try of this request, if tools ran in one.
func (r *resent) takeUnfinished(ctx context.Context) error {
	r.computeDigests()
	if r.input.Role != plugin.User {
		return nil
	}
	for deadline := time.Now().Add(retryPatience); ; {
		inUse, err := r.takeSession(r.request, retryWindow)
		switch {
		case err != nil:
			return err
		case r.claimed():
			return r.repeatLastTurn()
		case !inUse || time.Now().After(deadline):
			// It is another client's, with the same words.
			return nil
		}
		select {
		case <-time.After(retryPatience / 100):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Claim takes the stored session that holds the longest start of the history, or a
// new one. A session that is in use belongs to another conversation from here on.
func (r *resent) Claim() (err error) {
	r.computeDigests()
	for i, message := range slices.Backward(r.earlier) {
		// A turn that continues an answer is not stored, so it must leave no mark on a CLI's session.
		if r.claimed() || r.input.Role != plugin.User {
			break
		}
		if message.Role != plugin.Assistant {
			continue
		}
		if _, err := r.takeSession(r.heads[i], resentLife); err != nil {
			return err
		}
	}
	if !r.claimed() {
		r.leave, err = r.lanes.TryEnter(laneOf(r.session))
	}
	return err
}

// takeSession takes a free session that ends with a digest and was used within a
// time, if there is one. It reports whether it passed over one that is in use.
func (r *resent) takeSession(head string, within time.Duration) (inUse bool, err error) {
	matches, err := r.db.ByHead(head, time.Now().Add(-within))
	if err != nil {
		return false, err
	}
	for _, match := range matches {
		session, leave, err := tryHold(r.db, r.lanes, &match)
		if err != nil {
			return false, err
		}
		if session != nil && session.Head == head {
			r.adopt(session)
			r.leave = leave
			return inUse, nil
		}
		inUse = inUse || session == nil
		leave()
	}
	return inUse, nil
}

// tryHold takes a session's lane if it is free, and reads the session again, since
// it may have moved on meanwhile. The session is nil if it is in use or gone.
func tryHold(db *store.Store, lanes *lane.Lanes, seen *store.Session) (session *store.Session, leave func(), err error) {
	leave, err = lanes.TryEnter(laneOf(seen))
	if leave == nil {
		return nil, func() {}, err
	}
	if session, err = db.ByID(seen.ID); err != nil {
		leave()
		return nil, func() {}, err
	}
	return session, leave, nil
}

// Commit implements [Conversation].
func (r *resent) Commit(turn Turn) error {
	// A plain call's client keeps its history, so only a CLI has any use for our copy.
	unneeded := r.plain && !r.claimed()
	if turn.Answer == nil && len(turn.ToolRuns) == 0 || r.input.Role != plugin.User || unneeded {
		r.count(turn)
		return nil
	}
	return r.update(r.db.Save, func(change *store.Change) {
		r.session.Head = r.request
		if turn.Answer == nil {
			r.grow(change, turn)
			return
		}
		// The next request is matched by what the client will send back.
		answer := turn.Answer
		asTheClientHasIt := []plugin.Part{{Text: answer.Text}}
		for _, call := range answer.ToolCalls {
			asTheClientHasIt = append(asTheClientHasIt, plugin.Part{Call: &call})
		}
		r.session.Head = history.ExtendDigest(r.heads[len(r.earlier)], plugin.Message{Role: plugin.Assistant, Parts: asTheClientHasIt})
		r.grow(change, turn)
		if answer.Binding != nil {
			binding := *answer.Binding
			binding.Cursor, binding.Head = len(r.earlier)+2, r.session.Head
			r.bind(answer.Backend, binding)
		}
		if slices.ContainsFunc(answer.Parts, history.IsToolRun) {
			change.Messages[len(change.Messages)-1].Head = r.session.Head
		}
	})
}
