package history

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/internal/seeds"
	"example.com/pinch/plugin"
)

func isLook(tool string) bool { return tool == "look" }

// A liveSession stands for a CLI that takes real turns and can be cut back.
type liveSession struct {
	Backend
	holds []plugin.PastMessage
}

func newLiveSession() *liveSession {
	return &liveSession{Backend: Backend{Room: 1 << 20, Images: AnyImages, Can: plugin.SessionAbilities{TakesHistory: true}, Now: Fingerprint{Dir: "d"}}}
}

func resentConversation(messages []plugin.Message) Conversation {
	last := len(messages) - 1
	c := Conversation{Record: RecordOf("", messages[:last]), Input: messages[last], Resent: true}
	head := ""
	for _, message := range messages {
		head = ExtendDigest(head, message)
		c.Heads = append(c.Heads, head)
	}
	return c
}

// take follows the plan for a request, and returns what the model would see.
func (s *liveSession) take(t *testing.T, messages []plugin.Message) (sees []string) {
	plan, err := Decide(resentConversation(messages), s.Backend)
	if err != nil {
		t.Fatal(err)
	}
	prompt, marks := Turns(plan, plan.Message(nil), isLook)
	if !plan.Resumes() {
		s.holds, s.Marks = nil, nil
	} else if prompt.Replaces != "" {
		s.holds = s.holds[:slices.IndexFunc(s.holds, func(m plugin.PastMessage) bool { return m.ID == prompt.Replaces })]
		s.Marks = s.Marks[:slices.IndexFunc(s.Marks, func(m Mark) bool { return m.ID == prompt.Replaces })]
	}
	input := plugin.PastMessage{ID: prompt.ID, Message: plugin.Message{Role: plugin.User}}
	for _, result := range prompt.Results {
		input.Parts = append(input.Parts, plugin.Part{Result: &result})
	}
	input.Parts = append(input.Parts, plugin.Part{Text: prompt.Text})
	s.holds, s.Marks = append(append(s.holds, prompt.History...), input), append(s.Marks, marks...)
	s.Binding = plan.Answered
	checkVendorsRules(t, s.holds)
	for _, message := range s.holds {
		line := fmt.Sprint(message.Role, ": ", Flatten(message.Parts))
		for _, result := range ResultsOf(message.Message) {
			line += " for " + result.CallID
		}
		sees = append(sees, line)
	}
	return sees
}

func (s *liveSession) answer(messages []plugin.Message) {
	last := messages[len(messages)-1]
	s.holds = append(s.holds, plugin.PastMessage{Message: last})
	s.Binding.SessionID, s.Binding.Cursor, s.Binding.Head = "id", len(messages), resentConversation(messages).Heads[len(messages)-1]
	s.Binding.OpenCall = slices.ContainsFunc(last.Parts, func(part plugin.Part) bool { return part.Call != nil })
}

var portable, anyWord = regexp.MustCompile(`^[\w-]{1,64}$`), regexp.MustCompile(`<\d+>`)

func checkVendorsRules(t *testing.T, messages []plugin.PastMessage) {
	used := map[string]bool{}
	var awaited []string
	for i, message := range messages {
		if i > 0 && message.Role == messages[i-1].Role || Flatten(message.Parts) == "" {
			t.Fatalf("message %d is empty, or has the role of the last", i)
		}
		var called, answered []string
		for j, part := range message.Parts {
			if call := part.Call; call != nil {
				if used[call.ID] || !portable.MatchString(call.ID) || !isLook(call.Name) {
					t.Fatalf("message %d calls %s as %q", i, call.Name, call.ID)
				}
				used[call.ID], called = true, append(called, call.ID)
			} else if part.Result != nil && j == len(answered) {
				answered = append(answered, part.Result.CallID)
			}
		}
		if !slices.Equal(answered, awaited) || len(answered) != len(ResultsOf(message.Message)) {
			t.Fatalf("message %d starts with results for %q, want %q", i, answered, awaited)
		}
		awaited = called
	}
}

