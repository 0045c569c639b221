//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"slices"
	"time"

	"example.com/pinch/modeltest"
)

// lookupTool is the one tool that a resender offers.
const lookupTool = "lookup"

func lookupSchema() object {
	return object{"type": "object", "properties": object{"key": object{"type": "string"}}}
}

func callLookup(key string) modeltest.Reply {
	return modeltest.Call(lookupTool, toJSON(object{"key": key}))
}

func userSays(text string) modeltest.Message { return modeltest.Message{Role: "user", Text: text} }

// A resender is a client of one of the gateway's APIs whose caller keeps the history, and may do anything to it.
type resender struct {
	gateway *runningGateway
	path    string
	model   string
	system  string
}

// ask sends a history, and returns the answer and how long the request alone took.
func (c *resender) ask(history []modeltest.Message) (modeltest.Message, time.Duration, error) {
	write := map[string]func(string, []modeltest.Message) object{
		"/v1/chat/completions": chatRequest, "/v1/responses": responsesRequest, "/v1/messages": messagesRequest,
	}[c.path]
	request := write(c.system, history)
	request["model"] = c.model
	body := toJSON(request)
	start := time.Now()
	reply := c.gateway.send(c.path, body)
	took := time.Since(start)
	if reply.status != http.StatusOK {
		return modeltest.Message{}, took, fmt.Errorf("%s answered %d: %.1000s", c.path, reply.status, reply.body)
	}
	answer, err := readAnswer(reply.body)
	return answer, took, err
}

func dataURL(image modeltest.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

func chatRequest(system string, history []modeltest.Message) object {
	messages := []object{{"role": "system", "content": system}}
	for _, m := range history {
		for _, result := range m.ToolResults {
			messages = append(messages, object{"role": "tool", "tool_call_id": result.CallID, "content": result.Text})
		}
		var parts, calls []object
		if m.Text != "" {
			parts = append(parts, object{"type": "text", "text": m.Text})
		}
		for _, image := range m.Images {
			parts = append(parts, object{"type": "image_url", "image_url": object{"url": dataURL(image)}})
		}
		for _, call := range m.ToolCalls {
			calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
		}
		switch {
		case len(calls) > 0:
			messages = append(messages, object{"role": m.Role, "content": m.Text, "tool_calls": calls})
		case len(parts) > 0:
			messages = append(messages, object{"role": m.Role, "content": parts})
		}
	}
	return object{"messages": messages, "tools": []object{{"type": "function", "function": object{"name": lookupTool, "parameters": lookupSchema()}}}}
}

func responsesRequest(system string, history []modeltest.Message) object {
	var items []object
	for _, m := range history {
		for _, result := range m.ToolResults {
			items = append(items, object{"type": "function_call_output", "call_id": result.CallID, "output": result.Text})
		}
		var parts []object
		if m.Text != "" {
			parts = append(parts, object{"type": map[string]string{"user": "input_text", "assistant": "output_text"}[m.Role], "text": m.Text})
		}
		for _, image := range m.Images {
			parts = append(parts, object{"type": "input_image", "image_url": dataURL(image)})
		}
		if len(parts) > 0 {
			items = append(items, object{"type": "message", "role": m.Role, "content": parts})
		}
		for _, call := range m.ToolCalls {
			items = append(items, object{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Args})
		}
	}
	return object{"instructions": system, "input": items, "tools": []object{{"type": "function", "name": lookupTool, "parameters": lookupSchema()}}}
}

// messagesRequest puts the images that come with results inside the last of them, as a screenshot tool does.
func messagesRequest(system string, history []modeltest.Message) object {
	var messages []object
	for _, m := range history {
		var blocks, images []object
		for _, image := range m.Images {
			images = append(images, object{"type": "image", "source": object{"type": "base64", "media_type": image.MediaType, "data": image.Data}})
		}
		for i, result := range m.ToolResults {
			content := []object{{"type": "text", "text": result.Text}}
			if i == len(m.ToolResults)-1 {
				content, images = append(content, images...), nil
			}
			blocks = append(blocks, object{"type": "tool_result", "tool_use_id": result.CallID, "content": content})
		}
		if m.Text != "" {
			blocks = append(blocks, object{"type": "text", "text": m.Text})
		}
		for _, call := range m.ToolCalls {
			blocks = append(blocks, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": jsontext.Value(call.Args)})
		}
		messages = append(messages, object{"role": m.Role, "content": append(blocks, images...)})
	}
	return object{"max_tokens": 1000, "system": system, "messages": messages, "tools": []object{{"name": lookupTool, "input_schema": lookupSchema()}}}
}

// readAnswer reads a whole response of any of the three APIs, whose fields do not clash.
func readAnswer(body string) (modeltest.Message, error) {
	type item struct {
		Type, Text, ID, Name, Arguments string
		CallID                          string `json:"call_id"`
		Input                           jsontext.Value
		Content                         []struct{ Text string }
		Function                        struct{ Name, Arguments string }
	}
	var response struct {
		Content, Output []item
		Choices         []struct {
			Message struct {
				Content   string
				ToolCalls []item `json:"tool_calls"`
			}
		}
	}
	err := json.Unmarshal([]byte(body), &response, json.MatchCaseInsensitiveNames(true))
	answer := modeltest.Message{Role: "assistant"}
	items := slices.Concat(response.Content, response.Output)
	for _, choice := range response.Choices {
		answer.Text, items = choice.Message.Content, choice.Message.ToolCalls
	}
	for _, it := range items {
		answer.Text += it.Text
		for _, part := range it.Content {
			answer.Text += part.Text
		}
		switch it.Type {
		case "function":
			answer.ToolCalls = append(answer.ToolCalls, modeltest.ToolCall{ID: it.ID, Name: it.Function.Name, Args: it.Function.Arguments})
		case "function_call":
			answer.ToolCalls = append(answer.ToolCalls, modeltest.ToolCall{ID: it.CallID, Name: it.Name, Args: it.Arguments})
		case "tool_use":
			answer.ToolCalls = append(answer.ToolCalls, modeltest.ToolCall{ID: it.ID, Name: it.Name, Args: string(it.Input)})
		}
	}
	return answer, err
}
