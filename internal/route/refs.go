package route

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/spelling"
)

const maxModelBytes = 256

// A Ref is a model's full name. A CLI's may lack the Model, which the CLI then chooses.
type Ref struct{ Provider, Model string }

func (r Ref) String() string {
	if r.Model == "" {
		return r.Provider
	}
	return r.Provider + "/" + r.Model
}

func splitRef(name string) Ref {
	provider, model, _ := strings.Cut(name, "/")
	return Ref{provider, model}
}

// spell turns an alias into its ref, and the provider into its own letter case.
func (t *Table) spell(agent config.Agent, name string) Ref {
	name = strings.TrimSpace(name)
	for _, full := range slices.Sorted(maps.Keys(agent.Models)) {
		if alias := agent.Models[full].Alias; alias != "" && strings.EqualFold(alias, name) {
			name = full
			break
		}
	}
	ref := splitRef(name)
	if t.backends[ref.Provider] == nil {
		for id := range t.backends {
			if strings.EqualFold(id, ref.Provider) {
				ref.Provider = id
			}
		}
	}
	if b := t.backends[ref.Provider]; b != nil && b.Kind == CLI && ref.Model == "" {
		ref.Model = b.DefaultModel
	}
	return ref
}

// Resolve returns the ref that a ref, an alias, a backend id or a unique model
// name stands for. It does not apply the agent's allowlist.
func (t *Table) Resolve(agent config.Agent, name string) (Ref, error) {
	ref := t.spell(agent, name)
	if t.serving(agent, ref) == nil {
		switch matches := t.refsOfModel(agent, name); len(matches) {
		case 0:
			return ref, t.unknownModel(name, ref)
		case 1:
			ref = splitRef(matches[0])
		default:
			return ref, request.NotFound("model %q could be %s; name one in full", name, strings.Join(matches, " or "))
		}
	}
	switch {
	case ref.Model == "" && t.backendOf(agent, ref).Kind == API:
		return ref, request.NotFound("%s needs a model; write %[1]s/<model>", ref.Provider)
	case strings.HasPrefix(ref.Model, "-") || len(ref.Model) > maxModelBytes || strings.ContainsFunc(ref.Model, unicode.IsControl):
		return ref, request.Invalid("%.80q is not a model name", ref.Model)
	}
	return ref, nil
}

// unknownModel explains a name whose provider does not exist.
func (t *Table) unknownModel(name string, ref Ref) error {
	ids := slices.Sorted(maps.Keys(t.backends))
	meant := spelling.Nearest(ref.Provider, ids)
	// People also write a CLI's program in place of its backend's id.
	for _, b := range t.CLIs() {
		if meant == "" && strings.EqualFold(b.CLI.Config.Command, ref.Provider) {
			meant = b.ID
		}
	}
	if meant != "" {
		return request.NotFound("unknown model %q%s", name, spelling.DidYouMean(Ref{meant, ref.Model}.String()))
	}
	return request.NotFound("unknown model %q; write <provider>/<model>, with a provider among %s, or add it to the config",
		name, strings.Join(ids, ", "))
}

// refsOfModel finds a bare model name. One that the chain holds, under any
// number of providers, means the earliest of them.
func (t *Table) refsOfModel(agent config.Agent, name string) (matches []string) {
	for _, member := range append([]string{agent.Primary}, agent.Fallbacks...) {
		if ref := t.spell(agent, member); ref.Model == name && t.serving(agent, ref) != nil {
			return []string{ref.String()}
		}
	}
	for _, known := range t.KnownRefs(agent) {
		if known.Model == name {
			matches = append(matches, known.String())
		}
	}
	return matches
}

