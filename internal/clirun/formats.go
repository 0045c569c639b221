package clirun

import (
	"errors"
	"fmt"

	"example.com/pinch/plugin"
)

// Formats holds what plugins have registered for backends to name. It is the
// part of a [plugin.Registry] that is about talking to a CLI.
type Formats struct {
	dialects    map[string]plugin.Dialect
	protocols   map[string]plugin.LiveProtocol
	mcpModes    map[string]func(*plugin.Launch) error
	conventions []plugin.OutputConvention
	// bases holds, by live protocol, what a backend defined in config starts from.
	bases   map[string]plugin.CLIBackend
	clashes []error
}

// RegisterDialect implements [plugin.Registry].
func (f *Formats) RegisterDialect(name string, dialect plugin.Dialect) {
	addFormat(f, &f.dialects, "dialect", name, dialect)
}

// RegisterOutputConvention implements [plugin.Registry].
func (f *Formats) RegisterOutputConvention(convention plugin.OutputConvention) {
	f.conventions = append(f.conventions, convention)
}

// RegisterLiveProtocol implements [plugin.Registry].
func (f *Formats) RegisterLiveProtocol(name string, protocol plugin.LiveProtocol) {
	addFormat(f, &f.protocols, "live protocol", name, protocol)
}

// RegisterProtocolBackend implements [plugin.Registry].
func (f *Formats) RegisterProtocolBackend(protocol string, base plugin.CLIBackend) {
	addFormat(f, &f.bases, "backend of the live protocol", protocol, base)
}

// ProtocolBackend returns what a backend that is defined only in config starts from.
// It is empty unless the live protocol belongs to one program.
func (f *Formats) ProtocolBackend(protocol string) plugin.CLIBackend {
	base := f.bases[protocol]
	base.Provider, base.Preference = "", 0
	return base
}

// RegisterMCPMode implements [plugin.Registry].
func (f *Formats) RegisterMCPMode(name string, overlay func(*plugin.Launch) error) {
	addFormat(f, &f.mcpModes, "MCP mode", name, overlay)
}

// Err names what was registered twice, or without a name.
func (f *Formats) Err() error { return errors.Join(f.clashes...) }

func addFormat[T any](f *Formats, into *map[string]T, kind, name string, value T) {
	if _, taken := (*into)[name]; taken || name == "" {
		f.clashes = append(f.clashes, fmt.Errorf("plugins: the %s %q needs a name of its own", kind, name))
	}
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[name] = value
}
