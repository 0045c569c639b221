package pinch

import (
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"example.com/pinch/plugin"
)

// A contract is the shape that a caller requires of the answer. A CLI is asked
// for it in words, and every backend's answer is checked against it.
type contract struct {
	format *plugin.OutputFormat
	schema *jsonschema.Resolved
	choice plugin.ToolChoice
}

func newContract(turn Turn) (contract, error) {
	c := contract{format: turn.Params.Format, choice: turn.Params.ToolChoice}
	c.choice.Required = c.choice.Required || c.choice.Name != ""
	if c.choice.Required && !slices.ContainsFunc(turn.Tools, func(t plugin.ToolSpec) bool { return c.choice.Name == "" || t.Name == c.choice.Name }) {
		return c, invalid("tool_choice requires a tool that is not among the tools")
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
		return c, invalid("the output schema cannot be used: %v", err)
	}
	return c, nil
}

// binds reports whether an answer can break the contract.
func (c contract) binds() bool { return c.format != nil || c.choice.Required }

// instruction asks a CLI for the contract.
func (c contract) instruction() string {
	switch {
	case c.choice.Name != "":
		return "(Respond by calling the tool " + c.choice.Name + ", and no other.)"
	case c.choice.Required:
		return "(Respond by calling at least one of your tools.)"
	case c.schema != nil:
		return "(Give your final answer as JSON alone, with no other text, valid against this JSON Schema: " + string(c.format.Schema) + ")"
	case c.format != nil:
		return "(Give your final answer as one JSON object alone, with no other text.)"
	}
	return ""
}

// check returns how an answer breaks the contract, or nil. An answer that was
// cut short or refused says so itself.
func (c contract) check(text string, calls []plugin.ToolCall, stop plugin.StopReason) error {
	broken := func(what string) error {
		return &plugin.Failure{Reason: plugin.Format, Message: what, Hint: "try again, or use an API provider, which can enforce it"}
	}
	switch {
	case stop == plugin.StopLength || stop == plugin.StopRefusal:
		return nil
	case c.choice.None && len(calls) > 0:
		return broken("the model called a tool, which tool_choice forbids")
	case c.choice.Required && len(calls) == 0,
		c.choice.Name != "" && slices.ContainsFunc(calls, func(call plugin.ToolCall) bool { return call.Name != c.choice.Name }):
		return broken("the model did not call the tool that tool_choice requires")
	case c.format == nil || len(calls) > 0:
		return nil
	}
	var value any
	if plugin.DecodeJSON([]byte(text), &value) != nil {
		return broken("the answer is not the JSON that was required")
	}
	// The validator's own words quote the answer, which must stay out of logs.
	if _, isObject := value.(map[string]any); c.schema == nil && !isObject || c.schema != nil && c.schema.Validate(value) != nil {
		return broken("the answer does not match the required schema")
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

// ignoredByCLI names the settings that no CLI can be given.
func ignoredByCLI(turn Turn, c *candidate) []string {
	names := turn.Params.Beyond(plugin.Params{})
	if turn.Thinking != "" && c.backend.cli.MapThinking == nil {
		names = append(names, "thinking")
	}
	if len(turn.Tools) > 0 && !*c.backend.cli.Config.BundleMCP {
		names = append(names, "tools")
	}
	return names
}
