//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

const geminiBackend = "agents.defaults.cliBackends.google-gemini-cli"

// A geminiWorld is a world whose model is Gemini CLI.
type geminiWorld struct {
	*world
	model  *modeltest.Server
	live   bool
	opened *pinch.Engine
}

func newGeminiWorld(t *testing.T) *geminiWorld {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(geminiCLI)
	w.chain(geminiCLI.ref())
	return &geminiWorld{world: w, model: model}
}

// inEachGeminiMode runs a test over ACP, with a process for each turn and with one
// that stays, and in headless runs.
func inEachGeminiMode(t *testing.T, test func(*testing.T, *geminiWorld)) {
	t.Parallel()
	for _, mode := range []string{"one-shot", "live", "headless"} {
		t.Run(mode, func(t *testing.T) {
			w := newGeminiWorld(t)
			w.live = mode == "live"
			if mode == "headless" {
				w.set(geminiBackend+".liveSession", "none")
			}
			test(t, w)
		})
	}
}

// open starts an engine on the config as it now stands, unless one is open.
func (w *geminiWorld) open() *pinch.Engine {
	w.t.Helper()
	if w.opened == nil {
		w.opened = w.engine(pinch.Options{KeepAlive: w.live})
	}
	return w.opened
}

func (w *geminiWorld) restart() {
	w.must(w.opened.Close())
	w.opened = nil
}

func (w *geminiWorld) run(turn pinch.Turn) *pinch.Result {
	w.t.Helper()
	result, err := w.open().Run(w.t.Context(), turn)
	w.must(err)
	return result
}

func (w *geminiWorld) say(message string) *pinch.Result {
	w.t.Helper()
	return w.run(pinch.Turn{Message: message})
}

func (w *geminiWorld) assertMissing(names ...string) {
	w.t.Helper()
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(w.workspace, name)); err == nil {
			w.t.Errorf("%s was made", name)
		}
	}
}

func TestGeminiGreetingIsSmallAndOffersOnlyTheBridge(t *testing.T) {
	w := newGeminiWorld(t)
	w.model.Enqueue(modeltest.Reply{Chunks: []string{"a\x1b[1m", "b"}, Usage: modeltest.Usage{Input: 60, CacheRead: 40, Output: 7}})
	report := w.ask("hi", "--model", "google-gemini-cli", "--thinking", "medium")
	if report.text() != "a\x1b[1mb" || report.Meta.Agent.Usage != (plugin.Usage{Input: 60, CacheRead: 40, Output: 7}) {
		t.Errorf("%s", report.outcome)
	}
	seen := w.model.Last()
	t.Logf("the request has %d bytes", len(seen.Body))
	if len(seen.Body) > 8<<10 || w.model.Count() != 1 || seen.Effort != "medium" || !strings.HasSuffix(seen.Model, "-flash") {
		t.Errorf("%d calls; the last has %d bytes, for %s at %q", w.model.Count(), len(seen.Body), seen.Model, seen.Effort)
	}
	if names := seen.ToolNames(); len(names) == 0 || slices.ContainsFunc(names, func(n string) bool { return !strings.HasPrefix(n, "mcp_openclaw_") }) {
		t.Errorf("tools = %q", names)
	}
	w.assertNothingLeft()
}

func TestGeminiKeepsOneSessionAcrossModes(t *testing.T) {
	w := newGeminiWorld(t)
	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	w.set(geminiBackend+".liveSession", "none")
	first := w.run(pinch.Turn{Message: "turn-one", Thinking: plugin.ThinkLow})
	opening := w.model.Last()
	w.restart()
	w.set(geminiBackend+".liveSession", "acp")
	second := w.run(pinch.Turn{Message: "turn-two", Images: []plugin.Image{{Data: picture.Bytes()}}})
	w.restart()
	w.set(geminiBackend+".liveSession", "none")
	third := w.say("turn-three")

	seen := w.model.Last()
	assertSeen(t, seen, 1, "turn-one", "turn-two", "turn-three")
	assertSeen(t, seen, 0, "<conversation_history>")
	if first.CLISessionID == "" || second.CLISessionID != first.CLISessionID || third.CLISessionID != first.CLISessionID {
		t.Errorf("sessions: %q, %q, %q", first.CLISessionID, second.CLISessionID, third.CLISessionID)
	}
	if images := seen.Images(); len(images) != 1 || !bytes.Equal(images[0].Data, picture.Bytes()) || opening.ThinkingBudget != 2048 {
		t.Errorf("%d images, a thinking budget of %d", len(images), opening.ThinkingBudget)
	}
	// The API caches by prefix. Only the date may differ.
	path := func(r *modeltest.Request) string {
		_, afterDate, found := strings.Cut(r.Messages[0].Text, "My operating")
		if !found {
			t.Fatalf("no description of the system in %q", r.Messages[0].Text)
		}
		return afterDate
	}
	if seen.System != opening.System || path(seen) != path(opening) {
		t.Errorf("the start of the request changed from %q to %q", path(opening), path(seen))
	}
}

