package plugin

import (
	"encoding/json/jsontext"
	"strings"
)

// A Role says who wrote a message. Tool results are parts of user messages.
type Role string

// The roles of a conversation. The system prompt travels apart from it.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one step of a conversation, in the one form that every protocol
// translates to and from. Its JSON form is the stored one.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts"`
}

// A Part is one piece of a message. It is text unless one of the pointers is
// set. Call and Result together are a tool that ran within an answer; an [API]
// is given those as a call and its result, or as text.
type Part struct {
	Text     string      `json:"text,omitzero"`
	Image    *Image      `json:"image,omitzero"`
	Thinking *Thinking   `json:"thinking,omitzero"`
	Call     *ToolCall   `json:"call,omitzero"`
	Result   *ToolResult `json:"result,omitzero"`
	// NewStep marks the first part of a model's next response, in an answer that used tools.
	NewStep bool `json:"newStep,omitzero"`
	// Cache is a caller's prompt-cache marker. It is not stored.
	Cache *CacheMarker `json:"-"`
}

// An Image is a picture's bytes.
type Image struct {
	MediaType string `json:"mediaType"`
	Data      []byte `json:"data,omitzero"`
}

// Thinking is a model's reasoning, kept so that it can be handed back.
type Thinking struct {
	Text string `json:"text,omitzero"`
	// Signature is opaque, and only means something to the API named in Issuer.
	Signature string `json:"signature,omitzero"`
	Issuer    string `json:"issuer,omitzero"`
	// Redacted says that Signature holds the whole reasoning, encrypted.
	Redacted bool `json:"redacted,omitzero"`
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is a JSON object.
	Args jsontext.Value `json:"args,omitzero"`
	// Signature is an opaque value that some APIs want back with the call.
	Signature string `json:"signature,omitzero"`
}

// A ToolResult answers the call with the same ID. Its parts are text and images.
type ToolResult struct {
	CallID  string `json:"callId"`
	Parts   []Part `json:"parts,omitzero"`
	IsError bool   `json:"isError,omitzero"`
	// Meta is the MCP _meta with which the bridge sends it. It is not stored.
	Meta map[string]any `json:"-"`
}

// A CacheMarker asks an API to cache the prompt up to and including its owner.
type CacheMarker struct {
	// TTL is such as "5m" or "1h"; empty means the API's default.
	TTL string
}

// A ToolSpec describes a tool to a model.
type ToolSpec struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments.
	Schema jsontext.Value
	Strict bool
	Cache  *CacheMarker
}

// Usage counts tokens. Input excludes CacheRead and CacheWrite; Output
// includes reasoning.
type Usage struct {
	Input      int `json:"input"`
	Output     int `json:"output"`
	CacheRead  int `json:"cacheRead"`
	CacheWrite int `json:"cacheWrite"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite}
}

// Minus returns what u counts beyond v, never below zero.
func (u Usage) Minus(v Usage) Usage {
	return Usage{
		max(0, u.Input-v.Input), max(0, u.Output-v.Output),
		max(0, u.CacheRead-v.CacheRead), max(0, u.CacheWrite-v.CacheWrite),
	}
}

// Total returns the sum of all four counts.
func (u Usage) Total() int { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

// TextMessage returns a message of one text part.
func TextMessage(role Role, text string) Message {
	return Message{Role: role, Parts: []Part{{Text: text}}}
}

// IsText reports whether the part is plain text.
func (p Part) IsText() bool {
	return p.Image == nil && p.Thinking == nil && p.Call == nil && p.Result == nil
}

// TextOf joins the text parts with blank lines.
func TextOf(parts []Part) string {
	var texts []string
	for _, p := range parts {
		if p.IsText() && p.Text != "" {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// ImagesOf returns the images among parts, those of tool results included.
func ImagesOf(parts []Part) (images []*Image) {
	for _, part := range parts {
		if part.Image != nil {
			images = append(images, part.Image)
		} else if part.Result != nil {
			images = append(images, ImagesOf(part.Result.Parts)...)
		}
	}
	return images
}

// A ThinkingLevel says how hard a model should think. Empty leaves it to the model.
type ThinkingLevel string

// The thinking levels.
const (
	ThinkOff      ThinkingLevel = "off"
	ThinkMinimal  ThinkingLevel = "minimal"
	ThinkLow      ThinkingLevel = "low"
	ThinkMedium   ThinkingLevel = "medium"
	ThinkHigh     ThinkingLevel = "high"
	ThinkXHigh    ThinkingLevel = "xhigh"
	ThinkAdaptive ThinkingLevel = "adaptive"
	ThinkMax      ThinkingLevel = "max"
)

// ThinkingLevels lists every level.
func ThinkingLevels() []ThinkingLevel {
	return []ThinkingLevel{ThinkOff, ThinkMinimal, ThinkLow, ThinkMedium, ThinkHigh, ThinkXHigh, ThinkAdaptive, ThinkMax}
}
