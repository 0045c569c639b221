package pinch

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"example.com/pinch/config"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/spelling"
)

// A ref is a model's full name.
type ref struct{ provider, model string }

func (r ref) String() string { return joinRef(r.provider, r.model) }

func splitRef(name string) ref {
	provider, model, _ := strings.Cut(name, "/")
	return ref{provider, model}
}

// Resolve returns the ref that a ref, an alias, a backend id or a unique model
// name stands for. It does not apply the agent's allowlist.
func (e *Engine) Resolve(agent, name string) (string, error) {
	s := e.setup.Load()
	found, err := s.agent(agent)
	if err != nil {
		return "", err
	}
	resolved, err := s.resolve(found, name)
	return resolved.String(), err
}

func (s *setup) agent(id string) (config.Agent, error) {
	agent, ok := s.cfg.Agent(id)
	if ok {
		return agent, nil
	}
	var ids []string
	for _, a := range s.cfg.Agents {
		ids = append(ids, a.ID)
	}
	return agent, notFound("there is no agent %q; use one of %s", id, strings.Join(ids, ", "))
}

// spell turns an alias into its ref, and the provider into its own letter case.
func (s *setup) spell(agent config.Agent, name string) ref {
	name = strings.TrimSpace(name)
	for _, full := range slices.Sorted(maps.Keys(agent.Models)) {
		if alias := agent.Models[full].Alias; alias != "" && strings.EqualFold(alias, name) {
			name = full
			break
		}
	}
	r := splitRef(name)
	if s.backends[r.provider] == nil {
		for id := range s.backends {
			if strings.EqualFold(id, r.provider) {
				r.provider = id
			}
		}
	}
	if b := s.backends[r.provider]; b != nil && b.cli != nil && r.model == "" {
		r.model = b.cli.DefaultModel
	}
	return r
}

func (s *setup) resolve(agent config.Agent, name string) (ref, error) {
	r := s.spell(agent, name)
	if s.serving(agent, r) == nil {
		matches := s.refsOfModel(agent, name)
		switch len(matches) {
		case 0:
			return r, s.unknownModel(name, r)
		case 1:
			r = splitRef(matches[0])
		default:
			return r, notFound("model %q could be %s; name one in full", name, strings.Join(matches, " or "))
		}
	}
	switch {
	case r.model == "" && s.serving(agent, r).cli == nil:
		return r, notFound("%s needs a model; write %[1]s/<model>", r.provider)
	case strings.HasPrefix(r.model, "-") || len(r.model) > 256 || strings.ContainsFunc(r.model, unicode.IsControl):
		return r, invalid("%.80q is not a model name", r.model)
	}
	return r, nil
}

// unknownModel explains a name whose provider does not exist. People also write
// a CLI's program in place of its backend's id.
func (s *setup) unknownModel(name string, r ref) error {
	ids := slices.Sorted(maps.Keys(s.backends))
	meant := spelling.Nearest(r.provider, ids)
	for _, id := range ids {
		if cli := s.backends[id].cli; meant == "" && cli != nil && strings.EqualFold(cli.Config.Command, r.provider) {
			meant = id
		}
	}
	if meant != "" {
		return notFound("unknown model %q%s", name, spelling.DidYouMean(joinRef(meant, r.model)))
	}
	return notFound("unknown model %q; write <provider>/<model>, with a provider among %s, or add it to the config",
		name, strings.Join(ids, ", "))
}

// refsOfModel finds a bare model name. One that the chain holds, under any
// number of providers, means the earliest of them.
func (s *setup) refsOfModel(agent config.Agent, name string) (matches []string) {
	for _, member := range append([]string{agent.Primary}, agent.Fallbacks...) {
		if r := s.spell(agent, member); r.model == name && s.backends[r.provider] != nil {
			return []string{r.String()}
		}
	}
	for _, known := range s.knownRefs(agent) {
		if known.model == name {
			matches = append(matches, known.String())
		}
	}
	return matches
}

