package pinch

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/plugin"
)

// BackendInfo describes a CLI backend or an API provider, without running anything.
type BackendInfo struct {
	ID string `json:"id"`
	// Kind is "cli" or "api".
	Kind string `json:"kind"`
	// Ready says that the program or the key was found. If not, Problem and Hint say why.
	Ready   bool   `json:"ready"`
	Problem string `json:"problem,omitzero"`
	Hint    string `json:"hint,omitzero"`
	// KeyVariables may hold the provider's key.
	KeyVariables []string `json:"keyVariables,omitzero"`
	// DefaultModel is a CLI's for a bare backend id, or the one that a provider suggests.
	DefaultModel string `json:"defaultModel,omitzero"`

	// The rest is for CLIs.
	Program string `json:"program,omitzero"`
	// Provider is the API provider whose models it serves.
	Provider string `json:"provider,omitzero"`
	// Preference is 1 for pinch's first choice, and zero if it is never picked unasked.
	Preference int `json:"preference,omitzero"`
	// EnforcesPolicy is false for a CLI that runs with its own permissions.
	EnforcesPolicy bool `json:"enforcesPolicy,omitzero"`
	// Resumes and TakesSystemPrompt say whether its config has a way to.
	Resumes           bool `json:"resumes,omitzero"`
	TakesSystemPrompt bool `json:"takesSystemPrompt,omitzero"`
	// LoginArgs log in at a terminal, and LoginHint says so in words.
	LoginArgs []string `json:"loginArgs,omitzero"`
	LoginHint string   `json:"loginHint,omitzero"`
	// Config and Env are what it runs with. They may hold secrets.
	Config plugin.CLIConfig `json:"-"`
	Env    plugin.Env       `json:"-"`

	secrets []string
}

// Backends lists every backend, under the auth profile that a turn would use first.
func (e *Engine) Backends(ctx context.Context) ([]BackendInfo, error) {
	s := e.setup.Load()
	db, done, err := e.use()
	if err != nil {
		return nil, err
	}
	defer done()
	var infos []BackendInfo
	for _, id := range slices.Sorted(maps.Keys(s.backends)) {
		b := s.backends[id]
		c := &candidate{ref: ref{id, "any"}, backend: b, profile: s.profiles(b, "")[0]}
		reached := s.reach(ctx, inquirer{engine: e, db: db, anyVersion: true}, c)
		c.access = func() *access { return reached }
		info := BackendInfo{ID: id, Kind: "api", Ready: reached.failure == nil, KeyVariables: b.keyVariables, secrets: reached.secrets}
		info.DefaultModel = e.registry.providers[id].SuggestedModel
		if !info.Ready {
			failure := explain(c, reached.failure)
			info.Problem, info.Hint = failure.Message, failure.Hint
		}
		if cli := b.cli; cli != nil {
			info.Kind, info.Program, info.Env, info.Config = "cli", reached.program, reached.env, cli.Config.Merge(plugin.CLIConfig{})
			info.Provider, info.DefaultModel, info.Preference, info.EnforcesPolicy = cli.Provider, cli.DefaultModel, cli.Preference, cli.EnforcesPolicy
			info.Resumes, info.TakesSystemPrompt = clirun.CanResume(cli.Config), cli.Prepare != nil || clirun.TakesSystemPrompt(cli.Config)
			if cli.Login != nil {
				info.LoginArgs, info.LoginHint = cli.Login.Args(), cli.Login.Hint()
			}
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// CLIStatus is what a CLI says of itself.
type CLIStatus struct {
	Version string `json:"version,omitzero"`
	// Outdated says that the release is too old to be sent a prompt.
	Outdated bool `json:"outdated,omitzero"`
	// Login is nil if the backend has no way to ask.
	Login *plugin.LoginStatus `json:"login,omitzero"`
}

// AskCLI runs a ready backend's program for its version and its login. It calls
// no model. A CLI that no plugin knows is not run, since it might take any
// argument for a prompt.
func (e *Engine) AskCLI(ctx context.Context, info BackendInfo) (status CLIStatus, err error) {
	s := e.setup.Load()
	b := s.backends[info.ID]
	if b == nil || b.cli == nil || !info.Ready || b.cli.Login == nil {
		return status, nil
	}
	db, done, err := e.use()
	if err != nil {
		return status, err
	}
	defer done()
	defer func() {
		if err != nil && ctx.Err() == nil && !status.Outdated {
			err = errors.New(redact(err.Error(), s.secrets(), info.secrets))
		}
	}()
	program := e.program(b.cli, info.Program, info.Env)
	if status.Version, err = (inquirer{engine: e, db: db}).askVersion(ctx, program); err != nil {
		return status, err
	}
	if failure := program.TooOld(status.Version); failure != nil {
		status.Outdated = true
		return status, failure
	}
	login, err := b.cli.Login.Status(ctx, info.Env, program.Run)
	if err == nil {
		status.Login = &login
	}
	return status, err
}

// ToolsInfo is what an agent's turns are offered and allowed.
type ToolsInfo struct {
	Security plugin.Security `json:"security"`
	Ask      plugin.Ask      `json:"ask"`
	Tools    []string        `json:"tools"`
	Skills   []string        `json:"skills"`
	// Problems names broken skills and workspace files, and MCP servers that cannot be reached.
	Problems []string `json:"problems,omitzero"`
}

// Tools connects to the agent's MCP servers as a turn would, and lists the result.
func (e *Engine) Tools(ctx context.Context, agent string) (*ToolsInfo, error) {
	r, end, err := e.begin(ctx, Turn{Agent: agent, Message: "unsent"})
	if err != nil {
		return nil, err
	}
	defer end()
	r.conversation = r.newConversation()
	if err := r.equip(); err != nil {
		return nil, err
	}
	anyAPI := &candidate{backend: &backend{}}
	policy := r.policyFor(anyAPI).Launch()
	info := &ToolsInfo{Security: policy.Security, Ask: policy.Ask}
	for _, spec := range r.toolset(anyAPI).specs {
		info.Tools = append(info.Tools, spec.Name)
	}
	r.dropMCP()
	for _, skill := range r.skills.Plugin() {
		info.Skills = append(info.Skills, skill.Name)
	}
	info.Problems = r.notices
	return info, nil
}
