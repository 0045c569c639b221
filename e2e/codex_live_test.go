//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// liveCodex is the library with processes kept, as the gateway has it.
type liveCodex struct {
	*pinch.Engine
	w *world
}

func startLiveCodex(w *world) liveCodex {
	return liveCodex{w.engine(pinch.Options{KeepAlive: true}), w}
}

func (c liveCodex) run(turn pinch.Turn) *pinch.Result {
	c.w.t.Helper()
	ctx, cancel := context.WithTimeout(c.w.t.Context(), patience)
	defer cancel()
	result, err := c.Run(ctx, turn)
	c.w.must(err)
	return result
}

// pids returns the native app servers, without their Node launchers.
func (c liveCodex) pids() (pids []int) {
	for pid, command := range c.w.processes() {
		if strings.Contains(command, "app-server") && !strings.HasPrefix(command, "node") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestCodexLiveTurnsUseOneSpare(t *testing.T) {
	w, server := newCodexWorld(t)
	codex := startLiveCodex(w)
	codex.Warm()
	// One spare is for plain calls.
	w.await("the spares", func() bool { return len(codex.LiveProcesses()) == 2 })
	var spares []int
	for _, process := range codex.LiveProcesses() {
		spares = append(spares, process.PID)
	}
	if len(server.Traffic()) > 0 {
		t.Fatalf("the spares made %d requests", len(server.Traffic()))
	}
	for range 3 {
		server.Enqueue(modeltest.Call("session_status", "{}"))
		if result := codex.run(pinch.Turn{Message: "question"}); result.Usage != (plugin.Usage{Input: 20, Output: 10}) {
			t.Errorf("two requests counted as %+v", result.Usage)
		}
	}
	// The other fits a system prompt that it was not started with, and a history.
	caller := codexCaller{codex, server, pinch.Turn{Plain: true, System: []plugin.Part{{Text: "never seen before"}}}}
	caller.send("reseeded", codexSays(plugin.User, "first"), codexSays(plugin.Assistant, "answer"), codexSays(plugin.User, "second"))
	for _, pid := range spares {
		tookATurn := func(process pinch.LiveProcess) bool { return process.PID == pid && process.State == "idle" }
		if !slices.ContainsFunc(codex.LiveProcesses(), tookATurn) {
			t.Errorf("spare %d is not idle among %+v", pid, codex.LiveProcesses())
		}
	}
}

func TestCodexCompactsByItsOwnCall(t *testing.T) {
	for _, mode := range []string{"live", "one-shot"} {
		t.Run(mode, func(t *testing.T) {
			w, server := newCodexWorld(t)
			say := func(message string) { w.ask(message) }
			if mode == "live" {
				codex := startLiveCodex(w)
				say = func(message string) { codex.run(pinch.Turn{Message: message}) }
			}
			server.Enqueue(modeltest.Text("long-answer"), modeltest.Text("codex-summary"))
			say("first-question")
			say("/compact")
			say("second-question")
			assertSeen(t, server.Last(), 1, "codex-summary", "second-question")
			assertSeen(t, server.Last(), 0, "long-answer", "/compact", "<conversation_history>")
		})
	}
}

func TestCodexAsAPlainModelWithParallelClientTools(t *testing.T) {
	w, server := newCodexWorld(t)
	w.write(".codex/AGENTS.md", "owner-marker")
	extendCodexConfig(w, "developer_instructions = 'owner-marker'\ninstructions = 'owner-marker'", "")
	codex := startLiveCodex(w)
	turn := pinch.Turn{
		Plain: true, System: []plugin.Part{{Text: "caller-system"}},
		Messages: []plugin.Message{plugin.TextMessage(plugin.User, "question")},
		Tools:    []plugin.ToolSpec{{Name: "get-weather", Schema: []byte(`{"type":"object"}`)}},
	}
	server.Enqueue(modeltest.Text("Checking.").Then(modeltest.Call("get_weather", `{"city":"Oslo"}`)).Then(modeltest.Call("get_weather", `{"city":"Rome"}`)),
		modeltest.Text("Both fine."))

	first := codex.run(turn)
	if len(first.ToolCalls) != 2 || first.Text != "Checking." || first.ToolCalls[0].Name != "get-weather" || first.Usage.Total() != 15 {
		t.Fatalf("want text and two calls, got %+v", first)
	}
	calls, results := plugin.TextMessage(plugin.Assistant, first.Text), plugin.Message{Role: plugin.User}
	for _, call := range first.ToolCalls {
		calls.Parts = append(calls.Parts, plugin.Part{Call: &call})
		results.Parts = append(results.Parts, plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "sun in " + string(call.Args)}}}})
	}
	turn.Messages = append(turn.Messages, calls, results)
	if second := codex.run(turn); second.Text != "Both fine." || second.Usage.Total() != 15 || server.Count() != 2 {
		t.Errorf("after %d requests: %+v", server.Count(), second)
	}
	if got := server.Last().ToolResults(); len(got) != 2 || !strings.Contains(got[0].Text, "Oslo") || !strings.Contains(got[1].Text, "Rome") {
		t.Errorf("the results reached the model as %+v", got)
	}
	assertSeen(t, server.Last(), 1, "caller-system")
	assertSeen(t, server.Last(), 0, "owner-marker", "You are Codex")
}

// Codex does not report the broken stream until the call has returned.
func TestCodexHandsOverACallWhoseResponseBreaksOff(t *testing.T) {
	w, _ := newCodexWorld(t)
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(out, "data: %s\n\n", toJSON(object{"type": "response.output_item.done", "item": object{
			"type": "function_call", "call_id": "call", "namespace": "mcp__openclaw", "name": "lookup", "arguments": "{}",
		}}))
	}))
	t.Cleanup(server.Close)
	w.connectTo(codexCLI, server.URL)
	result := startLiveCodex(w).run(pinch.Turn{
		Plain: true, Message: "question", Tools: []plugin.ToolSpec{{Name: "lookup", Schema: []byte(`{"type":"object"}`)}},
	})
	if len(result.ToolCalls) != 1 {
		t.Errorf("want the call, got %+v", result)
	}
}
