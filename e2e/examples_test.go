//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// An example is a config in examples/, and what its user has set up beforehand.
type example struct {
	name, ref string
	sessions  string
	setUp     func(w *world, url string)
}

func examples() []example {
	return []example{{
		name: "qwen", ref: "qwen/m1", sessions: ".qwen",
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
					"npm":     "@ai-sdk/openai-compatible",
					"models":  object{"m1": object{"attachment": true, "modalities": object{"input": []string{"text", "image"}, "output": []string{"text"}}}},
					"options": object{"baseURL": url, "apiKey": "example-key"},
				}},
			}))
		},
	}, {
		name: "pi", ref: "pi/local/m1", sessions: ".pi/agent/sessions",
		setUp: func(w *world, url string) {
			w.write(".pi/agent/models.json", toJSON(object{"providers": object{"local": object{
				"api": "openai-completions", "baseUrl": url, "apiKey": "example-key",
				"models": []object{{"id": "m1", "input": []string{"text", "image"}}},
			}}}))
			// Each of these would put the marker in the prompt.
			w.write(".pi/agent/prompts/about.md", "secret-marker")
			w.write(".pi/agent/APPEND_SYSTEM.md", "secret-marker")
			w.write(".pi/agent/AGENTS.md", "secret-marker")
		},
	}}
}

func exampleNamed(name string) example {
	all := examples()
	return all[slices.IndexFunc(all, func(e example) bool { return e.name == name })]
}

// bill is what the model server charges for a [billed] answer.
var bill = plugin.Usage{Input: 100, Output: 7, CacheRead: 40}

func billed(chunks ...string) modeltest.Reply {
	reply := modeltest.Text(chunks...)
	reply.Usage = modeltest.Usage{Input: bill.Input, Output: bill.Output, CacheRead: bill.CacheRead}
	return reply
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
			const soul = `soul-marker "$&" ${HOME} {env:HOME} {file:secret.txt}`
			w.writeWorkspace("SOUL.md", soul)
			w.writeWorkspace("AGENTS.md", "agents-marker")
			w.writeWorkspace("secret.txt", "secret-marker")
			server.Always(billed(modeltest.DefaultText))
			server.Enqueue(billed("first ", "answer, see @secret.txt"))

			for i, step := range []struct{ message, how string }{
				{"/about first-question @secret.txt", "new"},
				{"@secret.txt second-question a@secret.txt \\\\@secret.txt", "resumed"},
				{"third-question", "reseeded"},
			} {
				if step.how == "reseeded" {
					w.must(os.RemoveAll(filepath.Join(w.home, e.sessions)))
				}
				got := w.ask(step.message, "--model", e.ref)
				if i == 0 && got.text() != "first answer, see @secret.txt" || got.lastAttempt().Context.How != step.how ||
					got.Meta.Agent.Usage != bill {
					t.Errorf("want a %s turn of %+v, but %s", step.how, bill, got.outcome)
				}
				request := server.Last()
				if server.Count() != i+1 || request.Model != "m1" || request.Key != "example-key" || len(request.Tools) > 0 {
					t.Errorf("call %d went to %q with key %q and tools %q", server.Count(), request.Model, request.Key, request.ToolNames())
				}
				assertSeen(t, request, 1, "first-question", "agents-marker", soul)
				assertSeen(t, request, min(i, 1), "first answer")
				assertSeen(t, request, 0, "secret-marker")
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
	w, server := exampleNamed("opencode").start(t)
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
