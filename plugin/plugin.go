// Package plugin is what a pinch plugin is written against: the message model,
// the event stream, typed failures, and the things that a plugin can register.
//
// Most plugins call [Registry.RegisterCLIBackend] and nothing else. The bundled
// plugins use this package and no other part of the engine.
package plugin

import (
	"context"
	"encoding/json/jsontext"
)

// A Plugin adds backends, formats or tools to an engine. It is called once for
// each engine, and must not start work or touch files.
type Plugin func(Registry)

// A Registry takes what a plugin offers. Registering a name twice makes the
// engine's construction fail with an error that names it.
type Registry interface {
	// RegisterCLIBackend adds the model refs ID and ID/MODEL.
	RegisterCLIBackend(CLIBackend)
	// RegisterDialect adds a value for the jsonlDialect key.
	RegisterDialect(name string, dialect Dialect)
	// RegisterOutputConvention adds fields that are looked for in the JSON of
	// every backend that has no dialect.
	RegisterOutputConvention(OutputConvention)
	// RegisterLiveProtocol adds a value for the liveSession key.
	RegisterLiveProtocol(name string, protocol LiveProtocol)
	// RegisterProtocolBackend is for a live protocol that only one program speaks.
	// A backend that is defined in config with this liveSession gets the defaults
	// and hooks of base, but not its ID, Provider or Preference.
	RegisterProtocolBackend(protocol string, base CLIBackend)
	// RegisterMCPMode adds a value for the bundleMcpMode key. The function
	// edits a launch so that the CLI loads Launch.MCP and no other server.
	RegisterMCPMode(name string, overlay func(*Launch) error)
	// RegisterAPI adds a value for a provider's api key.
	RegisterAPI(name string, api API)
	// RegisterProvider adds the model refs ID/MODEL.
	RegisterProvider(Provider)
	// RegisterTextTransforms adds rewrites that apply to every backend.
	RegisterTextTransforms(TextTransforms)
	// RegisterTool offers a tool to every agent whose filters let it pass.
	RegisterTool(Tool)
}

// TextTransforms rewrite text on its way to and from a model, in order.
type TextTransforms struct {
	// Input rewrites the system and user prompts.
	Input []Transform `json:"input,omitzero"`
	// Output rewrites the reply, and strings in an API provider's tool calls.
	Output []Transform `json:"output,omitzero"`
}

// A Transform replaces text. From is a literal, replaced everywhere, or a
// JavaScript regular expression written as "/pattern/flags", in which case To
// may hold $1, $& and $<name>.
type Transform struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// A Tool runs inside pinch. CLIs reach it over the MCP bridge, and API
// providers through the tool loop.
type Tool struct {
	ToolSpec
	// Run may be called concurrently. An error is shown to the model as a
	// failed call and does not fail the turn.
	Run func(ctx context.Context, grant Grant, args jsontext.Value) ([]Part, error)
}

// A Grant is the scope of the attempt that called a tool. It is set by the
// engine; nothing that a model or a CLI sends can change it.
type Grant struct {
	Agent      string
	SessionKey string
	Account    string
	Channel    string
	Workspace  string
	// Model is the ref of the candidate that made the call.
	Model string
}
