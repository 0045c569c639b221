package openairesponses

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/httpapi"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

// Stream is the [plugin.API] of the Responses API.
func Stream(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	body := buildRequest(request)
	wire.EmitIgnored(request, body.params(), body.Reasoning.Effort != "", emit)
	r := reader{
		call:   httpapi.Call{Endpoint: endpoint, Version: "/v1", Path: "/responses", Body: body, Refine: openai.Refine},
		issuer: issuerOf(request.Model), emit: emit, openCalls: map[int]*wire.DraftCall{},
	}
	if err := httpapi.Post(ctx, r.call, r.handle); err != nil || r.reply.Stop == "" {
		return r.reply, cmp.Or[error](err, httpapi.EndedEarly())
	}
	return r.calls.Conclude(r.reply, emit)
}

// A reader turns the events of one response into ours.
type reader struct {
	call   httpapi.Call
	issuer string
	emit   func(plugin.Event)
	reply  plugin.Reply

	calls wire.Drafts
	// openCalls is by output index.
	openCalls map[int]*wire.DraftCall

	// itemsDone counts finished items; spoke says that any had text, and
	// speaking that the current one has.
	itemsDone       int
	spoke, speaking bool
	refused         bool
	thought         strings.Builder
}

// A received event is what we read of one.
type received struct {
	Type     string `json:"type"`
	Index    int    `json:"output_index"`
	Delta    any    `json:"delta"`
	Item     *item  `json:"item"`
	Error    any    `json:"error"`
	Response struct {
		Status     string         `json:"status"`
		Error      jsontext.Value `json:"error"`
		Incomplete incomplete     `json:"incomplete_details"`
		Output     []item         `json:"output"`
		Usage      usage          `json:"usage"`
	} `json:"response"`
}

func (r *reader) handle(raw sse.Event) (done bool, err error) {
	if string(raw.Data) == "[DONE]" {
		return true, nil
	}
	var e received
	if err := plugin.DecodeJSON(raw.Data, &e); err != nil {
		return false, err
	}
	kind := cmp.Or(e.Type, raw.Name)
	if kind == "error" || e.Error != nil {
		return false, r.call.Failure(raw.Data)
	}
	delta, _ := e.Delta.(string)
	switch kind {
	case "response.output_text.delta":
		r.addText(delta)
	case "response.refusal.delta":
		r.refused = true
		r.addText(delta)
	case "response.reasoning_summary_part.added":
		if r.thought.Len() > 0 {
			r.addThought("\n\n")
		}
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		r.addThought(delta)
	case "response.output_item.added":
		r.startItem(e.Index, wire.ValueOf(e.Item))
	case "response.function_call_arguments.delta":
		if call := r.openCalls[e.Index]; call != nil {
			r.calls.Write(call, delta, r.emit)
		}
	case "response.output_item.done":
		r.endItem(e.Index, wire.ValueOf(e.Item))
	case "response.completed", "response.incomplete", "response.failed":
		return true, r.end(&e, kind)
	}
	return false, nil
}

func (r *reader) addText(text string) {
	if text == "" {
		return
	}
	if r.spoke && !r.speaking {
		text = "\n\n" + text
	}
	r.spoke, r.speaking = true, true
	r.emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
}

func (r *reader) addThought(text string) {
	if text != "" {
		r.thought.WriteString(text)
		r.emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: text})
	}
}

func (r *reader) startItem(index int, begun item) {
	switch begun.Type {
	case "reasoning":
		// It may have no summary, but shows that the model is working.
		r.emit(plugin.Event{Kind: plugin.ThinkingDelta})
	case "function_call":
		r.openCalls[index] = r.calls.Add(cmp.Or(begun.CallID, begun.ID), begun.Name)
		r.calls.Write(r.openCalls[index], "", r.emit)
	}
}

// endCall takes the finished item's word over that of the deltas.
func (r *reader) endCall(index int, done item) {
	id := cmp.Or(done.CallID, done.ID)
	if call := r.openCalls[index]; call == nil || call.ID != id {
		// Some servers do not number their items.
		for at, open := range r.openCalls {
			if open.ID == id {
				index = at
			}
		}
	}
	call := r.openCalls[index]
	if call == nil {
		call = r.calls.Add(id, done.Name)
	}
	delete(r.openCalls, index)
	call.Name = cmp.Or(call.Name, done.Name)
	if done.Arguments == nil {
		return
	}
	if rest, ok := strings.CutPrefix(done.argumentText(), string(call.Args)); !ok {
		call.Args = []byte(done.argumentText())
	} else if rest != "" {
		r.calls.Write(call, rest, r.emit)
	}
}

// endItem also delivers what a server sent whole, with no deltas.
func (r *reader) endItem(index int, done item) {
	r.itemsDone++
	switch done.Type {
	case "message":
		if !r.speaking {
			r.addText(done.Content.Text + textOf(done.Content.List, ""))
		}
		r.speaking = false
	case "reasoning":
		thinking := done.reasoning(r.issuer)
		if r.thought.Len() == 0 {
			r.addThought(thinking.Text)
		}
		thinking.Text = r.thought.String()
		if thinking.Text != "" || thinking.Signature != "" {
			r.emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &thinking})
		}
		r.thought.Reset()
	case "function_call":
		r.endCall(index, done)
	}
}

func (r *reader) end(e *received, kind string) error {
	response := &e.Response
	if response.Error.Kind() == '{' {
		return r.call.Failure(response.Error)
	}
	if kind == "response.failed" || response.Status == "failed" || response.Status == "cancelled" {
		return &plugin.Failure{Reason: plugin.ServerError, Message: "the response failed, and the server did not say why"}
	}
	if r.itemsDone == 0 {
		for index, whole := range response.Output {
			r.endItem(index, whole)
		}
	}
	r.reply.Usage = response.Usage.InputDetails.Usage(response.Usage.Input, response.Usage.Output)
	switch {
	case r.refused || response.Incomplete.Reason == "content_filter":
		r.reply.Stop = plugin.StopRefusal
	case kind == "response.incomplete" || response.Status == "incomplete":
		r.reply.Stop = plugin.StopLength
	default:
		r.reply.Stop = plugin.StopEnd
	}
	return nil
}
