package session

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// Many clients change their history as they go: they slide a window, mask old tool
// results, or add a reminder to the newest message alone. What they keep is our answers.
// So such a request is tied to its conversation by an anchor: its newest answer that a
// session gave, where the turns around it show that the likeness is no accident.
// A request that is in doubt gets no anchor. That costs space, while a wrong one would
// show a model the tool runs of another chat.

const (
	// anchorReach is how many of a request's newest messages may be its anchor.
	anchorReach = 48
	// maxRivals bounds the stored answers that are weighed for one message, and
	// maxWeighed those for a whole request. Only an answer such as "OK" has many.
	maxRivals, maxWeighed = 32, 64
	// tellingRun is the length of a text or an id that is not found within another by chance.
	tellingRun = 12
)

// messageDigest identifies one message of an owner's. It leaves out the ids of calls, which clients rewrite.
func messageDigest(owner string, message plugin.Message) string {
	message.Parts = slices.Clone(message.Parts)
	for i, part := range message.Parts {
		if part.Call != nil {
			message.Parts[i].Call = &plugin.ToolCall{Name: part.Call.Name, Args: part.Call.Args}
		} else if part.Result != nil {
			message.Parts[i].Result = &plugin.ToolResult{Parts: part.Result.Parts}
		}
	}
	return history.ExtendDigest(owner, message)
}

// A clientHistory is the messages of a request, with their digests as they are needed.
type clientHistory struct {
	owner    string
	messages []plugin.Message
	digests  map[int]string
}

func (c clientHistory) digest(index int) string {
	if c.digests[index] == "" {
		c.digests[index] = messageDigest(c.owner, c.messages[index])
	}
	return c.digests[index]
}

// An anchorSearch looks for the messages of one request among the stored answers.
type anchorSearch struct {
	db      *store.Store
	client  clientHistory
	weighed int
	// noted remembers [sameButForANote] by the two digests, since rivals repeat their messages.
	noted map[[2]string]bool
}

// find returns where a session gave the answer at an index of the request, or the zero
// place. The head is the digest of the request through that answer.
func (s *anchorSearch) find(index int, head string) (none store.Place, err error) {
	if index < len(s.client.messages)-anchorReach {
		return none, nil
	}
	since := time.Now().Add(-resentLife)
	exact, err := s.db.AnswersByHead(head, since)
	// An older format's messages have no digests, so no request could be followed along them.
	exact = slices.DeleteFunc(exact, func(answer store.Link) bool { return answer.Digest == "" })
	if err != nil || len(exact) > 0 || s.weighed >= maxWeighed {
		return undisputed(exact), err
	}
	rivals, err := s.db.AnswersByDigest(s.client.digest(index), since, maxRivals)
	if err != nil {
		return none, err
	}
	s.weighed += len(rivals)
	var called []store.Link
	for _, rival := range rivals {
		if same, err := s.sameCall(s.client.messages[index], rival.Place); err != nil {
			return none, err
		} else if same {
			called = append(called, rival)
		}
	}
	if len(called) > 0 {
		rivals = called
	}
	likeliest, err := s.likeliest(index, rivals, len(called) > 0)
	return undisputed(likeliest), err
}

// undisputed returns the place of the first of some messages if one session has them all, or else the zero place.
func undisputed(links []store.Link) store.Place {
	if len(links) == 0 || slices.ContainsFunc(links, func(link store.Link) bool { return link.SessionID != links[0].SessionID }) {
		return store.Place{}
	}
	return links[0].Place
}

// sameCall reports whether an answer has the id of a call in a stored one. Some
// clients drop an id's punctuation, or cut it short.
func (s *anchorSearch) sameCall(answer plugin.Message, stored store.Place) (bool, error) {
	ids := callIDs(answer.Parts)
	if len(ids) == 0 || len(ids[0]) < tellingRun {
		return false, nil
	}
	parts, err := s.db.PartsAt(stored)
	return slices.ContainsFunc(callIDs(parts), func(id string) bool { return strings.HasPrefix(id, ids[0]) }), err
}

func callIDs(parts []plugin.Part) (ids []string) {
	for _, part := range parts {
		if part.Call != nil {
			ids = append(ids, strings.Join(strings.FieldsFunc(part.Call.ID, unicode.IsPunct), ""))
		}
	}
	return ids
}
