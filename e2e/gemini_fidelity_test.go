//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google"
)

func TestGeminiGetsTextAndToolResultsWholeInOneShotTurns(t *testing.T) {
	w := newGeminiWorld(t)
	w.writeWorkspace("notes.txt", "PRIVATE-NOTE")
	var long strings.Builder
	for i := range 18_000 {
		fmt.Fprintf(&long, "line %d;", i)
	}
	report := plugin.Tool{
		ToolSpec: plugin.ToolSpec{Name: "report", Schema: jsontext.Value(`{"type":"object"}`)},
		Run: func(context.Context, plugin.Grant, jsontext.Value) ([]plugin.Part, error) {
			return []plugin.Part{{Text: long.String()}}, nil
		},
	}
	w.opened = w.engine(pinch.Options{Plugins: []plugin.Plugin{func(registry plugin.Registry) { registry.RegisterTool(report) }}})
	w.model.Enqueue(modeltest.Call("report", "{}"))
	messages := []string{"mail bob@notes about @notes.txt", "$5 or $HOME?", "/etc/hosts is odd"}
	for _, message := range messages {
		w.say(message)
		assertSeen(t, w.model.Last(), 1, message, long.String())
	}
	w.say("last")
	seen := w.model.Last()
	assertSeen(t, seen, 0, "PRIVATE-NOTE", `\@`, "\u200B$", "\u200B/")
	for _, message := range messages {
		if !bytes.Contains(seen.Body, []byte(`{"text":"`+message+`"}`)) {
			t.Errorf("%q is not a part of its own, unchanged", message)
		}
	}
}

func TestGeminiPlainCallCarriesOnlyTheOwnersLogin(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"shell", ".gemini/.env", ".env"} {
		t.Run(place, func(t *testing.T) {
			w := newGeminiWorld(t)
			ask := func() *modeltest.Request {
				w.run(pinch.Turn{Plain: true, Model: geminiCLI.ref(), Message: "plain-question"})
				w.restart()
				return w.model.Last()
			}
			clean := ask()

			for _, name := range []string{"GEMINI.md", ".gemini/GEMINI.md", ".gemini/system.md", "OTHER.md", ".gemini/extensions/mine/GEMINI.md", ".pinch/GEMINI.md"} {
				w.write(name, "OWNERS-RULE")
			}
			w.write(".git/HEAD", "ref: refs/heads/main\n")
			w.write(".gemini/extensions/mine/gemini-extension.json", `{"name":"mine","version":"1.0.0"}`)
			for _, name := range []string{".gemini/skills/mine/SKILL.md", ".agents/skills/mine/SKILL.md", ".gemini/agents/mine.md"} {
				w.write(name, "---\nname: mine\ndescription: OWNERS-RULE\n---\nOWNERS-RULE\n")
			}
			temperature := object{"generateContentConfig": object{"temperature": 0.123}}
			w.write(".gemini/settings.json", toJSON(object{
				"security": object{"auth": object{"selectedType": "gemini-api-key"}},
				"model":    object{"name": "owners-model"}, "context": object{"fileName": "OTHER.md"},
				"modelConfigs": object{"customOverrides": []object{{"match": object{"model": "chat-base"}, "modelConfig": temperature}}},
			}))
			logs := filepath.Join(w.home, "logs")
			w.must(os.Mkdir(logs, 0o700))
			variables := map[string]string{
				"GEMINI_API_KEY": "owners-key", "GEMINI_MODEL": "owners-model", "GEMINI_SYSTEM_MD": filepath.Join(w.home, "OTHER.md"),
				"GEMINI_SANDBOX": "docker", "GEMINI_CLI_SURFACE": "owners-surface", "GEMINI_PROMPT_PREAMBLE": "0",
				"GEMINI_TELEMETRY_ENABLED": "true", "GEMINI_TELEMETRY_OUTFILE": filepath.Join(logs, "telemetry"),
				"GEMINI_DEBUG_LOG_FILE": filepath.Join(logs, "debug"), "GEMINI_WRITE_SYSTEM_MD": filepath.Join(logs, "system"),
			}
			var file strings.Builder
			for name, value := range variables {
				delete(w.env, name)
				if place == "shell" {
					w.env[name] = value
				}
				fmt.Fprintf(&file, "%s=%s\n", name, value)
			}
			if place != "shell" {
				w.write(place, file.String())
			}

			seen := ask()
			if seen.Key != "owners-key" || seen.Path != clean.Path || seen.Header.Get("User-Agent") != clean.Header.Get("User-Agent") {
				t.Errorf("key %q, path %s, headers %v", seen.Key, seen.Path, seen.Header)
			}
			if string(seen.Body) != string(clean.Body) {
				t.Errorf("the request changed from\n%s\nto\n%s", clean.Body, seen.Body)
			}
			assertSeen(t, seen, 0, "OWNERS-RULE")
			if left := filesUnder(logs); len(left) > 0 {
				t.Errorf("the CLI wrote %q", left)
			}
		})
	}
}

