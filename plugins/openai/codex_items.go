package openai

import (
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"strings"

	"example.com/pinch/plugin"
)

// A responseItem is a message, a call or a result in the form of the Responses
// API, in which Codex keeps a thread.
type responseItem struct {
	Type    string  `json:"type"`
	Role    string  `json:"role,omitzero"`
	Content []table `json:"content,omitzero"`

	CallID    string `json:"call_id,omitzero"`
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
	Arguments string `json:"arguments,omitzero"`
	// Output is a string, or a list like Content.
	Output any `json:"output,omitzero"`
}

// itemsBefore returns what a thread must hold before a prompt's own text and images.
func itemsBefore(prompt plugin.Prompt, names codexToolNames) (items []responseItem) {
	for _, message := range prompt.History {
		items = append(items, messageItems(message.Message, names)...)
	}
	return append(items, resultItems(prompt.Results)...)
}

func messageItems(message plugin.Message, names codexToolNames) (items []responseItem) {
	for _, part := range message.Parts {
		switch last := len(items) - 1; {
		case part.Call != nil:
			items = append(items, responseItem{
				Type: "function_call", CallID: part.Call.ID, Namespace: names.namespace, Name: names.offeredAs(part.Call.Name),
				Arguments: cmp.Or(string(part.Call.Args), "{}"),
			})
		case part.Result != nil:
			items = append(items, resultItem(*part.Result))
		case last >= 0 && items[last].Type == "message":
			items[last].Content = append(items[last].Content, contentOf(part, message.Role))
		default:
			items = append(items, responseItem{Type: "message", Role: string(message.Role), Content: []table{contentOf(part, message.Role)}})
		}
	}
	return items
}

func resultItems(results []plugin.ToolResult) (items []responseItem) {
	for _, result := range results {
		items = append(items, resultItem(result))
	}
	return items
}

// resultItem loses IsError, for which the Responses API has no field.
func resultItem(result plugin.ToolResult) responseItem {
	item := responseItem{Type: "function_call_output", CallID: result.CallID, Output: plugin.TextOf(result.Parts)}
	if len(plugin.ImagesOf(result.Parts)) > 0 {
		var content []table
		for _, part := range result.Parts {
			content = append(content, contentOf(part, plugin.User))
		}
		item.Output = content
	}
	return item
}

func contentOf(part plugin.Part, role plugin.Role) table {
	switch {
	case part.Image != nil:
		url := "data:" + part.Image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(part.Image.Data)
		return table{"type": "input_image", "image_url": url}
	case role == plugin.Assistant:
		return table{"type": "output_text", "text": part.Text}
	}
	return table{"type": "input_text", "text": part.Text}
}

// codexToolNames works out the names under which Codex offers the bridge's tools
// to its model. Codex cannot be asked for them.
type codexToolNames struct {
	server, namespace string
	// namesakes counts the tools that have each name once it is made an identifier.
	namesakes map[string]int
}

func newCodexToolNames(server string, tools []string) codexToolNames {
	names := codexToolNames{server: server, namespace: "mcp__" + asIdentifier(server), namesakes: map[string]int{}}
	for _, tool := range tools {
		names.namesakes[asIdentifier(tool)]++
	}
	return names
}

// offeredAs ends a name with Codex's digest of it if it is ambiguous or too long.
func (n codexToolNames) offeredAs(tool string) string {
	const maxQualifiedName = 128
	room := maxQualifiedName - len(n.namespace+"__")
	name := asIdentifier(tool)
	if n.namesakes[name] <= 1 && len(name) <= room {
		return name
	}
	identity := strings.Join([]string{n.server, n.server, "", tool, tool}, "\x00")
	suffix := fmt.Sprintf("_%.6x", sha1.Sum([]byte(identity)))
	return name[:min(len(name), room-len(suffix))] + suffix
}

func asIdentifier(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}
