package session

import (
	"iter"
	"maps"
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A client that resends its history has only the text of each answer, and its own
// calls. The store also has the tools that pinch or a CLI ran on the way, which a
// model must be shown, or it would run them again.

// findToolRuns makes the record yield the stored answers in place of the client's.
// They may lie in another session, from which this conversation has branched.
func (r *resent) findToolRuns() error {
	if len(r.earlier) == 0 {
		return nil
	}
	r.withToolRuns = map[int]store.Place{}
	if err := r.findToolRunsByHead(); err != nil {
		return err
	}
	if err := r.findToolRunsByLineage(); err != nil || len(r.withToolRuns) == 0 {
		return err
	}
	// The client may ask for such an answer to be continued.
	r.input, _ = r.inFull(len(r.earlier))
	clients := r.record.Newest
	r.record.Newest = func(after int) iter.Seq2[history.Entry, error] {
		return func(yield func(history.Entry, error) bool) {
			for entry, err := range clients(after) {
				entry.Message, _ = r.inFull(entry.Seq - 1)
				if !yield(entry, err) {
					return
				}
			}
		}
	}
	return nil
}

// findToolRunsByHead finds the answers before which the client has changed nothing.
func (r *resent) findToolRunsByHead() error {
	indexes := map[string]int{}
	for i, message := range r.client.messages {
		if message.Role == plugin.Assistant {
			indexes[r.heads[i]] = i
		}
	}
	answers, err := r.db.ToolRunsByHead(slices.Collect(maps.Keys(indexes)))
	if err != nil {
		return err
	}
	disputed := map[string]bool{}
	for _, answer := range answers {
		i := indexes[answer.Head]
		if answer.SessionID == r.junction.SessionID {
			r.withToolRuns[i] = answer.Place
			continue
		}
		// Up to the junction, another session's answer only has the same words.
		if i < r.junction.shared || disputed[answer.Head] {
			continue
		}
		given, err := r.db.AnswersByHead(answer.Head, time.Time{})
		if err != nil {
			return err
		}
		// If several conversations went just this way, nothing says whose tool runs these are.
		if disputed[answer.Head] = len(given) > 0 && undisputed(given).Seq == 0; !disputed[answer.Head] {
			r.withToolRuns[i] = answer.Place
		}
	}
	return nil
}

// findToolRunsByLineage pairs the client's answers with those that led to the junction,
// from there backwards. Either side may have messages that the other lacks.
func (r *resent) findToolRunsByLineage() error {
	if r.junction.Seq == 0 {
		return nil
	}
	session, err := r.db.ByID(r.junction.SessionID)
	if session == nil || !session.HasToolRuns {
		return err
	}
	// The log also has the messages that the client sent once and did not keep.
	lineage, err := r.db.Lineage(r.junction.Place, 2*r.junction.shared+anchorReach)
	if err != nil {
		return err
	}
	// Many answers may say "Done", so one that also has the same prompt comes first.
	type exchange struct{ prompt, answer string }
	positions := map[exchange][]int{}
	for at, link := range lineage {
		if link.Role != plugin.Assistant {
			continue
		}
		alone := exchange{answer: link.Digest}
		positions[alone] = append(positions[alone], at)
		if at+1 < len(lineage) && lineage[at+1].Digest != "" {
			prompted := exchange{lineage[at+1].Digest, link.Digest}
			positions[prompted] = append(positions[prompted], at)
		}
	}
	next := 0
	for i, message := range slices.Backward(r.client.messages[:r.junction.shared]) {
		if message.Role != plugin.Assistant {
			continue
		}
		keys := []exchange{{answer: r.client.digest(i)}}
		if i > 0 && i < r.junction.shared-1 && len(positions[keys[0]]) > 1 {
			keys = slices.Insert(keys, 0, exchange{r.client.digest(i - 1), r.client.digest(i)})
		}
		for _, key := range keys {
			if nth, _ := slices.BinarySearch(positions[key], next); nth < len(positions[key]) {
				at := positions[key][nth]
				// Its head may have found an answer that has been regenerated since.
				delete(r.withToolRuns, i)
				if lineage[at].HasToolRuns {
					r.withToolRuns[i] = lineage[at].Place
				}
				next = at + 1
				break
			}
		}
	}
	return nil
}

// inFull returns a message of the request with any tool runs that the store has for it.
func (r *resent) inFull(index int) (_ plugin.Message, hasToolRuns bool) {
	clients := r.client.messages[index]
	if place, found := r.withToolRuns[index]; found {
		for m, err := range r.db.Newest(place.SessionID, place.Seq-1, place.Seq) {
			if err == nil {
				return withCallsOf(clients, m.Message), true
			}
			r.log.Error("cannot read an answer's tool runs", "error", err)
		}
	}
	return clients, false
}

// withCallsOf gives a stored answer's open calls the ids that the client has for them, which its results name.
func withCallsOf(clients, stored plugin.Message) plugin.Message {
	calls := slices.DeleteFunc(slices.Clone(clients.Parts), func(part plugin.Part) bool { return part.Call == nil })
	for _, part := range stored.Parts {
		if part.Call != nil && part.Result == nil && len(calls) > 0 {
			part.Call.ID, calls = calls[0].Call.ID, calls[1:]
		}
	}
	return stored
}
