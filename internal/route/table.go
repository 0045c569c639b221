// Package route finds who may answer a turn: it resolves model names to
// backends, and knows each candidate's credentials and cooldown.
package route

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/transform"
	"example.com/pinch/plugin"
)

// A Table is a config joined with the plugins. It never changes.
type Table struct {
	Config *config.Config
	// backends is keyed by the provider part of a ref.
	backends map[string]*Backend
	// secrets are gathered when there is first something to redact.
	secrets func() []string
}

// A Kind says which runner serves a backend.
type Kind string

// The kinds of backend.
const (
	CLI Kind = "cli"
	API Kind = "api"
)

// A Backend is a CLI or an API provider.
type Backend struct {
	ID   string
	Kind Kind
	Can  Abilities
	// CLI and StateDir are set for a CLI, and Call for an API.
	CLI      *clirun.Backend
	StateDir string
	Call     plugin.API
	// Settings are those under models.providers, with the plugin's URL filled in. A
	// CLI may have them too, for its context window and first-byte timeout.
	Settings config.Provider
	// DefaultModel is a CLI's for a bare backend id, or the one that a provider suggests.
	DefaultModel string
	// KeyVariables may hold its vendor's key.
	KeyVariables []string
	// Input and Output are its text transforms.
	Input, Output *transform.Rules

	// hidden lists the variables that a CLI does not inherit.
	hidden []string
	// needsKey says that the URL is the vendor's own, which never works without a key.
	needsKey      bool
	contextWindow func(model string) int
	// unusable is why the config does not let it be tried.
	unusable error
}

// Abilities say what a backend can do, so that the chain need not know what kind it is.
type Abilities struct {
	// TakeTools says that it can be offered pinch's tools and the caller's.
	TakeTools bool
	// TakeThinking says that it can be given a thinking level.
	TakeThinking bool
	// TakeParams says that it is sent the caller's sampling settings, output format
	// and tool choice, and holds its model to them.
	TakeParams bool
	// ContinueAssistant says that it goes on from the very end of an assistant's message.
	// Any other backend is asked to in words.
	ContinueAssistant bool
	// FailCheaply says that a try costs one request, and no process. It is then tried
	// again after a blip, and soon after an outage.
	FailCheaply bool
	// LoadSkills says that it tells its model of the skills itself.
	LoadSkills bool
	// Compact says that it bounds its own history.
	Compact bool
	// RemoveSessions says that the sessions which it keeps can be erased.
	RemoveSessions bool
}

// NewTable checks a config against the plugins. Its error is a [*config.Error].
func NewTable(cfg *config.Config, registry *Registry) (*Table, error) {
	t := &Table{Config: cfg, backends: map[string]*Backend{}, secrets: sync.OnceValue(cfg.SecretValues)}
	for _, id := range sortedKeys(registry.backends, cfg.CLIBackends) {
		backend, err := newCLIBackend(id, cfg, registry)
		if err != nil {
			key, problem, _ := strings.Cut(err.Error(), ": ")
			return nil, cfg.Errorf(backendKey(id, key), "%s", problem)
		}
		t.backends[id] = backend
	}
	for _, id := range sortedKeys(registry.providers, cfg.Providers) {
		if t.backends[id] == nil {
			t.backends[id] = newAPIBackend(id, cfg, registry)
		}
	}
	for _, backend := range t.backends {
		if err := backend.compileTransforms(registry.transforms); err != nil {
			return nil, cfg.Errorf(backendKey(backend.ID, "textTransforms"), "%v", err)
		}
	}
	return t, nil
}

func backendKey(id, key string) []string {
	return append([]string{"agents", "defaults", "cliBackends", id}, strings.Split(key, ".")...)
}

