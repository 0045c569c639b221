package pinch_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// logArgs is a script's first line. It writes the arguments, each in brackets.
const logArgs = `printf '[%s]' "$@" >"$HOME/argv"` + "\n"

func TestConfiguredCLIGetsTheDocumentedArgv(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("my-cli", `printf '%s\0' "$@" >"$HOME/argv"; echo '{"text":"ok","session_id":"s-1"}'`, object{
		"args": []string{"--json"}, "output": "json", "input": "arg", "modelArg": "--model",
		"modelAliases": object{"claude-opus-4-6": "opus", "claude-sonnet-4-6": "sonnet"},
		"sessionArg":   "--session", "sessionMode": "existing", "sessionIdFields": []string{"session_id", "conversation_id"},
		"systemPromptArg": "--system", "systemPromptWhen": "first", "imageArg": "--image", "imageMode": "repeat",
		"reseedFromRawTranscriptWhenUncompacted": true, "serialize": true,
	})
	w.write(".pinch/workspace/AGENTS.md", "Be brief.")
	argv := func() []string { return strings.Split(strings.TrimSuffix(w.read("argv"), "\x00"), "\x00") }

	equal(t, "answer", w.ask("first", "my-cli/claude-opus-4-6").Text, "ok")
	first := argv()
	contains(t, first[4], "Be brief.")
	first[4] = "SYSTEM"
	equal(t, "turn one", strings.Join(first, " "), "--json --model opus --system SYSTEM first")

	w.ask("second", "my-cli/claude-opus-4-6")
	equal(t, "turn two", strings.Join(argv(), " "), "--json --model opus --session s-1 second")

	w.answer(pinch.Turn{Message: "look", Model: "my-cli/other", Images: []plugin.Image{png(8), png(9)}})
	third := argv()
	equal(t, "images", strings.Join([]string{third[2], third[5], third[6], filepath.Ext(third[7]), third[8]}, " "), "other look --image .png --image")
	w.stop()
	if _, err := os.Stat(third[7]); err == nil {
		t.Error("the image file is still there")
	}
}

func TestArgv(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		settings    object
		message     string
		argv, stdin string
	}{
		"placeholders in user text stay": {object{"args": []string{"-p", "{prompt}", "-x"}, "sessionMode": "none"}, "{sessionId} {prompt} $(id)", "[-p][{sessionId} {prompt} $(id)][-x]", ""},
		"a leading dash is no flag":      {object{}, "--version", "[ --version]", ""},
		"stdin":                          {object{"input": "stdin"}, "--version", "[]", "--version"},
		"past maxPromptArgChars":         {object{"maxPromptArgChars": 3}, "привет", "[]", "привет"},
		"at maxPromptArgChars":           {object{"maxPromptArgChars": 6}, "привет", "[привет]", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.script("x", logArgs+`command -p cat >"$HOME/stdin"; echo ok`, tc.settings)
			w.ask(tc.message, "x")
			equal(t, "argv", w.read("argv"), tc.argv)
			equal(t, "stdin", w.read("stdin"), tc.stdin)
		})
	}
}

func TestSessionAndSystemPromptFlags(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", logArgs+`[ "$1" = resume ] && echo plain || echo '{"result":"fresh"}'`, object{
		"output": "json", "resumeOutput": "text", "sessionArgs": []string{"--id={sessionId}", "--again", "{sessionId}"},
		"resumeArgs": []string{"resume", "{sessionId}"}, "systemPromptFileConfigKey": "instructions", "systemPromptWhen": "always",
	})
	first := w.ask("one", "x")
	id := first.CLISessionID
	equal(t, "fresh answer", first.Text, "fresh")
	contains(t, w.read("argv"), `[-c][instructions="/`, `"][--id=`+id+"][--again]["+id+"][one]")
	equal(t, "resumed answer", w.ask("two", "x").Text, "plain")
	contains(t, w.read("argv"), "[resume]["+id+`][-c][instructions="/`, `"][two]`)
}

func TestLongArgumentNamesTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", "echo ok", nil)
	contains(t, w.fail(turnOf(strings.Repeat("x", 200_000), "x")).Hint, "maxPromptArgChars")
}

func TestOutputFormats(t *testing.T) {
	t.Parallel()
	jsonOut, jsonl := object{"output": "json"}, object{"output": "jsonl"}
	for name, tc := range map[string]struct {
		settings object
		output   string
		text, id string
		usage    plugin.Usage
	}{
		"text":                 {nil, "\ufeff\n  one\r\n\n\x1b[1mtwo\x1b[0m\n\n", "  one\n\ntwo", "", plugin.Usage{}},
		"json after a banner":  {jsonOut, "Loaded {config\n{\n \"result\": \"hi\", \"sessionId\": \"s\",\n \"usage\": {\"input_tokens\": 3, \"output_tokens\": 4}}", "hi", "s", plugin.Usage{Input: 3, Output: 4}},
		"json content blocks":  {jsonOut, `{"message":{"content":[{"text":"a"},{"text":"b"}]}}`, "ab", "", plugin.Usage{}},
		"json that is text":    {jsonOut, "just words", "just words", "", plugin.Usage{}},
		"an id that is a flag": {jsonOut, `{"text":"hi","session_id":"--yolo"}`, "hi", "", plugin.Usage{}},
		"an id that is a path": {jsonOut, `{"text":"hi","session_id":"../x"}`, "hi", "", plugin.Usage{}},
		"flat stats": {jsonOut, `{"response":"hi","usage":{},"stats":{"input_tokens":10,"cached":4,"output_tokens":2}}`, "hi", "",
			plugin.Usage{Input: 6, Output: 2, CacheRead: 4}},
		"stats per model": {jsonOut, `{"response":"hi","stats":{"models":{"a":{"tokens":{"input":6,"prompt":10,"cached":4,"candidates":2,"thoughts":1}},"b":{"tokens":{"prompt":1}}}}}`, "hi", "",
			plugin.Usage{Input: 7, Output: 3, CacheRead: 4}},
		"jsonl items": {jsonl, `banner
{"thread_id":"t"}
{"type":"error","message":"Reconnecting"}
{"item":{"type":"reasoning","text":"hm"}}
{"item":{"type":"agent_message","text":"a"}}
{"item":{"text":"b"}}
{"usage":{"input_tokens":5,"cached_input_tokens":2}}`, "a\nb", "t", plugin.Usage{Input: 3, CacheRead: 2}},
		"jsonl paths": {
			object{"output": "jsonl", "outputPaths": object{"text": "part.text", "textWhen": object{"type": "text"}, "textIsDelta": true, "input": "n.0"}},
			`{"type":"thought","part":{"text":"x"}}` + "\n" + `{"type":"text","part":{"text":"a"},"n":[2]}` + "\n" + `{"type":"text","part":{"text":"b"},"n":[3]}`,
			"ab", "", plugin.Usage{Input: 5},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("output", tc.output)
			w.script("x", `command -p cat "$HOME/output"`, object{"sessionArg": "-s", "sessionMode": "existing"})
			for key, value := range tc.settings {
				w.set("agents.defaults.cliBackends.x."+key, value)
			}
			result := w.ask("hi", "x")
			equal(t, "text", result.Text, tc.text)
			equal(t, "session", result.CLISessionID, tc.id)
			equal(t, "usage", result.Usage, tc.usage)
		})
	}
}

