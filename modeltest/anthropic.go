package modeltest

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
)

type anthropic struct{}

func (anthropic) parse(r *Request) error {
	var body struct {
		Model     string  `json:"model"`
		MaxTokens int     `json:"max_tokens"`
		Stream    bool    `json:"stream"`
		System    content `json:"system"`
		Messages  []struct {
			Role    string  `json:"role"`
			Content content `json:"content"`
		} `json:"messages"`
		Tools    []Tool `json:"tools"`
		Thinking struct {
			Budget int `json:"budget_tokens"`
		} `json:"thinking"`
		Output struct {
			Effort string `json:"effort"`
		} `json:"output_config"`
	}
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Stream, r.Tools = body.Model, body.Stream, body.Tools
	r.Effort, r.ThinkingBudget = body.Output.Effort, body.Thinking.Budget
	r.add(body.System.message("system"))
	for _, m := range body.Messages {
		r.add(m.Content.message(m.Role))
	}
	if r.ModelCall && body.MaxTokens == 0 {
		return missing("max_tokens")
	}
	return nil
}

func (anthropic) message(x *exchange, blocks []object, stop any, outputTokens int) object {
	return object{
		"id": "msg_" + x.id, "type": "message", "role": assistant, "model": x.request.Model,
		"content": blocks, "stop_reason": stop, "stop_sequence": nil,
		"usage": object{
			"input_tokens": x.Usage.Input, "output_tokens": outputTokens,
			"cache_read_input_tokens": x.Usage.CacheRead, "cache_creation_input_tokens": x.Usage.CacheWrite,
		},
	}
}

func (anthropic) stop(x *exchange) string { return x.stop("end_turn", "tool_use", "max_tokens") }

func (a anthropic) whole(x *exchange) object {
	var blocks []object
	if x.Thinking != "" {
		blocks = append(blocks, object{"type": "thinking", "thinking": x.Thinking, "signature": Signature})
	}
	if len(x.Chunks) > 0 {
		blocks = append(blocks, object{"type": "text", "text": x.text()})
	}
	for _, call := range x.ToolCalls {
		blocks = append(blocks, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": jsontext.Value(call.Args)})
	}
	return a.message(x, blocks, a.stop(x), x.Usage.Output)
}

func (a anthropic) stream(x *exchange) {
	index := 0
	start := func(block object) { x.event("content_block_start", object{"index": index, "content_block": block}) }
	delta := func(kind, field, value string) {
		x.event("content_block_delta", object{"index": index, "delta": object{"type": kind, field: value}})
	}
	stop := func() {
		x.event("content_block_stop", object{"index": index})
		index++
	}

	x.event("message_start", object{"message": a.message(x, nil, nil, 1)})
	x.event("ping", object{})
	x.awaitFirstToken()
	if x.Thinking != "" {
		start(object{"type": "thinking", "thinking": "", "signature": ""})
		delta("thinking_delta", "thinking", x.Thinking)
		delta("signature_delta", "signature", Signature)
		stop()
	}
	if len(x.Chunks) > 0 {
		start(object{"type": "text", "text": ""})
		x.eachChunk(func(text string) { delta("text_delta", "text", text) })
	}
	if x.failAfterText() {
		return
	}
	if len(x.Chunks) > 0 {
		stop()
	}
	for _, call := range x.ToolCalls {
		start(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}})
		x.eachPiece(call, func(piece string) { delta("input_json_delta", "partial_json", piece) })
		if x.failInCall(call) {
			return
		}
		stop()
	}
	x.event("message_delta", object{
		"delta": object{"stop_reason": a.stop(x), "stop_sequence": nil},
		"usage": object{"output_tokens": x.Usage.Output},
	})
	if !x.NoSentinel {
		x.event("message_stop", object{})
	}
}

func (anthropic) errorBody(f *Fault) object {
	kind, message := "invalid_request_error", http.StatusText(f.Status)
	switch {
	case f.kind == overflow:
		message = "prompt is too long: 250000 tokens > 200000 maximum"
	case f.kind == refusal:
		message = "Output blocked by content filtering policy"
	case f.kind == noCredit:
		message = "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits."
	case f.Status == http.StatusUnauthorized:
		kind, message = "authentication_error", "invalid x-api-key"
	case f.Status == http.StatusPaymentRequired:
		kind = "billing_error"
	case f.Status == http.StatusForbidden:
		kind, message = "permission_error", "Your API key does not have permission to use the specified resource."
	case f.Status == http.StatusNotFound:
		kind, message = "not_found_error", "model: not found"
	case f.Status == http.StatusRequestEntityTooLarge:
		kind, message = "request_too_large", "Request exceeds the maximum allowed number of bytes."
	case f.Status == http.StatusTooManyRequests:
		kind, message = "rate_limit_error", "This request would exceed your account's rate limit. Please try again later."
	case f.Status == statusOverloaded:
		kind, message = "overloaded_error", "Overloaded"
	case f.Status >= http.StatusInternalServerError:
		kind, message = "api_error", "Internal server error"
	}
	return object{"type": "error", "error": object{"type": cmp.Or(f.Code, kind), "message": cmp.Or(f.Message, message)}}
}

const statusOverloaded = 529

func (a anthropic) streamError(x *exchange, f *Fault) { x.event("error", a.errorBody(f)) }

func (anthropic) tokenCount(n int) object { return object{"input_tokens": n} }
