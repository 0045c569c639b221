package anthropic

import (
	"encoding/json/jsontext"
	"net/http"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// StatusOverloaded is Anthropic's status for what others call 503.
const StatusOverloaded = 529

type responder struct {
	id, model string
	events    *wire.Events

	// blocks counts those begun, and open is the type of the last until it stops.
	blocks int
	open   string
}

func (r *responder) SetModel(model string) { r.model = model }

func (r *responder) add(e event) { r.events.Add(e.Type, &e) }

func (r *responder) message() *response {
	return &response{ID: r.id, Type: "message", Role: "assistant", Model: r.model}
}

func (r *responder) start(b block) {
	if r.blocks == 0 {
		r.add(event{Type: "message_start", Message: r.message()})
	}
	r.stop()
	r.add(event{Type: "content_block_start", Index: new(r.blocks), Block: &b})
	r.blocks, r.open = r.blocks+1, b.Type
}

func (r *responder) extend(d delta) {
	r.add(event{Type: "content_block_delta", Index: new(r.blocks - 1), Delta: d})
}

func (r *responder) stop() {
	if r.open != "" {
		r.add(event{Type: "content_block_stop", Index: new(r.blocks - 1)})
		r.open = ""
	}
}

func (r *responder) Text(text string) {
	if r.open != "text" {
		r.start(textBlock(""))
	}
	r.extend(delta{Type: "text_delta", Text: text})
}

func (r *responder) Thinking(text string) {
	if r.open != "thinking" {
		r.start(thinkingBlock(&plugin.Thinking{}))
	}
	if text != "" {
		r.extend(delta{Type: "thinking_delta", Thinking: text})
	}
}

func (r *responder) ThinkingEnd(thinking plugin.Thinking) {
	thinking = forCaller(thinking)
	if thinking.Redacted {
		r.start(thinkingBlock(&thinking))
	} else {
		if r.open != "thinking" {
			r.Thinking(thinking.Text)
		}
		r.extend(delta{Type: "signature_delta", Signature: thinking.Signature})
	}
	r.stop()
}

// forCaller leaves Claude's own blocks intact.
func forCaller(thinking plugin.Thinking) plugin.Thinking {
	if thinking.Issuer != API || thinking.Signature == "" {
		thinking.Signature = wire.Seal(thinking)
	}
	return thinking
}

func (r *responder) StartCall(call plugin.ToolCall) {
	call.Args = jsontext.Value("{}")
	r.start(callBlock(&call))
}

func (r *responder) Arguments(text string) {
	r.extend(delta{Type: "input_json_delta", PartialJSON: text})
}

func (r *responder) Finish(answer wire.Answer) {
	if answer.Text == "" && len(answer.Calls) == 0 {
		r.start(textBlock(""))
	}
	r.stop()
	reason, sequence := stopOf(answer)
	r.events.Add("message_delta", map[string]any{
		"type": "message_delta", "usage": usage(answer.Usage),
		"delta": map[string]*string{"stop_reason": reason, "stop_sequence": sequence},
	})
	r.add(event{Type: "message_stop"})
}

func (r *responder) Fail(e wire.Error) { r.events.Add("error", ErrorBody(e)) }

// Ping leaves message_start for the first content, since only that event names the model.
func (r *responder) Ping() { r.add(event{Type: "ping"}) }

func (r *responder) Whole(answer wire.Answer) any {
	whole := r.message()
	for _, thinking := range answer.Reasoning {
		whole.Content = append(whole.Content, thinkingBlock(new(forCaller(thinking))))
	}
	if answer.Text != "" || len(answer.Calls) == 0 {
		whole.Content = append(whole.Content, textBlock(answer.Text))
	}
	for _, call := range answer.Calls {
		whole.Content = append(whole.Content, callBlock(&call))
	}
	whole.StopReason, whole.StopSequence = stopOf(answer)
	whole.Usage = usage(answer.Usage)
	return whole
}

func stopOf(answer wire.Answer) (reason, sequence *string) {
	switch {
	case answer.Stop == plugin.StopLength:
		return new("max_tokens"), nil
	case len(answer.Calls) > 0:
		return new("tool_use"), nil
	case answer.Stop == plugin.StopSequence:
		return new("stop_sequence"), &answer.StopText
	case answer.Stop == plugin.StopRefusal:
		return new("refusal"), nil
	default:
		return new("end_turn"), nil
	}
}

// ErrorBody returns the body of an error response, or the data of an error event.
func ErrorBody(e wire.Error) any {
	// Claude Code compacts its history when it reads these words.
	if words := "prompt is too long"; e.Reason == plugin.ContextOverflow && !strings.Contains(e.Message, words) {
		e.Message = words + ": " + e.Message
	}
	return event{Type: "error", Error: map[string]string{"type": errorType(e.Status), "message": e.Message}}
}

func errorType(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusPaymentRequired:
		return "billing_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case http.StatusTooManyRequests:
		return "rate_limit_error"
	case http.StatusGatewayTimeout:
		return "timeout_error"
	case StatusOverloaded, http.StatusServiceUnavailable:
		return "overloaded_error"
	}
	if status >= 500 {
		return "api_error"
	}
	return "invalid_request_error"
}
