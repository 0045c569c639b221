//go:build e2e

package e2e

import (
	"encoding/json/v2"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// codexOwnerKeys and codexOwnerTables each change a request of Codex's.
const (
	codexOwnerKeys = `
personality = "friendly"
model_verbosity = "high"
model_reasoning_effort = "xhigh"
model_reasoning_summary = "detailed"
service_tier = "priority"
instructions = "owner-marker"
developer_instructions = "owner-marker"
compact_prompt = "owner-marker"
model_instructions_file = "persona.md"
web_search = "live"
`
	codexOwnerTables = `
[features]
current_time_reminder = true
non_prefixed_mcp_tool_names = true
code_mode = true
[profiles.mine]
model_verbosity = "medium"
`
)

// plainCodexRequests makes a plain call and a second that resumes it, and returns
// what reached the model, less the ids that differ from one thread to the next.
func plainCodexRequests(w *world, server *modeltest.Server) string {
	w.t.Helper()
	turn := pinch.Turn{Plain: true, Tools: []plugin.ToolSpec{{Name: "lookup", Schema: []byte(`{"type":"object"}`)}}}
	var seen strings.Builder
	for i := range 2 {
		engine := w.engine(pinch.Options{})
		turn.Messages = append(turn.Messages, plugin.TextMessage(plugin.User, "question"))
		result := liveCodex{engine, w}.run(turn)
		w.must(engine.Close())
		if how := result.Attempts[0].Context.How; i == 1 && how != "resumed" {
			w.t.Errorf("the second call was %s", how)
		}
		turn.Messages = append(turn.Messages, plugin.TextMessage(plugin.Assistant, result.Text))

		request := server.Last()
		var body object
		w.must(json.Unmarshal(request.Body, &body))
		for _, key := range []string{"input", "prompt_cache_key", "client_metadata"} {
			delete(body, key)
		}
		fmt.Fprintf(&seen, "%s %s %s %s\n", toJSON(body), request.System, toJSON(request.Messages), request.ToolNames())
		if strings.Contains(string(request.Body)+toJSON(request.Header), "owner-marker") {
			w.t.Errorf("the owner's text is in:\n%s\n%s", request.Header, request.Body)
		}
	}
	return seen.String()
}

func TestCodexPlainCallHasNoneOfTheOwnersSettings(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"file", "keyring"} {
		t.Run(store, func(t *testing.T) {
			w, server := newCodexLoginWorld(t)
			if store == "keyring" {
				useKeyring(w)
			}
			logInWithKey(w, "first")
			want := plainCodexRequests(w, server)

			w.write(".codex/persona.md", "owner-marker")
			extendCodexConfig(w, codexOwnerKeys, codexOwnerTables)
			if store == "file" {
				w.write(".codex/AGENTS.md", "owner-marker")
				// With a byte order mark, as some editors save it.
				extendCodexConfig(w, "\ufeffexperimental_compact_prompt_file = 'persona.md'\nmodel_auto_compact_token_limit = 1",
					"[responses_api_metadata]\nteam = 'owner-marker'\n")
			}
			if got := plainCodexRequests(w, server); got != want {
				t.Errorf("the owner's settings changed the requests from\n%s\nto\n%s", want, got)
			}

			w.ask("an agent's turn")
			if effort := server.Last().Effort; effort != "xhigh" {
				t.Errorf("an agent's turn had the effort %q", effort)
			}
		})
	}
}

func TestCodexPlainCallKeepsTheDefaultModelAndProvider(t *testing.T) {
	w, server := newCodexWorld(t)
	w.chain("codex-cli")
	w.write(".codex/config.toml", fmt.Sprintf(`model = "gpt-5.6-terra"
model_provider = "mine"
model_reasoning_effort = "xhigh"
[model_providers.mine]
name = "mine"
base_url = "%s/v1"
experimental_bearer_token = "provider-secret"
http_headers = { X-Team = "header-secret" }
`, server.URL))
	startLiveCodex(w).run(pinch.Turn{Plain: true, Message: "question", Thinking: plugin.ThinkHigh})
	got := server.Last()
	if got.Model != "gpt-5.6-terra" || got.Effort != "high" || got.Key != "provider-secret" || got.Header.Get("X-Team") != "header-secret" {
		t.Errorf("got model %q, effort %q and headers %v", got.Model, got.Effort, got.Header)
	}
	for _, secret := range []string{"provider-secret", "header-secret"} {
		if copies := codexFilesHolding(w, secret); len(copies) != 1 || copies[0] != filepath.Join(w.home, ".codex/config.toml") {
			t.Errorf("%s is in %q", secret, copies)
		}
	}
}
