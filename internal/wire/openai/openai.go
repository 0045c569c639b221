// Package openai holds what OpenAI's two protocols, Chat Completions and
// Responses, have in common: models, errors, tool choices and output formats.
package openai

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/httpapi"
	"example.com/pinch/plugin"
)

// A Model says what one of OpenAI's models accepts. Each rejects, with a 400,
// settings that another takes.
type Model struct {
	// Own is false for another vendor's model behind the same protocol.
	Own bool
	// Reasons is set for an own model that takes an effort.
	Reasons bool

	name    string
	version int
}

// ModelOf reads a model's name.
func ModelOf(name string) Model {
	model := Model{name: strings.ToLower(name)}
	rest, gpt := strings.CutPrefix(strings.TrimPrefix(model.name, "ft:"), "gpt-")
	switch {
	case gpt && rest != "" && rest[0] >= '3' && rest[0] <= '9':
		model.Own, model.version = true, wire.Version(rest)
		model.Reasons = model.version >= 50 && !strings.Contains(rest, "-chat")
	case len(rest) > 1 && rest[0] == 'o' && rest[1] >= '1' && rest[1] <= '9':
		model.Own, model.Reasons = true, true
	}
	return model
}

// Effort returns the nearest effort that the model takes, or "" for its default.
func (m Model) Effort(level plugin.ThinkingLevel) string {
	switch {
	case level == "" || level == plugin.ThinkAdaptive || m.Own && !m.Reasons:
		return ""
	case level == plugin.ThinkOff && !m.Own:
		return ""
	case level == plugin.ThinkOff || level == plugin.ThinkMinimal || level == plugin.ThinkLow:
		return m.lowEffort(level)
	case level == plugin.ThinkMedium && (!m.isPro() || m.version != 50):
		return "medium"
	case level == plugin.ThinkMax && m.version >= 56:
		return "max"
	case level != plugin.ThinkHigh && m.version >= 52:
		return "xhigh"
	default:
		return "high"
	}
}

func (m Model) isPro() bool { return m.Own && strings.Contains(m.name, "-pro") }

func (m Model) lowEffort(level plugin.ThinkingLevel) string {
	switch {
	case m.isPro():
		return ""
	case level == plugin.ThinkLow || strings.Contains(m.name, "codex"):
		return "low"
	case m.version == 50:
		return "minimal"
	case level == plugin.ThinkOff && m.version > 50 && m.version < 60:
		return "none"
	default:
		return "low"
	}
}

// TakesSampling reports whether temperature and its kin go with an effort.
func (m Model) TakesSampling(effort string) bool {
	defaultsToNone := m.version > 50 && m.version < 55 && m.lowEffort(plugin.ThinkOff) == "none"
	return !m.Reasons || effort == "none" || effort == "" && defaultsToNone
}

// A Format is the schema of an answer.
type Format struct {
	Type   string         `json:"type,omitzero"`
	Name   string         `json:"name,omitzero"`
	Schema jsontext.Value `json:"schema,omitzero"`
	Strict bool           `json:"strict,omitzero"`
}

// FormatOf returns the wire form of a format, which may be nil.
func FormatOf(format *plugin.OutputFormat) Format {
	switch {
	case format == nil:
		return Format{}
	case len(format.Schema) == 0:
		return Format{Type: "json_object"}
	default:
		return Format{Type: "json_schema", Name: cmp.Or(format.Name, "answer"), Schema: format.Schema, Strict: format.Strict}
	}
}

// Decode returns what a caller's format asks for: nil for text.
func (f Format) Decode() (*plugin.OutputFormat, error) {
	switch f.Type {
	case "", "text":
		return nil, nil
	case "json_object":
		return &plugin.OutputFormat{}, nil
	case "json_schema":
		if f.Schema.Kind() != '{' {
			return nil, errors.New("a json_schema format needs a schema")
		}
		return &plugin.OutputFormat{Name: f.Name, Schema: f.Schema, Strict: f.Strict}, nil
	default:
		return nil, fmt.Errorf("unknown output format %.40q; use text, json_object or json_schema", f.Type)
	}
}

// A NamedTool is the object form of tool_choice. Chat Completions puts the
// name under function; Responses beside the type.
type NamedTool struct {
	Type      string `json:"type"`
	Name      string `json:"name,omitzero"`
	Namespace string `json:"namespace,omitzero"`
	Function  struct {
		Name string `json:"name"`
	} `json:"function,omitzero"`
}

