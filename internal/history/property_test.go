package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/internal/seeds"
	"example.com/pinch/plugin"
)

// A modelCLI stands for a CLI: it holds whatever it has been sent.
type modelCLI struct {
	Backend
	holds []string
	// secretUpTo is the last message from before its account changed.
	secretUpTo int
	// partial says that a plan has admitted leaving something out of its session.
	partial bool
	// answeredAs is the account under which it last answered.
	answeredAs string
}

// TestASessionHoldsEveryMessageOnceOrThePlanSaysSo follows the plans of random
// conversations among two CLIs and an API.
func TestASessionHoldsEveryMessageOnceOrThePlanSaysSo(t *testing.T) {
	seeds.Run(t, 200, func(t *testing.T, random *rand.Rand, _ uint64) {
		var transcript []string
		var backends []*modelCLI
		for i := range 3 {
			backends = append(backends, &modelCLI{Backend: Backend{
				Stateless: i == 2, Room: 2000 + random.IntN(8000), Inspectable: random.IntN(2) == 0, RawAllowed: random.IntN(4) > 0,
				Now: Fingerprint{Account: "first"},
			}})
		}
		for turn := range 40 {
			prompt := fmt.Sprintf("u%d %s", turn, strings.Repeat("x", random.IntN(1500)))
			for _, i := range random.Perm(len(backends)) {
				b := backends[i]
				b.meetWith(random, turn)
				if b.attempt(t, random, transcript, prompt) {
					transcript = append(transcript, prompt, fmt.Sprint("a", turn))
					b.holds, b.Binding.Cursor = append(b.holds, transcript[len(transcript)-1]), len(transcript)
					break
				}
			}
		}
	})
}

// meetWith applies what may happen to a CLI between turns.
func (b *modelCLI) meetWith(random *rand.Rand, turn int) {
	b.Lost = ""
	switch random.IntN(30) {
	case 0:
		b.Now.Account = fmt.Sprint("account", turn)
	case 1:
		b.Now.System = fmt.Sprint("rules", turn)
	case 2:
		b.Lost = "transcript-missing"
	}
}

// attempt follows a plan, checks what the model would see, and reports whether it answered.
func (b *modelCLI) attempt(t *testing.T, random *rand.Rand, transcript []string, prompt string) (answered bool) {
	c := Conversation{Record: RecordOf("", conversation(transcript...)), Input: conversation(prompt)[0]}
	plan, err := Decide(c, b.Backend)
	if err != nil {
		t.Fatal(err)
	}
	var sees []string
	partial := plan.Context.Truncated || plan.Context.Withheld
	if plan.Resumes() {
		sees, partial = slices.Clone(b.holds), partial || b.partial
	}
	for _, message := range plan.Excerpt.Messages {
		sees = append(sees, plugin.TextOf(message.Parts))
	}
	sees = append(sees, prompt)
	secretUpTo := b.secretUpTo
	if !b.Stateless && b.answeredAs != "" && b.answeredAs != b.Now.Account {
		secretUpTo = len(transcript)
	}

	counts := map[string]int{}
	for _, text := range sees {
		counts[text]++
	}
	for i, text := range transcript {
		// A CLI whose files cannot be read may see a failed prompt twice, rather than lose history.
		mayRepeat := !b.Inspectable && i%2 == 0 && plan.Resumes()
		switch count := counts[text]; {
		case i < secretUpTo && count > 0:
			t.Fatalf("message %d crossed a change of account, by %+v", i+1, plan.Context)
		case count == 0 && !partial && i >= secretUpTo:
			t.Fatalf("message %d is lost without a word, by %+v; the model sees %.5q", i+1, plan.Context, slices.Sorted(maps.Keys(counts)))
		case count > 1 && !mayRepeat:
			t.Fatalf("message %d is sent %d times, by %+v", i+1, count, plan.Context)
		}
	}

	if plan.WhileSending != nil {
		b.Binding = *plan.WhileSending
		b.Binding.Sent.AtMs = 1
	}
	if random.IntN(3) == 0 {
		// It fails, and may have kept what it was sent.
		if plan.Resumes() {
			if b.KeptPrompt = random.IntN(2) == 0; b.KeptPrompt {
				b.holds, b.partial = sees, partial
			}
		}
		return false
	}
	b.holds, b.partial, b.secretUpTo, b.answeredAs = sees, partial, secretUpTo, b.Now.Account
	b.Binding = plan.Answered
	b.Binding.SessionID = "id"
	return true
}
