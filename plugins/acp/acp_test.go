package acp

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"example.com/pinch/internal/acptest"
	"example.com/pinch/plugin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func response(id int, result string) string {
	return fmt.Sprintf(`< {"jsonrpc":"2.0","id":%d,%s}`, id, result)
}

func notification(update string) string {
	return `< {"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{` + update + `}}}`
}

func hello() []string {
	return []string{">", "< a banner", response(1, `"result":{"protocolVersion":1,"agentInfo":{"name":"agent","version":"1.2.0"},"agentCapabilities":{"loadSession":true,"mcpCapabilities":{"http":true}}}`), ">"}
}

// oneTurn is the script of some agent that prints these lines during a turn.
func oneTurn(lines ...string) []string {
	script := append(hello(), response(2, `"result":{"sessionId":"s"}`), ">")
	return append(append(script, lines...), response(3, `"result":{"stopReason":"end_turn"}`))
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
	p, _, err := acptest.Play(t, Protocol(), oneTurn(lines...), plugin.Launch{}, plugin.Prompt{Text: "hi"})
	if err != nil || len(p.Asked) != 2 || p.Asked[0].Command != "rm x" || p.Asked[0].Dir != "sub" || p.Asked[1].Command != "" {
		t.Fatalf("asked %+v, %v", p.Asked, err)
	}
	for i, want := range map[int]string{1: "Bearer secret", 3: `"cancelled"`, 4: `"cancelled"`, 5: `"yes"`} {
		if !strings.Contains(p.Sent[i], want) {
			t.Errorf("want %s in %s", want, p.Sent[i])
		}
	}
}

func TestALongFastAnswerIsWholeThoughTheAgentExitsAtOnce(t *testing.T) {
	const count = 50_000
	lines := make([]string, count)
	for i := range lines {
		lines[i] = notification(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"w"}`)
	}
	p, _, err := acptest.Play(t, Protocol(), oneTurn(lines...), plugin.Launch{}, plugin.Prompt{Text: "hi"})
	if err != nil || len(p.Events) != count+2 || p.Deltas != count {
		t.Errorf("%d events, %d bytes of deltas, %v", len(p.Events), p.Deltas, err)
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
		_, _, err := acptest.Play(t, Protocol(), test.script, test.launch, plugin.Prompt{Text: "hi", Images: test.images})
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != test.want {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

func TestATurnWithoutTheModelsAnswerFails(t *testing.T) {
	text := notification(`"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"words"}`)
	counted := notification(`"sessionUpdate":"usage_update","used":15`)
	tool := notification(`"sessionUpdate":"tool_call","toolCallId":"a","status":"completed"`)
	strict := Quirks{CountsResponsesSince: "1.2.0", MaxTokensMeansOverflow: true}
	for name, test := range map[string]struct {
		quirks Quirks
		lines  []string
		stop   string
		want   plugin.Reason
	}{
		"an unknown stop reason":  {lines: []string{text}, stop: "error", want: plugin.Format},
		"cancelled":               {lines: []string{text}, stop: "cancelled", want: plugin.Unknown},
		"no steps left":           {stop: "max_turn_requests", want: plugin.Unknown},
		"out of steps, with text": {lines: []string{text}, stop: "max_turn_requests"},
		"a cut answer":            {lines: []string{text}, stop: "max_tokens"},
		"a withheld request":      {strict, []string{text, counted, tool}, "max_tokens", plugin.ContextOverflow},
		"uncounted text":          {strict, []string{text}, "end_turn", plugin.Unknown},
		"nothing after a tool":    {strict, []string{text, counted, tool}, "end_turn", plugin.Unknown},
		"an older agent":          {Quirks{CountsResponsesSince: "1.10.0"}, []string{text}, "end_turn", ""},
		"counted text":            {strict, []string{text, counted}, "end_turn", ""},
	} {
		script := oneTurn(test.lines...)
		script[len(script)-1] = response(3, `"result":{"stopReason":"`+test.stop+`"}`)
		test.quirks.AgentName = "agent"
		p, _, err := acptest.Play(t, Protocol(test.quirks), script, plugin.Launch{}, plugin.Prompt{Text: "hi"})
		var got plugin.Reason
		if failure, ok := errors.AsType[*plugin.Failure](err); ok {
			got = failure.Reason
		}
		if got != test.want || p.Session != "s" {
			t.Errorf("%s: got %v in session %q", name, err, p.Session)
		}
	}
}

func TestASlashStartsNoCommand(t *testing.T) {
	for text, want := range map[string]string{
		" /init": `[{"text":"` + "\u200B" + `\n","type":"text"},{"text":" /init","type":"text"}]`,
		"a /b":   `[{"text":"a /b","type":"text"}]`,
	} {
		p, _, err := acptest.Play(t, Protocol(), oneTurn(), plugin.Launch{}, plugin.Prompt{Text: text})
		if err != nil || !strings.Contains(p.Sent[2], want) {
			t.Errorf("%q: sent %s, %v", text, p.Sent[2], err)
		}
	}
}

func TestAPanicInAQuirkFailsTheTurn(t *testing.T) {
	quirks := Quirks{AgentName: "agent", ToolName: func(string) string { panic("a planted bug") }}
	for name, line := range map[string]string{
		"an update": notification(`"sessionUpdate":"tool_call","toolCallId":"a","status":"in_progress"`),
		"a request": `< {"jsonrpc":"2.0","id":0,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"a"}}}`,
	} {
		// The agent waits for more than it will be sent, so only the panic ends the turn.
		_, _, err := acptest.Play(t, Protocol(quirks), oneTurn(line, ">", ">"), plugin.Launch{}, plugin.Prompt{Text: "hi"})
		if err == nil || !strings.Contains(err.Error(), "a planted bug") {
			t.Errorf("%s: got %v", name, err)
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
		turn := &turn{host: &acptest.Playback{}, agent: agent{launch: &plugin.Launch{}}, tools: map[string]*toolCall{}}
		if payload, _ := turn.update([]byte(`{"update":` + update + `}`)); payload > 3*len(update) {
			t.Errorf("a payload of %d bytes", payload)
		}
	})
}
