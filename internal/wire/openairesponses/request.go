package openairesponses

import (
	"slices"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

const (
	longestID         = 64
	leastOutputTokens = 16
)

// issuerOf keeps OpenAI from being handed reasoning that it did not encrypt.
func issuerOf(model string) string {
	if openai.ModelOf(model).Own {
		return API
	}
	return API + "/" + model
}

func buildRequest(from *plugin.Request) *request {
	r := &request{Model: from.Model, Stream: true, Instructions: plugin.TextOf(from.System)}
	for _, m := range wire.Tidy(from.Messages, issuerOf(from.Model), func(id string) bool { return len(id) <= longestID }) {
		if m.Role == plugin.Assistant {
			r.addAssistant(m.Parts)
		} else {
			r.addUser(m.Parts)
		}
	}
	r.addTools(from)

	model := openai.ModelOf(from.Model)
	effort := model.Effort(from.Thinking)
	r.Reasoning.Effort = effort
	if effort != "" && from.Thinking != plugin.ThinkOff {
		r.Reasoning.Summary = "auto"
	}
	// Nothing is stored upstream, so this is how reasoning outlives a tool call.
	if model.Reasons || effort != "" {
		r.Include = []string{"reasoning.encrypted_content"}
	}
	if model.TakesSampling(effort) {
		r.Temperature, r.TopP = from.Temperature, from.TopP
	}
	if from.MaxTokens > 0 {
		r.MaxOutputTokens = max(from.MaxTokens, leastOutputTokens)
	}
	// The API refuses JSON mode unless the input, not the instructions, asks for JSON.
	r.Text.Format = openai.FormatOf(from.Format)
	if r.Text.Format.Type == "json_object" {
		ask := item{Type: "message", Role: "developer", Content: wire.Content[part]{Text: "Answer in JSON."}}
		r.Input.List = slices.Insert(r.Input.List, 0, ask)
	}
	return r
}

// addAssistant gives no item an id, which the API would look up in its store.
func (r *request) addAssistant(parts []plugin.Part) {
	for _, p := range parts {
		switch {
		case p.Call != nil:
			r.add(item{Type: "function_call", CallID: p.Call.ID, Name: p.Call.Name, Arguments: string(wire.Args(p.Call))})
		case p.Thinking == nil:
			r.add(item{Type: "message", Role: "assistant", Content: wire.Content[part]{Text: p.Text}})
		case p.Thinking.Signature != "":
			r.add(item{Type: "reasoning", Summary: summaryOf(p.Thinking.Text), Encrypted: p.Thinking.Signature})
		}
	}
}

func (r *request) addUser(parts []plugin.Part) {
	for len(parts) > 0 && parts[0].Result != nil {
		result := parts[0].Result
		output := wire.Content[part]{Text: wire.ResultText(result)}
		if images := wire.Images(result.Parts); len(images) > 0 {
			output.List = inputParts(slices.Insert(images, 0, plugin.Part{Text: output.Text}))
		}
		r.add(item{Type: "function_call_output", CallID: result.CallID, Output: &output})
		parts = parts[1:]
	}
	if len(parts) > 0 {
		r.add(item{Type: "message", Role: "user", Content: wire.Content[part]{List: inputParts(parts)}})
	}
}

func (r *request) add(next item) { r.Input.List = append(r.Input.List, next) }

func inputParts(parts []plugin.Part) []part {
	list := make([]part, 0, len(parts))
	for i, p := range parts {
		if p.Image != nil {
			list = append(list, part{Type: "input_image", ImageURL: wire.DataURL(p.Image), Detail: "auto"})
		} else if p.Text != "" {
			list = append(list, part{Type: "input_text", Text: &parts[i].Text})
		}
	}
	return list
}

func (r *request) addTools(from *plugin.Request) {
	if len(from.Tools) == 0 {
		return
	}
	for _, t := range from.Tools {
		r.Tools = append(r.Tools, tool{Type: "function", Name: t.Name, Description: t.Description, Parameters: wire.Schema(t), Strict: t.Strict})
	}
	r.ToolChoice = openai.ChoiceMode(from.ToolChoice)
	if from.ToolChoice.Name != "" {
		r.ToolChoice = openai.NamedTool{Type: "function", Name: from.ToolChoice.Name}
	}
	if from.SerialTools {
		r.ParallelToolCalls = new(false)
	}
}
