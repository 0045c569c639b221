package anthropic

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

const minBudget = 1024

// A builder makes the body of one request.
type builder struct {
	request
	model  model
	marked bool
}

func buildRequest(from *plugin.Request, model model) *request {
	b := builder{model: model, request: request{
		Model: from.Model, Stream: true, MaxTokens: model.maxTokens(from.MaxTokens),
		StopSequences: slices.DeleteFunc(slices.Clone(from.Stop), wire.IsBlank),
	}}
	b.System.List = b.blocks(from.System)
	b.addMessages(from.Messages)
	b.addTools(from)
	b.addFormat(from.Format)
	b.addThinking(from)
	b.addSampling(from.Params)
	if from.Cache && !b.marked {
		marker := wire.CacheControlOf(&plugin.CacheMarker{})
		if system := b.System.List; len(system) > 0 {
			system[len(system)-1].CacheControl = marker
		}
		// This marker follows the end of the conversation without editing it.
		if model.issuer() == API {
			b.CacheControl = marker
		}
	}
	return &b.request
}

func validID(id string) bool {
	return strings.Trim(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func (b *builder) addMessages(history []plugin.Message) {
	history = wire.Tidy(history, b.model.issuer(), validID)
	if len(history) == 0 || history[0].Role != plugin.User {
		history = slices.Insert(history, 0, plugin.TextMessage(plugin.User, "(The conversation starts here.)"))
	}
	for _, m := range history {
		b.Messages = append(b.Messages, message{Role: string(m.Role), Content: wire.Content[block]{List: b.blocks(m.Parts)}})
	}
	// The model continues a last message of its own, which must not end in a space.
	if last := b.Messages[len(b.Messages)-1]; last.Role == string(plugin.Assistant) {
		if text := last.Content.List[len(last.Content.List)-1].Text; text != nil {
			*text = strings.TrimRightFunc(*text, unicode.IsSpace)
		}
	}
}

func (b *builder) blocks(parts []plugin.Part) []block {
	var blocks []block
	for _, part := range parts {
		var next block
		switch {
		case part.Thinking != nil:
			if part.Thinking.Signature != "" || b.model.issuer() != API {
				blocks = append(blocks, thinkingBlock(part.Thinking))
			}
			continue
		case part.Image != nil:
			data := plugin.Base64{Data: part.Image.Data}
			next = block{Type: "image", Source: &source{Type: "base64", MediaType: part.Image.MediaType, Data: data}}
		case part.Call != nil:
			next = callBlock(part.Call)
		case part.Result != nil:
			next = block{Type: "tool_result", ToolUseID: part.Result.CallID, IsError: part.Result.IsError}
			next.Content.List = b.blocks(part.Result.Parts)
			if next.Content.List == nil && next.IsError {
				next.Content.Text = "The tool failed."
			}
		case wire.IsBlank(part.Text):
			continue
		default:
			next = textBlock(part.Text)
		}
		next.CacheControl = b.mark(part.Cache)
		blocks = append(blocks, next)
	}
	return blocks
}

func (b *builder) mark(marker *plugin.CacheMarker) *wire.CacheControl {
	b.marked = b.marked || marker != nil
	return wire.CacheControlOf(marker)
}

func (b *builder) addTools(from *plugin.Request) {
	for _, t := range from.Tools {
		b.Tools = append(b.Tools, tool{
			Name: t.Name, Description: t.Description, InputSchema: wire.Schema(t),
			Strict: t.Strict && b.model.takesSchema(), CacheControl: b.mark(t.Cache),
		})
	}
	choice := from.ToolChoice
	forced := choice.Required || choice.Name != ""
	switch {
	case len(b.Tools) == 0:
	case choice.None:
		b.ToolChoice = toolChoice{Type: "none"}
	case forced && !b.model.takesForcedTool():
		b.ToolChoice = toolChoice{Type: "auto", Serial: from.SerialTools}
		last := &b.Messages[len(b.Messages)-1].Content
		last.List = append(last.List, textBlock("You must answer by calling "+cmp.Or(choice.Name, "one of your tools")+"."))
	case choice.Name != "":
		b.ToolChoice = toolChoice{Type: "tool", Name: choice.Name, Serial: from.SerialTools}
	case forced:
		b.ToolChoice = toolChoice{Type: "any", Serial: from.SerialTools}
	case from.SerialTools:
		b.ToolChoice = toolChoice{Type: "auto", Serial: true}
	}
}

// addFormat asks in words where the API cannot be asked: it has no plain JSON
// mode, and rejects a schema that leaves its objects open.
func (b *builder) addFormat(format *plugin.OutputFormat) {
	const onlyJSON = "Answer with one JSON object and nothing else: no prose and no code fence."
	switch {
	case format == nil:
	case len(format.Schema) == 0:
		b.System.List = append(b.System.List, textBlock(onlyJSON))
	case b.model.takesSchema() && (format.Strict || bytes.Contains(format.Schema, []byte(`"additionalProperties"`))):
		b.OutputConfig.Format = &outputFormat{Type: "json_schema", Schema: format.Schema}
	default:
		b.System.List = append(b.System.List, textBlock(onlyJSON+" It must match this JSON Schema:\n"+string(format.Schema)))
	}
}

func (b *builder) addThinking(from *plugin.Request) {
	level, model := from.Thinking, b.model
	forcedTool := b.ToolChoice.Type == "any" || b.ToolChoice.Type == "tool"
	if level != "" && forcedTool {
		level = plugin.ThinkOff
	}
	switch {
	case !model.thinks():
	case level == plugin.ThinkOff && model.alwaysThinks():
		b.OutputConfig.Effort = "low"
	case level == plugin.ThinkOff:
		b.Thinking.Type = "disabled"
	case model.takesBudget() && from.ThinkingBudget > 0, level != "" && !model.takesEffort():
		if !forcedTool && b.canStartThinking() {
			b.addBudget(from)
		}
	case level != "":
		b.Thinking = thinkingConfig{Type: "adaptive", Display: "summarized"}
		b.OutputConfig.Effort = effort(level, model)
	}
	// Compaction and failover edit the history before a reasoning block, and
	// these models refuse the whole request for that unless told otherwise.
	if model.bindsReasoning() {
		b.Thinking.Type = "adaptive"
		b.Thinking.BlockBinding.OnMismatch = "drop_block"
	}
}

func effort(level plugin.ThinkingLevel, model model) string {
	switch {
	case level == plugin.ThinkAdaptive:
		return ""
	case level == plugin.ThinkMinimal:
		return "low"
	case level == plugin.ThinkXHigh && model.version == 46:
		return "high"
	default:
		return string(level)
	}
}

// canStartThinking reports whether the turn in progress, if there is one,
// began with reasoning. One that another model began has none.
func (b *builder) canStartThinking() bool {
	if b.Messages[len(b.Messages)-1].Role != string(plugin.User) {
		return false
	}
	thought := true
	for _, m := range slices.Backward(b.Messages) {
		first := m.Content.List[0].Type
		if m.Role == string(plugin.Assistant) {
			thought = first == "thinking" || first == "redacted_thinking"
		} else if first != "tool_result" {
			break
		}
	}
	return thought
}

// addBudget leaves room for the answer: reasoning counts against max_tokens.
func (b *builder) addBudget(from *plugin.Request) {
	budget := max(minBudget, cmp.Or(from.ThinkingBudget, wire.Budget(from.Thinking)))
	if from.MaxTokens == 0 {
		b.MaxTokens = b.model.maxTokens(b.MaxTokens + budget)
	}
	if from.ThinkingBudget == 0 || budget >= b.MaxTokens {
		budget = min(budget, b.MaxTokens*3/4)
	}
	if budget >= minBudget {
		b.Thinking = thinkingConfig{Type: "enabled", BudgetTokens: budget}
	}
}

func (b *builder) addSampling(params plugin.Params) {
	if !b.model.takesSampling() || b.thinks() {
		return
	}
	b.Temperature, b.TopP, b.TopK = params.Temperature, params.TopP, params.TopK
	if b.Temperature != nil && b.model.version > 0 {
		// Other vendors' scales go up to 2.
		b.Temperature = new(min(*b.Temperature, 1))
		if b.model.version > 40 {
			b.TopP = nil // These take only one of the two.
		}
	}
}