// knownRefs lists the models that the config or an installed CLI's plugin names.
func (s *setup) knownRefs(agent config.Agent) []ref {
	var refs []ref
	for _, name := range slices.AppendSeq(slices.Clone(agent.Allow), maps.Keys(agent.Models)) {
		if r := s.spell(agent, name); s.backends[r.provider] != nil && r.model != "*" {
			refs = append(refs, r)
		}
	}
	for id, b := range s.backends {
		for _, model := range b.settings.Models {
			refs = append(refs, ref{id, model.ID})
		}
		if _, configured := s.cfg.CLIBackends[id]; configured || b.cli != nil && b.cli.Preference > 0 && s.installed(b) {
			refs = append(refs, ref{id, b.cli.DefaultModel})
			for _, model := range b.cli.Config.ModelAliases {
				refs = append(refs, ref{id, model})
			}
		}
	}
	slices.SortFunc(refs, func(a, b ref) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(refs)
}

func (s *setup) installed(b *backend) bool {
	_, _, err := proc.Find(b.cli.Config.Command, s.cfg.Env["PATH"])
	return err == nil
}

// pick resolves a model that a caller chose, which the allowlist or the agent's
// own chain must hold.
func (s *setup) pick(agent config.Agent, name string) (ref, error) {
	r, err := s.resolve(agent, name)
	if err != nil || s.allows(agent, r) {
		return r, err
	}
	return r, notFound("%s is not among the models that agent %s may use; add it to agents.defaults.models", r, agent.ID)
}

func (s *setup) allows(agent config.Agent, r ref) bool {
	return len(agent.Allow) == 0 || slices.ContainsFunc(slices.Concat(agent.Allow, agent.Fallbacks, []string{agent.Primary}), func(name string) bool {
		allowed := s.spell(agent, name)
		return allowed == r || allowed == ref{r.provider, "*"} || name == "*"
	})
}

// chain returns the refs to try, and a notice if pinch chose the model itself.
// A configured ref that names no provider stays, to fail in its turn.
func (s *setup) chain(agent config.Agent, chosen string, extra []string) (refs []ref, notice string, err error) {
	configured := agent.Fallbacks
	switch {
	case chosen != "":
		configured, extra = nil, append([]string{chosen}, extra...)
	case agent.Primary != "":
		configured = append([]string{agent.Primary}, configured...)
	default:
		first, err := s.firstInstalled()
		if err != nil {
			return nil, "", err
		}
		refs = append(refs, first)
		notice = "no model is configured, so using " + first.String() + ", found on PATH; `pinch init` sets one"
	}
	for _, name := range configured {
		r, _ := s.resolve(agent, name)
		refs = append(refs, r)
	}
	for _, name := range extra {
		r, err := s.pick(agent, name)
		if err != nil {
			return nil, "", err
		}
		refs = append(refs, r)
	}
	var unique []ref
	for _, r := range refs {
		if !slices.Contains(unique, r) {
			unique = append(unique, r)
		}
	}
	return unique, notice, nil
}

func (s *setup) firstInstalled() (ref, error) {
	var choices []*backend
	for _, b := range s.backends {
		if b.cli != nil && b.cli.Preference > 0 {
			choices = append(choices, b)
		}
	}
	slices.SortFunc(choices, func(a, b *backend) int { return cmp.Compare(a.cli.Preference, b.cli.Preference) })
	var commands []string
	for _, b := range choices {
		if s.installed(b) {
			return ref{b.id, b.cli.DefaultModel}, nil
		}
		commands = append(commands, b.cli.Config.Command)
	}
	return ref{}, invalid("no model is configured, and none of %s is on PATH; install one, pass --model, or set agents.defaults.model",
		strings.Join(commands, ", "))
}

// entry returns a ref's settings, else those of its provider's wildcard.
func entry(agent config.Agent, r ref) config.ModelEntry {
	own, shared := agent.Models[r.String()], agent.Models[r.provider+"/*"]
	own.Runtime = cmp.Or(own.Runtime, shared.Runtime)
	own.Thinking = cmp.Or(own.Thinking, shared.Thinking)
	own.MaxTokens = cmp.Or(own.MaxTokens, shared.MaxTokens)
	own.Temperature = cmp.Or(own.Temperature, shared.Temperature)
	return own
}

// serving returns the backend behind a ref, which is a CLI if agentRuntime names one.
func (s *setup) serving(agent config.Agent, r ref) *backend {
	if runtime := entry(agent, r).Runtime; runtime != "" {
		if b := cmp.Or(s.backends[runtime], s.backends[runtime+"-cli"]); b != nil && b.cli != nil {
			return b
		}
	}
	return s.backends[r.provider]
}
