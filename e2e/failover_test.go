//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A member is an API provider or a real CLI, with its own model server.
type member struct {
	// cli is nil for the API.
	cli          *cli
	backend, ref string
	server       *modeltest.Server
}

const apiName = "api"

func (w *world) member(name string) *member {
	for _, c := range []cli{claudeCLI, geminiCLI, codexCLI} {
		if c.program == name {
			return &member{cli: &c, backend: c.backend, ref: c.ref(), server: w.connect(c)}
		}
	}
	return &member{backend: name, ref: name + "/model", server: w.provider(name, modeltest.OpenAIChat)}
}

type fault struct {
	name    string
	reasons []plugin.Reason
	cause   func(*world, *member)
}

func faults() []fault {
	replying := func(reply modeltest.Reply) func(*world, *member) {
		return func(_ *world, m *member) { m.server.Always(reply) }
	}
	return []fault{
		{"401", []plugin.Reason{plugin.Auth}, replying(modeltest.Status(401))},
		{"402", []plugin.Reason{plugin.Billing}, replying(modeltest.Status(402))},
		{"404", []plugin.Reason{plugin.ModelNotFound}, replying(modeltest.Status(404))},
		{"429", []plugin.Reason{plugin.RateLimit}, replying(modeltest.RateLimit(30 * time.Second))},
		{"500", []plugin.Reason{plugin.ServerError}, replying(modeltest.Status(500))},
		{"529", []plugin.Reason{plugin.Overloaded}, replying(modeltest.Status(529))},
		{"cut", []plugin.Reason{plugin.Network}, replying(modeltest.Text("half an ans").Then(modeltest.Cut()))},
		{"refused", []plugin.Reason{plugin.Network}, func(w *world, m *member) {
			if url := modeltest.RefusedURL(w.t); m.cli != nil {
				w.connectTo(*m.cli, url)
			} else {
				w.providerAt(m.backend, modeltest.OpenAIChat, url)
			}
		}},
		{"hang", []plugin.Reason{plugin.Timeout}, func(w *world, m *member) {
			m.server.Always(modeltest.Hang())
			w.set("models.providers."+m.backend+".timeoutSeconds", 4)
		}},
		{"logged out", []plugin.Reason{plugin.Auth, plugin.Unavailable}, func(w *world, m *member) {
			switch {
			case m.cli == nil:
				w.set("models.providers."+m.backend+".apiKey", "${UNSET_KEY}")
			case m.cli.program == "claude":
				w.write(".claude/settings.json", toJSON(object{"env": object{"ANTHROPIC_BASE_URL": m.server.URL}}))
			default:
				delete(w.env, "GEMINI_API_KEY")
			}
		}},
		{"missing program", []plugin.Reason{plugin.Unavailable}, func(w *world, m *member) {
			if m.cli == nil {
				w.set("models.providers."+m.backend+".api", "bedrock-converse-stream")
			} else {
				w.set("agents.defaults.cliBackends."+m.backend+".command", "not-installed")
			}
		}},
	}
}

func TestEveryFaultFailsOverWithTheConversation(t *testing.T) {
	t.Parallel()
	names := []string{apiName, "claude", "gemini"}
	for _, from := range names {
		for _, to := range names {
			for _, f := range faults() {
				if from == to {
					continue
				}
				t.Run(from+" to "+to+" on "+f.name, func(t *testing.T) {
					t.Parallel()
					w := newWorld(t)
					primary, fallback := w.member(from), w.member(to)
					w.chain(primary.ref, fallback.ref)
					primary.server.Enqueue(modeltest.Text("answer-one"))
					w.ask("turn-one")

					f.cause(w, primary)
					got := w.ask("turn-two")
					attempts := got.Meta.Trace.Attempts
					wantAttempts := 2
					if isBlip := from == apiName && f.name == "500"; isBlip {
						wantAttempts++
					}
					if got.text() != modeltest.DefaultText || got.lastAttempt().Ref() != fallback.ref || len(attempts) != wantAttempts {
						t.Fatalf("got %s", got.outcome)
					}
					if !slices.Contains(f.reasons, attempts[0].Reason) || attempts[0].Hint == "" {
						t.Errorf("classified as %+v, want %v", attempts[0], f.reasons)
					}
					assertSeen(t, fallback.server.Last(), 1, "turn-one", "answer-one", "turn-two")
					assertSeen(t, fallback.server.Last(), 0, "half an ans")
					w.assertNothingLeft()
				})
			}
		}
	}
}

