package pinch

import (
	"context"
	"slices"
	"time"

	"example.com/pinch/plugin"
)

// ModelInfo is a model and its health, as far as that is known without running anything.
type ModelInfo struct {
	Ref   string `json:"ref"`
	Alias string `json:"alias,omitzero"`
	// Role is "primary", "fallback", or empty for a model outside the chain.
	Role string `json:"role,omitzero"`
	// Kind is "cli" or "api".
	Kind string `json:"kind"`
	// Backend is the CLI backend or the provider that serves it.
	Backend string `json:"backend"`
	Profile string `json:"profile,omitzero"`
	// ContextTokens is zero if unknown.
	ContextTokens int `json:"contextTokens,omitzero"`
	// Program is a CLI's path.
	Program string `json:"program,omitzero"`

	// Problem is why the model cannot be tried, or why it is cooling down.
	Problem    string        `json:"problem,omitzero"`
	Reason     plugin.Reason `json:"reason,omitzero"`
	Hint       string        `json:"hint,omitzero"`
	CoolsUntil time.Time     `json:"coolsUntil,omitzero"`
}

// Models lists an agent's chain, then the other models that a caller may pick
// and that the config or an installed CLI names.
func (e *Engine) Models(ctx context.Context, agent string) ([]ModelInfo, error) {
	s := e.setup.Load()
	found, err := s.agent(agent)
	if err != nil {
		return nil, err
	}
	db, done, err := e.use()
	if err != nil {
		return nil, err
	}
	defer done()
	// With no model at all, the list is still worth having.
	refs, _, _ := s.chain(found, "", nil)
	chained := len(refs)
	for _, known := range s.knownRefs(found) {
		if !slices.Contains(refs, known) && s.allows(found, known) {
			refs = append(refs, known)
		}
	}
	var models []ModelInfo
	for i, r := range refs {
		candidates, err := s.candidates(ctx, inquirer{engine: e, db: db}, found, []ref{r}, "")
		if err != nil {
			return nil, err
		}
		for _, c := range candidates {
			role := ""
			if i < chained {
				role = roleAt(len(models))
			}
			info := describe(c, role)
			// A ref that a CLI serves through agentRuntime is picked by its own name.
			info.Ref = r.String()
			models = append(models, info)
		}
	}
	return models, nil
}

func roleAt(position int) string {
	if position == 0 {
		return "primary"
	}
	return "fallback"
}

func describe(c *candidate, role string) ModelInfo {
	access := c.access()
	info := ModelInfo{Ref: c.String(), Alias: c.entry.Alias, Role: role, Kind: "api", Backend: c.provider, Profile: c.profile, ContextTokens: c.window, Program: access.program}
	if c.isCLI() {
		info.Kind = "cli"
	}
	if access.failure != nil {
		failure := explain(c, access.failure)
		info.Problem, info.Reason, info.Hint = failure.Message, failure.Reason, failure.Hint
	} else if cooldown := access.cooldown; c.cooling(time.Now()) {
		info.Problem, info.Reason, info.Hint, info.CoolsUntil = cooldown.Message, cooldown.Reason, cooldown.Hint, cooldown.Until
	}
	return info
}
