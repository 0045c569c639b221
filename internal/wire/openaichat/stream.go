package openaichat

import (
	"bytes"
	"cmp"
	"context"
	"net/url"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/httpapi"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

// Plain reasoning has no signature, so ours names the field that it came in
// and must go back in.
const (
	inReasoningContent = "reasoning_content"
	inReasoning        = "reasoning"
)

// Stream is the [plugin.API] of Chat Completions.
func Stream(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	server := compatible
	if base, err := url.Parse(endpoint.BaseURL); err == nil && strings.HasSuffix("."+base.Hostname(), ".openrouter.ai") {
		server = openRouter
	} else if err == nil && base.Port() == "11434" {
		server = ollama
	}
	return stream(ctx, endpoint, request, server, emit)
}

// StreamOllama is [Stream] for an Ollama server at any address.
func StreamOllama(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	// A config may hold the base of Ollama's native API.
	base := strings.TrimSuffix(strings.TrimRight(cmp.Or(endpoint.BaseURL, "http://127.0.0.1:11434"), "/"), "/v1")
	endpoint.BaseURL = strings.TrimSuffix(base, "/api") + "/v1"
	if address, err := url.Parse(base); err != nil || address.RawQuery != "" {
		endpoint.BaseURL = base
	}
	return stream(ctx, endpoint, request, ollama, emit)
}

func stream(ctx context.Context, endpoint plugin.Endpoint, request *plugin.Request, server server, emit func(plugin.Event)) (plugin.Reply, error) {
	body := buildRequest(request, server)
	wire.EmitIgnored(request, body.params(), body.ReasoningEffort+body.Reasoning.Effort != "" || body.Reasoning.MaxTokens > 0, emit)
	r := reader{
		call:   httpapi.Call{Endpoint: endpoint, Version: "/v1", Path: "/chat/completions", Body: body, Refine: openai.Refine},
		issuer: issuerOf(body.Model), emit: emit,
	}
	err := httpapi.Post(ctx, r.call, r.handle)
	// Only the usage follows the finish reason, so the answer is whole by then.
	if r.reply.Stop == "" {
		return r.reply, cmp.Or[error](err, httpapi.EndedEarly())
	}
	r.endThinking()
	return r.calls.Conclude(r.reply, emit)
}

// A reader turns the chunks of one response into events.
type reader struct {
	call    httpapi.Call
	issuer  string
	emit    func(plugin.Event)
	reply   plugin.Reply
	refused bool

	calls   wire.Drafts
	byIndex map[int]*wire.DraftCall

	thought strings.Builder
	field   string
	details []detail
}

// A chunk is what we read of a streamed completion.
type chunk struct {
	Choices []struct {
		Delta        message `json:"delta"`
		FinishReason string  `json:"finish_reason"`
		// StopReason is vLLM's: the sequence that matched, or a token's number.
		StopReason any `json:"stop_reason"`
	} `json:"choices"`
	Usage  *usage `json:"usage"`
	Object string `json:"object"`
	Error  any    `json:"error"`
}

func (r *reader) handle(event sse.Event) (done bool, err error) {
	if string(bytes.TrimSpace(event.Data)) == "[DONE]" {
		r.reply.Stop = cmp.Or(r.reply.Stop, plugin.StopEnd)
		return true, nil
	}
	var c chunk
	if err := plugin.DecodeJSON(event.Data, &c); err != nil {
		return false, err
	}
	if c.Error != nil || c.Object == "error" || event.Name == "error" {
		r.reply.Stop = ""
		return false, r.call.Failure(event.Data)
	}
	if c.Usage != nil {
		r.reply.Usage = c.Usage.Details.Usage(c.Usage.Prompt, c.Usage.Completion)
	}
	if len(c.Choices) == 0 {
		// Nothing is left to wait for after the usage, and some servers never send [DONE].
		return r.reply.Stop != "" && c.Usage != nil, nil
	}
	first := &c.Choices[0]
	r.addThinking(&first.Delta)
	r.addText(&first.Delta)
	for _, call := range first.Delta.ToolCalls {
		r.addCall(call)
	}
	sequence, _ := first.StopReason.(string)
	return false, r.finish(first.FinishReason, sequence)
}

func (r *reader) finish(reason, sequence string) error {
	switch {
	case reason == "":
	case reason == "error" || reason == "abort" || reason == "insufficient_system_resource":
		r.reply.Stop = ""
		return &plugin.Failure{Reason: plugin.ServerError, Message: "the server gave up in mid-answer (" + reason + ")"}
	case reason == "length" || reason == "model_length":
		r.reply.Stop = plugin.StopLength
	case reason == "content_filter" || r.refused:
		r.reply.Stop = plugin.StopRefusal
	case sequence != "":
		r.reply.Stop, r.reply.StopText = plugin.StopSequence, sequence
	default:
		r.reply.Stop = plugin.StopEnd
	}
	return nil
}

func (r *reader) addText(delta *message) {
	content := wire.ValueOf(delta.Content)
	text := content.Text + delta.Refusal
	for _, p := range content.List {
		text += p.Text
	}
	if text != "" {
		r.endThinking()
		r.refused = r.refused || delta.Refusal != ""
		r.emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
	}
}

func (r *reader) addThinking(delta *message) {
	r.details = append(r.details, delta.ReasoningDetails...)
	// Some servers fill both fields with the same text.
	text, field := delta.Reasoning, inReasoning
	if text == "" {
		text, field = delta.ReasoningContent, inReasoningContent
	}
	if text != "" {
		r.field = field
		r.thought.WriteString(text)
	}
	// Encrypted reasoning has no text, but shows that the model is working.
	if text != "" || len(delta.ReasoningDetails) > 0 {
		r.emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: text})
	}
}

