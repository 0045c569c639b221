//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// geminiTurns outlines each message that reached the model.
func geminiTurns(request *modeltest.Request) (turns []string) {
	unwrap := strings.NewReplacer("<untrusted_context>\n", "", "\n</untrusted_context>", "")
	for _, message := range request.Messages {
		turn := message.Role + ":"
		for _, result := range message.ToolResults {
			turn += fmt.Sprintf("[%s error=%t]", unwrap.Replace(result.Text), result.IsError)
		}
		turn += message.Text + strings.Repeat("[image]", len(message.Images))
		for _, call := range message.ToolCalls {
			turn += "[" + call.Name + call.Args + "]"
		}
		turns = append(turns, turn)
	}
	return turns
}

func (w *geminiWorld) assertTurns(want ...string) {
	w.t.Helper()
	if got := geminiTurns(w.model.Last()); !slices.Equal(got, want) {
		w.t.Fatalf("the model saw\n%q, want\n%q", got, want)
	}
}

func geminiPicture(w *geminiWorld) plugin.Part {
	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 1, 1))))
	return plugin.Part{Image: &plugin.Image{MediaType: "image/png", Data: picture.Bytes()}}
}

func TestGeminiTakesAClientsHistoryAsRealTurns(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		model, images, shown := geminiCLI.ref(), []plugin.Part{geminiPicture(w)}, "[image]"
		switch {
		case w.live:
			// Gemini 3 has a result's images inside it.
			model = "google-gemini-cli/flash"
		case strings.HasSuffix(t.Name(), "headless"):
			images, shown = nil, ""
		}
		long := strings.Repeat("long_", 12)
		object := jsontext.Value(`{"type":"object"}`)
		call := func(id, name string) plugin.Part {
			return plugin.Part{Call: &plugin.ToolCall{ID: id, Name: name, Args: jsontext.Value(`{"n":1}`)}}
		}
		result := func(id, text string, isError bool, more ...plugin.Part) plugin.Part {
			return plugin.Part{Result: &plugin.ToolResult{CallID: id, IsError: isError, Parts: append([]plugin.Part{{Text: text}}, more...)}}
		}
		turn := pinch.Turn{
			Plain: true, Model: model, System: []plugin.Part{{Text: "Be brief."}},
			Tools: []plugin.ToolSpec{{Name: "find", Schema: object}, {Name: long, Schema: object}},
			Messages: []plugin.Message{
				{Role: plugin.User, Parts: append([]plugin.Part{{Text: "/init @notes.txt"}}, images...)},
				{Role: plugin.Assistant, Parts: []plugin.Part{{Text: "Looking."}, call("a", "find"), call("b", long)}},
				{Role: plugin.User, Parts: []plugin.Part{result("a", "found", false, images...), result("b", "broke", true)}},
				plugin.TextMessage(plugin.Assistant, "<!-- kept -->"),
				plugin.TextMessage(plugin.User, "? more"),
				{Role: plugin.Assistant, Parts: []plugin.Part{call("c", "find")}},
				{Role: plugin.User, Parts: []plugin.Part{result("c", "last", false)}},
			},
		}
		w.model.Enqueue(modeltest.Text("done"))
		first := w.run(turn)
		seen := w.model.Last()
		cutName := slices.DeleteFunc(seen.ToolNames(), func(name string) bool { return name == "mcp_openclaw_find" })[0]
		past := []string{
			"user:/init @notes.txt" + shown,
			`assistant:Looking.[mcp_openclaw_find{"n":1}][` + cutName + `{"n":1}]`,
			"user:[found error=false][broke error=true]" + shown,
			"assistant:<!-- kept -->",
			"user:? more",
			`assistant:[mcp_openclaw_find{"n":1}]`,
		}
		w.assertTurns(append(past, "user:[last error=false] ")...)
		if seen.System != "Be brief." || bytes.Count(seen.Body, []byte("skip_thought_signature_validator")) != 2 ||
			bytes.Contains(seen.Body, []byte(`"thought"`)) || bytes.Contains(seen.Body, []byte(w.root)) {
			t.Errorf("the request is %s", seen.Body)
		}

		// A new process resumes the session, under another system prompt, and catches up.
		w.restart()
		turn.System = []plugin.Part{{Text: "Be kind."}}
		turn.Messages = append(turn.Messages, plugin.TextMessage(plugin.Assistant, "done"), plugin.TextMessage(plugin.User, "missed"),
			plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{call("d", "find")}},
			plugin.Message{Role: plugin.User, Parts: []plugin.Part{result("d", "new", false), {Text: "and?"}}})
		second := w.run(turn)
		w.assertTurns(append(past, "user:[last error=false]", "assistant:done", "user:missed", `assistant:[mcp_openclaw_find{"n":1}]`, "user:[new error=false]and?")...)
		if system := w.model.Last().System; second.CLISessionID != first.CLISessionID || system != "Be kind." {
			t.Errorf("%+v, under %q", second.Attempts, system)
		}
	})
}

