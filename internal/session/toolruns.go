package session

import (
	"iter"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A client that resends its history has only the text of each answer, and its own
// calls. The store also has the tools that pinch or a CLI ran on the way, which a
// model must be shown, or it would run them again.

// A storedAnswer is where the whole of such an answer is, and the digest that found it.
type storedAnswer struct {
	store.Place
	head string
}

// findToolRuns makes the record yield the stored answers in place of the client's.
// They may lie in another session, from which this conversation has branched.
func (r *resent) findToolRuns() error {
	if len(r.earlier) == 0 {
		return nil
	}
	places, err := r.db.MessagesByHead(r.heads)
	if err != nil || len(places) == 0 {
		return err
	}
	r.withToolRuns = map[int]storedAnswer{}
	for _, place := range places {
		if place.SessionID == r.session.ID || place.Seq > r.storedBefore {
			r.withToolRuns[place.Seq-1] = storedAnswer{place, r.heads[place.Seq-1]}
		}
	}
	if whole, head := r.storedAnswerAt(len(r.earlier)); head != "" {
		// The client asks for that answer to be continued.
		r.input = whole
	}
	clients := r.record.Newest
	r.record.Newest = func(after int) iter.Seq2[history.Entry, error] {
		return func(yield func(history.Entry, error) bool) {
			for entry, err := range clients(after) {
				entry.Message, _ = r.earlierInFull(entry.Seq - 1)
				if !yield(entry, err) {
					return
				}
			}
		}
	}
	return nil
}

// earlierInFull returns a message of the request with any tool runs that the store
// has for it, and then the digest under which a copy is to be stored.
func (b *base) earlierInFull(index int) (_ plugin.Message, head string) {
	if whole, head := b.storedAnswerAt(index); head != "" {
		return whole, head
	}
	return b.earlier[index], ""
}

// storedAnswerAt returns no head if the store has nothing to add to a message of the request.
func (b *base) storedAnswerAt(index int) (_ plugin.Message, head string) {
	if answer, found := b.withToolRuns[index]; found {
		for m, err := range b.db.Newest(answer.SessionID, answer.Seq-1, answer.Seq) {
			if err == nil {
				return m.Message, answer.head
			}
			b.log.Error("cannot read an answer's tool runs", "error", err)
		}
	}
	return plugin.Message{}, ""
}
