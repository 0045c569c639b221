// Package openaichat speaks OpenAI's Chat Completions API, as do Ollama, vLLM
// and OpenRouter: [Stream] as its client, and [Decode] for the gateway's callers.
package openaichat

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

// API is the protocol's name in a provider's config.
const API = "openai-completions"

// The messages come last, so that a request starts as the one before it did.
type request struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	MaxTokens           int                  `json:"max_tokens,omitzero"`
	MaxCompletionTokens int                  `json:"max_completion_tokens,omitzero"`
	Temperature         *float64             `json:"temperature,omitzero"`
	TopP                *float64             `json:"top_p,omitzero"`
	TopK                *int                 `json:"top_k,omitzero"`
	Seed                *int64               `json:"seed,omitzero"`
	FrequencyPenalty    *float64             `json:"frequency_penalty,omitzero"`
	PresencePenalty     *float64             `json:"presence_penalty,omitzero"`
	Stop                wire.Content[string] `json:"stop,omitzero"`
	ReasoningEffort     string               `json:"reasoning_effort,omitzero"`
	// Reasoning and CacheControl are OpenRouter's.
	Reasoning struct {
		Effort    string `json:"effort,omitzero"`
		MaxTokens int    `json:"max_tokens,omitzero"`
	} `json:"reasoning,omitzero"`
	CacheControl   *wire.CacheControl `json:"cache_control,omitzero"`
	ResponseFormat struct {
		Type       string        `json:"type"`
		JSONSchema openai.Format `json:"json_schema,omitzero"`
	} `json:"response_format,omitzero"`
	ParallelToolCalls *bool     `json:"parallel_tool_calls,omitzero"`
	ToolChoice        any       `json:"tool_choice,omitzero"`
	Tools             []tool    `json:"tools,omitempty"`
	Messages          []message `json:"messages"`

	// Only callers send these.
	User             string         `json:"user,omitzero"`
	N                int            `json:"n,omitzero"`
	Functions        []any          `json:"functions,omitzero"`
	Audio            any            `json:"audio,omitzero"`
	WebSearchOptions any            `json:"web_search_options,omitzero"`
	Logprobs         bool           `json:"logprobs,omitzero"`
	LogitBias        map[string]any `json:"logit_bias,omitzero"`
	Verbosity        string         `json:"verbosity,omitzero"`
}

func (r *request) params() plugin.Params {
	return plugin.Params{
		MaxTokens: cmp.Or(r.MaxCompletionTokens, r.MaxTokens), Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK,
		Seed: r.Seed, FrequencyPenalty: r.FrequencyPenalty, PresencePenalty: r.PresencePenalty, Stop: r.Stop.List,
		SerialTools: r.ParallelToolCalls != nil && !*r.ParallelToolCalls, ThinkingBudget: max(0, r.Reasoning.MaxTokens),
	}
}

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string         `json:"name"`
		Description string         `json:"description,omitzero"`
		Parameters  jsontext.Value `json:"parameters"`
		Strict      bool           `json:"strict,omitzero"`
	} `json:"function"`
}

// A message is also a chunk's delta.
type message struct {
	Role string `json:"role,omitzero"`
	// Content is nil in a delta that has none.
	Content    *wire.Content[part] `json:"content,omitzero"`
	Refusal    string              `json:"refusal,omitzero"`
	ToolCalls  []toolCall          `json:"tool_calls,omitempty"`
	ToolCallID string              `json:"tool_call_id,omitzero"`
	// OpenAI shows no reasoning, so each compatible server has named its own field.
	ReasoningContent string   `json:"reasoning_content,omitzero"`
	Reasoning        string   `json:"reasoning,omitzero"`
	ReasoningDetails []detail `json:"reasoning_details,omitempty"`
}

type part struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitzero"`
	Refusal  string `json:"refusal,omitzero"`
	ImageURL struct {
		URL plugin.Base64 `json:"url"`
	} `json:"image_url,omitzero"`
	CacheControl *wire.CacheControl `json:"cache_control,omitzero"`
}

// A detail is a reasoning block as OpenRouter passes it on.
type detail struct {
	Type      string `json:"type"`
	Text      string `json:"text,omitzero"`
	Summary   string `json:"summary,omitzero"`
	Data      string `json:"data,omitzero"`
	Signature string `json:"signature,omitzero"`
	ID        string `json:"id,omitzero"`
	Format    string `json:"format,omitzero"`
	Index     int    `json:"index"`
}

type toolCall struct {
	Index    *int   `json:"index,omitzero"`
	ID       string `json:"id,omitzero"`
	Type     string `json:"type,omitzero"`
	Function struct {
		Name      string    `json:"name,omitzero"`
		Arguments arguments `json:"arguments"`
	} `json:"function"`
	// Extra is where Gemini's compatible route keeps a call's signature.
	Extra struct {
		Google struct {
			Signature string `json:"thought_signature"`
		} `json:"google"`
	} `json:"extra_content,omitzero"`
}

// arguments is JSON in a string, which some servers send as the object itself.
type arguments string

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (a *arguments) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' {
		return json.UnmarshalDecode(decoder, (*string)(a))
	}
	object, err := decoder.ReadValue()
	*a = arguments(object)
	return err
}

type usage struct {
	Prompt     int                 `json:"prompt_tokens"`
	Completion int                 `json:"completion_tokens"`
	Total      int                 `json:"total_tokens"`
	Details    openai.InputDetails `json:"prompt_tokens_details"`
}

// A completion is a whole answer or a chunk of one.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitzero"`
}

type choice struct {
	Index        int      `json:"index"`
	Delta        *message `json:"delta,omitzero"`
	Message      any      `json:"message,omitzero"`
	Logprobs     any      `json:"logprobs"`
	FinishReason *string  `json:"finish_reason"`
}

func textContent(text string) *wire.Content[part] { return &wire.Content[part]{Text: text} }

func toolCallOf(call *plugin.ToolCall) toolCall {
	c := toolCall{ID: call.ID, Type: "function"}
	c.Function.Name, c.Function.Arguments = call.Name, arguments(wire.Args(call))
	c.Extra.Google.Signature = call.Signature
	return c
}
