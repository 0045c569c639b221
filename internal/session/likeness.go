package session

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// firstCompared is how many of the messages before an anchor are compared with the
// stored ones at first. More follow only while those leave a doubt.
const firstCompared = 5

// A likeness says how the messages before a stored answer compare with a request's.
type likeness struct {
	answer store.Link
	// exact and unlike count messages. The rest differ only by a note.
	exact, unlike int
	// proofs counts the different messages that are alike. Another "OK" proves no more than the first.
	proofs int
	// sameCall says that the two answers have a call's id in common.
	sameCall bool
}

// certain reports whether the likeness outweighs any number of changed messages.
func (l likeness) certain() bool { return l.sameCall || l.proofs >= 2 }

// likeliest returns the rivals for the answer at an index that fit the request best, if they fit well enough.
func (s *anchorSearch) likeliest(index int, rivals []store.Link, sameCall bool) (best []store.Link, err error) {
	var leaders []likeness
	for _, rival := range rivals {
		leaders = append(leaders, likeness{answer: rival, sameCall: sameCall})
	}
	for depth := 0; depth < index && (len(leaders) > 1 || len(leaders) == 1 && !leaders[0].certain()); {
		depth = min(max(firstCompared, 4*depth), index)
		for i, leader := range leaders {
			if leaders[i], err = s.compare(index, leader.answer, depth); err != nil {
				return nil, err
			}
			leaders[i].sameCall = sameCall
		}
		leaders = withLeast(leaders, func(l likeness) int { return l.unlike })
		leaders = slices.DeleteFunc(leaders, func(l likeness) bool { return l.unlike > 0 && !l.certain() })
	}
	for _, leader := range withLeast(leaders, func(l likeness) int { return -l.exact }) {
		if leader.certain() || leader.proofs > 0 {
			best = append(best, leader.answer)
		}
	}
	return best, nil
}

// withLeast keeps those for which a measure is lowest.
func withLeast(all []likeness, measure func(likeness) int) []likeness {
	if len(all) == 0 {
		return nil
	}
	least := measure(slices.MinFunc(all, func(a, b likeness) int { return cmp.Compare(measure(a), measure(b)) }))
	return slices.DeleteFunc(all, func(l likeness) bool { return measure(l) > least })
}

// compare goes back some messages from an answer of the request and a stored one.
func (s *anchorSearch) compare(index int, answer store.Link, depth int) (likeness, error) {
	lineage, err := s.db.Lineage(answer.Place, 1+depth)
	// What the request has from before the session's start is unlike it.
	found := likeness{answer: answer, unlike: 1 + depth - len(lineage)}
	alike := map[string]bool{}
	for back := 1; back < len(lineage) && err == nil; back++ {
		digest := s.client.digest(index - back)
		same := digest == lineage[back].Digest
		if same {
			found.exact++
		} else {
			same, err = s.differsByANote(index-back, lineage[back])
		}
		if same {
			alike[digest] = true
		} else {
			found.unlike++
		}
	}
	delete(alike, answer.Digest)
	found.proofs = len(alike)
	return found, err
}

// differsByANote is [sameButForANote] for a user's message of the request and a stored one.
func (s *anchorSearch) differsByANote(index int, stored store.Link) (bool, error) {
	message, pair := s.client.messages[index], [2]string{s.client.digest(index), stored.Digest}
	if message.Role != plugin.User || stored.Role != plugin.User {
		return false, nil
	}
	if same, known := s.noted[pair]; known && stored.Digest != "" {
		return same, nil
	}
	asked, err := s.db.PartsAt(stored.Place)
	s.noted[pair] = sameButForANote(asked, message.Parts)
	return s.noted[pair], err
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
