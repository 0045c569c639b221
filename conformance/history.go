package conformance

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

const historyBlock = "<conversation_history>"

// picture is told from others by its width, since a CLI may encode it anew.
func (t *trial) picture(width int) plugin.Image {
	var data bytes.Buffer
	t.must(png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 16))))
	return plugin.Image{MediaType: "image/png", Data: data.Bytes()}
}

// weatherSteps are a question with an image, two calls at once, and their results, of which one has an image.
func (t *trial) weatherSteps() []plugin.Message {
	call := func(id, city string) plugin.Part {
		return plugin.Part{Call: &plugin.ToolCall{ID: id, Name: weatherTool().Name, Args: jsontext.Value(fmt.Sprintf(`{"city":%q}`, city))}}
	}
	return []plugin.Message{
		{Role: plugin.User, Parts: []plugin.Part{{Text: "Where on this map is it dry?"}, {Image: new(t.picture(24))}}},
		{Role: plugin.Assistant, Parts: []plugin.Part{{Text: "Let me look."}, call("call_1", "Oslo"), call("call_2", "Lima")}},
		{Role: plugin.User, Parts: []plugin.Part{
			{Result: &plugin.ToolResult{CallID: "call_1", Parts: []plugin.Part{{Text: "Sleet all day."}}}},
			{Result: &plugin.ToolResult{CallID: "call_2", Parts: []plugin.Part{{Text: "Not a cloud."}, {Image: new(t.picture(32))}}}},
		}},
	}
}

// resend asks a model about a whole history, and returns that with its answer.
func (t *trial) resend(model string, history []plugin.Message, answer string) []plugin.Message {
	t.Helper()
	t.otherSays = answer
	t.server.Always(modeltest.Text(answer))
	t.wantText(t.run(pinch.Turn{Plain: true, Model: model, Tools: []plugin.ToolSpec{weatherTool()}, Messages: history}), answer)
	if model != otherModel {
		t.wantHistory(history)
	}
	return append(history, plugin.TextMessage(plugin.Assistant, answer))
}

func withQuestion(history []plugin.Message, question string) []plugin.Message {
	return append(history, plugin.TextMessage(plugin.User, question))
}

// The CLI takes over in the middle of a tool loop, and its session must then go on.
func checkSeededHistory(t *trial) {
	history := t.resend(t.backend.Model, t.weatherSteps(), firstAnswer)
	t.resend(t.backend.Model, withQuestion(history, secondMessage), secondAnswer)
}

func checkCaughtUpHistory(t *trial) {
	history := t.resend(t.backend.Model, withQuestion(nil, firstMessage), firstAnswer)
	history = t.resend(otherModel, append(history, t.weatherSteps()...), secondAnswer)
	t.resend(t.backend.Model, withQuestion(history, thirdMessage), thirdAnswer)
}

// The block is also the way out for a CLI that takes real turns, should it refuse some.
func checkHistoryAsText(t *trial) {
	t.hidesTakesHistory = true
	checkSeededHistory(t)
}

// A watchedRegistry shows a trial whether the backend declares that it takes history.
type watchedRegistry struct {
	plugin.Registry
	trial *trial
}

func (r watchedRegistry) RegisterCLIBackend(backend plugin.CLIBackend) {
	r.Registry.RegisterCLIBackend(r.watched(backend))
}

func (r watchedRegistry) RegisterProtocolBackend(protocol string, base plugin.CLIBackend) {
	r.Registry.RegisterProtocolBackend(protocol, r.watched(base))
}

func (r watchedRegistry) watched(backend plugin.CLIBackend) plugin.CLIBackend {
	if declare := backend.Abilities; declare != nil {
		backend.Abilities = func(launch plugin.Launch) plugin.SessionAbilities {
			can := declare(launch)
			can.TakesHistory = can.TakesHistory && !r.trial.hidesTakesHistory
			r.trial.takesHistory.Store(can.TakesHistory)
			return can
		}
	}
	return backend
}