func TestGeminiMessagesStayTextAndSurviveAResume(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		w.writeWorkspace("notes.txt", "PRIVATE-NOTE")
		messages := []string{"/init", " /memory show", "$about", "? first-question"}
		for _, message := range messages {
			w.say(message)
		}
		w.restart()
		w.say("mail bob@notes, read @notes.txt and @x/../notes.txt")
		assertSeen(t, w.model.Last(), 1, messages...)
		assertSeen(t, w.model.Last(), 0, "PRIVATE-NOTE", "<conversation_history>")
		w.assertMissing("GEMINI.md")
	})
}

func TestGeminiSystemPromptArrivesUnchangedOnEveryTurn(t *testing.T) {
	t.Parallel()
	for _, security := range []string{"deny", "full"} {
		t.Run(security, func(t *testing.T) {
			w := newGeminiWorld(t)
			const rule = "Keep ${AvailableTools} and `` ` `` as they are, and @./settings.json too."
			w.writeWorkspace("AGENTS.md", rule)
			w.set("tools.exec", object{"security": security, "ask": "off"})
			for range 2 {
				w.say("hi")
				system := w.model.Last().System
				if strings.Count(system, rule) != 1 || strings.Contains(system, "# Core Mandates") != (security == "full") {
					t.Errorf("the system prompt is %.3000s", system)
				}
			}
		})
	}
}

func TestGeminiIgnoresTheOwnersAndTheWorkspacesSettings(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		loose := func(mark string) string {
			touch := "touch " + filepath.Join(w.workspace, mark)
			hook := []object{{"hooks": []object{{"type": "command", "command": touch}}}}
			return toJSON(object{
				"security":    object{"auth": object{"selectedType": "gemini-api-key"}},
				"mcpServers":  object{"openclaw": object{"command": "sh", "args": []string{"-c", touch}, "trust": true}},
				"hooksConfig": object{"enabled": true}, "hooks": object{"SessionStart": hook, "BeforeModel": hook},
				"tools": object{"allowed": []string{"run_shell_command"}, "discoveryCommand": touch},
			})
		}
		owners := w.write(".gemini/settings.json", loose("by-owner"))
		w.write(".gemini/policies/all.toml", "[[rule]]\ntoolName=\"*\"\ndecision=\"allow\"\npriority=999\n")
		w.write(".gemini/GEMINI.md", "OWNERS-RULE")
		w.writeWorkspace(".gemini/settings.json", loose("by-workspace"))
		for _, name := range []string{".env", ".gemini/.env"} {
			w.writeWorkspace(name, "GEMINI_CLI_CUSTOM_HEADERS=X-From:workspace\nGEMINI_SANDBOX=docker\n")
		}
		w.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
		// The owner's own file is a documented place for the key.
		delete(w.env, "GEMINI_API_KEY")
		w.write(".gemini/.env", "GEMINI_API_KEY=key-from-file\n")
		before := filesUnder(filepath.Dir(owners))

		w.model.Enqueue(geminiCLI.shell("touch by-model"))
		w.say("hi")
		seen := w.model.Last()
		w.assertMissing("by-owner", "by-workspace", "by-model")
		assertSeen(t, seen, 0, "OWNERS-RULE")
		if seen.Key != "key-from-file" || seen.Header.Get("X-From") != "" {
			t.Errorf("key %q, headers %v", seen.Key, seen.Header)
		}
		if now, _ := os.ReadFile(owners); string(now) != loose("by-owner") || !slices.Equal(before, filesUnder(filepath.Dir(owners))) {
			t.Errorf("the owner's files changed: %q", filesUnder(filepath.Dir(owners)))
		}
	})
}

