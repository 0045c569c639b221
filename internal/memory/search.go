package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	defaultResults = 8
	maxResults     = 50
	// maxWords is the width of a hit's bit set.
	maxWords = 32
	// snippetLength is in characters.
	snippetLength = 300
	// maxSkipped bounds the unreadable notes that a result names.
	maxSkipped = 5
)

type searchArgs struct {
	Query      string `json:"query"`
	MaxResults int    `json:"maxResults"`
}

// A hit is a line that holds some of the query's words.
type hit struct {
	// order counts the lines searched, in which dated notes run from old to new.
	order   int
	path    string
	line    int
	snippet string
}

// A tally gathers hits by the set of words that they hold. Lines with one set
// score alike, so only the last few of each are kept.
type tally struct {
	words []string
	keep  int
	lines int
	// counts holds how many lines have each word.
	counts []int
	hits   map[uint32][]hit
}

func search(ctx context.Context, root *os.Root, args searchArgs) (string, error) {
	words := keywords(args.Query)
	if len(words) == 0 {
		return "", errors.New("query must hold at least one word")
	}
	t := tally{words: words, keep: defaultResults, counts: make([]int, len(words)), hits: map[uint32][]hit{}}
	if args.MaxResults > 0 {
		t.keep = min(args.MaxResults, maxResults)
	}
	var skipped []string
	err := fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && name != "." && !isNote(name+"/.md"):
			return fs.SkipDir
		case !entry.IsDir() && (isNote(name) || strings.EqualFold(name, folder) && entry.Type() == fs.ModeSymlink):
			var text string
			if text, err = readNote(root, name); err == nil {
				t.add(name, text)
			}
		}
		if err != nil && len(skipped) < maxSkipped {
			skipped = append(skipped, fmt.Sprintf("(not searched: %v)", err))
		}
		return ctx.Err()
	})
	if err != nil {
		return "", err
	}
	var lines []string
	for _, found := range t.best() {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", found.path, found.line, found.snippet))
	}
	if len(lines) == 0 {
		lines = []string{"No note matches."}
	}
	return strings.Join(append(lines, skipped...), "\n"), nil
}

func keywords(query string) []string {
	var words []string
	for word := range strings.FieldsFuncSeq(strings.ToLower(query), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	}) {
		if len(words) < maxWords && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

func (t *tally) add(path, text string) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		t.lines++
		lower := strings.ToLower(line)
		set, longest, at := uint32(0), "", 0
		for i, word := range t.words {
			if index := strings.Index(lower, word); index >= 0 {
				set |= 1 << i
				t.counts[i]++
				if len(word) > len(longest) {
					longest, at = word, index
				}
			}
		}
		if set != 0 {
			if len(t.hits[set]) == t.keep {
				t.hits[set] = t.hits[set][1:]
			}
			t.hits[set] = append(t.hits[set], hit{t.lines, path, number, snippet(line, utf8.RuneCountInString(lower[:at]))})
		}
	}
}

// best ranks lines by the rarity of the words that they hold, then newest first.
func (t *tally) best() []hit {
	type scored struct {
		hit
		score float64
	}
	var all []scored
	for set, hits := range t.hits {
		score := 0.0
		for ; set != 0; set &= set - 1 {
			score += math.Log1p(float64(t.lines) / float64(t.counts[bits.TrailingZeros32(set)]))
		}
		for _, found := range hits {
			all = append(all, scored{found, score})
		}
	}
	slices.SortFunc(all, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), b.order-a.order) })
	best := make([]hit, min(len(all), t.keep))
	for i := range best {
		best[i] = all[i].hit
	}
	return best
}

// snippet returns the part of a line around the character at.
func snippet(line string, at int) string {
	letters := []rune(line)
	start := max(0, min(at-snippetLength/3, len(letters)-snippetLength))
	end := min(len(letters), start+snippetLength)
	text := strings.TrimSpace(string(letters[start:end]))
	if start > 0 {
		text = "…" + text
	}
	if end < len(letters) {
		text += "…"
	}
	return text
}