func sortedKeys[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func newCLIBackend(id string, cfg *config.Config, registry *Registry) (*Backend, error) {
	override := cfg.CLIBackends[id]
	spec, registered := registry.backends[id]
	if !registered {
		spec = registry.ProtocolBackend(override.LiveSession)
	}
	spec.ID = id
	if override.Unusable != nil {
		override.Command = cmp.Or(override.Command, spec.Defaults.Command, id)
	}
	cli, err := clirun.NewBackend(spec, override.CLIConfig, &registry.Formats)
	if err != nil {
		return nil, err
	}
	b := &Backend{
		ID: id, Kind: CLI, CLI: cli, Settings: cfg.Providers[id], DefaultModel: spec.DefaultModel,
		// The id comes from the config, and must not name another folder.
		StateDir: filepath.Join(cfg.StateDir, "backends", filepath.Base(filepath.Join("/", id))),
		Can: Abilities{
			TakeTools: *cli.Config.BundleMCP, TakeThinking: spec.MapThinking != nil || spec.AppliesThinking,
			LoadSkills: spec.LoadsSkills, Compact: *cli.Config.OwnsNativeCompaction, RemoveSessions: spec.RemoveSessions != nil,
		},
		KeyVariables: registry.providers[spec.Provider].KeyVariables, contextWindow: spec.ContextWindow, unusable: override.Unusable,
	}
	b.hidden = append(gatewayTokenVariables(), cfg.SecretVariables...)
	for _, provider := range registry.providers {
		b.hidden = append(b.hidden, provider.KeyVariables...)
	}
	b.hidden = slices.DeleteFunc(b.hidden, func(name string) bool { return slices.Contains(b.KeyVariables, name) })
	return b, nil
}

// newAPIBackend leaves a provider that pinch cannot speak to unusable, and the
// config valid, since an OpenClaw file may list many that its owner never calls.
func newAPIBackend(id string, cfg *config.Config, registry *Registry) *Backend {
	stock, settings := registry.providers[id], cfg.Providers[id]
	b := &Backend{
		ID: id, Kind: API, Can: Abilities{TakeTools: true, TakeThinking: true, TakeParams: true, ContinueAssistant: true, FailCheaply: true},
		DefaultModel: stock.SuggestedModel, KeyVariables: stock.KeyVariables, contextWindow: stock.ContextWindow,
		needsKey: settings.BaseURL == "" && len(stock.KeyVariables) > 0,
	}
	settings.BaseURL = cmp.Or(settings.BaseURL, stock.BaseURL)
	settings.API = cmp.Or(settings.API, stock.API)
	b.Settings, b.Call = settings, registry.apis[settings.API]
	switch {
	case settings.Unusable != nil:
		b.unusable = settings.Unusable
	case b.Call == nil:
		b.unusable = fmt.Errorf("models.providers.%s.api is %q; set it to one of %s",
			id, settings.API, strings.Join(slices.Sorted(maps.Keys(registry.apis)), ", "))
	case settings.BaseURL == "":
		b.unusable = fmt.Errorf("models.providers.%s.baseUrl is missing", id)
	}
	return b
}

func (b *Backend) compileTransforms(shared plugin.TextTransforms) (err error) {
	var own plugin.TextTransforms
	if b.Kind == CLI {
		own = b.CLI.Config.TextTransforms
	}
	if b.Input, err = transform.Compile(slices.Concat(shared.Input, own.Input)); err != nil {
		return err
	}
	b.Output, err = transform.Compile(slices.Concat(shared.Output, own.Output))
	return err
}

// Backend returns a backend by its id, or nil.
func (t *Table) Backend(id string) *Backend { return t.backends[id] }

// Backends returns every backend, in the order of their ids.
func (t *Table) Backends() []*Backend {
	return slices.SortedFunc(maps.Values(t.backends), func(a, b *Backend) int { return strings.Compare(a.ID, b.ID) })
}

// CLIs returns the CLI backends: those that pinch may pick unasked, the most
// preferred first, and then the others.
func (t *Table) CLIs() []*Backend {
	clis := slices.DeleteFunc(t.Backends(), func(b *Backend) bool { return b.Kind != CLI })
	const last = 1 << 30
	slices.SortStableFunc(clis, func(a, b *Backend) int { return cmp.Or(a.CLI.Preference, last) - cmp.Or(b.CLI.Preference, last) })
	return clis
}

// CLIEnv returns the environment that a CLI starts from under an auth profile,
// but for the profile's apiKey.
func (t *Table) CLIEnv(b *Backend, profile string) plugin.Env {
	env := b.CLI.Env(t.Config.Env, b.hidden)
	maps.Copy(env, t.Config.Auth.Profiles[profile].Env)
	return env
}

// Agent returns an agent by its id, or the default one for "".
func (t *Table) Agent(id string) (config.Agent, error) {
	agent, found := t.Config.Agent(id)
	if found {
		return agent, nil
	}
	var ids []string
	for _, known := range t.Config.Agents {
		ids = append(ids, known.ID)
	}
	return agent, request.NotFound("there is no agent %q; use one of %s", id, strings.Join(ids, ", "))
}
