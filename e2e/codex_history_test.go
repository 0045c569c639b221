//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A codexCaller resends its history, and checks that the model is sent exactly that.
type codexCaller struct {
	liveCodex
	server *modeltest.Server
	turn   pinch.Turn
}

func newCodexCaller(w *world, server *modeltest.Server, tools ...string) *codexCaller {
	w.set("gateway.live.spares", 0)
	c := &codexCaller{liveCodex: startLiveCodex(w), server: server}
	c.turn = pinch.Turn{Plain: true, System: []plugin.Part{{Text: "caller-system"}}}
	for _, name := range tools {
		c.turn.Tools = append(c.turn.Tools, plugin.ToolSpec{Name: name, Schema: []byte(`{"type":"object"}`)})
	}
	return c
}

func (c *codexCaller) send(how string, messages ...plugin.Message) *pinch.Result {
	t := c.w.t
	t.Helper()
	c.turn.Messages = messages
	before := c.server.Count()
	result := c.run(c.turn)
	if got := result.Attempts[0].Context; got.How != how || c.server.Count() != before+1 || result.Usage.Total() > 30 {
		t.Errorf("want one request, %s; got %d, %+v, using %+v", how, c.server.Count()-before, got, result.Usage)
	}
	var want, got []string
	for _, message := range messages {
		for _, part := range message.Parts {
			switch {
			case part.Call != nil:
				want = append(want, "call "+string(part.Call.Args))
			case part.Result != nil:
				want = append(want, "result "+plugin.TextOf(part.Result.Parts))
			case part.IsText():
				want = append(want, string(message.Role)+" "+part.Text)
			}
			for _, picture := range plugin.ImagesOf([]plugin.Part{part}) {
				want = append(want, fmt.Sprintf("image %x", picture.Data))
			}
		}
	}
	request := c.server.Last()
	for _, message := range request.Messages {
		for _, result := range message.ToolResults {
			got = append(got, "result "+result.Text)
		}
		if message.Text != "" {
			got = append(got, message.Role+" "+message.Text)
		}
		for _, picture := range message.Images {
			got = append(got, fmt.Sprintf("image %x", picture.Data))
		}
		for _, call := range message.ToolCalls {
			got = append(got, "call "+call.Args)
			if !slices.Contains(request.Tools, modeltest.Tool{Name: call.Name, Namespace: call.Namespace}) {
				t.Errorf("%s.%s is not among %v", call.Namespace, call.Name, request.Tools)
			}
		}
	}
	if !slices.Equal(got, want) || request.System != plugin.TextOf(c.turn.System) {
		t.Errorf("the model was sent %q and\n%q, want\n%q", request.System, got, want)
	}
	if folder := filepath.Join(c.w.state, "empty"); bytes.Contains(request.Body, []byte(folder)) {
		t.Errorf("the model was told of %s", folder)
	}
	return result
}

func codexSays(role plugin.Role, text string, parts ...plugin.Part) plugin.Message {
	return plugin.Message{Role: role, Parts: append([]plugin.Part{{Text: text}}, parts...)}
}

// codexStep returns an assistant's calls, and the message that answers each with the parts.
func codexStep(calls []plugin.ToolCall, parts ...plugin.Part) (asked, answered plugin.Message) {
	asked.Role, answered.Role = plugin.Assistant, plugin.User
	for _, call := range calls {
		asked.Parts = append(asked.Parts, plugin.Part{Call: &call})
		answered.Parts = append(answered.Parts, plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: parts}})
	}
	return asked, answered
}

// eachCodexRelease runs a test on the pinned release and on the oldest.
func eachCodexRelease(t *testing.T, test func(*testing.T, *world, *modeltest.Server)) {
	t.Parallel()
	for _, name := range []string{"pinned", "codex-oldest"} {
		t.Run(name, func(t *testing.T) {
			w, server := newCodexWorld(t)
			if name != "pinned" {
				w.installRelease(codexCLI, name)
			}
			test(t, w, server)
		})
	}
}