// A talk is a conversation in which every request must hold each earlier turn exactly once.
type talk struct {
	*world
	said []string
}

func (c *talk) turn(answerer *member, how string, chain ...*member) {
	c.t.Helper()
	prompt, answer := fmt.Sprintf("prompt-%d.", len(c.said)), fmt.Sprintf("answer-%d.", len(c.said))
	answerer.server.Enqueue(modeltest.Text(answer))
	var args []string
	for i, m := range append(chain, answerer) {
		args = append(args, map[bool]string{true: "--model", false: "--fallback"}[i == 0], m.ref)
	}
	got := c.ask(prompt, args...)
	if last := got.lastAttempt(); got.text() != answer || last.Context != (pinch.Context{How: how}) {
		c.t.Fatalf("want %s, %s; got %s", answer, how, got.outcome)
	}
	c.said = append(c.said, prompt, answer)
	assertSeen(c.t, answerer.server.Last(), 1, c.said[:len(c.said)-1]...)
}

func TestEachTurnIsSeenOnceAcrossBackends(t *testing.T) {
	t.Parallel()
	c := &talk{world: newWorld(t)}
	claude, gemini, api := c.member("claude"), c.member("gemini"), c.member(apiName)
	c.turn(claude, "new")
	c.turn(gemini, "reseeded")
	c.turn(api, "replayed")
	c.turn(claude, "caught-up")
	c.turn(gemini, "caught-up")
	c.turn(gemini, "resumed")
}

func TestEachTurnIsSeenOnceAfterACLIRecovers(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"claude", "gemini", "codex"} {
		for kind, fault := range map[string]modeltest.Reply{
			"ended by pinch": modeltest.Status(500), "given up by the CLI": modeltest.Status(404), "cut": modeltest.Text("half").Then(modeltest.Cut()),
		} {
			t.Run(name+" "+kind, func(t *testing.T) {
				t.Parallel()
				c := &talk{world: newWorld(t)}
				failing, api := c.member(name), c.member(apiName)
				c.turn(failing, "new")
				failing.server.Always(fault)
				c.turn(api, "replayed", failing)
				c.turn(api, "replayed")
				c.turn(failing, "caught-up")
				c.turn(failing, "resumed")
			})
		}
	}
}

func TestASubscriptionLimitCoolsClaudeForEveryProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	claude, api := modeltest.Start(t), w.member(apiName)
	w.subscribeClaude(claude.URL, "account")
	w.chain(claudeCLI.ref(), "claude-cli/claude-opus-4-6", api.ref)
	w.ask("turn-one")

	reset := time.Now().Add(25 * time.Second).Truncate(time.Second)
	claude.Enqueue(modeltest.SubscriptionLimit(reset))
	got := w.ask("turn-two")
	failed := got.Meta.Trace.Attempts[0]
	if got.text() != modeltest.DefaultText || got.lastAttempt().Ref() != api.ref || failed.CoolsUntil.Sub(reset).Abs() > time.Second {
		t.Fatalf("want the API's answer, and a cooldown until %s; got %s", reset, got.outcome)
	}
	if got = w.ask("turn-three"); time.Now().Before(reset) && (claude.Count() != 2 || got.Meta.Trace.Attempts[0].Outcome != pinch.Skipped) {
		t.Fatalf("Claude had %d requests while cooling: %s", claude.Count(), got.outcome)
	}

	time.Sleep(time.Until(failed.CoolsUntil))
	if got = w.ask("turn-four"); got.Meta.Trace.FallbackUsed {
		t.Fatalf("not back on the primary: %s", got.outcome)
	}
	assertSeen(t, claude.Last(), 1, "turn-one", "turn-two", "turn-three", "turn-four")
	assertSeen(t, claude.Last(), 0, "hit your")
}

func TestAChangedKeyStartsAfreshAndARotatedTokenDoesNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := modeltest.Start(t)
	w.subscribeClaude(server.URL, "account")
	w.chain(claudeCLI.ref())
	w.env["ANTHROPIC_API_KEY"] = "key-in-the-shell"
	step := func(message, key string, want pinch.Context) {
		t.Helper()
		if got := w.ask(message); got.lastAttempt().Context != want || server.Last().Key != key {
			t.Fatalf("want %+v with %s; got key %s and %s", want, key, server.Last().Key, got.outcome)
		}
	}
	step("turn-one", "account-token", pinch.Context{How: "new"})

	credentials, err := os.ReadFile(filepath.Join(w.home, ".claude/.credentials.json"))
	w.must(err)
	w.write(".claude/.credentials.json", strings.ReplaceAll(string(credentials), "account-", "rotated-"))
	step("turn-two", "rotated-token", pinch.Context{How: "resumed"})

	changed := pinch.Context{How: "withheld", Reason: "auth-epoch", Withheld: true}
	w.subscribeClaude(server.URL, "other")
	step("turn-three", "other-token", changed)
	assertSeen(t, server.Last(), 0, "turn-one", "turn-two")

	for _, key := range []string{"first-key", "second-key"} {
		w.set("agents.defaults.cliBackends.claude-cli.env.ANTHROPIC_API_KEY", key)
		step("turn-with-"+key, key, changed)
		assertSeen(t, server.Last(), 1, "turn-")
	}
}

