package plugin

import (
	"context"
	"encoding/json/jsontext"
	"net/http"
)

// An API speaks one vendor protocol over HTTP. It makes one request and never
// retries. It emits TextDelta, ThinkingDelta, ThinkingEnd and ToolCalled from
// the calling goroutine, and returns a [*Failure] for whatever went wrong,
// including a stream that ends early. It must not change the request, and emits
// Ignored for the settings that it leaves out.
type API func(ctx context.Context, endpoint Endpoint, request *Request, emit func(Event)) (Reply, error)

// A Provider is an API service that works with no config.
type Provider struct {
	ID      string
	API     string
	BaseURL string
	// KeyVariables are the environment variables that may hold its key, in
	// order. They are kept from the CLIs of other providers.
	KeyVariables []string
	// SuggestedModel is what `pinch init` proposes. Without it, init proposes none.
	SuggestedModel string
	// ContextWindow returns a model's window in tokens, or zero. Optional.
	ContextWindow func(model string) int
}

// An Endpoint is where and as whom an [API] sends its request.
type Endpoint struct {
	Client  *http.Client
	BaseURL string
	// Key may be empty, for a local server.
	Key string
	// Bearer asks for the key in the Authorization header, whatever the
	// protocol's own habit.
	Bearer  bool
	Headers map[string]string
}

// A Request is one call to a model.
type Request struct {
	Model string
	// System holds text parts.
	System []Part
	// Messages may repeat a role, and may hold reasoning and tool calls that
	// came from another API.
	Messages []Message
	Tools    []ToolSpec
	Thinking ThinkingLevel
	// Cache asks for prompt caching where the API wants markers for it and the
	// caller has set none.
	Cache bool
	Params
}

// Params are a caller's optional settings. The zero value sets none.
type Params struct {
	MaxTokens        int
	Temperature      *float64
	TopP             *float64
	TopK             *int
	Seed             *int64
	FrequencyPenalty *float64
	PresencePenalty  *float64
	Stop             []string
	// ThinkingBudget is an exact number of reasoning tokens, for an API that
	// takes one. The thinking level is set to the nearest too.
	ThinkingBudget int
	ToolChoice     ToolChoice
	// SerialTools forbids parallel tool calls.
	SerialTools bool
	Format      *OutputFormat
}

// Beyond names, in order, the sampling settings and limits of p that sent lacks
// or has with another value. A penalty of zero asks for nothing.
func (p Params) Beyond(sent Params) (names []string) {
	note := func(name string, lost bool) {
		if lost {
			names = append(names, name)
		}
	}
	note("frequency_penalty", differs(p.FrequencyPenalty, sent.FrequencyPenalty) && *p.FrequencyPenalty != 0)
	note("max_tokens", p.MaxTokens > 0 && sent.MaxTokens == 0)
	note("parallel_tool_calls", p.SerialTools && !sent.SerialTools)
	note("presence_penalty", differs(p.PresencePenalty, sent.PresencePenalty) && *p.PresencePenalty != 0)
	note("seed", differs(p.Seed, sent.Seed))
	note("temperature", differs(p.Temperature, sent.Temperature))
	note("top_k", differs(p.TopK, sent.TopK))
	note("top_p", differs(p.TopP, sent.TopP))
	return names
}

func differs[T comparable](asked, sent *T) bool {
	return asked != nil && (sent == nil || *asked != *sent)
}

// A ToolChoice says whether the model must call a tool. The zero value leaves
// it to the model.
type ToolChoice struct {
	None     bool
	Required bool
	// Name is the one tool to call. It implies Required.
	Name string
}

// An OutputFormat asks for a JSON answer.
type OutputFormat struct {
	Name string
	// Schema is a JSON Schema; empty means any JSON object.
	Schema jsontext.Value
	Strict bool
}
