package openai

import (
	"cmp"
	"encoding/base64"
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
// The namespace is that of the bridge's tools.
func itemsBefore(prompt plugin.Prompt, namespace string) (items []responseItem) {
	for _, message := range prompt.History {
		items = append(items, messageItems(message.Message, namespace)...)
	}
	return append(items, resultItems(prompt.Results)...)
}

func messageItems(message plugin.Message, namespace string) (items []responseItem) {
	for _, part := range message.Parts {
		switch last := len(items) - 1; {
		case part.Call != nil:
			items = append(items, responseItem{
				Type: "function_call", CallID: part.Call.ID, Namespace: namespace, Name: asIdentifier(part.Call.Name),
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

// asIdentifier is all that Codex does to the name of the bridge, or of one of its tools.
// It would also add a digest to one that is long or ambiguous, but the bridge lists no such name.
func asIdentifier(name string) string { return strings.ReplaceAll(name, "-", "_") }