func TestASessionThatClaudeCompactedFailsOverWithItsSummary(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	claude, api := w.member("claude"), w.member(apiName)
	w.chain(claude.ref, api.ref)
	claude.server.Handle(func(r *modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Prompt(), "<summary>") {
			return modeltest.Text("<summary>CLAUDES-SUMMARY</summary>")
		}
		return modeltest.Text("fine")
	})
	w.ask("summarised-turn")
	w.ask("another")
	// The count takes Claude past its threshold, so it compacts before the next turn.
	claude.server.Enqueue(modeltest.Reply{Chunks: []string{"preserved-answer"}, Usage: modeltest.Usage{Input: 190_000, Output: 5}})
	w.ask("full-turn")
	if got := w.ask("turn-after"); got.text() != "fine" {
		t.Fatalf("the summary leaked into the answer: %s", got.outcome)
	}
	assertSeen(t, claude.server.Last(), 1, "CLAUDES-SUMMARY", "preserved-answer")

	claude.server.Always(modeltest.RateLimit(time.Hour))
	if got := w.ask("last-turn"); got.lastAttempt().Context != (pinch.Context{How: "prelude", Summary: true}) {
		t.Fatalf("got %s", got.outcome)
	}
	assertSeen(t, api.server.Last(), 1, "CLAUDES-SUMMARY", "preserved-answer", "turn-after", "last-turn")
	assertSeen(t, api.server.Last(), 0, "summarised-turn")
}

func TestGeminiIsSummarisedByPinchAndReseeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	gemini := w.member("gemini")
	w.chain(gemini.ref)
	w.ask("old-turn")
	w.ask("recent-turn")
	gemini.server.Enqueue(modeltest.Text("OUR-SUMMARY"))
	w.ask("/compact")
	assertSeen(t, gemini.server.Last(), 1, "old-turn")

	if got := w.ask("next-turn"); got.lastAttempt().Context != (pinch.Context{How: "reseeded", Reason: "compacted", Summary: true}) {
		t.Fatalf("got %s", got.outcome)
	}
	assertSeen(t, gemini.server.Last(), 1, "OUR-SUMMARY", "recent-turn", "next-turn")
	assertSeen(t, gemini.server.Last(), 0, "old-turn")
}

func TestConsecutiveTurnsShareTheirPrefix(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"claude", "gemini", "codex"} {
		for _, live := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " live ", live), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				m := w.member(name)
				w.set("gateway.live.spares", 0)
				engine := w.engine(pinch.Options{KeepAlive: live})
				for _, message := range []string{"one", "two", "three"} {
					earlier := m.server.Last()
					_, err := engine.Run(t.Context(), pinch.Turn{Message: message, Model: m.ref})
					w.must(err)
					if message != "one" {
						w.must(m.server.Last().Extends(earlier))
					}
				}
			})
		}
	}
}

// The pause lets a CLI print the text before it learns that its stream has broken.
func TestTextOfABrokenStreamIsNoPartOfTheAnswer(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"claude", "gemini", "codex"} {
		for kind, fault := range map[string]modeltest.Reply{"cut": modeltest.Cut(), "error": modeltest.StreamError(529)} {
			for _, live := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " ", kind, " live ", live), func(t *testing.T) {
					t.Parallel()
					w := newWorld(t)
					m := w.member(name)
					w.set("gateway.live.spares", 0)
					broken := modeltest.Text("torn", " off").Then(fault)
					broken.Delay = 300 * time.Millisecond
					m.server.Enqueue(broken)
					result, err := w.engine(pinch.Options{KeepAlive: live}).Run(t.Context(), pinch.Turn{Message: "hi", Model: m.ref})
					if err != nil || result.Text != modeltest.DefaultText {
						t.Errorf("got %+v, %v", result, err)
					}
				})
			}
		}
	}
}