// A carelessClient makes histories that no vendor would take as they are.
type carelessClient struct {
	*rand.Rand
	messages []plugin.Message
	words    int
}

func (c *carelessClient) word() plugin.Part {
	c.words++
	return plugin.Part{Text: fmt.Sprint("<", c.words, ">")}
}

func (c *carelessClient) addAnswer(isForeign bool) {
	parts := []plugin.Part{c.word()}
	for range c.IntN(3) {
		call := &plugin.ToolCall{ID: "id" + strings.Trim(c.word().Text, "<>"), Name: "look"}
		if isForeign {
			call.ID, call.Name = []string{call.ID, "call_0", "functions.look:0"}[c.IntN(3)], []string{"look", "look", "gone"}[c.IntN(3)]
		}
		parts = append(parts, plugin.Part{Call: call})
	}
	c.messages = append(c.messages, plugin.Message{Role: plugin.Assistant, Parts: parts})
}

func (c *carelessClient) addQuestion() {
	var parts []plugin.Part
	if len(c.messages) > 0 {
		for _, part := range c.messages[len(c.messages)-1].Parts {
			if part.Call != nil && c.IntN(8) > 0 {
				parts = append(parts, plugin.Part{Result: &plugin.ToolResult{CallID: part.Call.ID, Parts: []plugin.Part{c.word()}}})
			}
		}
	}
	if len(parts) == 0 || c.IntN(3) == 0 {
		parts = append(parts, c.word())
	}
	c.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	c.messages = append(c.messages, plugin.Message{Role: plugin.User, Parts: parts})
}

// edit takes a history that ends with an answer, and leaves one that does.
func (c *carelessClient) edit() {
	turns := len(c.messages) / 2
	switch at := 2 * c.IntN(turns); c.IntN(8) {
	case 0:
		c.messages = c.messages[:at]
	case 1:
		c.messages = c.messages[at:]
	case 2:
		c.messages[at].Parts = append(slices.Clone(c.messages[at].Parts), c.word())
	case 3:
		c.messages[at].Parts = []plugin.Part{c.word()}
	case 4:
		c.addQuestion()
		c.addAnswer(true)
	}
}

func TestASessionThatIsCutBackHoldsWhatANewOneWould(t *testing.T) {
	seeds.Run(t, 200, func(t *testing.T, random *rand.Rand, _ uint64) {
		client, live := &carelessClient{Rand: random}, newLiveSession()
		for range 25 {
			client.addQuestion()
			got, want := live.take(t, client.messages), newLiveSession().take(t, client.messages)
			if !slices.Equal(got, want) {
				t.Fatalf("the model sees\n%q\nwant\n%q", got, want)
			}
			seen := strings.Join(got, "")
			for _, message := range client.messages {
				for _, word := range anyWord.FindAllString(Flatten(message.Parts), -1) {
					if strings.Count(seen, word) != 1 {
						t.Fatalf("%s is not once in %q", word, got)
					}
				}
			}
			client.addAnswer(false)
			live.answer(client.messages)
			client.edit()
		}
	})
}

func TestEachCatchUpGivesARepeatedCallIDANewOne(t *testing.T) {
	var ids []string
	for _, id := range []string{"call_0", "functions.look:0"} {
		run := plugin.Part{Call: &plugin.ToolCall{ID: id, Name: "look"}, Result: &plugin.ToolResult{CallID: id}}
		messages := conversation("u1", "a1")
		for range 2 {
			s := newSituation()
			s.Can.TakesHistory, s.Binding.Cursor = true, len(messages)
			messages = append(messages, conversation("u")[0], plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{run, {Text: "a"}}})
			s.Record = RecordOf("", messages)
			prompt, _ := Turns(s.decide(t), s.Input, isLook)
			ids = append(ids, prompt.History[1].Parts[0].Call.ID)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("got %q", ids)
	}
}