func TestAnErrorIsNeverAnAnswer(t *testing.T) {
	t.Parallel()
	jsonOut, jsonl := object{"output": "json"}, object{"output": "jsonl"}
	dialect := object{"jsonlDialect": "claude-stream-json"}
	watchdog := object{"reliability": object{"watchdog": object{"fresh": object{"noOutputTimeoutMs": 1000}}}}
	for name, tc := range map[string]struct {
		body     string
		settings object
		reason   plugin.Reason
		message  string
	}{
		"prints nothing":               {"true", nil, plugin.EmptyResponse, "empty"},
		"exits 0 with an error":        {"echo 'Error: not logged in' >&2", nil, plugin.Auth, "not logged in"},
		"exits 1 after text":           {"echo partial; echo boom >&2; exit 1", nil, plugin.Unknown, "status 1: boom"},
		"explains itself on stdout":    {"echo 'Invalid API key'; exit 1", nil, plugin.Auth, "Invalid API key"},
		"rejects a flag":               {"echo \"error: unknown option '--foo'\" >&2; exit 2", nil, plugin.Unavailable, "--foo"},
		"is killed":                    {"kill -9 $$", nil, plugin.Unknown, "signal"},
		"an error record and exit 0":   {`echo '{"is_error":true,"result":"Credit balance is too low"}'`, jsonOut, plugin.Billing, "Credit"},
		"an error ends stderr":         {`echo '{"error":{"message":"no","code":401}}' >&2; exit 145`, jsonOut, plugin.Auth, "no"},
		"cut JSON":                     {`echo '{"result":"half'`, jsonOut, plugin.Format, "whole JSON"},
		"text, then a failed turn":     {`echo '{"item":{"text":"a"}}'; echo '{"type":"turn.failed","error":{"message":"model not found"}}'`, jsonl, plugin.ModelNotFound, "model not found"},
		"garbage for JSONL":            {"echo '<html>'", jsonl, plugin.Format, "<html>"},
		"garbage for a dialect":        {"echo '<html>'", dialect, plugin.Format, "<html>"},
		"garbage for Gemini's dialect": {"echo '<html>'", object{"jsonlDialect": "gemini-stream-json"}, plugin.Format, "<html>"},
		"garbage for claude-stdio":     {"echo '<html>'", object{"liveSession": "claude-stdio"}, plugin.Format, "<html>"},
		"garbage for ACP":              {"echo '<html>'", object{"liveSession": "acp"}, plugin.Format, "<html>"},
		"garbage for app-server":       {`[ "$1" = --version ] && echo 0.177.4 || echo '<html>'`, object{"liveSession": "codex-app-server"}, plugin.Format, "<html>"},
		"a live CLI's error on stdout": {"echo 'Please log in'; exit 1", object{"liveSession": "acp"}, plugin.Auth, "status 1: Please log in"},
		"a banner is not to blame":     {"echo Welcome; echo '{}'", dialect, plugin.EmptyResponse, "without an answer"},
		"usage text after a bad flag":  {"printf 'Unknown argument: foo\\n --auth  authentication\\n' >&2; exit 1", nil, plugin.Unavailable, "foo"},
		"invalid UTF-8":                {`printf '\377\376x\n'`, nil, plugin.Format, "UTF-8"},
		"escapes in its error":         {`printf '\033[31mbad\033]0;title\007\n' >&2; exit 1`, nil, plugin.Unknown, "status 1: bad ]0;title"},
		"endless lines":                {"command -p yes '{}'", jsonl, plugin.Format, "maxTurnLines"},
		"endless text":                 {"command -p yes " + strings.Repeat("y", 999), nil, plugin.Format, "maxTurnRawChars"},
		"one endless line":             {"command -p cat /dev/zero", dialect, plugin.Format, "maxTurnRawChars"},
		"silence":                      {"command -p sleep 60", watchdog, plugin.Timeout, "silence watchdog"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.script("x", tc.body, clone(tc.settings))
			attempt := w.fail(turnOf("hi", "x"))
			equal(t, "reason", attempt.Reason, tc.reason)
			contains(t, attempt.Error, tc.message)
			equal(t, "the next turn", contextOf(w.ask("again", "echo-cli")).How, "new")
		})
	}
}

func clone(settings object) object {
	copied := object{}
	maps.Copy(copied, settings)
	return copied
}

