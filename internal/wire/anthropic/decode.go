package anthropic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// billingPrefix starts a system block of Claude Code's that instructs nobody
// and can differ on every request.
const billingPrefix = "x-anthropic-billing-header:"

type decoder struct {
	wire.Exchange
	effort  string
	removed map[string]bool
}

// Decode reads a caller's request. An error says what is wrong with it.
func Decode(body []byte) (*wire.Exchange, error) {
	var r request
	if err := wire.DecodeBody(body, &r); err != nil {
		return nil, err
	}
	if r.Container != nil || len(r.MCPServers) > 0 {
		return nil, errors.New("pinch has no container or mcp_servers; add the servers to mcp.servers in its config and use the model pinch")
	}
	d := &decoder{effort: r.OutputConfig.Effort, removed: map[string]bool{}}
	d.Model, d.Stream = r.Model, r.Stream
	d.Params = r.params()
	if format := cmp.Or(r.OutputConfig.Format, r.OutputFormat); format != nil {
		if format.Schema.Kind() != '{' {
			return nil, errors.New("output_config.format needs a schema")
		}
		d.Format = &plugin.OutputFormat{Schema: format.Schema, Strict: true}
	}
	if err := d.addConversation(&r); err != nil {
		return nil, err
	}
	if err := errors.Join(d.setChoice(r.ToolChoice), d.setThinking(r.Thinking)); err != nil {
		return nil, err
	}
	// A caller that did not ask for reasoning looks for the text in the first block.
	d.HideThinking = r.Thinking.Type == "" || r.Thinking.Type == "disabled"
	d.Respond = func(events *wire.Events) wire.Responder {
		return &responder{id: wire.NewID("msg_"), events: events}
	}
	return &d.Exchange, d.Check()
}

func (d *decoder) addConversation(r *request) error {
	for i := range r.Tools {
		if err := d.addTool(&r.Tools[i]); err != nil {
			return fmt.Errorf("tools.%d: %w", i, err)
		}
	}
	if err := d.addMessage(&message{Role: "system", Content: r.System}); err != nil {
		return fmt.Errorf("system: %w", err)
	}
	for i := range r.Messages {
		if err := d.addMessage(&r.Messages[i]); err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	d.CacheAll(r.CacheControl)
	d.Tools = slices.DeleteFunc(d.Tools, func(t plugin.ToolSpec) bool { return d.removed[t.Name] })
	return nil
}

// addTool offers a deferred tool at once: other backends cannot load one later.
func (d *decoder) addTool(t *tool) error {
	if t.Type != "" && t.Type != "custom" {
		d.IgnoreTool(cmp.Or(t.Name, t.Type))
		return nil
	}
	delete(d.removed, t.Name)
	return d.Offer(plugin.ToolSpec{
		Name: t.Name, Description: t.Description, Schema: t.InputSchema, Strict: t.Strict, Cache: t.CacheControl.Marker(),
	})
}

func (d *decoder) addMessage(m *message) error {
	parts, err := m.Content.Parts(d.parts)
	if err != nil {
		return err
	}
	switch m.Role {
	case "user", "assistant":
		d.Say(plugin.Role(m.Role), parts...)
		return nil
	case "system":
		d.effort = cmp.Or(wire.ValueOf(m.OutputConfig).Effort, d.effort)
		if len(parts) > 0 && strings.HasPrefix(parts[0].Text, billingPrefix) {
			_, parts[0].Text, _ = strings.Cut(parts[0].Text, "\n")
		}
		return d.Instruct(parts)
	default:
		return fmt.Errorf("unknown role %.40q; use user, assistant or system", m.Role)
	}
}

func (d *decoder) parts(b *block) ([]plugin.Part, error) {
	parts, err := d.unmarkedParts(b)
	if len(parts) > 0 {
		parts[len(parts)-1].Cache = b.CacheControl.Marker()
	}
	return parts, err
}

func (d *decoder) unmarkedParts(b *block) ([]plugin.Part, error) {
	source := wire.ValueOf(b.Source)
	switch {
	case b.Type == "text":
		if text := wire.ValueOf(b.Text); text != "" {
			return []plugin.Part{{Text: text}}, nil
		}
	case b.Type == "image" && source.Type != "base64":
		return nil, wire.ErrRemoteImage
	case b.Type == "image":
		return wire.ImageFromBase64(source.MediaType, source.Data.Text)
	case b.Type == "document" && source.Type == "text":
		return []plugin.Part{{Text: source.Data.Text}}, nil
	case b.Type == "thinking" || b.Type == "redacted_thinking":
		return []plugin.Part{{Thinking: wire.Unseal(b.reasoning(API))}}, nil
	case b.Type == "tool_use":
		return []plugin.Part{{Call: &plugin.ToolCall{ID: b.ID, Name: b.Name, Args: b.Input}}}, nil
	case b.Type == "tool_result":
		parts, err := b.Content.Parts(d.resultParts)
		return []plugin.Part{{Result: &plugin.ToolResult{CallID: b.ToolUseID, Parts: parts, IsError: b.IsError}}}, err
	case b.Type == "tool_addition" || b.Type == "tool_removal":
		changed := wire.ValueOf(b.Tool)
		if changed.Definition != nil {
			return nil, d.addTool(changed.Definition)
		}
		d.removed[changed.Name] = b.Type == "tool_removal"
	case b.Type == "server_tool_use" || strings.HasSuffix(b.Type, "_tool_result"):
		d.Ignore("content." + b.Type)
	default:
		return nil, fmt.Errorf("pinch cannot pass on a block of type %.40q; send its content as text or images", b.Type)
	}
	return nil, nil
}

// resultParts tells the model of what it cannot be shown. A refusal would end
// the conversation for good, since the caller resends the result every time.
func (d *decoder) resultParts(b *block) ([]plugin.Part, error) {
	switch {
	case b.Type == "text" || b.Type == "image" || b.Type == "document" && wire.ValueOf(b.Source).Type == "text":
		return d.parts(b)
	case b.Type == "tool_reference":
		return []plugin.Part{{Text: "The tool " + b.ToolName + " is now available."}}, nil
	default:
		return d.LeaveOut(b.Type), nil
	}
}

func (d *decoder) setChoice(choice toolChoice) error {
	switch choice.Type {
	case "", "auto":
	case "none":
		d.ToolChoice.None = true
	case "any", "tool":
		d.ToolChoice = plugin.ToolChoice{Required: true, Name: choice.Name}
	default:
		return fmt.Errorf("unknown tool_choice type %.40q; use auto, any, tool or none", choice.Type)
	}
	return nil
}

func (d *decoder) setThinking(thinking thinkingConfig) error {
	level, err := wire.LevelOfEffort(d.effort)
	switch thinking.Type {
	case "":
		d.Thinking = level
	case "disabled", "between_tools":
		d.Thinking = plugin.ThinkOff
	case "adaptive":
		d.Thinking = cmp.Or(level, plugin.ThinkAdaptive)
	case "enabled":
		d.Thinking, d.ThinkingBudget = cmp.Or(level, wire.LevelOfBudget(thinking.BudgetTokens)), max(0, thinking.BudgetTokens)
	default:
		return fmt.Errorf("unknown thinking type %.40q; use enabled, adaptive or disabled", thinking.Type)
	}
	return err
}