// ChoiceMode returns the string form of a choice that names no tool, or nil.
func ChoiceMode(choice plugin.ToolChoice) any {
	switch {
	case choice.None:
		return "none"
	case choice.Required:
		return "required"
	default:
		return nil
	}
}

// DecodeChoice reads a caller's tool_choice, a string or a [NamedTool].
func DecodeChoice(value any) (choice plugin.ToolChoice, namespace string, err error) {
	var named NamedTool
	if data, err := plugin.EncodeJSON(value); err == nil && plugin.DecodeJSON(data, &named) == nil {
		if name := cmp.Or(named.Name, named.Function.Name); name != "" && named.Type != "mcp" {
			return plugin.ToolChoice{Required: true, Name: name}, named.Namespace, nil
		}
	}
	switch value {
	case nil, "auto":
	case "none":
		choice.None = true
	case "required":
		choice.Required = true
	default:
		err = errors.New(`tool_choice must be "auto", "none" or "required", or name one of the request's own tools`)
	}
	return choice, "", err
}

// InputDetails splits the count of input tokens, which includes both.
type InputDetails struct {
	Cached     int `json:"cached_tokens"`
	CacheWrite int `json:"cache_write_tokens"`
}

// Usage returns our counts.
func (d InputDetails) Usage(input, output int) plugin.Usage {
	return plugin.Usage{Input: max(0, input-d.Cached-d.CacheWrite), Output: output, CacheRead: d.Cached, CacheWrite: d.CacheWrite}
}

// Refine classifies a failure by OpenAI's codes.
func Refine(failure *plugin.Failure, problem httpapi.Problem) {
	if isRefusal(problem) {
		failure.Reason = plugin.Refused
		return
	}
	for _, code := range []string{problem.Code, problem.Type} {
		switch code {
		case "insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "credit_balance_exhausted":
			failure.Reason = plugin.Billing
		case "context_length_exceeded", "exceed_context_size_error":
			failure.Reason = plugin.ContextOverflow
		case "model_not_found":
			failure.Reason = plugin.ModelNotFound
		case "invalid_api_key", "account_deactivated":
			failure.Reason = plugin.Auth
		case "rate_limit_exceeded", "rate_limit_error":
			failure.Reason = plugin.RateLimit
		case "server_is_overloaded", "slow_down", "overloaded_error":
			failure.Reason = plugin.Overloaded
		case "invalid_prompt", "invalid_request_error":
			if failure.Reason == plugin.Unknown {
				failure.Reason = plugin.Format
			}
		default:
			continue
		}
		return
	}
}

func isRefusal(problem httpapi.Problem) bool {
	switch problem.Code {
	case "content_policy_violation", "content_filter", "moderation_blocked", "cyber_policy", "bio_policy":
		return true
	case "invalid_prompt":
		// The Responses API has this code for a malformed request too.
		words := strings.ToLower(problem.Message)
		return strings.Contains(words, "policy") || strings.Contains(words, "safety") || strings.Contains(words, "flagged")
	default:
		// OpenRouter's moderation answers 403, which would pass for a bad key.
		return bytes.Contains(problem.Body, []byte(`"flagged_input"`))
	}
}

// A Problem is the inner object of an error.
type Problem struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
}

// ProblemOf gives an error the type and code that OpenAI's clients act on.
func ProblemOf(e wire.Error) Problem {
	problem := Problem{Message: e.Message, Type: "invalid_request_error", Code: "invalid_request"}
	switch {
	case e.Reason == plugin.ContextOverflow:
		problem.Code = "context_length_exceeded"
	case e.Reason == plugin.Refused:
		problem.Code = "content_policy_violation"
	case e.Reason == plugin.ModelNotFound:
		problem.Code = "model_not_found"
	case e.Status == http.StatusUnauthorized:
		problem.Code = "invalid_api_key"
	case e.Status == http.StatusPaymentRequired:
		problem.Type, problem.Code = "insufficient_quota", "insufficient_quota"
	case e.Status == http.StatusTooManyRequests:
		problem.Type, problem.Code = "rate_limit_error", "rate_limit_exceeded"
	case e.Status >= 500:
		problem.Type, problem.Code = "server_error", "server_error"
	case e.Status != http.StatusBadRequest:
		problem.Code = strings.ToLower(strings.ReplaceAll(http.StatusText(e.Status), " ", "_"))
	}
	return problem
}

// ErrorBody returns the body of an error response.
func ErrorBody(e wire.Error) any { return map[string]Problem{"error": ProblemOf(e)} }
