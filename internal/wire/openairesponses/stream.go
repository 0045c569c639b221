package openairesponses

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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
		issuer: issuerOf(request.Model), emit: emit,
	}
	if err := httpapi.Post(ctx, r.call, r.handle); err != nil || r.reply.Stop == "" {
		return r.reply, cmp.Or[error](err, httpapi.EndedEarly())
	}
	return wire.Conclude(r.reply, r.calls, emit)
}

// A reader turns the events of one response into ours.
type reader struct {
	call   httpapi.Call
	issuer string
	emit   func(plugin.Event)
	reply  plugin.Reply
	calls  []*wire.DraftCall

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
	case "response.output_item.done":
		r.endItem(wire.ValueOf(e.Item))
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

// endItem also delivers what a server sent whole, with no deltas.
func (r *reader) endItem(done item) {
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
		if thinking.Text = r.thought.String(); thinking.Text != "" || thinking.Signature != "" {
			r.emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &thinking})
		}
		r.thought.Reset()
	case "function_call":
		r.calls = append(r.calls, &wire.DraftCall{ID: cmp.Or(done.CallID, done.ID), Name: done.Name, Args: []byte(done.argumentText())})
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
		for _, whole := range response.Output {
			r.endItem(whole)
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
