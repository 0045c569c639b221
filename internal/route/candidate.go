package route

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
)

// A Router makes the candidates of one table.
type Router struct {
	*Table
	Store      *store.Store
	Lanes      *lane.Lanes
	Supervisor *proc.Supervisor
	// Passive keeps it from starting a CLI to ask for its version or account. It
	// goes by what they last said.
	Passive bool
}

// A Candidate is one model of a chain under one auth profile. It always has a
// backend, though maybe one that cannot be used.
type Candidate struct {
	// Ref names the backend that serves it. Named is the ref as configured, which
	// differs where agentRuntime gives an API's model to a CLI.
	Ref
	Named   Ref
	Backend *Backend
	Profile string
	// Entry is from agents.defaults.models, and Listed from its provider's models.
	Entry  config.ModelEntry
	Listed config.ProviderModel
	// Window is its context window in tokens, or zero if that is unknown. Room is
	// the part of it that a conversation may fill.
	Window, Room int

	// alone says that the chain has no other model.
	alone  bool
	access func() *Access
}

// Access says how the candidate is reached just now. It is looked up when first
// needed, as most turns never reach a fallback.
func (c *Candidate) Access() *Access { return c.access() }

// Cooling reports whether its cooldown lasts past a time.
func (c *Candidate) Cooling(now time.Time) bool {
	cooldown := c.Access().Cooldown
	return cooldown != nil && cooldown.Until.After(now)
}

// FloorIn returns the last message of a session that the candidate may not read,
// since it came before a change of key or account.
func (c *Candidate) FloorIn(session *store.Session) int {
	binding := session.Bindings[c.Provider]
	if c.Access().Failure != nil {
		return binding.Floor
	}
	return binding.FloorUnder(c.Access().Identity, session.Last)
}

// SessionPlace returns the variables that say where a CLI keeps its sessions just now.
func (c *Candidate) SessionPlace() map[string]string {
	place := map[string]string{}
	for _, name := range c.Backend.CLI.SessionVariables {
		place[name] = c.Access().Program.Env[name]
	}
	return place
}

// Candidates expands refs by auth profile. The context bounds each later look-up of their access.
func (r Router) Candidates(ctx context.Context, agent config.Agent, refs []Ref, chosenProfile string) ([]*Candidate, error) {
	var all []*Candidate
	for _, ref := range refs {
		base := r.candidate(agent, ref)
		for _, profile := range r.profiles(base.Backend, chosenProfile) {
			c := base
			c.Profile, c.alone = profile, len(refs) == 1
			c.access = sync.OnceValue(func() *Access { return r.reach(ctx, &c) })
			all = append(all, &c)
		}
	}
	if chosenProfile == "" || slices.ContainsFunc(all, func(c *Candidate) bool { return c.Profile == chosenProfile }) {
		return all, nil
	}
	if profile, defined := r.Config.Auth.Profiles[chosenProfile]; defined {
		return nil, request.Invalid("auth profile %q is for %s, which this turn does not use", chosenProfile, profile.Provider)
	}
	return nil, request.NotFound("there is no auth profile %q; define it under auth.profiles", chosenProfile)
}

// Locate returns a backend under the auth profile that a turn would try first.
// Its access says only whether the program or the key was found.
func (r Router) Locate(ctx context.Context, b *Backend) *Candidate {
	c := &Candidate{Ref: Ref{Provider: b.ID}, Backend: b, Profile: r.profiles(b, "")[0]}
	c.access = sync.OnceValue(func() *Access { return r.locate(ctx, c) })
	return c
}

func (t *Table) candidate(agent config.Agent, ref Ref) Candidate {
	b := t.backendOf(agent, ref)
	c := Candidate{Ref: Ref{b.ID, ref.Model}, Named: ref, Backend: b, Entry: entryOf(agent, ref)}

	// A model that a CLI serves for a provider keeps that provider's sizes.
	settings := cmp.Or(t.backends[ref.Provider], b).Settings
	if i := slices.IndexFunc(settings.Models, func(m config.ProviderModel) bool { return m.ID == ref.Model }); i >= 0 {
		c.Listed = settings.Models[i]
	}
	c.Listed.MaxTokens = cmp.Or(c.Listed.MaxTokens, settings.MaxTokens)
	c.Window = cmp.Or(c.Listed.ContextTokens, settings.ContextTokens, b.knownWindow(ref.Model))
	if agent.ContextTokens > 0 {
		c.Window = min(cmp.Or(c.Window, agent.ContextTokens), agent.ContextTokens)
	}
	window := cmp.Or(c.Window, history.DefaultWindow)
	c.Room = window - min(agent.Compaction.ReserveTokens, window/4)
	return c
}

// knownWindow returns the context window that the backend's plugin states, or zero.
func (b *Backend) knownWindow(model string) int {
	if b.contextWindow == nil {
		return 0
	}
	if b.Kind == CLI {
		model = b.CLI.Model(model)
	}
	return b.contextWindow(model)
}

// profiles returns the ids to try in order; "" is the backend's own key or login.
// A CLI gets one only: its logins are never pooled.
func (t *Table) profiles(b *Backend, chosen string) []string {
	auth := t.Config.Auth
	if profile, defined := auth.Profiles[chosen]; defined && profile.Provider == b.ID {
		return []string{chosen}
	}
	var ids []string
	for _, id := range auth.Order[b.ID] {
		// A profile of OpenClaw's only routes, and has its secret elsewhere.
		if p := auth.Profiles[id]; p.APIKey.IsSet() || len(p.Env) > 0 || p.Unusable != nil {
			ids = append(ids, id)
		}
	}
	switch {
	case len(ids) == 0:
		return []string{""}
	case b.Kind == CLI:
		return ids[:1]
	}
	return ids
}
