package answer

import (
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/pinch/internal/seeds"
	"example.com/pinch/plugin"
)

// A streamed answer records what its caller is shown.
type streamed struct {
	Builder
	shown strings.Builder
}

func (s *streamed) begin(stop ...string) {
	s.Begin(Options{Stop: stop, Show: func(text string) { s.shown.WriteString(text) }})
}

func (s *streamed) wordsToRepeat() string {
	_, words, _ := strings.Cut(s.Instruction(), ":)\n\n")
	return words
}

func TestHowAContinuationIsJoined(t *testing.T) {
	const start = "One two three four five six seven eight"
	for _, tc := range []struct{ name, shown, next, want string }{
		{"in mid-word", start + " kum", "four five six seven eight kumquat.", start + " kumquat."},
		{"after a space", start + " ", "three four five six seven eight nine", start + " nine"},
		{"after a blank line", start + "\n\n", "three four five six seven eight\n\nNext", start + "\n\nNext"},
		{"reflowed", start, "three four\nfive six  seven eight nine", start + " nine"},
		{"after a preamble", start, "Sure! three four five six seven eight nine", start + " nine"},
		{"started over", start, start + " nine", start + " nine"},
		{"started over, with a refrain", "a b c d e f. x. a b c d e f.", "a b c d e f. x. a b c d e f. y.", "a b c d e f. x. a b c d e f. y."},
		{"nothing was missing", start, "three four five six seven eight", start},
		{"a script without spaces", "今日は天気が", "今日は天気がいいですね", "今日は天気がいいですね"},
		{"only white space was shown", "\n", "Hello", "\nHello"},
		{"one word, at the start", "The", "The kumquat", "The kumquat"},
		{"one word, by chance", "The", "A fruit. The end", ""},
		{"the words do not come", start, "nine ten", ""},
	} {
		var s streamed
		s.begin()
		s.Text(tc.shown)
		s.KeepShown()
		s.begin()
		s.Mark()
		for _, r := range tc.next {
			s.Text(string(r))
		}
		s.Mark()
		if tc.want == "" {
			if !s.Unjoined() || s.shown.String() != tc.shown {
				t.Errorf("%s: showed %q", tc.name, s.shown.String())
			}
			continue
		}
		if got := s.Finish(); got != tc.want || s.shown.String() != got || plugin.TextOf(s.Parts()) != got {
			t.Errorf("%s: got %q, showed %q and kept %q; want %q", tc.name, got, s.shown.String(), plugin.TextOf(s.Parts()), tc.want)
		}
	}
}

func TestAWholeParagraphIsNeitherRepeatedNorRunInto(t *testing.T) {
	for next, want := range map[string]string{"Let me look. Found it.": "Let me look.\n\nFound it.", "Found it.": "Let me look.\n\nFound it.",
		"No. Let me look.": "Let me look.\n\nNo. Let me look.", "": "Let me look."} {
		var s streamed
		s.begin()
		s.Text("Let me look.")
		s.Break()
		s.KeepShown()
		s.begin()
		s.Text(next)
		if got := s.Finish(); got != want || s.shown.String() != want || s.Unjoined() {
			t.Errorf("after %q: got %q and showed %q", next, got, s.shown.String())
		}
	}
}

func TestNoWordIsRepeatedOrDroppedHoweverOftenAnAnswerBreaks(t *testing.T) {
	seeds.Run(t, 300, func(t *testing.T, random *rand.Rand, _ uint64) {
		var whole []rune
		for range 5 + random.IntN(80) {
			vocabulary := []string{"la", "la", "la", "kumquat", "日本語", "é", "\n", "\n\n", "- ", "  "}
			whole = append(whole, []rune(vocabulary[random.IntN(len(vocabulary))]+" "[:random.IntN(2)])...)
		}
		whole = []rune("Go " + string(whole) + " end.")
		var s streamed
		for breaks := random.IntN(5); ; breaks-- {
			s.begin([]string{"NEVER SAID"}[:random.IntN(2)]...)
			// The model repeats the words that it is asked to, or starts over.
			output := whole
			if words := s.wordsToRepeat(); words != "" && random.IntN(2) == 0 {
				output = []rune(string(whole)[strings.LastIndex(s.shown.String(), words):])
			}
			if breaks > 0 {
				output = output[:random.IntN(len(output))]
			}
			for len(output) > 0 {
				n := 1 + random.IntN(min(len(output), 9))
				s.Text(string(output[:n]))
				output = output[n:]
			}
			if breaks == 0 {
				break
			}
			s.KeepShown()
		}
		if got := s.Finish(); got != string(whole) || s.shown.String() != got || plugin.TextOf(s.Parts()) != got {
			t.Errorf("got %q\nshowed %q\nwant %q", got, s.shown.String(), string(whole))
		}
	})
}
