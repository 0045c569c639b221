package pinch

import (
	"context"
	"errors"
	"slices"
	"time"

	"example.com/pinch/config"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/tools"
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
func (e *Engine) Models(ctx context.Context, agentID string) (models []ModelInfo, err error) {
	defer exportError(&err)
	call, services, agent, err := e.beginFor(ctx, agentID)
	if err != nil {
		return nil, err
	}
	defer call.end()
	router := services.Router
	router.Passive = true
	// With no model at all, the list is still worth having.
	chained, _, _ := router.Chain(agent, "", nil)
	refs := slices.Clone(chained)
	for _, known := range router.KnownRefs(agent) {
		if !slices.Contains(refs, known) && router.Allows(agent, known) {
			refs = append(refs, known)
		}
	}
	for _, ref := range refs {
		candidates, err := router.Candidates(call.ctx, agent, []route.Ref{ref}, "")
		if err != nil {
			return nil, err
		}
		for _, c := range candidates {
			info := describeModel(c)
			// A ref that a CLI serves through agentRuntime is picked by its own name.
			info.Ref = ref.String()
			if slices.Contains(chained, ref) {
				info.Role = roleAt(len(models))
			}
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

func describeModel(c *route.Candidate) ModelInfo {
	access := c.Access()
	info := ModelInfo{
		Ref: c.String(), Alias: c.Entry.Alias, Kind: string(c.Backend.Kind), Backend: c.Provider, Profile: c.Profile,
		ContextTokens: c.Window, Program: access.Program.Path,
	}
	if access.Failure != nil {
		failure := c.Explain(access.Failure)
		info.Problem, info.Reason, info.Hint = failure.Message, failure.Reason, failure.Hint
	} else if cooldown := access.Cooldown; c.Cooling(time.Now()) {
		info.Problem, info.Reason, info.Hint, info.CoolsUntil = cooldown.Message, cooldown.Reason, cooldown.Hint, cooldown.Until
	}
	return info
}

// Resolve returns the ref that a ref, an alias, a backend id or a unique model
// name stands for. It does not apply the agent's allowlist.
func (e *Engine) Resolve(agentID, name string) (_ string, err error) {
	defer exportError(&err)
	table := e.table.Load()
	agent, err := table.Agent(agentID)
	if err != nil {
		return "", err
	}
	ref, err := table.Resolve(agent, name)
	return ref.String(), err
}

// Check returns the faults in the agents' model refs: those that name no
// backend, or a provider that pinch cannot speak to. They do not stop an engine,
// whose chain moves on to the next model. Check touches no file.
func (e *Engine) Check() []*config.Error { return e.table.Load().Check() }

// DependsOn reports whether a variable of the environment may change who a turn
// calls, or as whom. It goes by what the config names and each backend declares.
func (e *Engine) DependsOn(variable string) bool {
	table := e.table.Load()
	return !route.IsGatewayToken(variable) && (table.Reads(variable) || tools.MayRead(table.Config, variable))
}

// Commands returns the programs that the CLI backends look for on PATH.
func (e *Engine) Commands() (commands []string) {
	for _, b := range e.table.Load().CLIs() {
		commands = append(commands, b.CLI.Config.Command)
	}
	return commands
}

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
}

// Backends lists every backend, under the auth profile that a turn would use first.
func (e *Engine) Backends(ctx context.Context) (infos []BackendInfo, err error) {
	call, services, err := e.begin(ctx, e.table.Load())
	if err != nil {
		return nil, err
	}
	defer call.end()
	for _, b := range services.Router.Backends() {
		infos = append(infos, describeBackend(services.Router.Locate(call.ctx, b)))
	}
	return infos, nil
}

func describeBackend(c *route.Candidate) BackendInfo {
	b, access := c.Backend, c.Access()
	info := BackendInfo{ID: b.ID, Kind: string(b.Kind), Ready: access.Failure == nil, KeyVariables: b.KeyVariables, DefaultModel: b.DefaultModel}
	if !info.Ready {
		failure := c.Explain(access.Failure)
		info.Problem, info.Hint = failure.Message, failure.Hint
	}
	if cli := b.CLI; cli != nil {
		info.Program, info.Env, info.Config = access.Program.Path, access.Program.Env, cli.Config.Merge(plugin.CLIConfig{})
		info.Provider, info.Preference, info.EnforcesPolicy = cli.Provider, cli.Preference, cli.EnforcesPolicy
		info.Resumes, info.TakesSystemPrompt = clirun.CanResume(cli.Config), cli.TakesSystemPrompt()
		if cli.Login != nil {
			info.LoginArgs, info.LoginHint = cli.Login.Args(), cli.Login.Hint()
		}
	}
	return info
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
// argument for a prompt. For an outdated one, the error is a [*plugin.Failure]
// that says what to do.
func (e *Engine) AskCLI(ctx context.Context, info BackendInfo) (status CLIStatus, err error) {
	table := e.table.Load()
	b := table.Backend(info.ID)
	if b == nil || b.CLI == nil || !b.CLI.TellsVersion() && b.CLI.Login == nil {
		return status, nil
	}
	call, services, err := e.begin(ctx, table)
	if err != nil {
		return status, err
	}
	defer call.end()
	c := services.Router.Locate(call.ctx, b)
	if c.Access().Failure != nil {
		return status, nil
	}
	status, err = askCLI(call.ctx, services.Router, c.Access())
	if err != nil && call.ctx.Err() == nil && !status.Outdated {
		err = errors.New(c.Redact(err.Error()))
	}
	return status, err
}

func askCLI(ctx context.Context, router route.Router, access *route.Access) (status CLIStatus, err error) {
	program := access.Program
	if program.Backend.TellsVersion() {
		if status.Version, err = router.Version(ctx, access); err != nil {
			return status, err
		}
		if failure := program.TooOld(status.Version); failure != nil {
			status.Outdated = true
			return status, failure
		}
	}
	if program.Backend.Login == nil {
		return status, nil
	}
	login, err := program.Backend.Login.Status(ctx, program.Env, program.Run)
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
func (e *Engine) Tools(ctx context.Context, agentID string) (_ *ToolsInfo, err error) {
	defer exportError(&err)
	call, services, agent, err := e.beginFor(ctx, agentID)
	if err != nil {
		return nil, err
	}
	defer call.end()
	kit, err := e.toolbox.Load(services.Router.Config, agent)
	if err != nil {
		return nil, err
	}
	problems := slices.Concat(kit.Notices, kit.ConnectAlone(call.ctx))
	defer kit.Release(false)

	policy := kit.Policy()
	info := &ToolsInfo{Security: policy.Launch().Security, Ask: policy.Launch().Ask, Problems: problems}
	for _, spec := range kit.Offer(policy, tools.Sessions{}, nil).Specs {
		info.Tools = append(info.Tools, spec.Name)
	}
	for _, skill := range kit.Skills().Plugin() {
		info.Skills = append(info.Skills, skill.Name)
	}
	return info, nil
}
