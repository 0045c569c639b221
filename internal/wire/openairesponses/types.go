// Package openairesponses speaks OpenAI's Responses API, statelessly: [Stream]
// as its client, and [Decode] for the gateway's callers.
package openairesponses

import (
	"encoding/json/jsontext"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

// API is the protocol's name in a provider's config, and the issuer of the
// reasoning of OpenAI's models.
const API = "openai-responses"

// The input comes last, so that a request starts as the one before it did.
type request struct {
	Model           string   `json:"model"`
	Stream          bool     `json:"stream"`
	Store           bool     `json:"store"`
	Include         []string `json:"include,omitempty"`
	MaxOutputTokens int      `json:"max_output_tokens,omitzero"`
	Temperature     *float64 `json:"temperature,omitzero"`
	TopP            *float64 `json:"top_p,omitzero"`
	Reasoning       struct {
		Effort  string `json:"effort,omitzero"`
		Summary string `json:"summary,omitzero"`
	} `json:"reasoning,omitzero"`
	Text struct {
		Format    openai.Format `json:"format,omitzero"`
		Verbosity string        `json:"verbosity,omitzero"`
	} `json:"text,omitzero"`
	ParallelToolCalls *bool              `json:"parallel_tool_calls,omitzero"`
	ToolChoice        any                `json:"tool_choice,omitzero"`
	Tools             []tool             `json:"tools,omitempty"`
	Instructions      string             `json:"instructions,omitzero"`
	Input             wire.Content[item] `json:"input"`

	// Only callers send these.
	User               string `json:"user,omitzero"`
	PreviousResponseID string `json:"previous_response_id,omitzero"`
	Conversation       any    `json:"conversation,omitzero"`
	Prompt             any    `json:"prompt,omitzero"`
	Background         bool   `json:"background,omitzero"`
	TopLogprobs        int    `json:"top_logprobs,omitzero"`
}

func (r *request) params() plugin.Params {
	return plugin.Params{
		MaxTokens: r.MaxOutputTokens, Temperature: r.Temperature, TopP: r.TopP,
		SerialTools: r.ParallelToolCalls != nil && !*r.ParallelToolCalls,
	}
}

type tool struct {
	Type        string         `json:"type"`
	Name        string         `json:"name"`
	Description string         `json:"description,omitzero"`
	Parameters  jsontext.Value `json:"parameters"`
	// Strict is always sent, since the API takes its absence for true.
	Strict bool `json:"strict"`

	// Tools are a namespace's, Format is a custom tool's, and Execution a tool search's.
	Tools  []tool `json:"tools,omitzero"`
	Format struct {
		Syntax     string `json:"syntax"`
		Definition string `json:"definition"`
	} `json:"format,omitzero"`
	Execution string `json:"execution,omitzero"`
}

// An item is input or output of any type.
type item struct {
	Type      string             `json:"type"`
	ID        string             `json:"id,omitzero"`
	Status    string             `json:"status,omitzero"`
	Role      string             `json:"role,omitzero"`
	Content   wire.Content[part] `json:"content,omitzero"`
	CallID    string             `json:"call_id,omitzero"`
	Name      string             `json:"name,omitzero"`
	Namespace string             `json:"namespace,omitzero"`
	// Arguments is JSON in a string, but a tool search's is the object itself.
	Arguments any                 `json:"arguments,omitzero"`
	Input     *string             `json:"input,omitzero"`
	Output    *wire.Content[part] `json:"output,omitzero"`
	Execution string              `json:"execution,omitzero"`
	Tools     []tool              `json:"tools,omitzero"`
	Summary   []part              `json:"summary,omitzero"`
	Encrypted string              `json:"encrypted_content,omitzero"`
}

type part struct {
	Type        string        `json:"type"`
	Text        *string       `json:"text,omitzero"`
	Refusal     string        `json:"refusal,omitzero"`
	ImageURL    plugin.Base64 `json:"image_url,omitzero"`
	Detail      string        `json:"detail,omitzero"`
	Annotations []any         `json:"annotations,omitzero"`
	Logprobs    []any         `json:"logprobs,omitzero"`
}

type usage struct {
	Input         int                 `json:"input_tokens"`
	InputDetails  openai.InputDetails `json:"input_tokens_details"`
	Output        int                 `json:"output_tokens"`
	OutputDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	Total int `json:"total_tokens"`
}

type incomplete struct {
	Reason string `json:"reason"`
}

// textOf joins the text of parts.
func textOf(parts []part, separator string) string {
	texts := make([]string, len(parts))
	for i, p := range parts {
		texts[i] = wire.ValueOf(p.Text) + p.Refusal
	}
	return strings.Join(texts, separator)
}

func (i *item) reasoning(issuer string) plugin.Thinking {
	text := textOf(i.Summary, "\n\n")
	if text == "" {
		text = textOf(i.Content.List, "\n\n")
	}
	return plugin.Thinking{Text: text, Signature: i.Encrypted, Issuer: issuer}
}

func (i *item) argumentText() string {
	if text, ok := i.Arguments.(string); ok {
		return text
	}
	data, _ := plugin.EncodeJSON(i.Arguments) // It was decoded from JSON.
	return string(data)
}

// summaryOf is never nil: a reasoning item must have the list.
func summaryOf(text string) []part {
	if text == "" {
		return []part{}
	}
	return []part{{Type: "summary_text", Text: &text}}
}