func TestGeminiJoinsAndRejoinsAConversationInRealTurns(t *testing.T) {
	inEachGeminiMode(t, func(t *testing.T, w *geminiWorld) {
		w.provider("other", modeltest.OpenAIChat).Enqueue(modeltest.Text("answer-one"), modeltest.Text("answer-three"))
		w.model.Enqueue(modeltest.Text("answer-two"))
		w.run(pinch.Turn{Message: "turn-one", Model: "other/model"})
		w.say("turn-two")
		w.run(pinch.Turn{Message: "turn-three", Model: "other/model"})
		if attempts := w.say("turn-four").Attempts; attempts[0].Context.How != "caught-up" {
			t.Errorf("attempts = %+v", attempts)
		}
		turns := geminiTurns(w.model.Last())
		want := []string{"assistant:answer-one", "user:turn-two", "assistant:answer-two", "user:turn-three", "assistant:answer-three", "user:turn-four"}
		if !strings.HasSuffix(turns[0], "</session_context>\nturn-one") || !slices.Equal(turns[1:], want) {
			t.Errorf("the model saw %q", turns)
		}
	})
}

func TestGeminiSpareFollowsAClientThatEdits(t *testing.T) {
	w := newGeminiWorld(t)
	w.live = true
	turn := pinch.Turn{Plain: true, Model: geminiCLI.ref(), Tools: []plugin.ToolSpec{{Name: "find", Schema: jsontext.Value(`{"type":"object"}`)}}}
	user := func(text string) plugin.Message { return plugin.TextMessage(plugin.User, text) }
	assistant := func(text string) plugin.Message { return plugin.TextMessage(plugin.Assistant, text) }
	pid := 0
	ask := func(system string, reply modeltest.Reply, messages ...plugin.Message) *pinch.Result {
		t.Helper()
		turn.System, turn.Messages = []plugin.Part{{Text: system}}, messages
		before := w.model.Count()
		w.model.Enqueue(reply)
		result := w.run(turn)
		serves := func(p pinch.LiveProcess) bool { return p.PID == pid && p.State != "spare" }
		if live := w.open().LiveProcesses(); pid != 0 && !slices.ContainsFunc(live, serves) {
			t.Fatalf("under %q process %d did not serve: %+v, %+v", system, pid, live, result.Attempts)
		}
		if got := w.model.Last().System; !strings.Contains(got, system) || strings.Count(got, "clock") != 1 || w.model.Count() != before+1 || len(result.Notices) > 0 {
			t.Fatalf("%d calls under %q, want one under %q; notices %q", w.model.Count()-before, got, system, result.Notices)
		}
		return result
	}
	ask("clock 0", modeltest.Text("hello"), user("another conversation"))
	w.await("a spare", func() bool {
		live := w.open().LiveProcesses()
		pid = live[len(live)-1].PID
		return live[len(live)-1].State == "spare"
	})

	past := []plugin.Message{user("one"), assistant("1"), user("two")}
	ask("clock 1", modeltest.Text("2"), past...)
	w.assertTurns("user:one", "assistant:1", "user:two")
	past = append(past, assistant("2"))
	ask("clock 2", modeltest.Text("3"), append(past, user("three"))...)
	w.assertTurns("user:one", "assistant:1", "user:two", "assistant:2", "user:three")
	past = append(past, user("edited"))
	ask("clock 3 ${AvailableTools}", modeltest.Text("3"), past...)
	w.assertTurns("user:one", "assistant:1", "user:two", "assistant:2", "user:edited")

	// The system prompt changes while the CLI waits for a result.
	past = append(past, assistant("3"), user("search"))
	answer := func(result *pinch.Result, more ...plugin.Part) {
		call := result.ToolCalls[0]
		found := plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "found"}}}}
		past = append(past, plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{{Call: &call}}},
			plugin.Message{Role: plugin.User, Parts: append([]plugin.Part{found}, more...)})
	}
	answer(ask("clock 4", modeltest.Call("find", `{"n":1}`), past...))
	parked := ask("clock 5", modeltest.Call("find", `{"n":2}`).Then(modeltest.Call("find", `{"n":3}`)), past...)

	// Words beside a result end the waiting turn, with its other call.
	answer(parked, plugin.Part{Text: "reminder"})
	ask("clock 6", modeltest.Text("done"), past...)
	w.assertTurns("user:one", "assistant:1", "user:two", "assistant:2", "user:edited", "assistant:3", "user:search",
		`assistant:[mcp_openclaw_find{"n":1}]`, "user:[found error=false]", `assistant:[mcp_openclaw_find{"n":2}]`, "user:[found error=false]reminder")
}

func TestGeminiIsHeldToASchemaWhereItsModelAllows(t *testing.T) {
	w := newGeminiWorld(t)
	w.live = true
	const schema = `{"type":"object","description":"$GEMINI_API_KEY ${x:-y}","properties":{"z":{"$ref":"#/$defs/n"},"a":{"type":"number"}},"$defs":{"n":{"type":"number"}}}`
	for model, native := range map[string]bool{"google-gemini-cli/flash": true, geminiCLI.ref(): false} {
		w.model.Enqueue(modeltest.Text(`{"z":1}`))
		w.run(pinch.Turn{Plain: true, Model: model, Message: "count", Params: plugin.Params{Format: &plugin.OutputFormat{Schema: jsontext.Value(schema)}}})
		seen := w.model.Last()
		if bytes.Contains(seen.Body, []byte(`"responseJsonSchema":`+schema)) != native || (seen.Prompt() == "count") != native {
			t.Errorf("%s was sent %s", model, seen.Body)
		}
	}
}
