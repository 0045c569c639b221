package route

import (
	"errors"
	"fmt"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/plugin"
)

// A Registry holds what an engine's plugins offer. It implements [plugin.Registry].
type Registry struct {
	clirun.Formats
	// Tools is keyed by name.
	Tools map[string]plugin.Tool

	backends   map[string]plugin.CLIBackend
	apis       map[string]plugin.API
	providers  map[string]plugin.Provider
	transforms plugin.TextTransforms
	clashes    []error
}

// NewRegistry calls each plugin. The built-in APIs serve the names that no plugin takes.
func NewRegistry(plugins []plugin.Plugin, builtIn map[string]plugin.API) (*Registry, error) {
	r := &Registry{
		Tools: map[string]plugin.Tool{}, backends: map[string]plugin.CLIBackend{},
		apis: map[string]plugin.API{}, providers: map[string]plugin.Provider{},
	}
	for _, register := range plugins {
		register(r)
	}
	for name, api := range builtIn {
		if r.apis[name] == nil {
			r.apis[name] = api
		}
	}
	return r, errors.Join(append(r.clashes, r.Err())...)
}

func register[T any](r *Registry, into map[string]T, kind, name string, value T) {
	if _, taken := into[name]; taken || name == "" {
		r.clashes = append(r.clashes, fmt.Errorf("plugins: the %s %q needs a name of its own", kind, name))
	}
	into[name] = value
}

// RegisterCLIBackend implements [plugin.Registry].
func (r *Registry) RegisterCLIBackend(backend plugin.CLIBackend) {
	register(r, r.backends, "CLI backend", backend.ID, backend)
}

// RegisterProvider implements [plugin.Registry].
func (r *Registry) RegisterProvider(provider plugin.Provider) {
	register(r, r.providers, "provider", provider.ID, provider)
}

// RegisterTool implements [plugin.Registry].
func (r *Registry) RegisterTool(tool plugin.Tool) { register(r, r.Tools, "tool", tool.Name, tool) }

// RegisterAPI implements [plugin.Registry].
func (r *Registry) RegisterAPI(name string, api plugin.API) { register(r, r.apis, "API", name, api) }

// RegisterTextTransforms implements [plugin.Registry].
func (r *Registry) RegisterTextTransforms(transforms plugin.TextTransforms) {
	r.transforms.Input = append(r.transforms.Input, transforms.Input...)
	r.transforms.Output = append(r.transforms.Output, transforms.Output...)
}
