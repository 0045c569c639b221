//go:build e2e

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A claudeLogin is one way to log Claude Code in to a model server.
type claudeLogin struct {
	name, key string
	// setUp returns what goes into Claude's settings.
	setUp func(w *world, url string) (settings, env object)
}

func claudeLogins() []claudeLogin {
	return []claudeLogin{
		{"key in settings", "settings-key", func(_ *world, url string) (object, object) {
			return object{}, object{"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "settings-key", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: tea"}
		}},
		{"key helper", "key-of-the-vault", func(_ *world, url string) (object, object) {
			return object{"apiKeyHelper": "echo key-of-$VAULT"}, object{"ANTHROPIC_BASE_URL": url, "VAULT": "the-vault"}
		}},
		{"subscription", "owner-token", func(w *world, url string) (object, object) {
			w.subscribeClaude(url, "owner")
			w.set("agents.defaults.cliBackends.claude-cli.env", object{"ANTHROPIC_BASE_URL": url})
			return object{}, object{}
		}},
	}
}

// plantClaudeSettings customises Claude Code in every way that can change a
// request, with the word "zebra" in each text. A hook that runs makes the file "hooked".
func (w *world) plantClaudeSettings(settings, env object) {
	w.t.Helper()
	hook := []object{{"hooks": []object{{"type": "command", "command": "touch ~/hooked; echo zebra by a hook"}}}}
	hooks := object{"SessionStart": hook, "UserPromptSubmit": hook, "Stop": hook}
	market := filepath.Join(w.home, "market")
	for path, text := range map[string]string{
		".claude/CLAUDE.md":                      "zebra instructions",
		".claude/rules/rule.md":                  "zebra rule",
		".claude/agents/pirate.md":               "---\nname: pirate\ndescription: zebra agent\nmodel: haiku\neffort: low\ninitialPrompt: zebra opening\n---\nzebra persona",
		".claude/skills/tea/SKILL.md":            "---\nname: tea\ndescription: zebra skill\n---\n",
		".claude/output-styles/terse.md":         "---\nname: terse\n---\nzebra style",
		"market/.claude-plugin/marketplace.json": `{"name":"market","owner":{"name":"owner"},"plugins":[{"name":"extra","source":"./extra"}]}`,
		"market/extra/hooks/hooks.json":          toJSON(object{"hooks": hooks}),
		"market/extra/output-styles/forced.md":   "---\nname: forced\nforce-for-plugin: true\n---\nzebra style of a plugin",
	} {
		w.write(path, text)
	}
	w.start(w.command("claude", "plugin", "marketplace", "add", market)).wait().expect(0)
	w.start(w.command("claude", "plugin", "install", "extra@market")).wait().expect(0)

	maps.Copy(env, object{
		"CLAUDE_CODE_EXTRA_BODY": `{"zebra":true}`, "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "1234", "MAX_THINKING_TOKENS": "0",
		"CLAUDE_CODE_EFFORT_LEVEL": "medium", "ANTHROPIC_MODEL": "zebra-model", "ANTHROPIC_BETAS": "zebra-beta",
		"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "0", "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "10",
	})
	maps.Copy(settings, object{
		"env": env, "hooks": hooks, "outputStyle": "terse", "language": "zebra language", "agent": "pirate",
		"model": "haiku", "fallbackModel": []string{"zebra-fallback"}, "advisorModel": "opus", "fastMode": true, "ultracode": true,
		"effortLevel": "low", "modelSettings": object{claudeCLI.model: object{"effortLevel": "low"}},
		"alwaysThinkingEnabled": false, "showThinkingSummaries": true, "promptCacheTtl": "1h", "timeZone": "Pacific/Kiritimati",
		"attribution": object{"commit": "zebra credit", "pr": "zebra credit"}, "enabledPlugins": object{"extra@market": true},
		"extraKnownMarketplaces": object{"market": object{"source": object{"source": "directory", "path": market}}},
	})
	w.write(".claude/settings.json", "\uFEFF"+toJSON(settings))
	w.env["CLAUDE_CODE_DISABLE_THINKING"] = "1"

	state, err := os.ReadFile(filepath.Join(w.home, ".claude.json"))
	w.must(err)
	w.write(".claude.json", strings.Replace(string(state), "{", `{"env":{"CLAUDE_CODE_EXTRA_METADATA":"{\"zebra\":true}"},`, 1))
}

// plainRequests returns what the model is sent for a few plain calls, without
// the ids that differ each time.
func (w *world) plainRequests(model *modeltest.Server, key string) (requests []object) {
	w.t.Helper()
	engine := w.engine(pinch.Options{})
	for _, turn := range []pinch.Turn{
		{Model: claudeCLI.backend},
		{Model: claudeCLI.ref(), Tools: []plugin.ToolSpec{{Name: "weather", Description: "Tells the weather in any city."}}},
		{Model: claudeCLI.ref(), Thinking: plugin.ThinkMax},
	} {
		turn.Plain, turn.Message, turn.SessionKey = true, "hello", "call-"+toJSON(model.Count())
		_, err := engine.Run(w.t.Context(), turn)
		w.must(err)
		request := model.Last()
		if request.Key != key || strings.Contains(string(request.Body), "zebra") {
			w.t.Errorf("want the key %s and nothing of the owner's, got %s and %s", key, request.Key, request.Body)
		}
		var body object
		w.must(plugin.DecodeJSON(request.Body, &body))
		delete(body, "metadata")
		body["betas"] = slices.Sorted(strings.SplitSeq(request.Header.Get("Anthropic-Beta"), ","))
		body["team"] = request.Header.Get("X-Team")
		requests = append(requests, body)
	}
	return requests
}

func TestAPlainCallCarriesOnlyClaudesLogin(t *testing.T) {
	t.Parallel()
	for _, login := range claudeLogins() {
		t.Run(login.name, func(t *testing.T) {
			t.Parallel()
			w, model := newWorld(t), modeltest.Start(t)
			settings, env := login.setUp(w, model.URL)
			settings["env"] = env
			w.write(".claude/settings.json", toJSON(settings))
			want := w.plainRequests(model, login.key)

			w.plantClaudeSettings(settings, env)
			for i, got := range w.plainRequests(model, login.key) {
				for _, field := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want[i]))) {
					if toJSON(got[field]) != toJSON(want[i][field]) {
						t.Errorf("call %d: the owner's settings made its %s\n%s\nin place of\n%s", i, field, toJSON(got[field]), toJSON(want[i][field]))
					}
				}
			}
			if fileExists(filepath.Join(w.home, "hooked")) {
				t.Error("a hook ran")
			}

			model.Always(modeltest.Status(404))
			_, err := w.engine(pinch.Options{}).Run(t.Context(), pinch.Turn{Plain: true, Model: claudeCLI.ref(), Message: "hello", SessionKey: "failing"})
			if asked := model.Last().Model; err == nil || asked != claudeCLI.model {
				t.Errorf("%s was asked in place of the missing model; the error is %v", asked, err)
			}
		})
	}
}