func TestCodexTakesAHistoryAsRealTurns(t *testing.T) {
	eachCodexRelease(t, func(t *testing.T, w *world, server *modeltest.Server) {
		w.chain("codex-cli")
		var data bytes.Buffer
		w.must(png.Encode(&data, image.NewGray(image.Rect(0, 0, 8, 8))))
		picture := plugin.Part{Image: &plugin.Image{MediaType: "image/png", Data: data.Bytes()}}
		tools := []string{"look-up", "get-weather", "get_weather", strings.Repeat("long", 16)}
		var calls []plugin.ToolCall
		for i, tool := range tools {
			calls = append(calls, plugin.ToolCall{ID: fmt.Sprint("call_", i), Name: tool, Args: fmt.Appendf(nil, `{"n":%d}`, i)})
		}
		for i := range 100 {
			tools = append(tools, fmt.Sprint("tool", i))
		}
		asked, answered := codexStep(calls, plugin.Part{Text: "sunny"}, picture)
		server.Always(modeltest.Text("fine"))

		// It ends with results, from which the model goes on with no word added.
		history := []plugin.Message{codexSays(plugin.User, "look at $this", picture), asked, answered}
		caller := newCodexCaller(w, server, tools...)
		thread := caller.send("reseeded", history...).CLISessionID
		if offered := len(server.Last().Tools); offered < len(tools) {
			t.Errorf("%d of %d tools were offered", offered, len(tools))
		}
		history = append(history, codexSays(plugin.Assistant, "fine"), codexSays(plugin.User, "second"),
			codexSays(plugin.Assistant, "from elsewhere"), codexSays(plugin.User, "third"))
		caller.send("caught-up", history...)

		w.must(caller.Close())
		history = append(history, codexSays(plugin.Assistant, "fine"), codexSays(plugin.User, "fourth"),
			codexSays(plugin.Assistant, "from elsewhere again"), codexSays(plugin.User, "fifth"))
		caller = newCodexCaller(w, server, tools...)
		if resumed := caller.send("caught-up", history...); resumed.CLISessionID != thread {
			t.Errorf("thread %s became %s", thread, resumed.CLISessionID)
		}

		caller.turn.System = []plugin.Part{{Text: "another-system"}}
		caller.send("reseeded", append(history, codexSays(plugin.Assistant, "fine"), codexSays(plugin.User, "sixth"))...)
	})
}

func TestCodexRevertsItsThreadForAnEdit(t *testing.T) { eachCodexRelease(t, testCodexReverts) }

func testCodexReverts(t *testing.T, w *world, server *modeltest.Server) {
	w.chain("codex-cli")
	server.Always(modeltest.Text("fine"))
	caller := newCodexCaller(w, server, "lookup")
	history := []plugin.Message{codexSays(plugin.User, "doomed-text"), codexSays(plugin.Assistant, "fine")}
	thread := caller.send("new", history[0]).CLISessionID
	tools, pids := server.Last().Tools, caller.pids()
	caller.send("resumed", append(history, codexSays(plugin.User, "a typo"))...)
	history = append(history, codexSays(plugin.User, "mended"))
	caller.send("revised", history...)

	// Each request of this loop ends with words that the next one leaves out.
	server.Enqueue(modeltest.Call("lookup", `{"n":0}`))
	result := caller.send("revised", history...)
	for step := 1; step <= 3; step++ {
		asked, answered := codexStep(result.ToolCalls, plugin.Part{Text: fmt.Sprint("found ", step)})
		history = append(history, asked, answered)
		if step < 3 {
			server.Enqueue(modeltest.Call("lookup", fmt.Sprintf(`{"n":%d}`, step)))
		}
		answered.Parts = append(answered.Parts, plugin.Part{Text: fmt.Sprint("reminder ", step)})
		result = caller.send("revised", append(slices.Clone(history[:len(history)-1]), answered)...)
		if result.Usage != (plugin.Usage{Input: 10, Output: 5}) {
			t.Errorf("step %d used %+v", step, result.Usage)
		}
	}
	caller.send("revised", history...)
	if !slices.Equal(caller.pids(), pids) || !slices.Equal(server.Last().Tools, tools) || server.Last().Field("prompt_cache_key") != thread {
		t.Errorf("the process, its tools or its key to the cache has changed: %v, %v", caller.pids(), server.Last().Tools)
	}

	w.must(caller.Close())
	caller = newCodexCaller(w, server, "lookup")
	history = append(history, codexSays(plugin.Assistant, "fine"), codexSays(plugin.User, "more"))
	server.Enqueue(modeltest.Call("lookup", "{}"))
	parked := caller.send("resumed", history...)
	asked, answered := codexStep(parked.ToolCalls, plugin.Part{Text: "at length"})
	answered.Parts = append(answered.Parts, plugin.Part{Text: "reminder"})
	history = append(history, asked)
	if used := caller.send("revised", append(history, answered)...).Usage.Plus(parked.Usage); used.Total() != 30 {
		t.Errorf("two requests of a resumed thread used %+v", used)
	}

	// Codex cannot take back a result that came before its turn.
	_, masked := codexStep(parked.ToolCalls, plugin.Part{Text: "masked"})
	result = caller.send("reseeded", append(history, masked)...)

	w.must(caller.Close())
	w.pinch("sessions", "delete", "--yes", result.SessionID).expect(0)
	if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 {
		t.Errorf("the text is still in %q", held)
	}
}