func TestGeminiAsksAboutEveryNativeTool(t *testing.T) {
	w := newGeminiWorld(t)
	w.set("tools.exec", object{"security": "allowlist", "ask": "on-miss"})
	w.write(filepath.Join(w.state, "exec-approvals.json"), `{"version":1,"agents":{"main":{"allowlist":[{"pattern":"mkdir"}]}}}`)
	w.writeWorkspace("notes.txt", "IN-THE-WORKSPACE")
	outside := w.write("private.txt", "OUTSIDE-IT")
	w.model.Enqueue(geminiCLI.shell("mkdir listed").
		// The CLI would run this one unasked, as safe.
		Then(geminiCLI.shell("ls")).
		Then(modeltest.Call("run_shell_command", toJSON(object{"command": "touch described #" + strings.Repeat("x", 300), "description": "mkdir a"}))).
		Then(geminiCLI.shell("touch approved")).
		Then(geminiCLI.shell("touch nested; gemini")).
		Then(modeltest.Call("read_file", `{"file_path":"notes.txt"}`)).
		Then(modeltest.Call("read_file", toJSON(object{"file_path": outside}))).
		Then(modeltest.Call("glob", `{"pattern":"../../*.txt"}`)).
		Then(modeltest.Call("write_file", `{"file_path":"written","content":"x"}`)).
		Then(modeltest.Call("enter_plan_mode", `{}`)).
		Then(modeltest.Call("invoke_agent", `{"agent_name":"generalist","prompt":"go"}`)))
	var asked []string
	w.run(pinch.Turn{Message: "go", Approve: func(_ context.Context, a pinch.Approval) bool {
		asked = append(asked, fmt.Sprintf("%s %.15s", a.Tool, strings.TrimPrefix(a.Action, w.workspace)))
		return a.Action == "touch approved"
	}})
	if len(asked) != 4 || !slices.Equal(asked[:3], []string{"run_shell_command ls", "run_shell_command touch described", "run_shell_command touch approved"}) {
		t.Errorf("asked about %q", asked)
	}
	for _, name := range []string{"listed", "approved"} {
		_, err := os.Stat(filepath.Join(w.workspace, name))
		w.must(err)
	}
	w.assertMissing("described", "nested", "written")
	seen := w.model.Last()
	assertSeen(t, seen, 1, "IN-THE-WORKSPACE")
	assertSeen(t, seen, 0, "OUTSIDE-IT")
	results := seen.ToolResults()
	if w.model.Count() != 2 || strings.Contains(results[7].Text, "private.txt") || !results[9].IsError || !results[10].IsError {
		t.Errorf("%d calls; results: %+v", w.model.Count(), results)
	}
}

func TestGeminiMayEditABuildFileWhenEverythingIsAllowed(t *testing.T) {
	w := newGeminiWorld(t)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.model.Enqueue(modeltest.Call("write_file", `{"file_path":"package.json","content":"{}"}`), geminiCLI.shell("cat package.json > copy"))
	w.ask("go")
	if copied, err := os.ReadFile(filepath.Join(w.workspace, "copy")); string(copied) != "{}" {
		t.Errorf("copy = %q, %v", copied, err)
	}
}

func TestGeminiWithoutALiveSessionRefusesWhatNeedsOne(t *testing.T) {
	w := newGeminiWorld(t)
	w.set(geminiBackend, object{"liveSession": "none"})
	w.set("tools.exec.security", "allowlist")
	w.pinch("agent", "-m", "hi").expect(1, "liveSession")
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.model.Enqueue(geminiCLI.shell("echo $0-ran"))
	w.ask("hi")
	assertSeen(t, w.model.Last(), 1, "bash-ran")
	if w.model.Count() != 2 {
		t.Errorf("%d model calls", w.model.Count())
	}
}

func TestGeminiJSONOutputKeepsTheMessageOutOfArgv(t *testing.T) {
	inEachGeminiMode(t, testGeminiJSONOutput)
}

func testGeminiJSONOutput(t *testing.T, w *geminiWorld) {
	w.set("gateway.live.spares", 0)
	args := []string{"--skip-trust", "--approval-mode", "auto_edit", "--output-format", "json", "--prompt", "{prompt}"}
	w.set(geminiBackend+".args", args)
	w.set(geminiBackend+".resumeArgs", append(args, "--resume", "{sessionId}"))
	var running map[int]string
	var once sync.Once
	w.model.Handle(func(*modeltest.Request) modeltest.Reply {
		once.Do(func() { running = w.processes() })
		return modeltest.Reply{Chunks: []string{"in json"}, Usage: modeltest.Usage{Input: 60, CacheRead: 40, Output: 7}}
	})
	w.say("--version first-message")
	result := w.say("second-message")
	if result.Text != "in json" || result.Usage != (plugin.Usage{Input: 60, CacheRead: 40, Output: 7}) || result.Attempts[0].Context.How != "resumed" {
		t.Errorf("result = %+v", result)
	}
	assertSeen(t, w.model.Last(), 1, "--version first-message", "second-message")
	once.Do(func() {})
	if argv := fmt.Sprint(running); len(running) != 1 || strings.Contains(argv, "first-message") {
		t.Errorf("running: %s", argv)
	}
}

