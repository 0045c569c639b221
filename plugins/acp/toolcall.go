package acp

import (
	"cmp"
	"encoding/json/jsontext"

	"example.com/pinch/plugin"
)

// A toolUpdate is what one message says of a tool call. Empty fields are unchanged.
type toolUpdate struct {
	ID        string         `json:"toolCallId"`
	Name      string         `json:"name"`
	Title     string         `json:"title"`
	ToolKind  string         `json:"kind"`
	Status    string         `json:"status"`
	Input     jsontext.Value `json:"rawInput"`
	Content   jsontext.Value `json:"content"`
	Meta      jsontext.Value `json:"_meta"`
	Locations []struct {
		Path string `json:"path"`
	} `json:"locations"`
}

// A toolCall is all that has been said of a call.
type toolCall struct {
	toolUpdate
	reported bool
}

func (c *toolCall) merge(u toolUpdate) {
	c.ID, c.Name, c.Title = u.ID, cmp.Or(u.Name, c.Name), cmp.Or(u.Title, c.Title)
	c.ToolKind, c.Status = cmp.Or(u.ToolKind, c.ToolKind), cmp.Or(u.Status, c.Status)
	c.Input, c.Content, c.Meta = orElse(u.Input, c.Input), orElse(u.Content, c.Content), orElse(u.Meta, c.Meta)
	if u.Locations != nil {
		c.Locations = u.Locations
	}
}

// orElse returns value, or fallback if value is absent or null.
func orElse(value, fallback jsontext.Value) jsontext.Value {
	if len(value) == 0 || value.Kind() == 'n' {
		return fallback
	}
	return value
}

type toolContent struct {
	// Path is set for a diff.
	Path    string `json:"path"`
	Content struct {
		Text string `json:"text"`
	} `json:"content"`
}

func (c *toolCall) contents() []toolContent {
	var contents []toolContent
	if plugin.DecodeJSON(c.Content, &contents) != nil {
		return nil
	}
	return contents
}

func (c *toolCall) text() string {
	var parts []plugin.Part
	for _, content := range c.contents() {
		parts = append(parts, plugin.Part{Text: content.Content.Text})
	}
	return plugin.TextOf(parts)
}
