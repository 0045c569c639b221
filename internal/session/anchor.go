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

const (
	// anchorReach is how many of a request's newest messages may be its anchor.
	anchorReach = 48
	// maxRivals bounds the stored answers that are weighed for one message, and
	// maxWeighed those for a whole request. Only an answer such as "OK" has many.
	maxRivals, maxWeighed = 32, 64
	// comparedMessages is how many of those before an anchor are compared with the stored ones.
	comparedMessages = 5
	// tellingBytes is the size of an answer that two conversations do not get by chance.
	tellingBytes = 256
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
}

// find returns where a session gave the answer at an index of the request, or the zero place.
func (s *anchorSearch) find(index int) (best store.Place, err error) {
	if index < len(s.client.messages)-anchorReach || s.weighed >= maxWeighed {
		return best, nil
	}
	rivals, err := s.db.AnswersByDigest(s.client.digest(index), time.Now().Add(-resentLife), maxRivals)
	if err != nil {
		return best, err
	}
	answer, bestLead := s.client.messages[index], 0
	for _, rival := range rivals {
		s.weighed++
		if same, err := s.sameCall(answer, rival.Place); same || err != nil {
			return rival.Place, err
		}
		alike, unlike, err := s.compare(index, rival.Place)
		if err != nil {
			return best, err
		}
		convincing := alike >= 2 || alike == 1 && unlike <= 1 || history.Size(answer) >= tellingBytes
		if lead := alike - unlike; convincing && (best.Seq == 0 || lead > bestLead) {
			best, bestLead = rival.Place, lead
		}
		if alike > 0 && unlike == 0 {
			return rival.Place, nil
		}
	}
	return best, nil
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

// compare goes back from an answer of the request and a stored one, and counts the
// earlier messages that are alike and that are not.
func (s *anchorSearch) compare(index int, stored store.Place) (alike, unlike int, err error) {
	lineage, err := s.db.Lineage(stored, 1+min(index, comparedMessages))
	if err != nil {
		return 0, 0, err
	}
	for back, link := range lineage {
		message, digest := s.client.messages[index-back], s.client.digest(index-back)
		same := digest == link.Digest
		if !same && message.Role == plugin.User && link.Role == plugin.User {
			asked, err := s.db.PartsAt(link.Place)
			if err != nil {
				return 0, 0, err
			}
			same = sameButForANote(asked, message.Parts)
		}
		switch {
		case !same:
			unlike++
		case digest != s.client.digest(index):
			// Another "OK" proves no more than the first.
			alike++
		}
	}
	return alike, unlike, nil
}

// sameButForANote reports whether one message is another with something added, such as a reminder.
func sameButForANote(a, b []plugin.Part) bool {
	textsOfA, textsOfB := textsOf(a), textsOf(b)
	return holdsAll(textsOfA, textsOfB) || holdsAll(textsOfB, textsOfA)
}

// textsOf returns the texts among parts, those of tool results included.
func textsOf(parts []plugin.Part) (texts []string) {
	for _, part := range parts {
		if part.Result != nil {
			texts = append(texts, textsOf(part.Result.Parts)...)
		} else if text := strings.TrimSpace(part.Text); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// holdsAll reports whether there are pieces, and they lie within the texts in their order.
func holdsAll(texts, pieces []string) bool {
	found := 0
	for _, text := range texts {
		if found < len(pieces) && holds(text, pieces[found]) {
			found++
		}
	}
	return found > 0 && found == len(pieces)
}

// holds reports whether a text has a piece in it. A short one must be whole words at either end.
func holds(text, piece string) bool {
	if len(piece) >= tellingRun {
		return strings.Contains(text, piece)
	}
	after, starts := strings.CutPrefix(text, piece)
	before, ends := strings.CutSuffix(text, piece)
	return starts && strings.TrimLeftFunc(after, isInWord) == after || ends && strings.TrimRightFunc(before, isInWord) == before
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
