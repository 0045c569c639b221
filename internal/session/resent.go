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

// resentLife is how long a conversation that its client resends is kept after its last turn.
const resentLife = 7 * 24 * time.Hour

// A resent conversation is one whose request holds the whole history. Models are sent
// that history. The store keeps a log of the turns as they were asked, in which the
// request is looked for only when something needs it there.
type resent struct {
	base
	lanes *lane.Lanes
	plain bool
	// lostAnswer says that the client has sent this request before, and did not get its answer.
	lostAnswer bool
	// client has as its owner a digest of the caller, with which every digest of the
	// conversation starts. So no other agent, account or user can match it.
	client       clientHistory
	system       []plugin.Part
	systemDigest string
	// heads holds the digest of the conversation up to each message of earlier, and then up to the input.
	heads []string
	// junction may lie in another session than this one, if that was not free.
	junction junction
	// followsForeignAnswer says that no session is known to have given the answer before the input.
	followsForeignAnswer bool
	// withToolRuns finds, by index, the client's answers that are stored with tool runs which it lacks.
	withToolRuns map[int]store.Place
}

func (s Sessions) resent(req *request.Request) *resent {
	caller := []string{req.Agent.ID, req.Account, strconv.FormatBool(req.Plain)}
	if req.User != "" {
		caller = append(caller, req.User)
	}
	r := &resent{
		base: s.newBase(req.Agent.ID, req.Caller, req.Messages), lanes: s.Lanes, plain: req.Plain, lostAnswer: req.Retry, system: req.System,
		client: clientHistory{owner: history.Hash(caller...), messages: req.Messages, digests: map[int]string{}},
	}
	r.addRequest = r.addNewMessages
	return r
}

// openResent looks an agent's conversation up at once, since the store may know of
// tools that ran and that the request does not show.
func (s Sessions) openResent(ctx context.Context, req *request.Request) (Conversation, error) {
	r := s.resent(req)
	if r.plain {
		return r, nil
	}
	err := r.takeUnfinished(ctx)
	if err == nil && r.lostAnswer && !r.claimed() {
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

// isStorable reports whether the turn may enter a transcript. One that continues an
// answer does not, so it must leave no mark on a CLI's session either.
func (r *resent) isStorable() bool { return r.input.Role == plugin.User }

func hasAnswer(messages []plugin.Message) bool {
	return slices.ContainsFunc(messages, func(message plugin.Message) bool { return message.Role == plugin.Assistant })
}

func (r *resent) computeDigests() {
	if r.request != "" {
		return
	}
	head := r.client.owner
	for _, message := range r.earlier {
		head = history.ExtendDigest(head, message)
		r.heads = append(r.heads, head)
	}
	head = history.ExtendDigest(head, r.input)
	r.heads = append(r.heads, head)
	r.request, r.systemDigest = r.requestThrough(len(r.earlier)), history.Hash(plugin.TextOf(r.system))
}

// requestThrough returns the digest that the request would have if it ended at an index.
func (r *resent) requestThrough(index int) string {
	// The same words under another system prompt may ask for something else.
	return history.Hash(r.heads[index], plugin.TextOf(r.system))
}

// addNewMessages adds those of the request that come after its junction.
func (r *resent) addNewMessages(change *store.Change) {
	session, first, fork := r.session, 0, 0
	if r.junction.SessionID == session.ID {
		first = r.junction.shared
		if r.junction.Seq != session.Last {
			fork = r.junction.Seq
		}
	}
	for i := first; i < len(r.client.messages); i++ {
		message, hasToolRuns := r.inFull(i)
		added := r.add(change, "", message)
		added.Digest, added.Follows, fork = r.client.digest(i), fork, 0
		if hasToolRuns {
			added.Head, added.HasToolRuns, session.HasToolRuns = r.heads[i], true, true
		} else if i == len(r.earlier) && (r.followsForeignAnswer || first == 0 && hasAnswer(r.earlier)) {
			added.Head = r.request
		}
	}
	session.LastTurn = store.LastTurn{Request: r.request, System: r.systemDigest, Seq: session.Last, Regenerates: fork}
}

// Commit implements [Conversation].
func (r *resent) Commit(turn Turn) error {
	// A plain call's client keeps its history, so only a CLI has any use for our copy.
	unneeded := r.plain && !r.claimed()
	if turn.Answer == nil && len(turn.ToolRuns) == 0 || !r.isStorable() || unneeded {
		r.count(turn)
		return nil
	}
	return r.update(r.db.Save, func(change *store.Change) {
		r.session.Head, change.RetiresCLISessions = r.request, true
		if turn.Answer == nil {
			r.grow(change, turn)
			return
		}
		// The next request is matched by what the client will send back.
		answer := turn.Answer
		asTheClientHasIt := plugin.TextMessage(plugin.Assistant, answer.Text)
		for _, call := range answer.ToolCalls {
			asTheClientHasIt.Parts = append(asTheClientHasIt.Parts, plugin.Part{Call: &call})
		}
		r.session.Head = history.ExtendDigest(r.heads[len(r.earlier)], asTheClientHasIt)
		r.grow(change, turn)
		if answer.Binding != nil {
			binding := *answer.Binding
			binding.Cursor, binding.Head = len(r.earlier)+2, r.session.Head
			r.bind(answer.Backend, binding)
		}
		stored := &change.Messages[len(change.Messages)-1]
		stored.Digest, stored.Head = messageDigest(r.client.owner, asTheClientHasIt), r.session.Head
		if slices.ContainsFunc(answer.Parts, history.IsToolRun) {
			stored.HasToolRuns, r.session.HasToolRuns = true, true
		}
	})
}
