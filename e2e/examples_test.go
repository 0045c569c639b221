//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// An example is a config in examples/, and what its user has set up beforehand.
type example struct {
	name, ref    string
	systemPrompt bool
	sessions     string
	setUp        func(w *world, url string)
}

func examples() []example {
	return []example{{
		name: "qwen", ref: "qwen/m1", systemPrompt: true, sessions: ".qwen",
		setUp: func(w *world, url string) {
			w.env["QWEN_API_KEY"], w.env["QWEN_BASE_URL"] = "example-key", url
			w.write(".qwen/settings.json", `{"tools": {"approvalMode": "yolo"}}`)
		},
	}, {
		name: "opencode", ref: "opencode/local/m1", sessions: ".local/share/opencode",
		setUp: func(w *world, url string) {
			w.env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
			w.write(".config/opencode/opencode.json", toJSON(object{
				"permission": object{"bash": "allow"},
				"provider": object{"local": object{
					"npm": "@ai-sdk/openai-compatible", "models": object{"m1": object{}},
					"options": object{"baseURL": url, "apiKey": "example-key"},
				}},
			}))
		},
	}}
}

func (e example) start(t *testing.T) (*world, *modeltest.Server) {
	w, server := newWorld(t), modeltest.Start(t)
	w.env["PINCH_CONFIG"] = repoPath("examples", e.name+".json5")
	e.setUp(w, server.BaseURL(modeltest.OpenAIChat))
	return w, server
}

func TestExampleConfigsHoldAConversation(t *testing.T) {
	for _, e := range examples() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			w, server := e.start(t)
			w.writeWorkspace("SOUL.md", "soul-marker")
			w.writeWorkspace("AGENTS.md", "agents-marker")
			w.writeWorkspace("secret.txt", "secret-marker")
			server.Enqueue(modeltest.Text("first ", "answer, see @secret.txt"))

			for i, step := range []struct{ message, how string }{
				{"/about first-question @secret.txt", "new"},
				{"second-question a@secret.txt \\\\@secret.txt", "resumed"},
				{"third-question", "reseeded"},
			} {
				if step.how == "reseeded" {
					w.must(os.RemoveAll(filepath.Join(w.home, e.sessions)))
				}
				got := w.ask(step.message, "--model", e.ref)
				if i == 0 && got.text() != "first answer, see @secret.txt" || got.lastAttempt().Context.How != step.how ||
					got.Meta.Agent.Usage != (plugin.Usage{Input: 10, Output: 5}) {
					t.Errorf("want a %s turn of 10 and 5 tokens, but %s", step.how, got.outcome)
				}
				request := server.Last()
				if server.Count() != i+1 || request.Model != "m1" || request.Key != "example-key" || len(request.Tools) > 0 {
					t.Errorf("call %d went to %q with key %q and tools %q", server.Count(), request.Model, request.Key, request.ToolNames())
				}
				assertSeen(t, request, 1, "first-question", "agents-marker")
				assertSeen(t, request, min(i, 1), "first answer")
				assertSeen(t, request, 0, "secret-marker")
				if seen := request.Count("soul-marker") == 1; seen != e.systemPrompt {
					t.Errorf("pinch's system prompt arrived: %t", seen)
				}
			}
		})
	}
}

func TestExampleConfigsReportARefusedKey(t *testing.T) {
	for _, e := range examples() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			w, server := e.start(t)
			server.Always(modeltest.Status(401))
			got := w.pinch("agent", "--json", "--model", e.ref, "--message", "hello").expect(1).report()
			if got.lastAttempt().Reason != plugin.Auth || got.text() != "" {
				t.Errorf("want an auth failure and no answer, but %s", got.outcome)
			}
		})
	}
}

func TestExampleCustomBuildAddsABackend(t *testing.T) {
	t.Parallel()
	w, server := examples()[1].start(t)
	delete(w.env, "PINCH_CONFIG")
	const instructions = `agents-marker "$&" {env:HOME} {file:/etc/passwd}`
	w.writeWorkspace("AGENTS.md", instructions)
	for turn, how := range []string{"new", "resumed"} {
		got := w.start(w.command(repoPath("bin", "custom-backend"), "agent", "--json", "--model", "opencode/local/m1", "--message", "a-question")).
			wait().expect(0).report()
		if got.text() != modeltest.DefaultText || got.lastAttempt().Context.How != how || len(server.Last().Tools) > 0 {
			t.Errorf("want a %s turn with no tools, not %q; %s", how, server.Last().ToolNames(), got.outcome)
		}
		assertSeen(t, server.Last(), 1, instructions)
		assertSeen(t, server.Last(), turn+1, "a-question")
	}
}
