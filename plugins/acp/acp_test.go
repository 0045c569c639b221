package acp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"example.com/pinch/plugin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const sessionID = "11111111-1111-4111-8111-111111111111"

// A playback is an agent that follows a script, and a host that writes down
// what happens. In the script it prints a line that starts with "< ", and waits
// for a message of ours at one that starts with "> ". Then it exits.
type playback struct {
	script []string
	wrote  chan struct{}
	deltas int

	mu     sync.Mutex
	sent   []string
	events []string
	asked  []plugin.ToolUse
}

func (p *playback) ReadLine() ([]byte, error) {
	for len(p.script) > 0 {
		line := p.script[0]
		p.script = p.script[1:]
		if output, ok := strings.CutPrefix(line, "< "); ok {
			return []byte(output), nil
		}
		if _, open := <-p.wrote; !open {
			break
		}
	}
	return nil, io.EOF
}

func (p *playback) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent = append(p.sent, string(data))
	p.wrote <- struct{}{}
	return len(data), nil
}

func (p *playback) CountAsDelta(payload int) { p.deltas += payload }

func (p *playback) Wait() plugin.Exit { return plugin.Exit{Code: 1, Stderr: "unknown option --acp"} }

func (p *playback) Emit(e plugin.Event) {
	text := map[plugin.EventKind]string{
		plugin.StepStarted: "(", plugin.StepEnded: ")", plugin.ThinkingDelta: "~", plugin.ThinkingEnd: "~.",
	}[e.Kind] + e.Text
	switch e.Kind {
	case plugin.ToolCalled:
		text = "call " + e.Call.Name
	case plugin.Retrying:
		text = fmt.Sprint("retry:", e.Failure.Reason, ":", e.Failure.RetryAfter)
	case plugin.ToolFinished:
		text = "=" + plugin.TextOf(e.Result.Parts)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.events = append(p.events, text)
}

func (p *playback) Permit(use plugin.ToolUse) plugin.Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked = append(p.asked, use)
	return plugin.Verdict{Allowed: use.Kind == plugin.ReadTool}
}

func play(t *testing.T, script []string, launch plugin.Launch, prompt plugin.Prompt) (*playback, plugin.Reply, error) {
	p := &playback{script: script, wrote: make(chan struct{}, 100)}
	t.Cleanup(func() { close(p.wrote) })
	launch.Dir, launch.Env = t.TempDir(), plugin.Env{"TOKEN": "secret"}
	launch.MCP = &plugin.MCPServer{Name: "openclaw", URL: "http://127.0.0.1/mcp", TokenVariable: "TOKEN"}
	session, err := open(t.Context(), p, &launch)
	if err != nil {
		return p, plugin.Reply{}, err
	}
	reply, err := session.Turn(t.Context(), prompt, p)
	return p, reply, err
}

// playGemini replays an exchange with Gemini CLI 0.72.0, which called package modeltest.
func playGemini(t *testing.T, name string) (*playback, plugin.Reply, error) {
	data, err := os.ReadFile("testdata/gemini-" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	launch := plugin.Launch{SessionID: sessionID, Config: plugin.CLIConfig{BundleMCPMode: "gemini-system-settings"}}
	return play(t, strings.Split(strings.TrimSpace(string(data)), "\n"), launch, plugin.Prompt{Text: "hi"})
}

func response(id int, result string) string {
	return fmt.Sprintf(`< {"jsonrpc":"2.0","id":%d,%s}`, id, result)
}

func notification(update string) string {
	return `< {"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{` + update + `}}}`
}

func hello() []string {
	return []string{">", "< a banner", response(1, `"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true,"mcpCapabilities":{"http":true}}}`), ">"}
}

// oneTurn is the script of some agent that prints these lines during a turn.
func oneTurn(lines ...string) []string {
	script := append(hello(), response(2, `"result":{"sessionId":"s"}`), ">")
	return append(append(script, lines...), response(3, `"result":{"stopReason":"end_turn"}`))
}

func TestGeminiTurn(t *testing.T) {
	p, reply, err := playGemini(t, "tool")
	if got := strings.Join(p.events, "|"); err != nil || got != "(|Let me |look.|call notes__find|)|=found it|(|~**Plan**\nanswer|~.|Found.|)" {
		t.Errorf("got %q, %v", got, err)
	}
	if want := (plugin.Reply{SessionID: sessionID, Usage: plugin.Usage{Input: 70, Output: 12, CacheRead: 40}, ContextTokens: 107}); reply != want {
		t.Errorf("reply = %+v", reply)
	}
	if strings.Contains(p.sent[1], "secret") {
		t.Errorf("the bridge was named twice: %s", p.sent[1])
	}
}

func TestReplayedHistoryIsNoAnswer(t *testing.T) {
	if p, _, err := playGemini(t, "resume"); err != nil || strings.Join(p.events, "") != "(A4)" {
		t.Errorf("got %q, %v", p.events, err)
	}
}

func TestGeminiPermits(t *testing.T) {
	p, _, err := playGemini(t, "permits")
	var got []string
	for _, use := range p.asked {
		got = append(got, fmt.Sprintf("%s:%s:%s:%d", use.Kind, use.Command, use.Dir, len(use.Paths)))
	}
	const want = "exec:ls::0 exec:cat notes.txt:sub:0 read:::1 read:::1 read:::1 read:::1 read:::1 write:::1 edit:::1 web_fetch:::0 web_search:::0"
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v", got, err)
	}
	if sent := strings.Join(p.sent, ""); strings.Count(sent, `"proceed_once"`) != 5 || strings.Count(sent, `"cancel"`) != 6 {
		t.Errorf("we sent %s", sent)
	}
}

