package pinch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/config"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/memory"
	"example.com/pinch/internal/transform"
	"example.com/pinch/plugin"
)

// A registry holds what the plugins offer.
type registry struct {
	backends map[string]plugin.CLIBackend
	clirun.Formats
	apis       map[string]plugin.API
	providers  map[string]plugin.Provider
	tools      map[string]plugin.Tool
	transforms plugin.TextTransforms
	errs       []error
}

func newRegistry(plugins []plugin.Plugin) (*registry, error) {
	r := &registry{}
	for _, tool := range memory.Tools() {
		r.RegisterTool(tool)
	}
	for _, register := range plugins {
		register(r)
	}
	return r, errors.Join(append(r.errs, r.Formats.Err())...)
}

func add[T any](r *registry, into *map[string]T, kind, name string, value T) {
	if _, taken := (*into)[name]; taken || name == "" {
		r.errs = append(r.errs, fmt.Errorf("plugins: the %s %q needs a name of its own", kind, name))
	}
	if *into == nil {
		*into = map[string]T{}
	}
	(*into)[name] = value
}

func (r *registry) RegisterCLIBackend(b plugin.CLIBackend) {
	add(r, &r.backends, "CLI backend", b.ID, b)
}
func (r *registry) RegisterProvider(p plugin.Provider)    { add(r, &r.providers, "provider", p.ID, p) }
func (r *registry) RegisterTool(t plugin.Tool)            { add(r, &r.tools, "tool", t.Name, t) }
func (r *registry) RegisterAPI(name string, a plugin.API) { add(r, &r.apis, "API", name, a) }

func (r *registry) RegisterTextTransforms(t plugin.TextTransforms) {
	r.transforms.Input = append(r.transforms.Input, t.Input...)
	r.transforms.Output = append(r.transforms.Output, t.Output...)
}

// A setup is a config joined with the plugins. It never changes.
type setup struct {
	cfg *config.Config
	// backends is keyed by the provider part of a ref.
	backends map[string]*backend
	// secrets are gathered when there is first something to redact.
	secrets func() []string
}

// A backend is a CLI or an API provider.
type backend struct {
	id string
	// cli is nil for an API provider.
	cli *clirun.Backend
	// hidden lists the variables that a CLI does not inherit.
	hidden []string

	api plugin.API
	// settings are the user's, with the plugin's URL filled in. A CLI may have
	// them too, for its context window and first-byte timeout.
	settings config.Provider
	// stockURL says that the URL is the plugin's, where a key is always needed.
	stockURL bool

	keyVariables  []string
	contextWindow func(model string) int
	input, output *transform.Rules
	unusable      error
}

func newSetup(cfg *config.Config, r *registry) (*setup, error) {
	s := &setup{cfg: cfg, backends: map[string]*backend{}, secrets: sync.OnceValue(cfg.SecretValues)}
	for _, id := range sortedKeys(r.backends, cfg.CLIBackends) {
		b, err := newCLIBackend(id, cfg, r)
		if err != nil {
			key, problem, _ := strings.Cut(err.Error(), ": ")
			return nil, cfg.Errorf(append([]string{"agents", "defaults", "cliBackends", id}, strings.Split(key, ".")...), "%s", problem)
		}
		s.backends[id] = b
	}
	for _, id := range sortedKeys(r.providers, cfg.Providers) {
		if s.backends[id] == nil {
			s.backends[id] = newAPIBackend(id, cfg, r)
		}
	}
	for _, b := range s.backends {
		var own plugin.TextTransforms
		if b.cli != nil {
			own = b.cli.Config.TextTransforms
		}
		var inputErr, outputErr error
		b.input, inputErr = transform.Compile(slices.Concat(r.transforms.Input, own.Input))
		b.output, outputErr = transform.Compile(slices.Concat(r.transforms.Output, own.Output))
		if err := cmp.Or(inputErr, outputErr); err != nil {
			return nil, cfg.Errorf([]string{"agents", "defaults", "cliBackends", b.id, "textTransforms"}, "%v", err)
		}
	}
	return s, nil
}

func sortedKeys[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func newCLIBackend(id string, cfg *config.Config, r *registry) (*backend, error) {
	spec, override := r.backends[id], cfg.CLIBackends[id]
	spec.ID = id
	if override.Unusable != nil {
		override.Command = cmp.Or(override.Command, spec.Defaults.Command, id)
	}
	cli, err := clirun.NewBackend(spec, override.CLIConfig, &r.Formats)
	if err != nil {
		return nil, err
	}
	b := &backend{
		id: id, cli: cli, settings: cfg.Providers[id], keyVariables: r.providers[spec.Provider].KeyVariables,
		contextWindow: cli.ContextWindow, unusable: override.Unusable,
	}
	b.hidden = append(gatewayTokenVariables(), cfg.SecretVariables...)
	for _, provider := range r.providers {
		b.hidden = append(b.hidden, provider.KeyVariables...)
	}
	b.hidden = slices.DeleteFunc(b.hidden, func(name string) bool { return slices.Contains(b.keyVariables, name) })
	return b, nil
}

// newAPIBackend leaves a provider that pinch cannot speak to unusable, and the
// config valid, since an OpenClaw file may list many that its owner never calls.
func newAPIBackend(id string, cfg *config.Config, r *registry) *backend {
	stock, settings := r.providers[id], cfg.Providers[id]
	b := &backend{id: id, keyVariables: stock.KeyVariables, contextWindow: stock.ContextWindow, stockURL: settings.BaseURL == ""}
	settings.BaseURL = cmp.Or(settings.BaseURL, stock.BaseURL)
	settings.API = cmp.Or(settings.API, stock.API)
	b.settings, b.api, b.unusable = settings, r.apis[settings.API], settings.Unusable
	switch {
	case b.unusable != nil:
	case b.api == nil:
		b.unusable = fmt.Errorf("models.providers.%s.api is %q; set it to one of %s",
			id, settings.API, strings.Join(slices.Sorted(maps.Keys(r.apis)), ", "))
	case settings.BaseURL == "":
		b.unusable = fmt.Errorf("models.providers.%s.baseUrl is missing", id)
	}
	return b
}
