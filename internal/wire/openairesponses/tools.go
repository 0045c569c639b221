package openairesponses

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// Other backends know only functions with flat names. A caller's namespaces,
// free-form tools and tool search are offered as such functions, and each call
// is given its own form back.

const (
	searchTool   = "tool_search"
	customSchema = `{"type":"object","properties":{"input":{"type":"string","description":"The tool's whole input, as raw text."}},` +
		`"required":["input"],"additionalProperties":false}`
)

// An origin is a tool as its caller knows it.
type origin struct{ kind, namespace, name string }

func flatName(namespace, name string) string {
	// "functions" is where the API puts tools that have no namespace.
	if namespace == "" || namespace == "functions" {
		return name
	}
	const longestName = 64
	flat := strings.TrimSuffix(namespace, "__") + "__" + name
	if len(flat) > longestName {
		return fmt.Sprintf("%.55s_%.4x", flat, sha256.Sum256([]byte(flat)))
	}
	return flat
}

func (d *decoder) addTools(tools []tool, namespace string) error {
	for i := range tools {
		if err := d.addTool(&tools[i], namespace); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) addTool(t *tool, namespace string) error {
	spec := plugin.ToolSpec{Name: flatName(namespace, t.Name), Description: t.Description, Schema: t.Parameters, Strict: t.Strict}
	switch {
	case t.Type == "namespace":
		return d.addTools(t.Tools, t.Name)
	case t.Type == "custom":
		spec.Schema = jsontext.Value(customSchema)
		spec.Description += "\n\nHere the tool is a function: put the raw text in its input argument."
		if t.Format.Definition != "" {
			spec.Description += " That text must match this " + t.Format.Syntax + " grammar:\n" + t.Format.Definition
		}
	case t.Type == searchTool && t.Execution == "client":
		spec.Name = searchTool
	case t.Type != "function":
		d.IgnoreTool(t.Type)
		return nil
	}
	from := origin{kind: t.Type, namespace: namespace, name: t.Name}
	if earlier, ok := d.origins[spec.Name]; ok && earlier.name != from.name {
		return fmt.Errorf("two tools would both be called %.80q; rename one", spec.Name)
	}
	d.origins[spec.Name] = from
	return d.Offer(spec)
}

// toolNames lists tools by the names that the model sees.
func toolNames(tools []tool, namespace string) (names []string) {
	for _, t := range tools {
		if t.Type == "namespace" {
			names = append(names, toolNames(t.Tools, t.Name)...)
		} else {
			names = append(names, flatName(namespace, t.Name))
		}
	}
	return names
}

func callOf(i *item) *plugin.ToolCall {
	call := &plugin.ToolCall{ID: i.CallID, Name: flatName(i.Namespace, cmp.Or(i.Name, searchTool))}
	if i.Type == "custom_tool_call" {
		call.Args = wire.StringArgs("input", wire.ValueOf(i.Input))
	} else {
		call.Args = wire.PastArgs(i.argumentText())
	}
	return call
}

func callItem(call *plugin.ToolCall, from origin) item {
	args := wire.Args(call)
	i := item{Status: "completed", CallID: call.ID, Name: cmp.Or(from.name, call.Name), Namespace: from.namespace}
	switch from.kind {
	case "custom":
		var custom struct {
			Input *string `json:"input"`
		}
		// The caller's own parser then tells the model what it got wrong.
		if plugin.DecodeJSON(args, &custom) != nil || custom.Input == nil {
			custom.Input = new(string(args))
		}
		i.Type, i.ID, i.Input = "custom_tool_call", wire.NewID("ctc_"), custom.Input
	case searchTool:
		i.Type, i.ID, i.Name, i.Arguments, i.Execution = "tool_search_call", wire.NewID("tsc_"), "", args, "client"
	default:
		i.Type, i.ID, i.Arguments = "function_call", wire.NewID("fc_"), string(args)
	}
	return i
}