func (r *reader) endThinking() {
	if r.thought.Len() == 0 && len(r.details) == 0 {
		return
	}
	thinking := &plugin.Thinking{Text: r.thought.String(), Signature: r.field, Issuer: r.issuer}
	if len(r.details) > 0 {
		signature, _ := plugin.EncodeJSON(joinDetails(r.details)) // Strings and numbers always encode.
		thinking.Signature = string(signature)
	}
	r.thought.Reset()
	r.details = nil
	r.emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: thinking})
}

// joinDetails makes whole blocks of streamed pieces: a signature covers them all.
func joinDetails(pieces []detail) []detail {
	var blocks []detail
	for len(pieces) > 0 {
		block, count := pieces[0], 0
		var text, summary strings.Builder
		for _, piece := range pieces {
			if count > 0 && (piece.Type != block.Type || piece.Index != block.Index || block.Signature != "" || block.Data != "") {
				break
			}
			text.WriteString(piece.Text)
			summary.WriteString(piece.Summary)
			block.Signature, count = piece.Signature, count+1
		}
		block.Text, block.Summary = text.String(), summary.String()
		blocks, pieces = append(blocks, block), pieces[count:]
	}
	return blocks
}

// addCall joins a piece to its call. Servers leave out the index or the id, or
// give every call the index 0.
func (r *reader) addCall(piece toolCall) {
	index := wire.ValueOf(piece.Index)
	call := r.byIndex[index]
	if call == nil || startsAnother(piece, call) {
		if r.byIndex == nil {
			r.byIndex = map[int]*wire.DraftCall{}
		}
		r.endThinking()
		call = r.calls.Add(piece.ID, piece.Function.Name)
		r.byIndex[index] = call
	}
	call.ID, call.Name = cmp.Or(call.ID, piece.ID), cmp.Or(call.Name, piece.Function.Name)
	call.Signature = cmp.Or(call.Signature, piece.Extra.Google.Signature)
	r.calls.Write(call, string(piece.Function.Arguments), r.emit)
}

func startsAnother(piece toolCall, call *wire.DraftCall) bool {
	name := piece.Function.Name
	switch {
	case name == "" || call.Name == "":
		return false
	case name != call.Name || piece.ID != "" && call.ID != "" && piece.ID != call.ID:
		return true
	case !strings.HasPrefix(string(piece.Function.Arguments), "{") || !bytes.HasSuffix(call.Args, []byte("}")):
		return false
	default:
		_, whole := wire.ParseArgs(string(call.Args))
		return whole
	}
}
