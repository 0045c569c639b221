package openaichat

import (
	"slices"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

type responder struct {
	id, model string
	created   int64
	events    *wire.Events
	withUsage bool

	started, thinking bool
	// calls are those that have been begun, as they were then.
	calls []plugin.ToolCall
}

func (r *responder) SetModel(model string) { r.model = model }

func (r *responder) completion(object string, choices ...choice) *completion {
	return &completion{ID: r.id, Object: object, Created: r.created, Model: r.model, Choices: choices}
}

func (r *responder) add(delta message, finishReason *string) {
	if !r.started {
		r.started, delta.Role = true, "assistant"
	}
	r.events.Add("", r.completion("chat.completion.chunk", choice{Delta: &delta, FinishReason: finishReason}))
}

func (r *responder) Text(text string) { r.add(message{Content: textContent(text)}, nil) }

func (r *responder) Thinking(text string) {
	r.thinking = true
	r.add(message{ReasoningContent: text}, nil)
}

func (r *responder) ThinkingEnd(block plugin.Thinking) {
	if !r.thinking && block.Text != "" {
		r.Thinking(block.Text)
	}
	r.thinking = false
}

func (r *responder) StartCall(call plugin.ToolCall) {
	head := toolCallOf(&call)
	head.Index, head.Function.Arguments = new(len(r.calls)), ""
	r.calls = append(r.calls, call)
	r.add(message{ToolCalls: []toolCall{head}}, nil)
}

func (r *responder) Arguments(text string) {
	piece := toolCall{Index: new(len(r.calls) - 1)}
	piece.Function.Arguments = arguments(text)
	r.add(message{ToolCalls: []toolCall{piece}}, nil)
}

// sign adds a signature that was not known when its call was begun.
func (r *responder) sign(call plugin.ToolCall) {
	index := slices.IndexFunc(r.calls, func(begun plugin.ToolCall) bool { return begun.ID == call.ID })
	if index >= 0 && r.calls[index].Signature != call.Signature {
		piece := toolCall{Index: &index}
		piece.Extra.Google.Signature = call.Signature
		r.add(message{ToolCalls: []toolCall{piece}}, nil)
	}
}

func (r *responder) Finish(answer wire.Answer) {
	if answer.Text == "" && len(answer.Calls) == 0 {
		r.Text("")
	}
	for _, call := range answer.Calls {
		r.sign(call)
	}
	// The details go in one chunk, since clients keep only the last value of a field that they do not know.
	r.add(message{ReasoningDetails: sealedDetails(answer.Reasoning)}, finishReason(answer))
	if r.withUsage {
		last := r.completion("chat.completion.chunk")
		last.Usage = usageOf(answer.Usage)
		r.events.Add("", last)
	}
	r.events.Pending = sse.Append(r.events.Pending, "", []byte("[DONE]"))
}

func (r *responder) Fail(e wire.Error) { r.events.Add("", openai.ErrorBody(e)) }

func (r *responder) Ping() { r.events.Pending = sse.AppendComment(r.events.Pending) }

func (r *responder) Whole(answer wire.Answer) any {
	// Unlike a delta, a whole message has null for what it lacks.
	var whole struct {
		Content *string `json:"content"`
		Refusal *string `json:"refusal"`
		message
	}
	whole.Role, whole.ReasoningDetails = "assistant", sealedDetails(answer.Reasoning)
	if answer.Text != "" || len(answer.Calls) == 0 {
		whole.Content = &answer.Text
	}
	var thoughts []string
	for _, block := range answer.Reasoning {
		thoughts = append(thoughts, block.Text)
	}
	whole.ReasoningContent = strings.TrimSpace(strings.Join(thoughts, "\n\n"))
	for _, call := range answer.Calls {
		whole.ToolCalls = append(whole.ToolCalls, toolCallOf(&call))
	}
	body := r.completion("chat.completion", choice{Message: &whole, FinishReason: finishReason(answer)})
	body.Usage = usageOf(answer.Usage)
	return body
}

func sealedDetails(reasoning []plugin.Thinking) (details []detail) {
	for i, block := range reasoning {
		if block.Signature != "" {
			details = append(details, detail{Type: "reasoning.encrypted", Data: wire.Seal(block), Index: i})
		}
	}
	return details
}

func finishReason(answer wire.Answer) *string {
	switch {
	case answer.Stop == plugin.StopLength:
		return new("length")
	case len(answer.Calls) > 0:
		return new("tool_calls")
	case answer.Stop == plugin.StopRefusal:
		return new("content_filter")
	default:
		return new("stop")
	}
}

func usageOf(u plugin.Usage) *usage {
	return &usage{
		Prompt: u.Total() - u.Output, Completion: u.Output, Total: u.Total(),
		Details: openai.InputDetails{Cached: u.CacheRead, CacheWrite: u.CacheWrite},
	}
}