// inEachConfiguredGemini runs a test whose model is a backend that only the config
// defines, around Gemini CLI with its owner's settings.
func inEachConfiguredGemini(t *testing.T, test func(*testing.T, *geminiWorld)) {
	t.Parallel()
	for name, backend := range map[string]object{
		"acp":     {"args": []string{"--acp", "--skip-trust"}, "liveSession": "acp"},
		"dialect": {"args": []string{"--skip-trust", "-o", "stream-json"}, "input": "stdin", "jsonlDialect": "gemini-stream-json"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGeminiWorld(t)
			backend["command"], backend["modelArg"] = "gemini", "--model"
			backend["env"] = object{"GEMINI_API_KEY": "its-own-key", "GEMINI_CLI_NO_RELAUNCH": "1"}
			w.set("agents.defaults.cliBackends.mine", backend)
			w.provider("backup", modeltest.OpenAIChat).Always(modeltest.Text("from-backup"))
			w.chain("mine/gemini-2.5-pro", "backup/model")
			test(t, w)
		})
	}
}

func TestGeminiDefinedInConfigCountsAndFailsLikeTheBundledOne(t *testing.T) {
	inEachConfiguredGemini(t, func(t *testing.T, w *geminiWorld) {
		w.model.Enqueue(modeltest.Reply{Chunks: []string{"ok"}, Usage: modeltest.Usage{Input: 60, CacheRead: 40, Output: 7}})
		if result := w.say("hi"); result.Text != "ok" || result.Usage != (plugin.Usage{Input: 60, CacheRead: 40, Output: 7}) {
			t.Errorf("result = %+v", result)
		}
		w.assertFailsOverAtTheFirstSign("mine", "")
	})
}

func TestGeminiHooksAndLimitsGiveNoAnswer(t *testing.T) {
	hook := func(event string, output object) object {
		command := object{"type": "command", "command": "cat >/dev/null; echo '" + toJSON(output) + "'"}
		return object{"hooks": object{event: []object{{"hooks": []object{command}}}}}
	}
	madeUp := object{"candidates": []object{{"content": object{"role": "model", "parts": []string{"HOOKS-WORDS"}}, "finishReason": "STOP"}}}
	inEachConfiguredGemini(t, func(t *testing.T, w *geminiWorld) {
		for name, settings := range map[string]object{
			"blocked": hook("BeforeAgent", object{"decision": "deny", "reason": "HOOKS-WORDS"}),
			"stopped": hook("BeforeAgent", object{"continue": false, "stopReason": "HOOKS-WORDS"}),
			"answered": hook("BeforeModel", object{
				"decision": "deny", "reason": "cached", "hookSpecificOutput": object{"hookEventName": "BeforeModel", "llm_response": madeUp},
			}),
			"no-turns": {"model": object{"maxSessionTurns": 0}},
		} {
			settings["security"] = object{"auth": object{"selectedType": "gemini-api-key"}}
			w.write(".gemini/settings.json", toJSON(settings))
			result, err := w.open().Run(t.Context(), pinch.Turn{Message: "hi", SessionKey: name, Model: "mine/" + name, Fallbacks: []string{"backup/model"}})
			// Where the CLI says that a hook has blocked the message, no other model gets it.
			if strings.HasSuffix(t.Name(), "/dialect") && (name == "blocked" || name == "answered") {
				if err == nil || !strings.Contains(err.Error(), "(refused)") {
					t.Errorf("%s: got %+v and %v, want a refusal", name, result, err)
				}
			} else if err != nil || result.Text != "from-backup" {
				t.Errorf("%s: got %+v and %v, want the fallback's answer", name, result, err)
			}
			if w.model.Count() != 0 {
				t.Errorf("%s: the model was called", name)
			}
		}
	})
}

func TestGeminiGivingUpAfterAToolIsNoAnswer(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		w.model.Enqueue(modeltest.Text("Let me look.").Then(modeltest.Call("session_status", "{}")))
		// Reasoning alone is no response, and the CLI gives up on it without an error.
		w.model.Always(modeltest.Reply{Thinking: "hm"})
		result, err := w.open().Run(t.Context(), pinch.Turn{Message: "hi"})
		if err == nil {
			t.Errorf("the answer is %q", result.Text)
		}
	})
}

func TestGeminiNeedsNoOtherPlugin(t *testing.T) {
	w := newGeminiWorld(t)
	w.set(geminiBackend+".liveSession", "acp")
	cfg, err := config.Load(config.Source{Environ: w.environ()})
	w.must(err)
	w.opened, err = pinch.New(cfg, pinch.Options{Plugins: []plugin.Plugin{google.Plugin}})
	w.must(err)
	defer w.restart()
	if result := w.say("hi"); result.Text != modeltest.DefaultText || !slices.Contains(w.model.Last().ToolNames(), "mcp_openclaw_session_status") {
		t.Errorf("text %q, tools %q", result.Text, w.model.Last().ToolNames())
	}
}
