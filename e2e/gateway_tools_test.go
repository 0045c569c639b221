//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// A messagesClient is a client of the Messages API that has tools.
type messagesClient struct {
	g        *runningGateway
	model    string
	headers  []string
	tools    []object
	messages []object
	// toolChoice is nil to leave the choice to the model.
	toolChoice object
	// calls are those of the last answer.
	calls []object
}

func (u *messagesClient) offer(name, description string) {
	u.tools = append(u.tools, object{"name": name, "description": description, "input_schema": object{"type": "object", "properties": object{"n": object{"type": "integer"}}}})
}

// send adds a user message, and returns the answer's text.
func (u *messagesClient) send(blocks ...object) (text string) {
	u.g.w.t.Helper()
	u.messages = append(u.messages, object{"role": "user", "content": blocks})
	var answer struct {
		Content []object `json:"content"`
	}
	u.g.fetch(&answer, "/v1/messages", toJSON(object{"model": u.model, "max_tokens": 100, "tools": u.tools, "tool_choice": u.toolChoice, "messages": u.messages}), u.headers...)
	u.messages, u.calls = append(u.messages, object{"role": "assistant", "content": answer.Content}), nil
	for _, block := range answer.Content {
		switch block["type"] {
		case "tool_use":
			u.calls = append(u.calls, block)
		case "text":
			text += block["text"].(string)
		}
	}
	return text
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func resultBlock(call object, content ...object) object {
	return object{"type": "tool_result", "tool_use_id": call["id"], "content": content}
}

func startMessagesClient(w *world, c cli) (*messagesClient, *modeltest.Server) {
	model := w.connect(c)
	w.chain(c.ref())
	w.set("gateway.live.spares", 0)
	return &messagesClient{g: w.startGateway(), model: "auto"}, model
}

// A CLI treats an MCP server as a stranger, and may cut what that says.
func TestGatewayPassesAClientsToolsWhole(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		u, model := startMessagesClient(w, c)
		u.offer("read", strings.Repeat("A rule of this tool. ", 600)+"The last rule.")
		model.Enqueue(modeltest.Call("read", `{"n":1}`))
		if u.send(textBlock("Read it.")); len(u.calls) != 1 {
			t.Fatalf("got %v", u.messages)
		}
		if !bytes.Contains(model.Last().Body, []byte("The last rule.")) {
			t.Error("the tool's description was cut")
		}

		var page strings.Builder
		for line := range 6000 {
			fmt.Fprintf(&page, "line %d of the page\n", line)
		}
		var picture bytes.Buffer
		w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 24, 16))))
		source := object{"type": "base64", "media_type": "image/png", "data": base64.StdEncoding.EncodeToString(picture.Bytes())}
		u.send(resultBlock(u.calls[0], textBlock(page.String()), object{"type": "image", "source": source}), textBlock("And be brief."))
		last := model.Last()
		if lines := last.Count(" of the page"); lines != 6000 || last.Count("And be brief.") != 1 || len(last.Images()) != 1 {
			t.Errorf("the model got %d lines, %d images, and the user's words %d times", lines, len(last.Images()), last.Count("And be brief."))
		}
	})
}

// A CLI may make a step's calls one at a time, and so hand them over in several answers.
func TestGatewayHandsOverEachOfManyCallsOnce(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		u, model := startMessagesClient(w, c)
		u.model, u.headers = "pinch", []string{"X-Pinch-Session", "desk"}
		u.offer("count", "Counts.")
		step := modeltest.Call("session_status", "{}")
		// The first two are alike in all but their ids.
		for _, n := range []int{1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11} {
			step = step.Then(modeltest.Call("count", toJSON(object{"n": n})))
		}
		model.Enqueue(step, modeltest.Text("Counted."))
		text := u.send(textBlock("Count them."))
		var ids, answers []string
		for len(u.calls) > 0 {
			var results []object
			for _, call := range u.calls {
				ids, answers = append(ids, call["id"].(string)), append(answers, fmt.Sprintf("counted %v in turn %d.", call["input"].(object)["n"], len(ids)))
				results = append(results, resultBlock(call, textBlock(answers[len(answers)-1])))
			}
			text = u.send(results...)
		}
		if slices.Sort(ids); text != "Counted." || len(slices.Compact(ids)) != 12 || model.Count() != 2 {
			t.Errorf("after %d model calls, got %q and the calls %q", model.Count(), text, ids)
		}
		assertSeen(t, model.Last(), 1, answers...)
		if results := model.Last().ToolResults(); len(results) != 13 || slices.ContainsFunc(results, func(r modeltest.ToolResult) bool { return r.IsError }) {
			t.Errorf("the model got the results %+v", results)
		}
	})
}
