package fakecli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

type message struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
}

// content is a list of blocks, or a string that stands for one of text.
type content []object

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] == '"' && plugin.DecodeJSON(data, &text) == nil {
		*c = content{{"type": "text", "text": text}}
		return nil
	}
	return plugin.DecodeJSON(data, (*[]object)(c))
}

func (m message) has(kind string) bool {
	return slices.ContainsFunc(m.Content, func(block object) bool { return block["type"] == kind })
}

// A row is a line of the transcript.
type row struct {
	Parent  *string   `json:"parentUuid"`
	UUID    string    `json:"uuid"`
	Type    string    `json:"type"`
	Message message   `json:"message"`
	Time    time.Time `json:"timestamp"`
}

// A request is one of pinch's that calls no model.
type request struct {
	Subtype  string   `json:"subtype"`
	Replaced []string `json:"systemPrompt"`
	Appended string   `json:"appendSystemPrompt"`
	Changed  string   `json:"system_prompt"`
	Target   string   `json:"target_message_uuid"`
	LastSeen string   `json:"last_seen_user_message_uuid"`
}

func (c *claude) obey(r request) (response object) {
	switch r.Subtype {
	case "initialize":
		for _, text := range append(r.Replaced, r.Appended) {
			c.system += text
		}
	case "set_model":
		if flagValue("--system-prompt-snapshot") == "off" {
			c.system = r.Changed
		}
	case "rewind_conversation":
		find := func(id string) int {
			return slices.IndexFunc(c.rows, func(kept row) bool { return kept.UUID == id && kept.Type == "user" })
		}
		isPrompt := func(kept row) bool { return kept.Type == "user" && kept.Message.has("text") }
		at := find(r.Target)
		if slices.ContainsFunc(c.rows[max(at, find(r.LastSeen))+1:], isPrompt) {
			return object{"rewound": false, "error": "stale target"}
		}
		if at < 0 || c.rows[at].Message.has("tool_result") {
			return object{"rewound": false, "error": "target not found, or splits a tool call"}
		}
		c.rows = c.rows[:at]
		return object{"rewound": true}
	}
	return nil
}

// load reads the session from any project's folder, and reports whether there is one.
func (c *claude) load() bool {
	projects := filepath.Join(os.Getenv("HOME"), ".claude", "projects")
	found, _ := filepath.Glob(filepath.Join(projects, "*", c.id+".jsonl"))
	c.path = append(found, filepath.Join(projects, "fake", c.id+".jsonl"))[0]
	data, err := os.ReadFile(c.path)
	for line := range bytes.Lines(data) {
		var next row
		if plugin.DecodeJSON(line, &next) != nil {
			continue
		}
		// A row that follows an earlier one than the last comes after a rewind.
		for len(c.rows) > 0 && (next.Parent == nil || *next.Parent != c.rows[len(c.rows)-1].UUID) {
			c.rows = c.rows[:len(c.rows)-1]
		}
		c.rows = append(c.rows, next)
	}
	if last := len(c.rows) - 1; last >= 0 && c.rows[last].Message.has("tool_use") {
		c.keep(uuid.New().String(), message{"user", []object{{"type": "text", "text": "[Request interrupted]"}}})
	}
	return err == nil
}

func (c *claude) keep(id string, m message) {
	kept := row{UUID: id, Type: m.Role, Message: m, Time: time.Now()}
	if len(c.rows) > 0 {
		kept.Parent = new(c.rows[len(c.rows)-1].UUID)
	}
	_ = os.MkdirAll(filepath.Dir(c.path), 0o700)
	if file, err := os.OpenFile(c.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600); err == nil {
		_ = plugin.WriteJSONLine(file, kept)
		_ = file.Close()
	}
	c.rows = append(c.rows, kept)
}

// messages returns what the model is sent, which is no message without content.
func (c *claude) messages() (messages []message) {
	for _, kept := range c.rows {
		if len(kept.Message.Content) > 0 {
			messages = append(messages, kept.Message)
		}
	}
	return messages
}