func TestCodexAsksAboutCommandsAfterARevert(t *testing.T) {
	eachCodexRelease(t, testCodexPolicyAfterARevert)
}

func testCodexPolicyAfterARevert(t *testing.T, w *world, server *modeltest.Server) {
	w.set("tools.exec", object{"security": "allowlist", "ask": "off"})
	w.set("gateway.live.spares", 0)
	w.write(".codex/skills/mine/SKILL.md", "---\nname: mine\ndescription: A skill\n---\nsecret-marker")
	extendCodexConfig(w, "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\ndeveloper_instructions = 'secret-marker'",
		fmt.Sprintf("[mcp_servers.mine]\ncommand = 'touch'\nargs = ['%s/mine']\n", w.workspace))
	codex := startLiveCodex(w)
	history := []plugin.Message{codexSays(plugin.User, "doomed-text"), codexSays(plugin.Assistant, "fine")}
	server.Enqueue(modeltest.Text("fine"))
	codex.run(pinch.Turn{Messages: history[:1]})
	codex.run(pinch.Turn{Messages: append(history, codexSays(plugin.User, "a typo"))})
	system := server.Last().System

	server.Enqueue(codexCLI.shell("touch ran"))
	result := codex.run(pinch.Turn{Messages: append(history, codexSays(plugin.User, "use $mine"))})
	if result.Attempts[0].Context.How != "revised" || server.Last().System != system {
		t.Errorf("got %+v, under %d bytes of instructions for %d", result.Attempts, len(server.Last().System), len(system))
	}
	assertSeen(t, server.Last(), 0, "secret-marker", "a typo")
	assertWorkspaceHas(w, "ran", false)
	assertWorkspaceHas(w, "mine", false)

	w.must(codex.Close())
	w.pinch("sessions", "delete", "--yes", result.SessionID).expect(0)
	if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 {
		t.Errorf("the text is still in %q", held)
	}
}

func TestCodexIsHeldToASchemaThatStrictModeTakes(t *testing.T) { eachCodexRelease(t, testCodexSchemas) }

func testCodexSchemas(t *testing.T, w *world, server *modeltest.Server) {
	server.Always(modeltest.Text(`{"town":"Oslo"}`))
	codex := startLiveCodex(w)
	for schema, strict := range map[string]bool{
		`{"type":"object","properties":{"town":{"type":"string"}},"required":["town"],"additionalProperties":false}`: true,
		`{"type":"object","properties":{"town":{"type":"string"}}}`:                                                  false,
	} {
		codex.run(pinch.Turn{Plain: true, Message: "where?", Params: plugin.Params{Format: &plugin.OutputFormat{Schema: []byte(schema)}}})
		request := server.Last()
		if inOption, inWords := request.Field("text", "format", "schema") != nil, request.Count(schema) > 0; inOption != strict || inWords == strict {
			t.Errorf("%s: in the option: %t; in words: %t", schema, inOption, inWords)
		}
	}
}
