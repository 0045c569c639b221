// Package gemini speaks Google's Gemini API.
package gemini

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"net/url"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/httpapi"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

// Name is the value of a provider's api key.
const Name = geminiapi.Name

var _ plugin.API = Stream

// Stream calls streamGenerateContent.
func Stream(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	model := url.PathEscape(strings.TrimPrefix(request.Model, "models/"))
	body := encodeRequest(request)
	wire.EmitIgnored(request, body.Generation.params(), body.Generation.Thinking != geminiapi.Thinking{}, emit)
	answer := answer{emit: emit, call: httpapi.Call{
		Endpoint: endpoint, Version: "/v1beta", Path: "/models/" + model + ":streamGenerateContent?alt=sse",
		KeyHeader: "x-goog-api-key", Body: body, Refine: refine,
	}}
	// No event marks the end, and usage may follow the finish reason, so a
	// fault after that reason is the only one that leaves the answer whole.
	if err := httpapi.Post(ctx, answer.call, answer.read); err != nil && (answer.finishReason == "" || ctx.Err() != nil) {
		return plugin.Reply{}, err
	}
	return answer.reply()
}

type chunk struct {
	Candidates []struct {
		Content       content `json:"content"`
		FinishReason  string  `json:"finishReason"`
		FinishMessage string  `json:"finishMessage"`
	} `json:"candidates"`
	Feedback struct {
		BlockReason string `json:"blockReason"`
	} `json:"promptFeedback"`
	Usage *struct {
		Prompt     int `json:"promptTokenCount"`
		Cached     int `json:"cachedContentTokenCount"`
		ToolPrompt int `json:"toolUsePromptTokenCount"`
		Candidates int `json:"candidatesTokenCount"`
		Thoughts   int `json:"thoughtsTokenCount"`
	} `json:"usageMetadata"`
	Error jsontext.Value `json:"error"`
}

// An answer is a response as far as it has been read.
type answer struct {
	call httpapi.Call
	emit func(plugin.Event)

	thought                     strings.Builder
	hasText, hasCalls           bool
	finishReason, finishMessage string
	usage                       plugin.Usage
}

func (a *answer) read(event sse.Event) (done bool, err error) {
	var c chunk
	if err := plugin.DecodeJSON(event.Data, &c); err != nil {
		return false, err
	}
	if len(c.Error) > 0 && c.Error.Kind() != 'n' {
		return false, a.call.Failure(event.Data)
	}
	if c.Feedback.BlockReason != "" {
		return false, blocked("the prompt", c.Feedback.BlockReason)
	}
	if u := c.Usage; u != nil {
		a.usage = plugin.Usage{Input: max(0, u.Prompt-u.Cached) + u.ToolPrompt, Output: u.Candidates + u.Thoughts, CacheRead: u.Cached}
	}
	if len(c.Candidates) > 0 {
		candidate := c.Candidates[0]
		for _, p := range candidate.Content.Parts {
			a.readPart(p)
		}
		if reason := candidate.FinishReason; reason != "" && reason != "FINISH_REASON_UNSPECIFIED" {
			a.finishReason, a.finishMessage = reason, candidate.FinishMessage
		}
	}
	return false, nil
}

func (a *answer) readPart(p part) {
	switch {
	case p.Call != nil:
		a.endThought()
		a.hasCalls = true
		// Google sends a call whole, so it is one piece.
		id, args := cmp.Or(p.Call.ID, wire.NewID("call_")), wire.Args(&plugin.ToolCall{Args: p.Call.Args})
		a.emit(plugin.Event{Kind: plugin.ToolCallDelta, Call: &plugin.ToolCall{ID: id, Name: p.Call.Name}, Text: string(args)})
		a.emit(plugin.Event{Kind: plugin.ToolCalled, Call: &plugin.ToolCall{ID: id, Name: p.Call.Name, Args: args, Signature: p.Signature}})
	case p.Thought:
		a.thought.WriteString(p.Text)
		a.emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: p.Text})
	case p.Text != "":
		a.endThought()
		a.hasText = true
		a.emit(plugin.Event{Kind: plugin.TextDelta, Text: p.Text})
	}
}

func (a *answer) endThought() {
	if a.thought.Len() > 0 {
		a.emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &plugin.Thinking{Text: a.thought.String(), Issuer: Name}})
		a.thought.Reset()
	}
}

func (a *answer) reply() (plugin.Reply, error) {
	a.endThought()
	reply := plugin.Reply{Usage: a.usage, ContextTokens: a.usage.Total(), Stop: plugin.StopEnd}
	switch a.finishReason {
	case "":
		return plugin.Reply{}, httpapi.EndedEarly()
	case "STOP":
		if a.hasCalls {
			reply.Stop = plugin.StopToolUse
		}
	case "MAX_TOKENS":
		reply.Stop = plugin.StopLength
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT":
		if !a.hasText {
			return plugin.Reply{}, blocked("the answer", a.finishReason)
		}
		reply.Stop = plugin.StopRefusal
	default:
		message := strings.TrimSpace("the model stopped with " + a.finishReason + " " + a.finishMessage)
		return plugin.Reply{}, &plugin.Failure{Reason: plugin.Format, Message: message, Hint: "try again, or use another model"}
	}
	return reply, nil
}

func blocked(what, reason string) *plugin.Failure {
	failure := &plugin.Failure{
		Reason: plugin.Refused, Message: "Google blocked " + what + " (" + reason + ")",
		Hint: "reword the message, or use another model",
	}
	// A language that this model does not speak is no matter of safety.
	if reason == "LANGUAGE" {
		failure.Reason = plugin.Format
	}
	return failure
}

func refine(failure *plugin.Failure, problem httpapi.Problem) {
	geminiapi.Refine(failure, problem.Message, problem.Body)
}
