package answer

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestWhatIsShownIsTheAnswerHoweverTheChunksFall(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for text, want := range map[string]string{
		"NO_REPLY": "", " no_reply.\n": "", "NO_REPLY, said he": "NO_REPLY, said he", "NO": "NO", "...": "...",
		"привет КОНЕЦ после": "привет ", "КОНЕ only": "КОНЕ only",
	} {
		for range 50 {
			var shown strings.Builder
			var b Builder
			b.Begin(Options{Silent: true, Stop: []string{"КОНЕЦ"}, Show: func(piece string) {
				if shown.WriteString(piece); !utf8.ValidString(piece) {
					t.Errorf("showed half a character of %q", text)
				}
			}})
			for rest := []rune(text); len(rest) > 0; {
				n := 1 + random.IntN(len(rest))
				b.Text(string(rest[:n]))
				rest = rest[n:]
			}
			if got := b.Finish(); got != want || shown.String() != want {
				t.Fatalf("%q: got %q and showed %q, want %q", text, got, shown.String(), want)
			}
		}
	}
}

func TestDropKeepsFinishedSteps(t *testing.T) {
	var shown strings.Builder
	var b Builder
	b.Begin(Options{Show: func(piece string) { shown.WriteString(piece) }})
	refuse := func() bool { return false }
	b.Text("first")
	b.Mark()
	if !b.Drop(refuse) {
		t.Error("nothing was dropped, so nothing needs withdrawing")
	}
	b.Text("broken of")
	if b.Drop(refuse) {
		t.Fatal("shown text was dropped")
	}
	b.Drop(func() bool {
		shown.Reset()
		return true
	})
	b.Text("second")
	if got := b.Finish(); got != "first\n\nsecond" || shown.String() != got {
		t.Errorf("got %q and showed %q", got, shown.String())
	}
}