func TestMissingProgramNamesTheKey(t *testing.T) {
	t.Parallel()
	attempt := newWorld(t).fail(turnOf("hi", "google-gemini-cli"))
	equal(t, "reason", attempt.Reason, plugin.Unavailable)
	equal(t, "hint", attempt.Hint,
		"install Gemini CLI with `npm install -g @google/gemini-cli`, or set agents.defaults.cliBackends.google-gemini-cli.command to its full path")
}

func TestARejectedFlagNamesTheVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("claude-cli", `[ "$1" = --version ] && { echo 9.0.3; exit; }; echo "error: unknown option '--tools'" >&2; exit 1`, nil)
	attempt := w.ask("one", claude, api).Attempts[0]
	equal(t, "error", attempt.Error, "version 9.0.3 exited with status 1: error: unknown option '--tools'")
	contains(t, attempt.Hint, "update ")
	equal(t, "the next turn", w.ask("two", claude, api).Attempts[0].Outcome, pinch.Skipped)
}

// liveScript defines a live CLI "x" that answers its first prompt, and then runs the rest.
func (w *world) liveScript(rest string) {
	w.options.KeepAlive = true
	w.set("gateway.live.spares", 0)
	w.script("x", `read -r _; echo 'got over a rate limit' >&2; command -p sleep 0.5; echo '{"type":"result","result":"ok","session_id":"s"}'; read -r _ || exit; `+rest,
		object{"liveSession": "claude-stdio", "reliability": object{"watchdog": object{"resume": object{"noOutputTimeoutMs": 3000}}}})
}

func TestALiveProcessThatExitsOnItsNextPromptIsRestarted(t *testing.T) {
	t.Parallel()
	for _, exit := range []string{"exit 0", "exit 1"} {
		w := newWorld(t)
		w.liveScript(exit)
		w.ask("one", "x")
		equal(t, "who answered after "+exit, w.ask("two", "x", api).Ref(), "x")
	}
}

func TestALiveProcessThatStallsNamesItsWatchdog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.liveScript("echo 'Press a key'; read -r _")
	w.ask("one", "x")
	attempt := w.fail(turnOf("two", "x"))
	contains(t, attempt.Error+attempt.Hint, "Press a key", "watchdog.resume")
}

func TestALongStreamedAnswerFits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	delta := `{"type":"stream_event","pad":"` + strings.Repeat("p", 250) + `","event":{"type":"content_block_delta","delta":{"text":"ab"}}}` + "\n"
	w.write("output", strings.Repeat(delta, 50_000)+`{"type":"result"}`)
	w.script("x", `command -p cat "$HOME/output"`, object{"jsonlDialect": "claude-stream-json"})
	equal(t, "length", len(w.ask("hi", "x").Text), 100_000)
}

