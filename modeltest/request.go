package modeltest

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Request is what reached the server: as it came, and in a view that is the
// same for every protocol. Do not change it.
type Request struct {
	// Protocol is empty for an unknown path.
	Protocol Protocol    `json:"protocol"`
	Method   string      `json:"method"`
	Path     string      `json:"path"`
	Query    url.Values  `json:"query,omitempty"`
	Header   http.Header `json:"header"`
	Body     []byte      `json:"-"`
	// Key is the API key or bearer token, however it was sent.
	Key  string    `json:"key"`
	Time time.Time `json:"time"`
	// ModelCall is false for a token count, a probe or a malformed request.
	ModelCall bool `json:"modelCall"`

	Model  string `json:"model"`
	Stream bool   `json:"stream"`
	// System joins the system and developer text with newlines.
	System   string    `json:"system"`
	Messages []Message `json:"messages"`
	Tools    []Tool    `json:"tools"`
	// Effort is the reasoning effort or thinking level, in lower case.
	Effort string `json:"effort,omitzero"`
	// ThinkingBudget is the thinking budget in tokens, where one is given.
	ThinkingBudget int `json:"thinkingBudget,omitzero"`
}

// A Message is one entry of the conversation.
type Message struct {
	// Role is "user" or "assistant". Tool results are the user's.
	Role string `json:"role"`
	// Text joins the text blocks with newlines.
	Text     string `json:"text,omitzero"`
	Thinking string `json:"thinking,omitzero"`
	// Images includes those inside tool results.
	Images      []Image      `json:"images,omitzero"`
	ToolCalls   []ToolCall   `json:"toolCalls,omitzero"`
	ToolResults []ToolResult `json:"toolResults,omitzero"`
}

// An Image is attached data, decoded.
type Image struct {
	MediaType string `json:"mediaType"`
	Data      []byte `json:"data"`
}

// A Tool is one that the client offered. A vendor's built-in tool has its type
// as its name.
type Tool struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitzero"`
}

// A ToolCall is the model's call to a tool.
type ToolCall struct {
	// ID is made up if a scripted call has none.
	ID string `json:"id"`
	// Name, in a scripted call, is looked up with [Request.FindTool]. A tool
	// that was not offered is called as it is named.
	Name string `json:"name"`
	// Namespace is used by the Responses API alone.
	Namespace string `json:"namespace,omitzero"`
	// Args is a JSON object.
	Args string `json:"args"`

	// pieces are the deltas of a call made by [CallInPieces].
	pieces *[]string
}

// A ToolResult is the client's answer to a [ToolCall].
type ToolResult struct {
	CallID string `json:"callId"`
	// Text is the result's text. For Google it is the response's one string,
	// or else its JSON.
	Text    string `json:"text"`
	IsError bool   `json:"isError,omitzero"`
}

// Text returns all that the model can read of the conversation: the system
// text, the messages, and the tools' arguments and results.
func (r *Request) Text() string {
	texts := []string{r.System}
	for _, m := range r.Messages {
		for _, result := range m.ToolResults {
			texts = append(texts, result.Text)
		}
		texts = append(texts, m.Text)
		for _, call := range m.ToolCalls {
			texts = append(texts, call.Args)
		}
	}
	return strings.Join(texts, "\n")
}

// Count returns how often s occurs in [Request.Text].
func (r *Request) Count(s string) int { return strings.Count(r.Text(), s) }

// Prompt returns the text of the messages after the last assistant message.
func (r *Request) Prompt() string {
	var prompt string
	for _, m := range r.Messages {
		if m.Role == assistant {
			prompt = ""
		} else {
			appendLine(&prompt, m.Text)
		}
	}
	return prompt
}

// Images returns the images of every message.
func (r *Request) Images() []Image {
	var images []Image
	for _, m := range r.Messages {
		images = append(images, m.Images...)
	}
	return images
}

// ToolResults returns the tool results of every message.
func (r *Request) ToolResults() []ToolResult {
	var results []ToolResult
	for _, m := range r.Messages {
		results = append(results, m.ToolResults...)
	}
	return results
}