// wantDialogue is [trial.wantHistory] for texts at which the user and the assistant take turns.
func (t *trial) wantDialogue(texts ...string) {
	t.Helper()
	var history []plugin.Message
	for i, text := range texts {
		history = append(history, plugin.TextMessage([]plugin.Role{plugin.User, plugin.Assistant}[i%2], text))
	}
	t.wantHistory(history)
}

// wantHistory checks that the newest model call holds a history, of which the CLI had to be
// told some: in real turns if its plugin declares that it takes them, and otherwise in the block.
func (t *trial) wantHistory(history []plugin.Message) {
	t.Helper()
	last := t.server.Last()
	want := itemsOfHistory(history, last)
	images := 0
	for _, item := range want {
		if item.kind == imageItem {
			images++
		} else {
			t.wantSeenOnce(item.content)
		}
	}
	if len(last.Images()) != images {
		t.Errorf("%d images reached the model, want %d", len(last.Images()), images)
	}
	if !t.takesHistory.Load() {
		if len(history) > 1 && last.Count(historyBlock) == 0 {
			t.Errorf("the model saw no %s; the messages were:\n%.2000v", historyBlock, last.Messages)
		}
		return
	}
	t.wantNeverSeen("conversation_history")
	// The CLI may add words and messages of its own.
	rest := itemsOfRequest(last)
	for _, wanted := range want {
		at := slices.IndexFunc(rest, wanted.isWithin)
		if at < 0 {
			t.Fatalf("the model's turns lack %q, or have it out of order:\n%.200q", wanted, itemsOfRequest(last))
		}
		rest = rest[at+1:]
	}
}

// An item is a part of a conversation as the model has it.
type item struct {
	role, kind string
	// tool is the name that a call used, and for a result the arguments of its call too.
	tool    string
	content string
}

const (
	textItem   = "text"
	imageItem  = "image"
	callItem   = "call"
	resultItem = "result"
)

func (i item) isWithin(other item) bool {
	return i.role == other.role && i.kind == other.kind && i.tool == other.tool && strings.Contains(other.content, i.content)
}

// itemsOfHistory names each tool as the request offers it.
func itemsOfHistory(history []plugin.Message, request *modeltest.Request) []item {
	var messages []modeltest.Message
	for _, message := range history {
		m := modeltest.Message{Role: string(message.Role), Text: plugin.TextOf(message.Parts)}
		parts := slices.Clone(message.Parts)
		for _, part := range message.Parts {
			if call := part.Call; call != nil {
				tool, _ := request.FindTool(call.Name)
				m.ToolCalls = append(m.ToolCalls, modeltest.ToolCall{ID: call.ID, Name: tool.Name, Namespace: tool.Namespace, Args: string(call.Args)})
			}
			if result := part.Result; result != nil {
				m.ToolResults = append(m.ToolResults, modeltest.ToolResult{CallID: result.CallID, Text: plugin.TextOf(result.Parts)})
				parts = append(parts, result.Parts...)
			}
		}
		for _, part := range parts {
			if part.Image != nil {
				m.Images = append(m.Images, modeltest.Image{Data: part.Image.Data})
			}
		}
		messages = append(messages, m)
	}
	return itemsOfRequest(&modeltest.Request{Messages: messages})
}

func itemsOfRequest(request *modeltest.Request) (items []item) {
	calls := map[string]string{}
	for _, m := range request.Messages {
		for _, result := range m.ToolResults {
			items = append(items, item{m.Role, resultItem, calls[result.CallID], result.Text})
		}
		if m.Text != "" {
			items = append(items, item{role: m.Role, kind: textItem, content: m.Text})
		}
		for _, picture := range m.Images {
			size, _, _ := image.DecodeConfig(bytes.NewReader(picture.Data))
			items = append(items, item{role: m.Role, kind: imageItem, content: fmt.Sprintf("%d wide", size.Width)})
		}
		for _, call := range m.ToolCalls {
			name, args := call.Namespace+"."+call.Name, jsontext.Value(call.Args)
			_ = args.Compact() // What is no JSON is compared as it is.
			calls[call.ID] = name + string(args)
			items = append(items, item{m.Role, callItem, name, string(args)})
		}
	}
	return items
}
