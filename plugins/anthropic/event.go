package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"example.com/pinch/plugin"
)

// isSet reports whether a field is present and not null.
func isSet(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// An event is a line of stream-json. Only what pinch reads is named.
type event struct {
	Type      string `json:"type"`
	Subtype   string `json:"subtype"`
	SessionID string `json:"session_id"`
	// Parent is set on a subagent's lines.
	Parent string `json:"parent_tool_use_id"`

	// Abandoned marks a message_stop that Claude made up for a stream that broke.
	Abandoned *struct {
		From int `json:"from_block_index"`
	} `json:"abandoned_blocks"`

	Event   streamEvent    `json:"event"`
	Message jsontext.Value `json:"message"`
	// Error is a code, or in some CLIs an object with a message.
	Error jsontext.Value `json:"error"`

	Command string `json:"command_uuid"`
	State   string `json:"state"`

	RequestID string `json:"request_id"`
	Request   struct {
		Subtype  string         `json:"subtype"`
		ToolName string         `json:"tool_name"`
		Input    jsontext.Value `json:"input"`
	} `json:"request"`

	Response controlResponse `json:"response"`

	TaskID     string `json:"task_id"`
	TaskType   string `json:"task_type"`
	Background bool   `json:"is_backgrounded"`

	// Version is set only by Claude Code itself.
	Version      string  `json:"claude_code_version"`
	Model        string  `json:"model"`
	KeySource    string  `json:"apiKeySource"`
	Status       string  `json:"status"`
	Attempt      int     `json:"attempt"`
	RetryDelayMs float64 `json:"retry_delay_ms"`
	ErrorStatus  int     `json:"error_status"`
	RateLimit    struct {
		Status   string  `json:"status"`
		ResetsAt float64 `json:"resetsAt"`
		Type     string  `json:"rateLimitType"`
	} `json:"rate_limit_info"`

	Result         string         `json:"result"`
	Structured     jsontext.Value `json:"structured_output"`
	IsError        bool           `json:"is_error"`
	Errors         []string       `json:"errors"`
	APIStatus      int            `json:"api_error_status"`
	Terminal       string         `json:"terminal_reason"`
	StartupFailure string         `json:"startup_failure_reason"`
	StopReason     string         `json:"stop_reason"`
	Usage          usage          `json:"usage"`
	Turns          *int           `json:"num_turns"`
	Prompts        []string       `json:"user_message_uuids"`
	Origin         jsontext.Value `json:"origin"`
}

func (e *event) isDelta() bool {
	return e.Type == "stream_event" && e.Event.Type == "content_block_delta"
}

type streamEvent struct {
	Index   int    `json:"index"`
	Type    string `json:"type"`
	Message struct {
		ID    string `json:"id"`
		Usage usage  `json:"usage"`
	} `json:"message"`
	Delta delta `json:"delta"`
	Block block `json:"content_block"`
	Usage usage `json:"usage"`
}

type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

// update takes the counts that a later event restates.
func (u usage) update(later usage) usage {
	return usage{cmp.Or(later.Input, u.Input), cmp.Or(later.Output, u.Output), cmp.Or(later.CacheRead, u.CacheRead), cmp.Or(later.CacheWrite, u.CacheWrite)}
}

// A message is Claude's, on stdout or in its transcript.
type message struct {
	ID      string `json:"id"`
	Model   string `json:"model"`
	Content blocks `json:"content"`
	Usage   usage  `json:"usage"`
	// StopReason may be empty in a message that is printed block by block.
	StopReason string `json:"stop_reason"`
}

type block struct {
	Type      string         `json:"type"`
	Text      string         `json:"text"`
	Thinking  string         `json:"thinking"`
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Input     jsontext.Value `json:"input"`
	ToolUseID string         `json:"tool_use_id"`
	Content   blocks         `json:"content"`
	IsError   bool           `json:"is_error"`
	Source    source         `json:"source"`
}

// A source is an image's. Its data is decoded only if the image is wanted.
type source struct {
	MediaType string         `json:"media_type"`
	Data      jsontext.Value `json:"data"`
}

// blocks is a list of blocks, or a string that stands for one of text.
type blocks []block

func (b *blocks) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	switch decoder.PeekKind() {
	case '"':
		token, err := decoder.ReadToken()
		*b = blocks{{Type: "text", Text: token.String()}}
		return err
	case '[':
		return json.UnmarshalDecode(decoder, (*[]block)(b))
	}
	return decoder.SkipValue()
}

func (b blocks) text() string {
	var parts []plugin.Part
	for _, block := range b {
		parts = append(parts, plugin.Part{Text: block.text()})
	}
	return plugin.TextOf(parts)
}

func (b block) text() string {
	switch b.Type {
	case "image":
		return imageLeftOut
	case "document":
		return documentLeftOut
	}
	return b.Text
}

// result returns a tool's result as text.
func (b block) result() *plugin.ToolResult {
	return &plugin.ToolResult{CallID: b.ToolUseID, IsError: b.IsError, Parts: []plugin.Part{{Text: b.Content.text()}}}
}
