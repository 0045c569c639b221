package anthropic

import (
	"cmp"
	"context"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/httpapi"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

// Stream is the [plugin.API] of the Messages API.
func Stream(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	model := modelOf(request.Model)
	// Compatible services document a base such as host/anthropic, to which
	// Anthropic's own clients add the version.
	call := httpapi.Call{
		Endpoint: endpoint, Path: "/v1/messages", KeyHeader: "x-api-key", Refine: refine,
		Headers: map[string]string{"anthropic-version": "2023-06-01"},
	}
	if model.bindsReasoning() {
		call.Headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
	}
	r := reader{call: call, issuer: model.issuer(), emit: emit}
	body := buildRequest(request, model)
	wire.EmitIgnored(request, body.params(), body.thinks(), emit)
	call.Body = body
	err := httpapi.Post(ctx, call, r.handle)
	// Only message_stop follows the stop reason, so the answer is whole by then.
	if r.reply.Stop == "" {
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
	// openCalls is by block index.
	openCalls map[int]*wire.DraftCall
	thinking  *plugin.Thinking
	thought   strings.Builder
}

func (r *reader) handle(raw sse.Event) (done bool, err error) {
	var e event
	if err := plugin.DecodeJSON(raw.Data, &e); err != nil {
		return false, err
	}
	if e.Error != nil {
		return false, r.call.Failure(raw.Data)
	}
	switch cmp.Or(e.Type, raw.Name) {
	case "message_start":
		r.reply.Usage = plugin.Usage(wire.ValueOf(e.Message).Usage)
	case "content_block_start":
		r.startBlock(wire.ValueOf(e.Index), wire.ValueOf(e.Block))
	case "content_block_delta":
		r.addDelta(wire.ValueOf(e.Index), e.Delta)
	case "content_block_stop":
		r.endThinking()
	case "message_delta":
		// The counts are totals so far, and those left out have not changed.
		had, now := r.reply.Usage, wire.ValueOf(e.Usage)
		r.reply.Usage = plugin.Usage{
			Input: cmp.Or(now.Input, had.Input), Output: cmp.Or(now.Output, had.Output),
			CacheRead: cmp.Or(now.CacheRead, had.CacheRead), CacheWrite: cmp.Or(now.CacheWrite, had.CacheWrite),
		}
		err := r.stop(e.Delta)
		// Nothing is left to wait for, and some servers never send message_stop.
		return r.reply.Stop != "" && now.Output > 0, err
	case "message_stop":
		r.reply.Stop = cmp.Or(r.reply.Stop, plugin.StopEnd)
		return true, nil
	}
	return false, nil
}

func (r *reader) startBlock(index int, b block) {
	r.endThinking()
	switch b.Type {
	case "text":
		r.addDelta(index, delta{Text: wire.ValueOf(b.Text)})
	case "thinking", "redacted_thinking":
		r.thinking = new(b.reasoning(r.issuer))
		r.addDelta(index, delta{Thinking: r.thinking.Text})
	case "tool_use":
		var input string
		// Some compatible servers send the whole input here, with no deltas.
		if len(b.Input) > len("{ }") && b.Input.Kind() == '{' {
			input = string(b.Input)
		}
		if r.openCalls == nil {
			r.openCalls = map[int]*wire.DraftCall{}
		}
		r.openCalls[index] = r.calls.Add(b.ID, b.Name)
		r.calls.Write(r.openCalls[index], input, r.emit)
	}
}

func (r *reader) addDelta(index int, d delta) {
	switch {
	case d.Text != "":
		r.emit(plugin.Event{Kind: plugin.TextDelta, Text: d.Text})
	case d.PartialJSON != "" && r.openCalls[index] != nil:
		r.calls.Write(r.openCalls[index], d.PartialJSON, r.emit)
	case r.thinking != nil:
		// Reasoning that is hidden has no text, but shows that the model is working.
		r.thinking.Signature = cmp.Or(d.Signature, r.thinking.Signature)
		r.thought.WriteString(d.Thinking)
		r.emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: d.Thinking})
	}
}

func (r *reader) endThinking() {
	if r.thinking == nil {
		return
	}
	r.thinking.Text = r.thought.String()
	r.emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: r.thinking})
	r.thinking = nil
	r.thought.Reset()
}

func (r *reader) stop(d delta) error {
	r.endThinking()
	switch d.StopReason {
	case "":
	case "max_tokens", "model_context_window_exceeded":
		r.reply.Stop = plugin.StopLength
	case "stop_sequence":
		r.reply.Stop = plugin.StopSequence
		r.reply.StopText = d.StopSequence
	case "refusal":
		r.reply.Stop = plugin.StopRefusal
	case "schema_enforcement_failed":
		return &plugin.Failure{Reason: plugin.Format, Message: "the model could not keep to the schema"}
	default:
		r.reply.Stop = plugin.StopEnd
	}
	return nil
}

func refine(failure *plugin.Failure, problem httpapi.Problem) {
	switch problem.Type {
	case "authentication_error", "permission_error":
		failure.Reason = plugin.Auth
	case "billing_error":
		failure.Reason = plugin.Billing
	case "not_found_error":
		failure.Reason = plugin.ModelNotFound
	case "rate_limit_error":
		failure.Reason = plugin.RateLimit
	case "timeout_error":
		failure.Reason = plugin.Timeout
	case "overloaded_error":
		failure.Reason = plugin.Overloaded
	case "invalid_request_error":
		switch {
		case strings.Contains(problem.Message, "exceed context limit"):
			failure.Reason = plugin.ContextOverflow
		case strings.Contains(problem.Message, "API usage limits"):
			failure.Reason = plugin.Billing
		case failure.Reason == plugin.Unknown:
			failure.Reason = plugin.Format
		}
	}
	// A spending cap comes as a 429 or a 400, but waiting a moment does not lift it.
	if strings.Contains(string(problem.Body), `spend_limit_reached"`) {
		failure.Reason = plugin.Billing
	}
}