// ToolNames returns the names of the offered tools, without namespaces.
func (r *Request) ToolNames() []string {
	var names []string
	for _, tool := range r.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// FindTool returns the offered tool of that name, else the first whose name
// ends in an underscore and that name: each CLI has its own prefix for MCP tools.
func (r *Request) FindTool(name string) (Tool, bool) {
	for _, tool := range r.Tools {
		if tool.Name == name {
			return tool, true
		}
	}
	for _, tool := range r.Tools {
		if strings.HasSuffix(tool.Name, "_"+name) {
			return tool, true
		}
	}
	return Tool{}, false
}

// Field returns the value at a path of object keys in the JSON body, or nil.
func (r *Request) Field(path ...string) any {
	var value any
	if json.Unmarshal(r.Body, &value) != nil {
		return nil
	}
	for _, key := range path {
		parent, _ := value.(map[string]any)
		value = parent[key]
	}
	return value
}

const (
	user      = "user"
	assistant = "assistant"
)

// add files a message under the conversation or the system text, by its role.
func (r *Request) add(m Message) {
	switch m.Role {
	case "system", "developer":
		appendLine(&r.System, m.Text)
	default:
		r.Messages = append(r.Messages, m)
	}
}

func appendLine(text *string, line string) {
	if *text != "" && line != "" {
		*text += "\n"
	}
	*text += line
}

// A block has the fields of Anthropic's and OpenAI's content blocks, which do
// not clash.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Thinking string `json:"thinking"`
	Source   struct {
		MediaType string `json:"media_type"`
		Data      string `json:"data"`
	} `json:"source"`
	ImageURL  jsontext.Value `json:"image_url"`
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Input     jsontext.Value `json:"input"`
	ToolUseID string         `json:"tool_use_id"`
	Content   content        `json:"content"`
	IsError   bool           `json:"is_error"`
}

// content is a list of blocks, or a string in place of one text block.
type content []block

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' {
		return json.UnmarshalDecode(d, (*[]block)(c))
	}
	*c = content{{Type: "text"}}
	return json.UnmarshalDecode(d, &(*c)[0].Text)
}

func (c content) message(role string) Message {
	m := Message{Role: role}
	for _, b := range c {
		appendLine(&m.Text, b.Text)
		appendLine(&m.Thinking, b.Thinking)
		switch b.Type {
		case "image":
			m.Images = append(m.Images, decodeImage(b.Source.MediaType, b.Source.Data))
		case "image_url", "input_image":
			m.Images = append(m.Images, imageAt(b.ImageURL))
		case "tool_use":
			m.ToolCalls = append(m.ToolCalls, ToolCall{ID: b.ID, Name: b.Name, Args: string(b.Input)})
		case "tool_result":
			m.addResult(b.ToolUseID, b.Content, b.IsError)
		}
	}
	return m
}

func (m *Message) addResult(callID string, c content, isError bool) {
	inner := c.message(user)
	m.Images = append(m.Images, inner.Images...)
	m.ToolResults = append(m.ToolResults, ToolResult{CallID: callID, Text: inner.Text, IsError: isError})
}

// imageAt reads a data URL, given bare or as {"url": …}.
func imageAt(value jsontext.Value) Image {
	var wrapped struct {
		URL string `json:"url"`
	}
	if json.Unmarshal(value, &wrapped) != nil {
		_ = json.Unmarshal(value, &wrapped.URL)
	}
	mediaType, data, _ := strings.Cut(strings.TrimPrefix(wrapped.URL, "data:"), ";base64,")
	return decodeImage(mediaType, data)
}

// decodeImage leaves Data nil if it is not base64, which no test can mistake
// for its image.
func decodeImage(mediaType, data string) Image {
	decoded, err := base64.StdEncoding.DecodeString(data)
	if err != nil {
		decoded = nil
	}
	return Image{MediaType: mediaType, Data: decoded}
}

func missing(field string) error { return fmt.Errorf("%s is required", field) }