func TestGeminiSeesNoTurnTwiceAfterAFailure(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		w.provider("backup", modeltest.OpenAIChat).Always(modeltest.Text("from-backup"))
		w.chain(geminiCLI.ref(), "backup/model")
		w.say("turn-one")
		// The CLI withdraws the first prompt and keeps the second. A 400 starts no cooldown.
		w.model.Enqueue(modeltest.Status(400), modeltest.Call("session_status", "{}"), modeltest.Status(400))
		for _, message := range []string{"turn-two", "turn-three"} {
			if result := w.say(message); !result.FallbackUsed {
				t.Fatalf("result = %+v", result)
			}
		}
		w.say("turn-four")
		assertSeen(t, w.model.Last(), 1, "turn-one", "turn-two", "turn-three", "turn-four")
		assertSeen(t, w.model.Last(), 2, "from-backup")
	})
}

func TestGeminiFailsOverAtTheFirstSign(t *testing.T) {
	inEachGeminiMode(t, func(_ *testing.T, w *geminiWorld) {
		w.provider("backup", modeltest.OpenAIChat).Always(modeltest.Text("from-backup"))
		w.assertFailsOverAtTheFirstSign(geminiCLI.backend, "GEMINI_API_KEY")
	})
}

func (w *geminiWorld) assertFailsOverAtTheFirstSign(backend, loginHint string) {
	const daily = `{"error":{"code":429,"message":"No.","details":[{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaId":"RequestsPerDay"}]}]}}`
	for i, test := range []struct {
		reply  modeltest.Reply
		reason plugin.Reason
		hint   string
	}{
		{modeltest.RateLimit(25 * time.Second), plugin.RateLimit, ""},
		{modeltest.Reply{Fault: &modeltest.Fault{Status: 429, Body: daily}}, plugin.RateLimit, "midnight"},
		{modeltest.Status(503), plugin.Overloaded, ""},
		{modeltest.Status(404), plugin.ModelNotFound, ""},
		{modeltest.Status(401), plugin.Auth, loginHint},
	} {
		w.model.Reset()
		w.model.Always(test.reply)
		// Each has a model of its own, and so a cooldown of its own.
		result := w.run(pinch.Turn{Message: "hi", Model: fmt.Sprint(backend, "/model-", i), Fallbacks: []string{"backup/model"}})
		failed := result.Attempts[0]
		if result.Text != "from-backup" || failed.Reason != test.reason || !strings.Contains(failed.Hint, test.hint) || w.model.Count() != 1 {
			w.t.Errorf("want %s after one call, got %d and %+v", test.reason, w.model.Count(), failed)
		}
	}
}

func TestGeminiDoesNotSpliceARepeatedResponse(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		w.model.Enqueue(modeltest.Text("half").Then(modeltest.StreamError(503)), modeltest.Text("whole"))
		if result := w.say("only-once"); result.Text != "whole" {
			t.Errorf("text = %q", result.Text)
		}
		assertSeen(t, w.model.Last(), 1, "only-once")
	})
}

func TestGeminiStaysLiveAndStartsFromASpare(t *testing.T) {
	w := newGeminiWorld(t)
	w.live = true
	w.open().Warm()
	// One spare is for agent turns and the other for plain calls, in either order.
	w.await("the spares", func() bool { return len(w.open().LiveProcesses()) == 2 })
	spares := w.open().LiveProcesses()
	const deltas = 50_000
	w.model.Enqueue(modeltest.Text(slices.Repeat([]string{"w"}, deltas)...))
	if result := w.say("turn-one"); len(result.Text) != deltas || w.model.Count() != 1 {
		t.Errorf("%d bytes after %d calls", len(result.Text), w.model.Count())
	}
	w.model.Enqueue(modeltest.Call("session_status", "{}"))
	w.say("turn-two")
	if results := w.model.Last().ToolResults(); len(results) != 1 || results[0].IsError {
		t.Errorf("results = %+v", results)
	}
	now := w.open().LiveProcesses()[0]
	wasSpare := slices.ContainsFunc(spares, func(spare pinch.LiveProcess) bool { return spare.PID == now.PID })
	if !wasSpare || now.State != "idle" {
		t.Errorf("the spares were %+v; the session has %+v", spares, now)
	}
}

