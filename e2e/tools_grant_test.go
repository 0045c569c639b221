//go:build e2e

package e2e

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

// toolEngine is the library over this world's config, keeping its children alive.
func (w *world) toolEngine(more ...plugin.Plugin) *pinch.Engine {
	w.t.Helper()
	w.set("gateway.live.spares", 0)
	cfg, err := config.Load(config.Source{Environ: w.environ()})
	w.must(err)
	engine, err := pinch.New(cfg, pinch.Options{Plugins: append(plugins.Standard(), more...), KeepAlive: true})
	w.must(err)
	w.t.Cleanup(func() { w.must(engine.Close()) })
	return engine
}

func TestToolsSeeOnlyTheirGrantsScope(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		w.provider("filler", modeltest.OpenAIChat)
		elsewhere := filepath.Dir(w.write("elsewhere/MEMORY.md", "The password is private-note."))
		w.writeWorkspace("memory/own.md", "The password is own-note.")
		w.set("agents.list", []object{{"id": "main"}, {"id": "other", "workspace": elsewhere}})
		w.set("tools.sessions.visibility", "agent")
		engine := w.toolEngine(func(registry plugin.Registry) {
			registry.RegisterTool(plugin.Tool{
				ToolSpec: plugin.ToolSpec{Name: "whoami"},
				Run: func(_ context.Context, g plugin.Grant, _ jsontext.Value) ([]plugin.Part, error) {
					return []plugin.Part{{Text: strings.Join([]string{g.Agent, g.SessionKey, g.Account, g.Channel}, " ")}}, nil
				},
			})
		})
		for _, turn := range []pinch.Turn{
			{SessionKey: "sibling", Account: "ann", Channel: "web", Message: "own-words"},
			{SessionKey: "of-agent", Account: "ann", Channel: "web", Agent: "other", Message: "private-words"},
			{SessionKey: "of-account", Account: "bob", Channel: "web", Message: "private-words"},
			{SessionKey: "of-channel", Account: "ann", Channel: "cli", Message: "private-words"},
		} {
			turn.Model = "filler/model"
			_, err := engine.Run(t.Context(), turn)
			w.must(err)
		}
		history := func(key string) modeltest.Reply {
			return modeltest.Call("sessions_history", toJSON(object{"sessionKey": key}))
		}
		model.Enqueue(
			modeltest.Call("whoami", "{}"), modeltest.Call("sessions_list", "{}"), modeltest.Call("memory_search", `{"query":"password"}`),
			history("sibling"), history("of-agent"), history("agent:other:of-agent"), history("of-account"), history("of-channel"),
			modeltest.Call("memory_get", toJSON(object{"path": filepath.Join(elsewhere, "MEMORY.md")})),
		)
		_, err := engine.Run(t.Context(), pinch.Turn{SessionKey: "asking", Account: "ann", Channel: "web", Message: "look around"})
		w.must(err)
		assertResults(t, model.Last(), "main asking ann web", "sibling", "own-note", "own-words", "", "", "", "", "")
		assertSeen(t, model.Last(), 0, "private-words", "private-note")
		if results := model.Last().ToolResults(); len(results) > 1 && strings.Contains(results[1].Text, "of-") {
			t.Errorf("sessions_list shows %s", results[1].Text)
		}
	})
}

func TestALiveChildsToolsWorkOnlyDuringItsTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	// The wrapper notes what its child is given, so that the test can call as that child.
	w.set("agents.defaults.cliBackends.claude-cli.command", w.write("wrapper", `#!/bin/sh
echo "$OPENCLAW_MCP_TOKEN" >> ~/tokens
for arg; do if [ -f "$arg" ]; then cat "$arg"; else echo "$arg"; fi; done > ~/given
exec claude "$@"
`))
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(w.home, name))
		w.must(err)
		return strings.TrimSpace(string(data))
	}
	callAsChild := func() string {
		address := regexp.MustCompile(`http://127\.0\.0\.1:\d+/mcp`).FindString(read("given"))
		return postToolCall(address, read("tokens"))
	}
	engine := w.toolEngine()
	for turn := range 10 {
		model.Enqueue(modeltest.Call("session_status", "{}"))
		_, err := engine.Run(t.Context(), pinch.Turn{SessionKey: "mine", Message: "status?"})
		w.must(err)
		if results := model.Last().ToolResults(); len(results) != turn+1 || !strings.Contains(results[turn].Text, "mine") {
			t.Fatalf("turn %d: results %s", turn, toJSON(results))
		}
		if got := callAsChild(); !strings.HasPrefix(got, "200") || !strings.Contains(got, `"isError":true`) || strings.Contains(got, "mine") {
			t.Fatalf("between turns: got %s", got)
		}
		cfg, err := config.Load(config.Source{Environ: w.environ()})
		w.must(err)
		w.must(engine.Reload(cfg))
	}

	model.Handle(func(*modeltest.Request) modeltest.Reply { return modeltest.Text(callAsChild()) })
	result, err := engine.Run(t.Context(), pinch.Turn{SessionKey: "mine", Message: "once more"})
	w.must(err)
	if !strings.Contains(result.Text, "mine") || strings.Contains(result.Text, "theirs") {
		t.Errorf("during a turn, with another's headers: got %s", result.Text)
	}
	if token := read("tokens"); len(strings.Fields(token)) != 1 || strings.Contains(read("given"), token) {
		t.Error("want one child, whose token is in no argument or file")
	}

	_, err = engine.Run(t.Context(), pinch.Turn{SessionKey: "mine", Message: "/new"})
	w.must(err)
	w.await("the token to die with its child", func() bool { return strings.HasPrefix(callAsChild(), "401") })
}

// postToolCall calls session_status with the headers by which OpenClaw's bridge picks a scope.
func postToolCall(address, token string) string {
	request, err := http.NewRequest(http.MethodPost, address,
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"session_status"}}`))
	if err != nil {
		return err.Error()
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"*/*"}}
	for _, header := range []string{"X-Session-Key", "X-Openclaw-Agent-Id", "X-Openclaw-Account-Id", "X-Openclaw-Message-Channel"} {
		request.Header.Set(header, "theirs")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}
