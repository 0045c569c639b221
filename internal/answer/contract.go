package answer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/pinch/plugin"
)

// A Contract is the shape that a caller requires of the answer. A backend that
// cannot enforce it is asked for it in words, and every answer is checked.
type Contract struct {
	// Choice has Required set whenever it names a tool.
	Choice plugin.ToolChoice
	format *plugin.OutputFormat
	schema *jsonschema.Resolved
}

// NewContract reads a caller's settings, and refuses those that no answer could meet.
func NewContract(params plugin.Params, tools []plugin.ToolSpec) (Contract, error) {
	c := Contract{format: params.Format, Choice: params.ToolChoice}
	c.Choice.Required = c.Choice.Required || c.Choice.Name != ""
	meetsChoice := func(tool plugin.ToolSpec) bool { return c.Choice.Name == "" || tool.Name == c.Choice.Name }
	if c.Choice.Required && !slices.ContainsFunc(tools, meetsChoice) {
		return c, errors.New("tool_choice requires a tool that is not among the tools")
	}
	if c.format == nil || len(c.format.Schema) == 0 {
		return c, nil
	}
	var schema jsonschema.Schema
	err := schema.UnmarshalJSON(c.format.Schema)
	if err == nil {
		// Drafts differ little in what output schemas use, and the library knows only some.
		schema.Schema = ""
		c.schema, err = schema.Resolve(nil)
	}
	if err != nil {
		return c, fmt.Errorf("the output schema cannot be used: %w", err)
	}
	return c, nil
}

// WantsJSON reports whether the answer must be JSON.
func (c Contract) WantsJSON() bool { return c.format != nil }

// Binds reports whether an answer's text can break the contract.
func (c Contract) Binds() bool { return c.WantsJSON() || c.Choice.Required }

// Instruction asks for the contract in words. It is empty if there is nothing to ask.
// offeredAs gives the name by which the model knows a tool.
func (c Contract) Instruction(offeredAs func(tool string) string) string {
	switch {
	case c.Choice.Name != "":
		return "(Respond by calling the tool " + offeredAs(c.Choice.Name) + ", and no other.)"
	case c.Choice.Required:
		return "(Respond by calling at least one of your tools.)"
	case c.schema != nil:
		return "(Give your final answer as JSON alone, with no other text, valid against this JSON Schema: " + string(c.format.Schema) + ")"
	case c.format != nil:
		return "(Give your final answer as one JSON object alone, with no other text.)"
	}
	return ""
}

// IsMetBy reports whether a tool choice requires a call such as this.
func (c Contract) IsMetBy(call plugin.ToolCall) bool {
	return c.Choice.Required && (c.Choice.Name == "" || call.Name == c.Choice.Name)
}

// Check returns a [*Breach] if an answer breaks the contract, and else nil. An answer
// that was cut short or refused says so itself.
func (c Contract) Check(text string, calls []plugin.ToolCall, stop plugin.StopReason) error {
	breach := func(what string, detail error) error {
		return &Breach{what: what, detail: detail, text: text, calls: calls}
	}
	isAnotherTool := func(call plugin.ToolCall) bool { return !c.IsMetBy(call) }
	switch {
	case stop == plugin.StopLength || stop == plugin.StopRefusal:
		return nil
	case c.Choice.None && len(calls) > 0:
		return breach("the model called a tool, which tool_choice forbids", nil)
	case c.Choice.Required && (len(calls) == 0 || slices.ContainsFunc(calls, isAnotherTool)):
		return breach("the model did not call the tool that tool_choice requires", nil)
	case c.format == nil || len(calls) > 0:
		return nil
	}
	var value any
	if err := plugin.DecodeJSON([]byte(text), &value); err != nil {
		return breach("the answer is not the JSON that was required", err)
	}
	if err := c.validate(value); err != nil {
		return breach("the answer does not match the required schema", err)
	}
	return nil
}

func (c Contract) validate(value any) error {
	if c.schema != nil {
		return c.schema.Validate(value)
	}
	if _, isObject := value.(map[string]any); !isObject {
		return errors.New("it is not an object")
	}
	return nil
}

// unfence strips the Markdown fence in which models like to put JSON.
func unfence(text string) string {
	text = strings.TrimSpace(text)
	if inner, closed := strings.CutSuffix(text, "```"); closed && strings.HasPrefix(inner, "```") {
		_, inner, _ = strings.Cut(inner, "\n")
		return strings.TrimSpace(inner)
	}
	return text
}