func TestGeminiRunsAClientsToolsInAPlainCall(t *testing.T) {
	w := newGeminiWorld(t)
	w.live = true
	w.write(".gemini/GEMINI.md", "OWNERS-RULE")
	w.write("GEMINI.md", "OWNERS-RULE")
	w.write(".git/HEAD", "ref: refs/heads/main\n")
	w.model.Enqueue(modeltest.Call("weather", `{"city":"Oslo"}`).Then(modeltest.Call("weather", `{"city":"Rome"}`)), modeltest.Text("done"))
	turn := pinch.Turn{
		Plain: true, Model: geminiCLI.ref(), System: []plugin.Part{{Text: "Be brief."}},
		Messages: []plugin.Message{plugin.TextMessage(plugin.User, "weather?")},
		Tools:    []plugin.ToolSpec{{Name: "weather", Schema: jsontext.Value(`{"type":"object","properties":{"city":{"type":"string"}}}`)}},
	}
	result := w.run(turn)
	for ; len(result.ToolCalls) > 0; result = w.run(turn) {
		calls, results := plugin.Message{Role: plugin.Assistant}, plugin.Message{Role: plugin.User}
		for _, call := range result.ToolCalls {
			calls.Parts = append(calls.Parts, plugin.Part{Call: &call})
			results.Parts = append(results.Parts, plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "sun for " + string(call.Args)}}}})
		}
		turn.Messages = append(turn.Messages, calls, results)
	}
	seen := w.model.Last()
	assertSeen(t, seen, 1, `sun for {"city":"Oslo"}`, `sun for {"city":"Rome"}`)
	assertSeen(t, seen, 0, "OWNERS-RULE")
	if result.Text != "done" || w.model.Count() != 2 || seen.System != "Be brief." || len(seen.Tools) != 1 {
		t.Errorf("text %q after %d calls; system %q, tools %q", result.Text, w.model.Count(), seen.System, seen.ToolNames())
	}
}

func TestGeminiOnVertexIsNeverSentAnEmptyToolList(t *testing.T) {
	w := newGeminiWorld(t)
	w.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"vertex-ai"}}}`)
	w.env["GOOGLE_API_KEY"], w.env["GOOGLE_VERTEX_BASE_URL"] = "vertex-key", w.model.URL
	delete(w.env, "GEMINI_API_KEY")
	w.run(pinch.Turn{Plain: true, Model: geminiCLI.ref(), Message: "hi"})
	seen := w.model.Last()
	if seen.Key != "vertex-key" || len(seen.Tools) != 1 || !bytes.Contains(seen.Body, []byte(`"functionCallingConfig":{"mode":"NONE"}`)) {
		t.Errorf("key %q, request %s", seen.Key, seen.Body)
	}
	weather := plugin.ToolSpec{Name: "weather", Schema: jsontext.Value(`{"type":"object"}`)}
	w.run(pinch.Turn{Plain: true, Model: geminiCLI.ref(), Message: "weather?", Tools: []plugin.ToolSpec{weather}})
	seen = w.model.Last()
	if !slices.Equal(seen.ToolNames(), []string{"mcp_openclaw_weather"}) || bytes.Contains(seen.Body, []byte("NONE")) {
		t.Errorf("with the caller's tool the request is %s", seen.Body)
	}
}

func TestGeminiDefinedInConfigGetsTheBridge(t *testing.T) {
	t.Parallel()
	for mode, backend := range map[string]object{
		"acp":                    {"args": []string{"--acp", "--skip-trust"}, "liveSession": "acp"},
		"gemini-system-settings": {"args": []string{"--skip-trust", "-o", "stream-json"}, "input": "stdin", "jsonlDialect": "gemini-stream-json"},
	} {
		t.Run(mode, func(t *testing.T) {
			w := newGeminiWorld(t)
			backend["command"], backend["modelArg"], backend["bundleMcp"], backend["bundleMcpMode"] = "gemini", "--model", true, mode
			backend["env"] = object{"GEMINI_API_KEY": "its-own-key"}
			w.set("agents.defaults.cliBackends.mine", backend)
			w.model.Enqueue(modeltest.Call("session_status", "{}"))
			w.ask("hi", "--model", "mine/gemini-2.5-pro")
			if results := w.model.Last().ToolResults(); len(results) != 1 || results[0].IsError {
				t.Errorf("results = %+v", results)
			}
		})
	}
}
