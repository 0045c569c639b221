package gemini

import (
	"encoding/json/jsontext"
	"slices"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

// unsigned is Google's stand-in for the signature of a call that its model did
// not make. Gemini 3 rejects a history in which a step's first call has none.
const unsigned = "skip_thought_signature_validator"

type request struct {
	System     *content   `json:"systemInstruction,omitzero"`
	Contents   []content  `json:"contents"`
	Tools      []toolList `json:"tools,omitzero"`
	ToolConfig toolConfig `json:"toolConfig,omitzero"`
	Generation generation `json:"generationConfig,omitzero"`
}

type content struct {
	Role  string `json:"role,omitzero"`
	Parts []part `json:"parts"`
}

type part struct {
	Text      string            `json:"text,omitzero"`
	Thought   bool              `json:"thought,omitzero"`
	Signature string            `json:"thoughtSignature,omitzero"`
	Data      *blob             `json:"inlineData,omitzero"`
	Call      *functionCall     `json:"functionCall,omitzero"`
	Response  *functionResponse `json:"functionResponse,omitzero"`
}

type blob struct {
	MimeType string        `json:"mimeType"`
	Data     plugin.Base64 `json:"data"`
}

type functionCall struct {
	ID   string         `json:"id,omitzero"`
	Name string         `json:"name"`
	Args jsontext.Value `json:"args,omitzero"`
}

type functionResponse struct {
	ID       string            `json:"id,omitzero"`
	Name     string            `json:"name"`
	Response map[string]string `json:"response"`
	Parts    []part            `json:"parts,omitzero"`
}

type toolList struct {
	Functions []function `json:"functionDeclarations"`
}

type function struct {
	Name        string `json:"name"`
	Description string `json:"description,omitzero"`
	// The older field, parameters, takes only a subset of JSON Schema.
	Schema jsontext.Value `json:"parametersJsonSchema,omitzero"`
}

type toolConfig struct {
	Calling struct {
		Mode  string   `json:"mode"`
		Names []string `json:"allowedFunctionNames,omitzero"`
	} `json:"functionCallingConfig"`
}

type generation struct {
	MaxTokens        int                `json:"maxOutputTokens,omitzero"`
	Temperature      *float64           `json:"temperature,omitzero"`
	TopP             *float64           `json:"topP,omitzero"`
	TopK             *int               `json:"topK,omitzero"`
	Seed             *int64             `json:"seed,omitzero"`
	FrequencyPenalty *float64           `json:"frequencyPenalty,omitzero"`
	PresencePenalty  *float64           `json:"presencePenalty,omitzero"`
	Stop             []string           `json:"stopSequences,omitzero"`
	MimeType         string             `json:"responseMimeType,omitzero"`
	Schema           jsontext.Value     `json:"responseJsonSchema,omitzero"`
	Thinking         geminiapi.Thinking `json:"thinkingConfig,omitzero"`
}

func (g generation) params() plugin.Params {
	return plugin.Params{
		MaxTokens: g.MaxTokens, Temperature: g.Temperature, TopP: g.TopP, TopK: g.TopK, Seed: g.Seed,
		FrequencyPenalty: g.FrequencyPenalty, PresencePenalty: g.PresencePenalty,
	}
}

func encodeRequest(from *plugin.Request) request {
	body := request{Contents: encodeMessages(from), Generation: encodeGeneration(from)}
	if system := plugin.TextOf(from.System); system != "" {
		body.System = &content{Parts: []part{{Text: system}}}
	}
	if len(from.Tools) == 0 {
		return body
	}
	var functions []function
	for _, tool := range from.Tools {
		functions = append(functions, function{Name: tool.Name, Description: tool.Description, Schema: orNil(tool.Schema)})
	}
	body.Tools = []toolList{{functions}}
	switch calling := &body.ToolConfig.Calling; {
	case from.ToolChoice.None:
		calling.Mode = "NONE"
	case from.ToolChoice.Name != "":
		calling.Mode, calling.Names = "ANY", []string{from.ToolChoice.Name}
	case from.ToolChoice.Required:
		calling.Mode = "ANY"
	}
	return body
}

func encodeGeneration(from *plugin.Request) generation {
	// The engine cuts at the rest.
	const mostStops = 5
	config := generation{
		MaxTokens: from.MaxTokens, Temperature: from.Temperature, TopP: from.TopP, TopK: from.TopK, Seed: from.Seed,
		FrequencyPenalty: nonZero(from.FrequencyPenalty), PresencePenalty: nonZero(from.PresencePenalty),
		Stop:     from.Stop[:min(len(from.Stop), mostStops)],
		Thinking: geminiapi.ThinkingFor(from.Model, from.Thinking, from.ThinkingBudget),
	}
	if from.Format != nil {
		config.MimeType, config.Schema = "application/json", orNil(from.Format.Schema)
	}
	return config
}

// nonZero drops the zero penalty that many clients send: recent models reject
// the field whatever its value.
func nonZero(penalty *float64) *float64 {
	if penalty != nil && *penalty == 0 {
		return nil
	}
	return penalty
}

func orNil(value jsontext.Value) jsontext.Value {
	if len(value) == 0 {
		return nil
	}
	return value
}

func encodeMessages(from *plugin.Request) []content {
	var contents []content
	modern := geminiapi.IsModern(from.Model)
	names := map[string]string{}
	for _, message := range wire.Tidy(from.Messages, Name, func(string) bool { return true }) {
		next := content{Role: "user"}
		if message.Role == plugin.Assistant {
			next.Role = "model"
		}
		for _, p := range message.Parts {
			next.Parts = append(next.Parts, encodePart(p, names, modern)...)
		}
		first := slices.IndexFunc(next.Parts, func(p part) bool { return p.Call != nil })
		if modern && first >= 0 && next.Parts[first].Signature == "" {
			next.Parts[first].Signature = unsigned
		}
		contents = append(contents, next)
	}
	return contents
}

// encodePart notes each call's name in names, because a result must repeat it.
func encodePart(p plugin.Part, names map[string]string, modern bool) []part {
	switch {
	case p.Call != nil:
		names[p.Call.ID] = p.Call.Name
		return []part{{Call: &functionCall{p.Call.ID, p.Call.Name, wire.Args(p.Call)}, Signature: p.Call.Signature}}
	case p.Result != nil:
		return encodeResult(p.Result, names[p.Result.CallID], modern)
	case p.Image != nil:
		return []part{{Data: &blob{p.Image.MediaType, plugin.Base64{Data: p.Image.Data}}}}
	case p.Thinking != nil || p.Text == "":
		// Thoughts are summaries for people; the model's own state is in the signatures.
		return nil
	default:
		return []part{{Text: p.Text}}
	}
}

func encodeResult(result *plugin.ToolResult, name string, modern bool) []part {
	text := plugin.TextOf(result.Parts)
	var images []part
	for _, p := range result.Parts {
		if p.Image != nil {
			images = append(images, encodePart(p, nil, modern)...)
		}
	}
	key := "output"
	if result.IsError {
		key = "error"
	}
	response := &functionResponse{ID: result.CallID, Name: name, Response: map[string]string{key: text}}
	if modern {
		response.Parts, images = images, nil
	}
	return append([]part{{Response: response}}, images...)
}
