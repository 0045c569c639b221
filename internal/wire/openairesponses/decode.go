package openairesponses

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

const resendHint = "set store to false and send the whole conversation in input"

type decoder struct {
	wire.Exchange
	origins map[string]origin
}

// Decode reads a caller's request. An error says what is wrong with it.
func Decode(body []byte) (*wire.Exchange, error) {
	var r request
	if err := wire.DecodeBody(body, &r); err != nil {
		return nil, err
	}
	switch {
	case r.PreviousResponseID != "" || r.Conversation != nil:
		return nil, errors.New("pinch stores no responses, so previous_response_id and conversation cannot work; " +
			resendHint + ", or name a session in the x-pinch-session header")
	case r.Prompt != nil:
		return nil, errors.New("pinch has no stored prompts; send the text as instructions")
	case r.Background:
		return nil, errors.New("pinch runs no responses in the background; leave out background, and stream")
	}
	d := &decoder{origins: map[string]origin{}}
	d.Model, d.Stream, d.User = r.Model, r.Stream, r.User
	if err := errors.Join(d.setParams(&r), d.addTools(r.Tools, ""), d.Instruct([]plugin.Part{{Text: r.Instructions}})); err != nil {
		return nil, err
	}
	if r.Input.Text != "" {
		d.Say(plugin.User, plugin.Part{Text: r.Input.Text})
	}
	for i := range r.Input.List {
		if err := d.addItem(&r.Input.List[i]); err != nil {
			return nil, fmt.Errorf("input.%d: %w", i, err)
		}
	}
	base := response{
		ID: wire.NewID("resp_"), Object: "response", CreatedAt: time.Now().Unix(),
		Temperature: r.Temperature, TopP: r.TopP, ParallelToolCalls: !d.SerialTools, ToolChoice: r.ToolChoice,
	}
	if base.ToolChoice == nil {
		base.ToolChoice = "auto"
	}
	d.Respond = func(events *wire.Events) wire.Responder {
		return &responder{response: base, events: events, origins: d.origins}
	}
	return &d.Exchange, d.Check()
}

func (d *decoder) setParams(r *request) error {
	d.Params = r.params()
	if r.TopLogprobs > 0 || slices.Contains(r.Include, "message.output_text.logprobs") {
		d.Ignore("logprobs")
	}
	if r.Text.Verbosity != "" {
		d.Ignore("verbosity")
	}
	choice, namespace, choiceErr := openai.DecodeChoice(r.ToolChoice)
	choice.Name = flatName(namespace, choice.Name)
	format, formatErr := r.Text.Format.Decode()
	level, effortErr := wire.LevelOfEffort(r.Reasoning.Effort)
	d.ToolChoice, d.Format, d.Thinking = choice, format, level
	return errors.Join(choiceErr, formatErr, effortErr)
}

func (d *decoder) addItem(i *item) error {
	switch i.Type {
	case "", "message":
		return d.addMessage(i)
	case "reasoning":
		d.Say(plugin.Assistant, plugin.Part{Thinking: wire.Unseal(i.reasoning(API))})
	case "function_call", "custom_tool_call", "tool_search_call":
		d.Say(plugin.Assistant, plugin.Part{Call: callOf(i)})
	case "function_call_output", "custom_tool_call_output":
		parts, err := wire.ValueOf(i.Output).Parts(d.outputParts)
		d.Say(plugin.User, plugin.Part{Result: &plugin.ToolResult{CallID: i.CallID, Parts: parts}})
		return err
	case "tool_search_output":
		text := "No tool matched."
		if names := toolNames(i.Tools, ""); len(names) > 0 {
			text = "These tools are now available: " + strings.Join(names, ", ")
		}
		d.Say(plugin.User, plugin.Part{Result: &plugin.ToolResult{CallID: i.CallID, Parts: []plugin.Part{{Text: text}}}})
		return d.addTools(i.Tools, "")
	case "additional_tools":
		return d.addTools(i.Tools, "")
	case "web_search_call", "file_search_call":
		d.Ignore("input." + i.Type)
	case "item_reference":
		return errors.New("pinch stores no items to refer to; " + resendHint)
	default:
		return fmt.Errorf("pinch cannot pass on an item of type %.40q; send its content as a message", i.Type)
	}
	return nil
}

func (d *decoder) addMessage(i *item) error {
	parts, err := i.Content.Parts(decodePart)
	switch {
	case err != nil:
		return err
	case i.Role == "system" || i.Role == "developer":
		return d.Instruct(parts)
	case i.Role == "user" || i.Role == "assistant":
		d.Say(plugin.Role(i.Role), parts...)
		return nil
	case i.Role == "" && i.ID != "":
		return d.addItem(&item{Type: "item_reference"})
	default:
		return fmt.Errorf("unknown role %.40q; use system, developer, user or assistant", i.Role)
	}
}

func decodePart(p *part) ([]plugin.Part, error) {
	switch p.Type {
	case "input_text", "output_text", "text", "refusal":
		if text := wire.ValueOf(p.Text) + p.Refusal; text != "" {
			return []plugin.Part{{Text: text}}, nil
		}
		return nil, nil
	case "input_image":
		return wire.ImageFromURL(p.ImageURL.Text)
	default:
		return nil, fmt.Errorf("pinch cannot pass on content of type %.40q; send it as text or images", p.Type)
	}
}

func (d *decoder) outputParts(p *part) ([]plugin.Part, error) {
	if p.Type == "input_file" || p.Type == "input_audio" {
		return d.LeaveOut(p.Type), nil
	}
	return decodePart(p)
}
