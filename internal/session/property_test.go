package session

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/pinch/internal/request"
	"example.com/pinch/internal/seeds"
	"example.com/pinch/plugin"
)

// An exchange is a turn as a client keeps it.
type exchange struct {
	prompt, answer string
	// ran is the result of the tool that ran within the answer, if one did.
	ran string
}

// An editor is a client that changes its history at random between its turns.
type editor struct {
	name      string
	kept      []exchange
	sessionID string
}

// edit changes the history, and returns the prompt to send after it. It leaves the newest
// exchange that it keeps as it was, so that there is something to know the conversation by.
func (e *editor) edit(random *rand.Rand, prompt string) string {
	count := len(e.kept)
	if count < 3 {
		return prompt
	}
	switch random.IntN(8) {
	case 0:
		e.kept = e.kept[1+random.IntN(count-2):]
	case 1:
		e.kept = e.kept[:count-1]
	case 2:
		prompt, e.kept = e.kept[count-1].prompt, e.kept[:count-1]
	case 3:
		e.kept = e.kept[:2+random.IntN(count-2)]
	case 4:
		e.kept = slices.Delete(e.kept, 0, 1)
	}
	return prompt
}

// request masks some older prompts, and may add a reminder that the next request lacks.
func (e *editor) request(random *rand.Rand, prompt string) *request.Request {
	var texts []string
	masked := random.IntN(2) * random.IntN(max(1, len(e.kept)-1))
	for i, old := range e.kept {
		if i < masked {
			old.prompt = "(masked)"
		}
		texts = append(texts, old.prompt, old.answer)
	}
	req := chat(append(texts, prompt)...)
	req.System = []plugin.Part{{Text: fmt.Sprint("The time is ", random.Int())}}
	if random.IntN(3) == 0 {
		input := &req.Messages[len(texts)]
		input.Parts = append(input.Parts, plugin.Part{Text: "<reminder/>"})
	}
	return req
}

func TestRandomEditsLeaveOneLogWithEveryToolRunInItsPlace(t *testing.T) {
	t.Parallel()
	seeds.Run(t, 4, func(t *testing.T, random *rand.Rand, _ uint64) {
		w := newWorld(t)
		editors := []*editor{{name: "a"}, {name: "b"}, {name: "c"}}
		for step := range 150 {
			e := editors[random.IntN(len(editors))]
			prompt := e.edit(random, fmt.Sprintf("prompt %d of %s.", step, e.name))
			req := e.request(random, prompt)
			conversation := w.open(req)
			if e.sessionID != "" && conversation.OwnerID() != e.sessionID {
				t.Fatalf("step %d of %s went to another session", step, e.name)
			}
			for i, message := range w.shown(conversation) {
				want := wordsOf(req.Messages[i])
				if ran := e.kept[i/2].ran; ran != "" && message.Role == plugin.Assistant {
					want = ran + "+" + want
				}
				if got := wordsOf(message); got != want {
					t.Fatalf("step %d: message %d is shown as %q, want %q", step, i, got, want)
				}
			}

			// Answers come again, in other conversations too, but a regenerated one differs from the last.
			next := exchange{prompt: prompt, answer: fmt.Sprint("answer ", step)}
			if prompt == fmt.Sprintf("prompt %d of %s.", step, e.name) && random.IntN(8) == 0 {
				next.answer = "Done."
			}
			var runs []plugin.Part
			if random.IntN(2) == 0 {
				next.ran = fmt.Sprint("ran ", step)
				runs = append(runs, toolRun(next.ran))
			}
			before := conversation.Session().Last
			e.sessionID = w.finish(conversation, assistant(next.answer), runs...)
			e.kept = append(e.kept, next)

			log := w.stored(e.sessionID)
			asked := log[len(log)-2]
			if follows := log[len(log)-1].Follows; follows > 0 {
				asked = log[follows-1]
			}
			if len(log) > before+2 || wordsOf(asked.Message) != wordsOf(req.Input()) {
				t.Fatalf("step %d added %d messages, and its answer follows %q", step, len(log)-before, wordsOf(asked.Message))
			}
		}
	})
}
