package session

import (
	"context"
	"slices"
	"time"

	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// retryPatience is how long a retry waits for its first try to end, which the
// client has only just given up. It covers the time that a CLI is given to exit.
const retryPatience = 3 * time.Second

// A junction is where a request meets a stored conversation.
type junction struct {
	// Place is the last message that they share. It is zero if there is none.
	store.Place
	// shared is how many of the request's messages that message and its lineage stand for.
	shared int
}

// Claim takes the stored session that this request goes on from, or a new one. A
// session that is in use belongs to another conversation from here on.
func (r *resent) Claim() (err error) {
	if r.claimed() {
		return nil
	}
	r.computeDigests()
	if err := r.locate(); err != nil {
		return err
	}
	if !r.claimed() {
		r.leave, err = r.lanes.TryEnter(laneOf(r.session))
	}
	return err
}

func (r *resent) claimed() bool { return r.leave != nil }

// locate finds the request's junction at the newest answer that it can, and takes that session if it may.
func (r *resent) locate() error {
	search := anchorSearch{db: r.db, client: r.client, noted: map[[2]string]bool{}}
	for i, message := range slices.Backward(r.client.messages) {
		if message.Role != plugin.Assistant {
			continue
		}
		if r.isStorable() {
			if _, err := r.takeSession(r.heads[i], resentLife); err != nil {
				return err
			}
		}
		if r.claimed() {
			r.junction = junction{store.Place{SessionID: r.session.ID, Seq: r.session.Last}, i + 1}
			return nil
		}
		anchor, err := search.find(i, r.heads[i])
		if err != nil {
			return err
		}
		if anchor.Seq > 0 {
			return r.join(junction{anchor, i + 1})
		}
		if i == len(r.earlier)-1 {
			r.followsForeignAnswer = true
			if found, err := r.joinPreviousRequest(); found || err != nil {
				return err
			}
		}
	}
	if !hasAnswer(r.earlier) {
		// Nothing tells this from a new conversation with the same opening.
		return nil
	}
	// Answers from elsewhere may be examples with which many conversations start, so only the same request counts.
	inputs, err := r.db.MessagesByHead(r.request)
	if err != nil || len(inputs) == 0 {
		return err
	}
	return r.join(junction{inputs[len(inputs)-1].Place, len(r.client.messages)})
}

// joinPreviousRequest finds the conversation of a client that rewords its answers, by
// the request that this one extends with an answer and a message.
func (r *resent) joinPreviousRequest() (found bool, err error) {
	shared := len(r.earlier) - 1
	if !hasAnswer(r.earlier[:shared]) {
		// Any conversation could open that way.
		return false, nil
	}
	inputs, err := r.db.MessagesByHead(r.requestThrough(shared - 1))
	slices.Reverse(inputs)
	input := undisputed(inputs)
	if err != nil || input.Seq == 0 {
		return false, err
	}
	return true, r.join(junction{input, shared})
}

// join moves a junction past the messages that are stored after it too, as a
// regenerate's input is, and takes its session if that is free.
func (r *resent) join(at junction) error {
	for at.shared < len(r.client.messages) {
		next, err := r.db.Successor(at.Place, r.client.digest(at.shared))
		if err != nil {
			return err
		}
		if next == 0 {
			break
		}
		at.Seq, at.shared = next, at.shared+1
	}
	r.junction = at
	if !r.isStorable() {
		return nil
	}
	session, leave, err := tryHold(r.db, r.lanes, &store.Session{ID: at.SessionID})
	if session == nil || expired(session) || at.Seq > session.Last {
		leave()
		return err
	}
	last, age := session.LastTurn, time.Since(session.Updated)
	reachesLastInput, addsNothing := at.Seq == last.InputSeq(), at.shared == len(r.client.messages)
	awaitsRetry := last.Unfinished && age < retryWindow
	isRetry := reachesLastInput && addsNothing && last.System == r.systemDigest && (awaitsRetry || r.lostAnswer && age < lostAnswerWindow)
	if awaitsRetry && !isRetry && (addsNothing || !reachesLastInput) {
		// The failed request may yet come again, and must find the tools that ran for it.
		leave()
		return nil
	}
	r.adopt(session)
	r.leave = leave
	if isRetry {
		return r.repeatLastTurn()
	}
	return nil
}

// takeAnswered takes the session in which this request has just been answered, if
// tools ran for it, since the client says that it did not get the answer.
func (r *resent) takeAnswered() error {
	inputs, err := r.db.MessagesByHead(r.request)
	if err != nil || len(inputs) == 0 {
		return err
	}
	session, leave, err := tryHold(r.db, r.lanes, &store.Session{ID: inputs[len(inputs)-1].SessionID})
	if session == nil || session.LastTurn.Request != r.request || time.Since(session.Updated) > lostAnswerWindow {
		leave()
		return err
	}
	r.adopt(session)
	r.leave = leave
	return r.rejoinLastTurn()
}

// rejoinLastTurn is repeatLastTurn for a session that was found by this very request.
func (r *resent) rejoinLastTurn() error {
	r.junction = junction{store.Place{SessionID: r.session.ID, Seq: r.session.LastTurn.InputSeq()}, len(r.client.messages)}
	return r.repeatLastTurn()
}

// takeUnfinished takes the session of an earlier try of this request, if tools ran in one.
func (r *resent) takeUnfinished(ctx context.Context) error {
	r.computeDigests()
	if !r.isStorable() {
		return nil
	}
	for deadline := time.Now().Add(retryPatience); ; {
		inUse, err := r.takeSession(r.request, retryWindow)
		switch {
		case err != nil:
			return err
		case r.claimed():
			return r.rejoinLastTurn()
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