func TestAnOpenToolCallIsNotSilence(t *testing.T) {
	t.Parallel()
	for name, line := range map[string]string{
		"a tool":     `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t","name":"Bash"}]}}`,
		"compaction": `{"type":"system","subtype":"status","status":"compacting"}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.script("x", `echo '`+line+`'; command -p sleep 6; echo '{"type":"result","result":"done"}'`, object{
				"jsonlDialect": "claude-stream-json", "reliability": object{"watchdog": object{"fresh": object{"noOutputTimeoutMs": 5000}}},
			})
			equal(t, "answer", w.ask("hi", "x").Text, "done")
		})
	}
}

func (w *world) awaitPID(name string) int {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if pid, err := strconv.Atoi(strings.TrimSpace(w.read(name))); err == nil {
			return pid
		}
	}
	w.t.Fatalf("%s never came", name)
	return 0
}

// alive does not count a process that only waits for init to reap it.
func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func TestCancelEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// It ignores SIGTERM, as does its child, and never reads its long prompt.
	w.script("x", `trap '' TERM; command -p sleep 60 & echo $! >"$HOME/child"; echo $$ >"$HOME/self"; wait`, object{"input": "stdin"})
	ctx, cancel := context.WithCancel(context.Background())
	engine, done := w.engine(), make(chan error)
	go func() {
		_, err := engine.Run(ctx, turnOf(strings.Repeat("x", 1<<20), "x", "echo-cli"))
		done <- err
	}()
	self, child := w.awaitPID("self"), w.awaitPID("child")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; a cancel must not advance the chain", err)
	}
	equal(t, "alive", alive(self) || alive(child), false)
}

func TestTurnTimeoutNamesItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `while :; do echo tick; command -p sleep 0.1; done`, nil)
	attempt := w.fail(pinch.Turn{Message: "hi", Model: "x", Timeout: 500 * time.Millisecond})
	contains(t, attempt.Error+attempt.Hint, "turn's timeout of 500ms", "--timeout")
}

func TestChildEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "KEPT=1", "CLEARED=1", "OPENAI_API_KEY=1", "MY_KEY=provider-secret", "OPENCLAW_GATEWAY_TOKEN=1", "OVER=old")
	w.set("models.providers.api.apiKey", "${MY_KEY}")
	w.script("x", `echo "$KEPT,$CLEARED,$OPENAI_API_KEY,$MY_KEY,$OPENCLAW_GATEWAY_TOKEN,$OVER,$PWD"`,
		object{"clearEnv": []string{"CLEARED"}, "env": object{"OVER": "new"}})
	equal(t, "environment", w.ask("hi", "x").Text, "1,,,,,new,"+filepath.Join(w.home, ".pinch", "workspace"))

	w.env = append(w.env, "ANTHROPIC_API_KEY=from-the-shell")
	w.stop()
	w.ask("hi", claude)
	equal(t, "key that Claude used", w.claude.Last().Key, "")
}

func TestSecretsAreRedactedFromErrors(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `echo "bad key $X_API_KEY" >&2; exit 1`, object{"env": object{"X_API_KEY": "sk-marked-secret"}})
	contains(t, w.fail(turnOf("hi", "x")).Error, "bad key [redacted]")

	w.write(".pinch/workspace/skills/s/SKILL.md", "---\nname: s\ndescription: A skill.\n---\nText.")
	w.set("skills.entries.s.env.S_TOKEN", "skill-marked-secret")
	w.script("x", `echo "bad token $S_TOKEN" >&2; exit 1`, nil)
	contains(t, w.fail(turnOf("hi", "x")).Error, "bad token [redacted]")
}

func TestSerializeRunsOneTurnAtATimeAcrossEngines(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `echo in >>"$HOME/log"; command -p sleep 0.05; echo out >>"$HOME/log"; echo ok`, nil)
	var turns sync.WaitGroup
	for i := range 4 {
		engine := w.newEngine()
		turns.Go(func() {
			defer engine.Close()
			if _, err := engine.Run(context.Background(), pinch.Turn{Message: "hi", Model: "x", SessionKey: strconv.Itoa(i)}); err != nil {
				t.Error(err)
			}
		})
	}
	turns.Wait()
	equal(t, "order", w.read("log"), strings.Repeat("in\nout\n", 4))
}

func TestTextTransformsAndTheSilentReply(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.Plugins = []plugin.Plugin{func(r plugin.Registry) {
		r.RegisterTextTransforms(plugin.TextTransforms{
			Input:  []plugin.Transform{{From: "/red basket/g", To: "blue basket"}},
			Output: []plugin.Transform{{From: "/blue basket/g", To: "red basket"}, {From: "HUSH", To: "NO_REPLY"}},
		})
	}}
	w.script("x", `printf %s "$1" >"$HOME/got"; echo "$1"`, nil)
	equal(t, "answer", w.ask("a red basket", "x").Text, "a red basket")
	equal(t, "prompt", w.read("got"), "a blue basket")
	equal(t, "a marker after the transform", w.ask("HUSH.", "x").Text, "")
	equal(t, "not only the marker", w.ask("NO_REPLY is a word", "x").Text, "NO_REPLY is a word")
}