// KnownRefs lists the models that the config or an installed CLI's plugin names.
func (t *Table) KnownRefs(agent config.Agent) []Ref {
	var refs []Ref
	for _, name := range slices.AppendSeq(slices.Clone(agent.Allow), maps.Keys(agent.Models)) {
		if ref := t.spell(agent, name); t.serving(agent, ref) != nil && ref.Model != "*" {
			refs = append(refs, ref)
		}
	}
	for id, b := range t.backends {
		for _, model := range b.Settings.Models {
			refs = append(refs, Ref{id, model.ID})
		}
	}
	for _, b := range t.CLIs() {
		if _, configured := t.Config.CLIBackends[b.ID]; configured || b.CLI.Preference > 0 && t.installed(b) {
			refs = append(refs, Ref{b.ID, b.DefaultModel})
			for _, model := range b.CLI.Config.ModelAliases {
				refs = append(refs, Ref{b.ID, model})
			}
		}
	}
	slices.SortFunc(refs, func(a, b Ref) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(refs)
}

func (t *Table) installed(b *Backend) bool {
	_, _, err := proc.Find(b.CLI.Config.Command, t.Config.Env["PATH"])
	return err == nil
}

// Pick resolves a model that a caller chose, which the allowlist or the agent's
// own chain must hold.
func (t *Table) Pick(agent config.Agent, name string) (Ref, error) {
	ref, err := t.Resolve(agent, name)
	if err != nil || t.Allows(agent, ref) {
		return ref, err
	}
	return ref, request.NotFound("%s is not among the models that agent %s may use; add it to agents.defaults.models", ref, agent.ID)
}

// Allows reports whether a caller may pick a model.
func (t *Table) Allows(agent config.Agent, ref Ref) bool {
	covers := func(name string) bool {
		allowed := t.spell(agent, name)
		return allowed == ref || allowed == Ref{ref.Provider, "*"} || name == "*"
	}
	return len(agent.Allow) == 0 || slices.ContainsFunc(slices.Concat(agent.Allow, agent.Fallbacks, []string{agent.Primary}), covers)
}

// Chain returns the refs to try: the chosen model or else the agent's chain, and
// then the extra ones. There is a notice if pinch chose the model itself.
func (t *Table) Chain(agent config.Agent, chosen string, extra []string) (refs []Ref, notice string, err error) {
	add := func(ref Ref) {
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	configured := agent.Fallbacks
	switch {
	case chosen != "":
		configured, extra = nil, append([]string{chosen}, extra...)
	case agent.Primary != "":
		configured = append([]string{agent.Primary}, configured...)
	default:
		first, err := t.firstInstalled()
		if err != nil {
			return nil, "", err
		}
		add(first)
		notice = "no model is configured, so using " + first.String() + ", found on PATH; `pinch init` sets one"
	}
	for _, name := range configured {
		// A configured ref that names no provider stays, to fail in its turn.
		ref, _ := t.Resolve(agent, name)
		add(ref)
	}
	for _, name := range extra {
		ref, err := t.Pick(agent, name)
		if err != nil {
			return nil, "", err
		}
		add(ref)
	}
	return refs, notice, nil
}

func (t *Table) firstInstalled() (Ref, error) {
	var commands []string
	for _, b := range t.CLIs() {
		if b.CLI.Preference == 0 {
			break
		}
		if t.installed(b) {
			return Ref{b.ID, b.DefaultModel}, nil
		}
		commands = append(commands, b.CLI.Config.Command)
	}
	return Ref{}, request.Invalid("no model is configured, and none of %s is on PATH; install one, pass --model, or set agents.defaults.model",
		strings.Join(commands, ", "))
}

// Check returns the faults in the agents' model refs.
func (t *Table) Check() (faults []*config.Error) {
	for _, agent := range t.Config.Agents {
		for _, name := range slices.Concat([]string{agent.Primary}, agent.Fallbacks, []string{agent.Compaction.Model}) {
			if name == "" {
				continue
			}
			ref, err := t.Resolve(agent, name)
			if err == nil {
				err = t.backendOf(agent, ref).unusable
			}
			// An unset variable is no fault of the file's; Config.Warnings has those.
			if err == nil || errors.As(err, new(*config.Error)) {
				continue
			}
			fault := t.Config.RefErrorf(name, "%v", err)
			if !slices.ContainsFunc(faults, func(known *config.Error) bool { return *known == *fault }) {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

// entryOf returns a ref's settings, else those of its provider's wildcard.
func entryOf(agent config.Agent, ref Ref) config.ModelEntry {
	own, shared := agent.Models[ref.String()], agent.Models[ref.Provider+"/*"]
	own.Runtime = cmp.Or(own.Runtime, shared.Runtime)
	own.Thinking = cmp.Or(own.Thinking, shared.Thinking)
	own.MaxTokens = cmp.Or(own.MaxTokens, shared.MaxTokens)
	own.Temperature = cmp.Or(own.Temperature, shared.Temperature)
	return own
}

// serving returns the backend behind a ref, or nil. It is a CLI if agentRuntime names one.
func (t *Table) serving(agent config.Agent, ref Ref) *Backend {
	if runtime := entryOf(agent, ref).Runtime; runtime != "" {
		if b := cmp.Or(t.backends[runtime], t.backends[runtime+"-cli"]); b != nil && b.Kind == CLI {
			return b
		}
	}
	return t.backends[ref.Provider]
}

// backendOf is serving, with an unusable backend in place of none.
func (t *Table) backendOf(agent config.Agent, ref Ref) *Backend {
	if b := t.serving(agent, ref); b != nil {
		return b
	}
	return &Backend{ID: ref.Provider, Kind: API, unusable: errUnserved(ref)}
}

func errUnserved(ref Ref) error {
	return fmt.Errorf("no provider or CLI backend serves %q; add it to models.providers, or correct agents.defaults.model", ref)
}