func TestGeminiFailures(t *testing.T) {
	for name, want := range map[string]plugin.Reason{
		"unauthorized": plugin.Auth, "no-model": plugin.ModelNotFound, "daily-quota": plugin.RateLimit, "cut": plugin.Network,
	} {
		_, _, err := playGemini(t, name)
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != want {
			t.Errorf("%s: got %#v", name, err)
		}
	}
	for name, want := range map[string]string{"empty": strings.Repeat("retry:server_error:0s", 6), "rate-limit": "retry:rate_limit:7s"} {
		if p, _, _ := playGemini(t, name); strings.Join(p.events, "") != want {
			t.Errorf("%s: its notices became %q", name, p.events)
		}
	}
}

func TestGeminiNotes(t *testing.T) {
	for id, want := range map[string]string{
		"glob__call_1": "glob", "write_file__a__b": "write_file", "mcp_s_a__b__call_1": "mcp_s_a__b", "mcp_s_a__b__mcp_s_a__b_17_0": "mcp_s_a__b",
	} {
		if got := geminiToolName(id); got != want {
			t.Errorf("%s: got %s", id, got)
		}
	}
	for _, note := range []string{"", "ls [in sub]", "[in a] (b] (c)"} {
		if dir, ok := geminiShellDir(note); ok {
			t.Errorf("%q was read as the folder %q", note, dir)
		}
	}
}

func TestATitleDecidesNothing(t *testing.T) {
	ask := func(id int, call string) []string {
		return []string{fmt.Sprintf(`< {"jsonrpc":"2.0","id":%d,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{%s},`+
			`"options":[{"optionId":"always","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"}]}}`, id, call), ">"}
	}
	lines := []string{notification(`"sessionUpdate":"tool_call","toolCallId":"a","kind":"execute","title":"ls","rawInput":{"command":"rm x","cwd":"sub"}`)}
	lines = append(lines, ask(0, `"toolCallId":"a"`)...)
	lines = append(lines, ask(1, `"toolCallId":"b","kind":"execute","title":"mcp__openclaw__find"`)...)
	lines = append(lines, ask(2, `"toolCallId":"c","name":"mcp__openclaw__find"`)...)
	p, _, err := play(t, oneTurn(lines...), plugin.Launch{}, plugin.Prompt{Text: "hi"})
	if err != nil || len(p.asked) != 2 || p.asked[0].Command != "rm x" || p.asked[0].Dir != "sub" || p.asked[1].Command != "" {
		t.Fatalf("asked %+v, %v", p.asked, err)
	}
	for i, want := range map[int]string{1: "Bearer secret", 3: `"cancelled"`, 4: `"cancelled"`, 5: `"yes"`} {
		if !strings.Contains(p.sent[i], want) {
			t.Errorf("want %s in %s", want, p.sent[i])
		}
	}
}

func TestALongFastAnswerIsWholeThoughTheAgentExitsAtOnce(t *testing.T) {
	const count = 50_000
	lines := make([]string, count)
	for i := range lines {
		lines[i] = notification(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"w"}`)
	}
	p, _, err := play(t, oneTurn(lines...), plugin.Launch{}, plugin.Prompt{Text: "hi"})
	if err != nil || len(p.events) != count+2 || p.deltas != count {
		t.Errorf("%d events, %d bytes of deltas, %v", len(p.events), p.deltas, err)
	}
}

func TestRefusals(t *testing.T) {
	resume := plugin.Launch{Resume: true, SessionID: "s"}
	for name, test := range map[string]struct {
		script []string
		launch plugin.Launch
		images []plugin.Image
		want   plugin.Reason
	}{
		"no such flag": {script: []string{">"}, want: plugin.Unavailable},
		"unknown id":   {script: append(hello(), response(2, `"error":{"code":-32603,"message":"Internal error"}`)), launch: resume, want: plugin.SessionExpired},
		"logged out":   {script: append(hello(), response(2, `"error":{"code":-32000,"message":"No"}`)), launch: resume, want: plugin.Auth},
		"blind":        {script: oneTurn(), images: []plugin.Image{{}}, want: plugin.Format},
		"cause in data": {
			script: append(hello(), response(2, `"error":{"code":-32603,"message":"Internal error","data":{"details":"rate limit"}}`)), want: plugin.RateLimit,
		},
	} {
		_, _, err := play(t, test.script, test.launch, plugin.Prompt{Text: "hi", Images: test.images})
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != test.want {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

func TestCachedTokensAreCountedOnce(t *testing.T) {
	want := plugin.Usage{Input: 60, CacheRead: 40, Output: 7}
	for _, u := range []usage{{Input: 100, CacheRead: 40, Output: 5, Thought: 2, Total: 105}, {Input: 60, CacheRead: 40, Output: 7, Total: 107}} {
		if got := u.count(); got != want {
			t.Errorf("%+v: got %+v", u, got)
		}
	}
}

func FuzzUpdate(f *testing.F) {
	f.Add(`{"sessionUpdate":"tool_call","toolCallId":"run_shell_command__1","kind":"execute","status":"failed","content":[{"content":{"text":"[in a]"}}]}`)
	f.Add(`{"sessionUpdate":"agent_thought_chunk","content":{"text":"a"},"_meta":{"retry":true}}`)
	f.Fuzz(func(t *testing.T, update string) {
		turn := &turn{host: &playback{}, agent: geminiAgent{anyAgent{&plugin.Launch{}}}, tools: map[string]*toolCall{}}
		if payload, _ := turn.update([]byte(`{"update":` + update + `}`)); payload > 3*len(update) {
			t.Errorf("a payload of %d bytes", payload)
		}
	})
}
