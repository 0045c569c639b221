package session

import (
	"slices"
	"strconv"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// resentLife is how long a conversation that its client resends is kept after its last turn.
const resentLife = 7 * 24 * time.Hour

// A resent conversation is one whose request holds the whole history. It is found
// in the store by a digest of its messages, and only when something needs it there.
type resent struct {
	base
	lanes *lane.Lanes
	plain bool
	// head is the digest of the caller until Claim, and then of the caller and earlier.
	// So no other agent, account or user can match the conversation.
	head string
}

func (s Sessions) resent(req *request.Request) *resent {
	caller := []string{req.Agent.ID, req.Account, strconv.FormatBool(req.Plain)}
	if req.User != "" {
		caller = append(caller, req.User)
	}
	return &resent{base: s.newBase(req.Agent.ID, req.Caller, req.Messages), lanes: s.Lanes, plain: req.Plain, head: history.Hash(caller...)}
}

func (r *resent) claimed() bool { return r.leave != nil }

// Claim takes the stored session that holds the longest start of the history, or a
// new one. A session that is in use belongs to another conversation from here on.
func (r *resent) Claim() (err error) {
	if r.claimed() {
		return nil
	}
	head := r.head
	var afterAnswers []string
	for _, message := range r.earlier {
		head = history.Chain(head, message)
		if message.Role == plugin.Assistant {
			afterAnswers = append(afterAnswers, head)
		}
	}
	for _, start := range slices.Backward(afterAnswers) {
		if err := r.takeSession(start); err != nil {
			return err
		}
		if r.claimed() {
			break
		}
	}
	if !r.claimed() {
		if r.leave, err = r.lanes.TryEnter(laneOf(r.session)); err != nil {
			return err
		}
	}
	r.head = head
	return nil
}

// takeSession takes a free session that ends with a digest, if there is one.
func (r *resent) takeSession(head string) error {
	matches, err := r.db.ByHead(head, time.Now().Add(-resentLife))
	if err != nil {
		return err
	}
	for _, match := range matches {
		session, leave, err := tryHold(r.db, r.lanes, &match)
		if err != nil {
			return err
		}
		if session != nil && session.Head == head {
			r.session, r.leave = session, leave
			return nil
		}
		leave()
	}
	return nil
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
	if turn.Answer == nil || r.input.Role != plugin.User || unneeded {
		r.count(turn)
		return nil
	}
	if err := r.Claim(); err != nil {
		return err
	}
	// The transcript must match what the client will send back.
	answer := history.AssistantMessage(nil, turn.Answer.Text, turn.Answer.ToolCalls)
	r.session.Head = history.Chain(history.Chain(r.head, r.input), answer)
	return r.db.Save(r.grow(turn, []plugin.Message{answer}))
}
