package modeltest

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
)

type openAIResponses struct{ openAI }

type responsesTool struct {
	Type  string          `json:"type"`
	Name  string          `json:"name"`
	Tools []responsesTool `json:"tools"`
}

type responsesItem struct {
	Type      string          `json:"type"`
	Role      string          `json:"role"`
	Content   content         `json:"content"`
	Summary   content         `json:"summary"`
	CallID    string          `json:"call_id"`
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Arguments any             `json:"arguments"`
	Input     string          `json:"input"`
	Output    content         `json:"output"`
	Tools     []responsesTool `json:"tools"`
}

// responsesInput is a list of items, or a string in place of one user message.
type responsesInput []responsesItem

func (in *responsesInput) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return json.UnmarshalDecode(d, (*[]responsesItem)(in))
	}
	*in = responsesInput{{Role: user}}
	return json.UnmarshalDecode(d, &(*in)[0].Content)
}

func (openAIResponses) parse(r *Request) error {
	var body struct {
		Model        string          `json:"model"`
		Stream       bool            `json:"stream"`
		Instructions string          `json:"instructions"`
		Input        responsesInput  `json:"input"`
		Tools        []responsesTool `json:"tools"`
		Reasoning    struct {
			Effort string `json:"effort"`
		} `json:"reasoning"`
	}
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Stream, r.System, r.Effort = body.Model, body.Stream, body.Instructions, body.Reasoning.Effort
	r.offer("", body.Tools)
	for _, item := range body.Input {
		// A tool search's result offers tools too.
		r.offer("", item.Tools)
		switch item.Type {
		case "", "message":
			r.add(item.Content.message(item.Role))
		case "reasoning":
			r.add(Message{Role: assistant, Thinking: item.Summary.message(assistant).Text})
		case "function_call", "custom_tool_call":
			args, _ := item.Arguments.(string)
			call := ToolCall{ID: item.CallID, Name: item.Name, Namespace: item.Namespace, Args: cmp.Or(args, item.Input)}
			r.add(Message{Role: assistant, ToolCalls: []ToolCall{call}})
		case "function_call_output", "custom_tool_call_output":
			m := Message{Role: user}
			m.addResult(item.CallID, item.Output, false)
			r.add(m)
		}
	}
	return nil
}

func (r *Request) offer(namespace string, tools []responsesTool) {
	for _, tool := range tools {
		if tool.Type == "namespace" {
			r.offer(tool.Name, tool.Tools)
		} else {
			r.Tools = append(r.Tools, Tool{Name: cmp.Or(tool.Name, tool.Type), Namespace: namespace})
		}
	}
}

func (openAIResponses) reasoningItem(x *exchange) object {
	return object{
		"type": "reasoning", "id": "rs_" + x.id, "encrypted_content": Signature,
		"summary": []object{{"type": "summary_text", "text": x.Thinking}},
	}
}

func outputText(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}

func (openAIResponses) messageItem(x *exchange) object {
	return object{"type": "message", "id": "msg_" + x.id, "role": assistant, "status": "completed", "content": []object{outputText(x.text())}}
}

// callItem makes arguments that are no JSON object the input of a custom tool,
// such as Codex's apply_patch.
func (openAIResponses) callItem(call ToolCall) object {
	item := object{"type": "function_call", "id": "fc_" + call.ID, "call_id": call.ID, "name": call.Name, "status": "completed"}
	if call.Args[0] == '{' {
		item["arguments"] = call.Args
	} else {
		item["type"], item["input"] = "custom_tool_call", call.Args
	}
	if call.Namespace != "" {
		item["namespace"] = call.Namespace
	}
	return item
}

func (openAIResponses) response(x *exchange, status string) object {
	return object{
		"id": "resp_" + x.id, "object": "response", "created_at": x.request.Time.Unix(), "model": x.request.Model,
		"status": status, "output": []object{}, "error": nil, "incomplete_details": nil,
	}
}

func (o openAIResponses) whole(x *exchange) object {
	var items []object
	if x.Thinking != "" {
		items = append(items, o.reasoningItem(x))
	}
	if len(x.Chunks) > 0 {
		items = append(items, o.messageItem(x))
	}
	for _, call := range x.ToolCalls {
		items = append(items, o.callItem(call))
	}
	u := x.Usage
	body := with(o.response(x, "completed"), object{"output": items, "usage": object{
		"input_tokens": u.Input + u.CacheRead, "output_tokens": u.Output, "total_tokens": u.Input + u.CacheRead + u.Output,
		"input_tokens_details": object{"cached_tokens": u.CacheRead}, "output_tokens_details": object{"reasoning_tokens": 0},
	}})
	if x.Length {
		body["status"], body["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	return body
}

// An itemStream writes the events of one output item after another.
type itemStream struct {
	x     *exchange
	index int
	item  object
}

func (s *itemStream) emit(name string, body object) {
	body["sequence_number"] = s.x.events
	s.x.events++
	s.x.event("response."+name, body)
}

// open announces item as it looks before any delta.
func (s *itemStream) open(item, blank object) {
	s.item = item
	s.emit("output_item.added", object{"output_index": s.index, "item": with(item, blank)})
}

func (s *itemStream) within(name string, body object) {
	s.emit(name, with(body, object{"output_index": s.index, "item_id": s.item["id"]}))
}

func (s *itemStream) close() {
	s.emit("output_item.done", object{"output_index": s.index, "item": s.item})
	s.index++
}

func (o openAIResponses) stream(x *exchange) {
	s := &itemStream{x: x}
	s.emit("created", object{"response": o.response(x, "in_progress")})
	x.awaitFirstToken()
	if x.Thinking != "" {
		s.open(o.reasoningItem(x), object{"summary": []object{}})
		s.within("reasoning_summary_part.added", object{"summary_index": 0, "part": object{"type": "summary_text", "text": ""}})
		s.within("reasoning_summary_text.delta", object{"summary_index": 0, "delta": x.Thinking})
		s.within("reasoning_summary_text.done", object{"summary_index": 0, "text": x.Thinking})
		s.close()
	}
	if len(x.Chunks) > 0 {
		s.open(o.messageItem(x), object{"status": "in_progress", "content": []object{}})
		s.within("content_part.added", object{"content_index": 0, "part": outputText("")})
		x.eachChunk(func(text string) { s.within("output_text.delta", object{"content_index": 0, "delta": text}) })
	}
	if x.failAfterText() {
		return
	}
	if len(x.Chunks) > 0 {
		s.within("output_text.done", object{"content_index": 0, "text": x.text()})
		s.within("content_part.done", object{"content_index": 0, "part": outputText(x.text())})
		s.close()
	}
	for _, call := range x.ToolCalls {
		item, event, field := o.callItem(call), "function_call_arguments", "arguments"
		if item["type"] == "custom_tool_call" {
			event, field = "custom_tool_call_input", "input"
		}
		s.open(item, object{"status": "in_progress", field: ""})
		x.eachPiece(call, func(piece string) { s.within(event+".delta", object{"delta": piece}) })
		if x.failInCall(call) {
			return
		}
		s.within(event+".done", object{field: call.Args})
		s.close()
	}
	s.emit(x.stop("completed", "completed", "incomplete"), object{"response": o.whole(x)})
}

func (o openAIResponses) streamError(x *exchange, f *Fault) {
	(&itemStream{x: x}).emit("failed", object{"response": with(o.response(x, "failed"), o.errorBody(f))})
}

// with returns a copy of base that has the fields of changes.
func with(base, changes object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}
