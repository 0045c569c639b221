// Package anthropic speaks Anthropic's Messages API: [Stream] as its client,
// and [Decode] for the gateway's callers.
package anthropic

import (
	"encoding/json/jsontext"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// API is the protocol's name in a provider's config, and the issuer of
// Claude's reasoning.
const API = "anthropic-messages"

// The messages come last, so that a request starts as the one before it did.
type request struct {
	Model         string              `json:"model"`
	MaxTokens     int                 `json:"max_tokens"`
	Stream        bool                `json:"stream"`
	Temperature   *float64            `json:"temperature,omitzero"`
	TopP          *float64            `json:"top_p,omitzero"`
	TopK          *int                `json:"top_k,omitzero"`
	StopSequences []string            `json:"stop_sequences,omitempty"`
	Thinking      thinkingConfig      `json:"thinking,omitzero"`
	OutputConfig  outputConfig        `json:"output_config,omitzero"`
	CacheControl  *wire.CacheControl  `json:"cache_control,omitzero"`
	ToolChoice    toolChoice          `json:"tool_choice,omitzero"`
	Tools         []tool              `json:"tools,omitempty"`
	System        wire.Content[block] `json:"system,omitzero"`
	Messages      []message           `json:"messages"`

	// Only callers send these.
	OutputFormat *outputFormat    `json:"output_format,omitzero"`
	Container    any              `json:"container,omitzero"`
	MCPServers   []jsontext.Value `json:"mcp_servers,omitzero"`
}

func (r *request) params() plugin.Params {
	return plugin.Params{
		MaxTokens: r.MaxTokens, Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK, Stop: r.StopSequences,
		SerialTools: r.ToolChoice.Serial,
	}
}

func (r *request) thinks() bool { return r.Thinking.Type == "enabled" || r.Thinking.Type == "adaptive" }

type thinkingConfig struct {
	Type         string `json:"type"`
	BudgetTokens int    `json:"budget_tokens,omitzero"`
	Display      string `json:"display,omitzero"`
	BlockBinding struct {
		OnMismatch string `json:"prefix_mismatch_behavior"`
	} `json:"block_binding,omitzero"`
}

type outputConfig struct {
	Effort string        `json:"effort,omitzero"`
	Format *outputFormat `json:"format,omitzero"`
}

type outputFormat struct {
	Type   string         `json:"type"`
	Schema jsontext.Value `json:"schema"`
}

type toolChoice struct {
	Type   string `json:"type"`
	Name   string `json:"name,omitzero"`
	Serial bool   `json:"disable_parallel_tool_use,omitzero"`
}

type tool struct {
	Type         string             `json:"type,omitzero"`
	Name         string             `json:"name"`
	Description  string             `json:"description,omitzero"`
	InputSchema  jsontext.Value     `json:"input_schema"`
	Strict       bool               `json:"strict,omitzero"`
	CacheControl *wire.CacheControl `json:"cache_control,omitzero"`
	// Definition is set in a block that adds a tool in mid-conversation.
	Definition *tool `json:"definition,omitzero"`
}

type message struct {
	Role         string              `json:"role"`
	Content      wire.Content[block] `json:"content"`
	OutputConfig *outputConfig       `json:"output_config,omitzero"`
}

// A block is content of any type. The pointers are to strings that their own
// type must have even when they are empty.
type block struct {
	Type         string              `json:"type"`
	Text         *string             `json:"text,omitzero"`
	Source       *source             `json:"source,omitzero"`
	Thinking     *string             `json:"thinking,omitzero"`
	Signature    *string             `json:"signature,omitzero"`
	Data         string              `json:"data,omitzero"`
	ID           string              `json:"id,omitzero"`
	Name         string              `json:"name,omitzero"`
	Input        jsontext.Value      `json:"input,omitzero"`
	ToolUseID    string              `json:"tool_use_id,omitzero"`
	Content      wire.Content[block] `json:"content,omitzero"`
	IsError      bool                `json:"is_error,omitzero"`
	ToolName     string              `json:"tool_name,omitzero"`
	Tool         *tool               `json:"tool,omitzero"`
	CacheControl *wire.CacheControl  `json:"cache_control,omitzero"`
}

type source struct {
	Type      string        `json:"type"`
	MediaType string        `json:"media_type"`
	Data      plugin.Base64 `json:"data"`
}

type response struct {
	ID           string  `json:"id"`
	Type         string  `json:"type"`
	Role         string  `json:"role"`
	Model        string  `json:"model"`
	Content      []block `json:"content"`
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
	Usage        usage   `json:"usage"`
}

// usage converts to and from [plugin.Usage].
type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

type event struct {
	Type    string    `json:"type"`
	Message *response `json:"message,omitzero"`
	Index   *int      `json:"index,omitzero"`
	Block   *block    `json:"content_block,omitzero"`
	Delta   delta     `json:"delta,omitzero"`
	Usage   *usage    `json:"usage,omitzero"`
	Error   any       `json:"error,omitzero"`
}

type delta struct {
	Type         string `json:"type,omitzero"`
	Text         string `json:"text,omitzero"`
	Thinking     string `json:"thinking,omitzero"`
	Signature    string `json:"signature,omitzero"`
	PartialJSON  string `json:"partial_json,omitzero"`
	StopReason   string `json:"stop_reason,omitzero"`
	StopSequence string `json:"stop_sequence,omitzero"`
}

func textBlock(text string) block { return block{Type: "text", Text: &text} }

func callBlock(call *plugin.ToolCall) block {
	return block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: wire.Args(call)}
}

func thinkingBlock(thinking *plugin.Thinking) block {
	if thinking.Redacted {
		return block{Type: "redacted_thinking", Data: thinking.Signature}
	}
	return block{Type: "thinking", Thinking: &thinking.Text, Signature: &thinking.Signature}
}

func (b *block) reasoning(issuer string) plugin.Thinking {
	if b.Type == "redacted_thinking" {
		return plugin.Thinking{Signature: b.Data, Issuer: issuer, Redacted: true}
	}
	return plugin.Thinking{Text: wire.ValueOf(b.Thinking), Signature: wire.ValueOf(b.Signature), Issuer: issuer}
}
