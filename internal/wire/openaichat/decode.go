package openaichat

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/plugin"
)

// Decode reads a caller's request. An error says what is wrong with it.
func Decode(body []byte) (*wire.Exchange, error) {
	var r request
	if err := wire.DecodeBody(body, &r); err != nil {
		return nil, err
	}
	switch {
	case r.N > 1:
		return nil, errors.New("pinch gives one choice; leave out n, and send the request again for another")
	case len(r.Functions) > 0:
		return nil, errors.New("pinch does not take the deprecated functions; send them as tools")
	case r.Audio != nil:
		return nil, errors.New("pinch cannot answer with audio; leave out audio")
	}
	x := &wire.Exchange{Stream: r.Stream, User: r.User}
	x.Model = r.Model
	if err := errors.Join(decodeParams(x, &r), decodeTools(x, &r)); err != nil {
		return nil, err
	}
	for i := range r.Messages {
		if err := decodeMessage(x, &r.Messages[i]); err != nil {
			return nil, fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	x.CacheAll(r.CacheControl)
	withUsage := r.StreamOptions.IncludeUsage
	x.Respond = func(events *wire.Events) wire.Responder {
		return &responder{id: wire.NewID("chatcmpl-"), created: time.Now().Unix(), events: events, withUsage: withUsage}
	}
	return x, x.Check()
}

func decodeParams(x *wire.Exchange, r *request) error {
	x.Params = r.params()
	if r.Stop.Text != "" {
		x.Stop = []string{r.Stop.Text}
	}
	if r.Logprobs {
		x.Ignore("logprobs")
	}
	if len(r.LogitBias) > 0 {
		x.Ignore("logit_bias")
	}
	if r.Verbosity != "" {
		x.Ignore("verbosity")
	}
	format := r.ResponseFormat.JSONSchema
	format.Type = r.ResponseFormat.Type
	var formatErr, choiceErr, effortErr error
	x.Format, formatErr = format.Decode()
	x.ToolChoice, _, choiceErr = openai.DecodeChoice(r.ToolChoice)
	x.Thinking, effortErr = wire.LevelOfEffort(cmp.Or(r.ReasoningEffort, r.Reasoning.Effort))
	if x.ThinkingBudget > 0 {
		x.Thinking = cmp.Or(x.Thinking, wire.LevelOfBudget(x.ThinkingBudget))
	}
	return errors.Join(formatErr, choiceErr, effortErr)
}

func decodeTools(x *wire.Exchange, r *request) error {
	if r.WebSearchOptions != nil {
		x.IgnoreTool("web_search")
	}
	for i, t := range r.Tools {
		if t.Type != "" && t.Type != "function" {
			return fmt.Errorf("tools.%d: pinch takes only functions here, not %.40q; custom tools work on /v1/responses", i, t.Type)
		}
		f := t.Function
		if err := x.Offer(plugin.ToolSpec{Name: f.Name, Description: f.Description, Schema: f.Parameters, Strict: f.Strict}); err != nil {
			return fmt.Errorf("tools.%d: %w", i, err)
		}
	}
	return nil
}

func decodeMessage(x *wire.Exchange, m *message) error {
	parts, err := wire.ValueOf(m.Content).Parts(decodePart)
	if err != nil {
		return err
	}
	switch m.Role {
	case "system", "developer":
		return x.Instruct(parts)
	case "user":
		x.Say(plugin.User, parts...)
	case "tool":
		x.Say(plugin.User, plugin.Part{Result: &plugin.ToolResult{CallID: m.ToolCallID, Parts: parts}})
	case "assistant":
		for _, d := range m.ReasoningDetails {
			if thinking := wire.Unseal(plugin.Thinking{Signature: d.Data}); thinking.Issuer != "" {
				x.Say(plugin.Assistant, plugin.Part{Thinking: thinking})
			}
		}
		if len(parts) == 0 && m.Refusal != "" {
			parts = []plugin.Part{{Text: m.Refusal}}
		}
		for _, c := range m.ToolCalls {
			parts = append(parts, plugin.Part{Call: &plugin.ToolCall{
				ID: c.ID, Name: c.Function.Name, Args: wire.PastArgs(string(c.Function.Arguments)), Signature: c.Extra.Google.Signature,
			}})
		}
		x.Say(plugin.Assistant, parts...)
	default:
		return fmt.Errorf("unknown role %.40q; use system, developer, user, assistant or tool", m.Role)
	}
	return nil
}

func decodePart(p *part) ([]plugin.Part, error) {
	switch p.Type {
	case "text", "refusal":
		if text := p.Text + p.Refusal; text != "" {
			return []plugin.Part{{Text: text, Cache: p.CacheControl.Marker()}}, nil
		}
		return nil, nil
	case "image_url":
		return wire.ImageFromURL(p.ImageURL.URL.Text)
	default:
		return nil, fmt.Errorf("pinch cannot pass on content of type %.40q; send it as text or images", p.Type)
	}
}
