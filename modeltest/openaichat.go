package modeltest

import (
	"cmp"
	"encoding/json/v2"
	"io"
	"net/http"
)

// openAI is what OpenAI's two protocols share.
type openAI struct{}

func (openAI) errorBody(f *Fault) object {
	kind, code, message := "invalid_request_error", "", http.StatusText(f.Status)
	switch {
	case f.kind == overflow:
		code, message = "context_length_exceeded", "Your input exceeds the context window of this model. Please adjust your input and try again."
	case f.kind == refusal:
		code, message = "content_policy_violation", "Your request was rejected as a result of our safety system."
	case f.kind == noCredit:
		kind, code, message = "insufficient_quota", "insufficient_quota", "You exceeded your current quota, please check your plan and billing details."
	case f.Status == http.StatusUnauthorized:
		code, message = "invalid_api_key", "Incorrect API key provided."
	case f.Status == http.StatusNotFound:
		code, message = "model_not_found", "The model does not exist or you do not have access to it."
	case f.Status == http.StatusTooManyRequests:
		kind, code, message = "requests", "rate_limit_exceeded", "Rate limit reached for requests."
	case f.Status == http.StatusServiceUnavailable, f.Status == statusOverloaded:
		kind, code, message = "service_unavailable_error", "server_is_overloaded", "Our servers are currently overloaded. Please try again later."
	case f.Status >= http.StatusInternalServerError:
		kind, code, message = "server_error", "server_error", "The server had an error while processing your request."
	}
	detail := object{"type": kind, "code": nil, "param": nil, "message": cmp.Or(f.Message, message)}
	code = cmp.Or(f.Code, code)
	if code != "" {
		detail["code"] = code
	}
	return object{"error": detail}
}

func (openAI) tokenCount(n int) object {
	return object{"object": "response.input_tokens", "input_tokens": n}
}

type openAIChat struct{ openAI }

func (openAIChat) parse(r *Request) error {
	var body struct {
		Model    string `json:"model"`
		Stream   bool   `json:"stream"`
		Effort   string `json:"reasoning_effort"`
		Messages []struct {
			Role      string  `json:"role"`
			Content   content `json:"content"`
			Reasoning string  `json:"reasoning_content"`
			CallID    string  `json:"tool_call_id"`
			Calls     []struct {
				ID       string `json:"id"`
				Function struct {
					Name      string `json:"name"`
					Arguments string `json:"arguments"`
				} `json:"function"`
			} `json:"tool_calls"`
		} `json:"messages"`
		Tools []struct {
			Function Tool `json:"function"`
		} `json:"tools"`
	}
	if err := json.Unmarshal(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Stream, r.Effort = body.Model, body.Stream, body.Effort
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Function)
	}
	for _, in := range body.Messages {
		m := Message{Role: user}
		if in.Role == "tool" {
			m.addResult(in.CallID, in.Content, false)
		} else {
			m = in.Content.message(in.Role)
		}
		m.Thinking = in.Reasoning
		for _, call := range in.Calls {
			m.ToolCalls = append(m.ToolCalls, ToolCall{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
		}
		r.add(m)
	}
	return nil
}

func (openAIChat) completion(x *exchange, kind string, choices ...object) object {
	return object{"id": "chatcmpl-" + x.id, "object": kind, "created": x.request.Time.Unix(), "model": x.request.Model, "choices": choices}
}

func (openAIChat) usage(u Usage) object {
	return object{
		"prompt_tokens": u.Input + u.CacheRead, "completion_tokens": u.Output, "total_tokens": u.Input + u.CacheRead + u.Output,
		"prompt_tokens_details": object{"cached_tokens": u.CacheRead},
	}
}

func (openAIChat) stop(x *exchange) string { return x.stop("stop", "tool_calls", "length") }

func (c openAIChat) whole(x *exchange) object {
	message := object{"role": assistant, "content": nil}
	if len(x.Chunks) > 0 {
		message["content"] = x.text()
	}
	if x.Thinking != "" {
		message["reasoning_content"] = x.Thinking
	}
	var calls []object
	for _, call := range x.ToolCalls {
		calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Args}})
		message["tool_calls"] = calls
	}
	body := c.completion(x, "chat.completion", object{"index": 0, "message": message, "finish_reason": c.stop(x)})
	body["usage"] = c.usage(x.Usage)
	return body
}

func (c openAIChat) stream(x *exchange) {
	const kind = "chat.completion.chunk"
	send := func(delta object, finish any) {
		x.data(c.completion(x, kind, object{"index": 0, "delta": delta, "finish_reason": finish}))
	}
	send(object{"role": assistant, "content": ""}, nil)
	x.awaitFirstToken()
	if x.Thinking != "" {
		send(object{"reasoning_content": x.Thinking}, nil)
	}
	x.eachChunk(func(text string) { send(object{"content": text}, nil) })
	if x.failAfterText() {
		return
	}
	for i, call := range x.ToolCalls {
		send(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}}, nil)
		x.eachPiece(call, func(piece string) {
			send(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		})
		if x.failInCall(call) {
			return
		}
	}
	send(object{}, c.stop(x))
	if x.request.Field("stream_options", "include_usage") == true {
		last := c.completion(x, kind)
		last["usage"] = c.usage(x.Usage)
		x.data(last)
	}
	if !x.NoSentinel {
		_, _ = io.WriteString(x.w, "data: [DONE]\n\n")
	}
}

func (c openAIChat) streamError(x *exchange, f *Fault) { x.data(c.errorBody(f)) }
