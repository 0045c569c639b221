package openaichat

import (
	"slices"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

// A server is one of the services that speak this protocol. They reject each
// other's extensions.
type server int

const (
	compatible server = iota
	ollama
	openRouter
)

// A builder makes the body of one request.
type builder struct {
	request
	server server
	marked bool
}

// issuerOf includes the model, as a router has many vendors behind it.
func issuerOf(model string) string { return API + "/" + model }

func buildRequest(from *plugin.Request, server server) *request {
	b := builder{server: server, request: request{Model: from.Model, Stream: true}}
	b.StreamOptions.IncludeUsage = true
	if content := b.content(from.System); content != nil {
		b.Messages = append(b.Messages, message{Role: "system", Content: content})
	}
	const longestID = 40
	for _, m := range wire.Tidy(from.Messages, issuerOf(from.Model), func(id string) bool { return len(id) <= longestID }) {
		if m.Role == plugin.Assistant {
			b.addAssistant(m.Parts)
		} else {
			b.addUser(m.Parts)
		}
	}
	if from.Cache && !b.marked && server == openRouter && strings.HasPrefix(from.Model, "anthropic/") {
		b.CacheControl = wire.CacheControlOf(&plugin.CacheMarker{})
	}
	b.addTools(from)
	b.addParams(from)
	return &b.request
}

// content is a plain string if it can be: many servers take nothing else.
func (b *builder) content(parts []plugin.Part) *wire.Content[part] {
	marks := b.server == openRouter
	if !slices.ContainsFunc(parts, func(p plugin.Part) bool { return p.Image != nil || marks && p.IsText() && p.Cache != nil }) {
		if text := plugin.TextOf(parts); text != "" {
			return textContent(text)
		}
		return nil
	}
	var list []part
	for _, p := range parts {
		next := part{Type: "text", Text: p.Text}
		if p.Image != nil {
			next.Type, next.ImageURL.URL = "image_url", wire.DataURL(p.Image)
		} else if p.Text == "" {
			continue
		}
		if marks && p.Cache != nil {
			next.CacheControl, b.marked = wire.CacheControlOf(p.Cache), true
		}
		list = append(list, next)
	}
	return &wire.Content[part]{List: list}
}

func (b *builder) addAssistant(parts []plugin.Part) {
	m := message{Role: "assistant", Content: b.content(parts)}
	for _, p := range parts {
		switch {
		case p.Call != nil:
			call := toolCallOf(p.Call)
			if !strings.Contains(b.Model, "gemini") {
				call.Extra.Google.Signature = ""
			}
			m.ToolCalls = append(m.ToolCalls, call)
		case p.Thinking == nil:
		case p.Thinking.Signature == inReasoningContent:
			m.ReasoningContent += p.Thinking.Text
		case p.Thinking.Signature == inReasoning:
			m.Reasoning += p.Thinking.Text
		default:
			var details []detail
			if plugin.DecodeJSON([]byte(p.Thinking.Signature), &details) == nil {
				m.ReasoningDetails = append(m.ReasoningDetails, details...)
			}
		}
	}
	// Servers need plain reasoning back only with the calls that it led to.
	if len(m.ToolCalls) == 0 {
		m.ReasoningContent, m.Reasoning = "", ""
	}
	b.Messages = append(b.Messages, m)
}

func (b *builder) addUser(parts []plugin.Part) {
	var rest []plugin.Part
	for _, p := range parts {
		if p.Result == nil {
			rest = append(rest, p)
			continue
		}
		text := wire.ResultText(p.Result)
		// A tool message takes only text.
		if images := wire.Images(p.Result.Parts); len(images) > 0 {
			text = strings.TrimSpace(text + "\n\n(This result's images follow in the next message.)")
			rest = append(append(rest, plugin.Part{Text: "Images from the tool call " + p.Result.CallID + ":"}), images...)
		}
		content := b.content([]plugin.Part{{Text: text, Cache: p.Cache}})
		if content == nil {
			content = textContent("")
		}
		b.Messages = append(b.Messages, message{Role: "tool", ToolCallID: p.Result.CallID, Content: content})
	}
	if content := b.content(rest); content != nil {
		b.Messages = append(b.Messages, message{Role: "user", Content: content})
	}
}

func (b *builder) addTools(from *plugin.Request) {
	if len(from.Tools) == 0 {
		return
	}
	b.Tools = make([]tool, len(from.Tools))
	for i, spec := range from.Tools {
		t := &b.Tools[i]
		t.Type, t.Function.Name, t.Function.Description = "function", spec.Name, spec.Description
		t.Function.Parameters, t.Function.Strict = wire.Schema(spec), spec.Strict
	}
	b.ToolChoice = openai.ChoiceMode(from.ToolChoice)
	if from.ToolChoice.Name != "" {
		named := openai.NamedTool{Type: "function"}
		named.Function.Name = from.ToolChoice.Name
		b.ToolChoice = named
	}
	if from.SerialTools {
		b.ParallelToolCalls = new(false)
	}
}

func (b *builder) addParams(from *plugin.Request) {
	model := openai.ModelOf(from.Model)
	effort := model.Effort(from.Thinking)
	if from.Thinking == plugin.ThinkOff && b.server != compatible {
		effort = "none"
	}
	switch {
	case b.server != openRouter:
		b.ReasoningEffort = effort
	case from.ThinkingBudget > 0:
		b.Reasoning.MaxTokens = from.ThinkingBudget
	default:
		b.Reasoning.Effort = effort
	}
	// OpenAI's newer models reject the old name, and other servers ignore the new one.
	if model.Own && b.server != ollama {
		b.MaxCompletionTokens = from.MaxTokens
	} else {
		b.MaxTokens, b.TopK = from.MaxTokens, from.TopK
	}
	b.Seed = from.Seed
	if model.TakesSampling(effort) {
		b.Temperature, b.TopP = from.Temperature, from.TopP
		b.FrequencyPenalty, b.PresencePenalty = from.FrequencyPenalty, from.PresencePenalty
	}
	// What an API cannot stop at, the engine cuts.
	const mostStops = 4
	if len(from.Stop) > 0 && !model.Reasons {
		b.Stop.List = from.Stop[:min(len(from.Stop), mostStops)]
	}
	format := openai.FormatOf(from.Format)
	b.ResponseFormat.Type, format.Type = format.Type, ""
	b.ResponseFormat.JSONSchema = format
}
