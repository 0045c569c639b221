package history

import (
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func conversation(texts ...string) (messages []plugin.Message) {
	for i, text := range texts {
		messages = append(messages, plugin.TextMessage([]plugin.Role{plugin.User, plugin.Assistant}[i%2], text))
	}
	return messages
}

// A situation is three turns, all of which a CLI's session holds, and a fourth to answer.
type situation struct {
	Conversation
	Backend
}

func newSituation() *situation {
	now := Fingerprint{Keys: "k", Account: "a", Dir: "d"}
	return &situation{
		Conversation{Record: RecordOf("", conversation("u1", "a1", "u2", "a2", "u3", "a3")), Input: conversation("u4")[0]},
		Backend{
			Binding: Binding{SessionID: "id", Cursor: 6, Fingerprint: now}, Now: now,
			RawAllowed: true, Inspectable: true, Room: 1000, Images: AnyImages,
		},
	}
}

func (s *situation) decide(t *testing.T) Plan {
	t.Helper()
	plan, err := Decide(s.Conversation, s.Backend)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// describe writes a plan as its How, its reason, what it sends, and its marks.
func describe(plan Plan) string {
	words := []string{plan.Context.How, plan.Context.Reason, plan.Excerpt.Summary}
	for _, message := range plan.Excerpt.Messages {
		words = append(words, Flatten(message.Parts))
	}
	for _, mark := range []struct {
		set  bool
		word string
	}{{plan.Context.Withheld, "+withheld"}, {plan.Context.Truncated, "+truncated"}, {plan.InputHeld, "+held"}} {
		if mark.set {
			words = append(words, mark.word)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

type change = func(*situation)

func summarised(s *situation) { s.Record.Summary, s.Record.SummarySeq = "S", 4 }
func unbound(s *situation)    { s.Binding = Binding{} }
func noRaw(s *situation)      { s.RawAllowed = false }
func stateless(s *situation)  { s.Stateless = true }
func resent(s *situation)     { s.Resent = true }
func opaque(s *situation)     { s.Inspectable = false }
func kept(s *situation)       { s.KeptPrompt = true }

func cursor(seq int) change { return func(s *situation) { s.Binding.Cursor = seq } }

// failedOn has the CLI fail on a prompt that was sent after so many messages.
func failedOn(prompt string, through int) change {
	return func(s *situation) {
		s.Binding.Cursor, s.Binding.Sent = min(2, through), Sent{AtMs: 1, Through: through, Prompt: Digest(conversation(prompt)[0])}
	}
}

// failedCLIHas gives the transcript of a CLI that has just failed.
func failedCLIHas(summary string, foreign int, texts ...string) change {
	return func(s *situation) {
		transcript := &plugin.Transcript{Summary: summary, Foreign: foreign, Messages: conversation(texts...)}
		prelude, _ := NewPrelude(transcript, Binding{Cursor: 4}, s.Record)
		s.Preludes = append(s.Preludes, prelude)
	}
}

func TestWhatABackendIsSent(t *testing.T) {
	const all = "u1 a1 u2 a2 u3 a3"
	for _, tc := range []struct {
		name    string
		changes []change
		want    string
	}{
		{"a session that holds everything", nil, "resumed"},
		{"an account that cannot be read", []change{func(s *situation) { s.Now.Account = "" }}, "resumed"},
		{"turns that another model answered", []change{cursor(4)}, "caught-up u3 a3"},
		{"the same, without the opt-in", []change{cursor(4), noRaw}, "resumed +withheld"},
		{"no session yet", []change{unbound}, "reseeded " + all},
		{"the same, without the opt-in", []change{unbound, noRaw}, "withheld +withheld"},
		{"a summary needs no opt-in", []change{unbound, noRaw, summarised}, "reseeded S u3 a3"},
		{"no conversation yet", []change{unbound, func(s *situation) { s.Record = Record{} }}, "new"},

		{"a new summary", []change{summarised}, "reseeded compacted S u3 a3"},
		{"a CLI that compacts itself", []change{summarised, cursor(1), func(s *situation) { s.CompactsItself = true }}, "caught-up a1 u2 a2 u3 a3"},
		{"a summary for a smaller model", []change{summarised, func(s *situation) { s.SummaryRoom = 10 }}, "resumed"},
		{"another folder", []change{func(s *situation) { s.Now.Dir = "other" }}, "reseeded cwd " + all},
		{"another policy", []change{func(s *situation) { s.Now.Policy = "other" }}, "reseeded message-policy " + all},
		{"other servers", []change{func(s *situation) { s.Now.MCP = "other" }}, "reseeded mcp " + all},
		{"another system prompt", []change{func(s *situation) { s.Now.System = "other" }}, "reseeded system-prompt " + all},
		{"another account", []change{func(s *situation) { s.Now.Account = "other" }}, "withheld auth-epoch +withheld"},
		{"another profile", []change{summarised, func(s *situation) { s.Now.Profile = "other" }}, "reseeded auth-profile S +withheld"},
		{"an earlier change of account", []change{func(s *situation) { s.Binding.Floor, s.Lost = 4, "gone" }}, "reseeded gone u3 a3 +withheld"},

		{"an open call that its process can finish", []change{func(s *situation) { s.Binding.OpenCall, s.CanFinishCall = true, true }}, "resumed"},
		{"an open call whose process is gone", []change{func(s *situation) { s.Binding.OpenCall = true }}, "reseeded orphaned-tool-use " + all},

		{"a failed prompt that the CLI kept", []change{failedOn("u3", 4), kept}, "caught-up a3"},
		{"a failed prompt that it lost", []change{failedOn("u3", 4)}, "caught-up u2 a2 u3 a3"},
		{"a failed prompt that is asked again", []change{failedOn("u4", 6), kept}, "resumed +held"},
		{"a failed prompt that it may hold", []change{failedOn("u3", 4), opaque}, "reseeded unfinished-turn " + all},
		{"the same, if a new session would get less", []change{failedOn("u3", 4), opaque, noRaw}, "resumed +withheld"},

		{"a resent history needs no opt-in", []change{resent, unbound, noRaw}, "reseeded " + all},
		{"a resent history under another account", []change{resent, func(s *situation) { s.Now.Account = "other" }}, "reseeded " + all},
		{"a resent history that goes on", []change{resent}, "resumed"},
		{"a resent history that was edited", []change{resent, func(s *situation) { s.Binding.Head = "other" }}, "reseeded history-edited " + all},
		{"a resent history that was cut short", []change{resent, func(s *situation) { s.Binding.Cursor = 8 }}, "reseeded history-edited " + all},
		{"the same, in a process that can be cut back", []change{resent, func(s *situation) {
			s.Heads, s.Binding.Cursor = []string{"1", "2", "3", "4", "5", "6"}, 8
			s.Marks = []Mark{{ID: "x"}, {ID: "y", Cursor: 4, Head: "4"}, {ID: "z", Cursor: 6, Head: "other"}}
		}}, "revised u3 a3"},
		{"the same, if a new session is quicker", []change{resent, func(s *situation) {
			s.Binding.Cursor, s.Marks, s.Can.MaxLiveHistory = 8, []Mark{{ID: "x"}}, 5
		}}, "reseeded history-edited " + all},
		{"turns that a CLI may hold without their prompt", []change{failedOn("u3", 4), func(s *situation) { s.Binding.Sent.AfterTurns = true }}, "reseeded unfinished-turn " + all},
		{"a cut needs no opt-in for what the session held", []change{noRaw, func(s *situation) {
			s.Binding.OpenCall, s.Marks = true, []Mark{{ID: "x", Cursor: 4}}
		}}, "revised u3 a3"},
		{"an answer that was regenerated", []change{func(s *situation) { s.Binding.Replaced = true }}, "reseeded history-edited " + all},

		{"a failed CLI that knows no more than we do", []change{unbound, failedCLIHas("", 0, "u1", "a1", "u2", "a2")}, "reseeded " + all},
		{"a failed CLI that has compacted", []change{unbound, failedCLIHas("C", 0, "u2", "a2")}, "prelude C u2 a2 u3 a3"},
		{"turns made outside pinch", []change{failedCLIHas("", 1, "x1", "y1")}, "prelude outside-turns x1 y1 u3 a3"},
		{"those that it was seeded with", []change{failedCLIHas("", 1, "x1", "y1"), func(s *situation) { s.Binding.Foreign = 1 }}, "resumed"},
		{"a prelude across a change of account", []change{failedCLIHas("C", 1), func(s *situation) { s.Now.Account = "other" }}, "withheld auth-epoch +withheld"},

		{"an API", []change{stateless}, "replayed " + all},
		{"an API after a summary", []change{stateless, summarised}, "replayed S u3 a3"},
		{"an API larger than the summary's reader", []change{stateless, summarised, func(s *situation) { s.SummaryRoom = 10 }}, "replayed " + all},
		{"an API after a CLI that has compacted", []change{stateless, failedCLIHas("C", 0)}, "prelude C u3 a3"},
		{"a small API", []change{stateless, func(s *situation) { s.Room = 12 }}, "replayed u3 a3 +truncated"},
		{"a small API with a resent history", []change{stateless, resent, func(s *situation) { s.Room = 12 }}, "replayed " + all},
		{"a long summary leaves the messages half", []change{stateless, summarised, func(s *situation) {
			s.Room, s.Record.Summary = 19, strings.Repeat("s", 100)
		}}, "replayed ssssssssssss… (truncated) …ssss u3 a3 +truncated"},
		{"a model that takes no images", []change{stateless, func(s *situation) {
			s.Images, s.Room = 0, 10_000
			s.Record = RecordOf("", []plugin.Message{{Role: plugin.User, Parts: []plugin.Part{{Image: &plugin.Image{}}}}})
		}}, "replayed (image, left out) +truncated"},
	} {
		s := newSituation()
		for _, change := range tc.changes {
			change(s)
		}
		if got := describe(s.decide(t)); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestAResumedTurnReadsNothing(t *testing.T) {
	s := newSituation()
	s.Record, s.Binding.Cursor = Record{Last: 10_000}, 10_000
	if got := describe(s.decide(t)); got != "resumed" {
		t.Errorf("got %q", got)
	}
}
