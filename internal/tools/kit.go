// Package tools gathers what a turn may call and what its model is told of the
// agent: pinch's own tools, those of MCP servers, skills and the exec policy.
package tools

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"slices"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/mcpclient"
	"example.com/pinch/internal/policy"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/prompt"
	"example.com/pinch/internal/secret"
	"example.com/pinch/internal/skills"
	"example.com/pinch/plugin"
)

// A Box holds what outlasts a turn: the plugins' tools and the connections to
// MCP servers. It is safe for concurrent use.
type Box struct {
	registered []plugin.Tool
	mcp        *mcpclient.Manager
}

// NewBox returns a box whose MCP servers run under a supervisor.
func NewBox(registered map[string]plugin.Tool, supervisor *proc.Supervisor) *Box {
	b := &Box{mcp: mcpclient.NewManager(func(command string, args []string, env plugin.Env, dir string) (mcpclient.Child, error) {
		return startServer(supervisor, command, args, env, dir)
	})}
	for _, name := range slices.Sorted(maps.Keys(registered)) {
		b.registered = append(b.registered, registered[name])
	}
	return b
}

func startServer(supervisor *proc.Supervisor, command string, args []string, env plugin.Env, dir string) (mcpclient.Child, error) {
	program, _, err := proc.Find(command, env["PATH"])
	if err != nil {
		return nil, err
	}
	scratch, err := supervisor.NewScratch()
	if err != nil {
		return nil, err
	}
	process, err := proc.Start(proc.Spec{Path: program, Args: args, Env: env.List(), Dir: dir, Scratch: scratch})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return process, nil
}

// Disconnect ends a session's connections to MCP servers.
func (b *Box) Disconnect(sessionID string) { b.mcp.Drop(sessionID) }

// Servers lists the MCP servers' processes.
func (b *Box) Servers() []mcpclient.Process { return b.mcp.Processes() }

// Close ends every connection, and returns when their processes have ended.
func (b *Box) Close() { b.mcp.Close() }

// A Kit is an agent's tools, skills, policy and instructions, as one turn finds
// them. A plain call has none: its Kit is nil, on which every method works.
type Kit struct {
	// Notices name the skills and workspace files that were left out or cut.
	Notices []string

	box       *Box
	cfg       *config.Config
	agent     config.Agent
	policy    *policy.Policy
	skills    *skills.Set
	workspace *prompt.Workspace
	// lease is nil until Connect, and belongs to the session leasedTo.
	lease    *mcpclient.Lease
	leasedTo string
}

// Load reads an agent's files. It starts nothing. Its error is a [*config.Error].
func (b *Box) Load(cfg *config.Config, agent config.Agent) (*Kit, error) {
	k := &Kit{box: b, cfg: cfg, agent: agent, skills: skills.Load(cfg, agent)}
	var policyErr, workspaceErr error
	k.policy, policyErr = policy.Load(agent, cfg.ApprovalFiles)
	k.workspace, workspaceErr = prompt.ReadWorkspace(agent)
	if err := errors.Join(policyErr, workspaceErr, k.skills.Err); err != nil {
		return nil, &config.Error{Problem: err.Error()}
	}
	k.Notices = slices.Concat(k.skills.Problems, k.workspace.Notices)
	return k, nil
}

// HasServers reports whether Connect may have any MCP server to connect to.
func (k *Kit) HasServers() bool {
	return k != nil && (len(k.cfg.MCP.Servers) > 0 || k.cfg.MCP.WorkspaceServers)
}

// Connect adds the tools of a session's MCP servers, the first time that it is
// called. Its notices name the servers that cannot be used.
func (k *Kit) Connect(ctx context.Context, sessionID string) (notices []string) {
	return k.connect(ctx, sessionID, (*mcpclient.Manager).Acquire)
}

// An acquirer is one of the manager's ways to make a lease.
type acquirer func(m *mcpclient.Manager, ctx context.Context, session string, cfg config.MCP, workspace string, env plugin.Env) *mcpclient.Lease

func (k *Kit) connect(ctx context.Context, sessionID string, acquire acquirer) (notices []string) {
	if !k.HasServers() || k.lease != nil {
		return nil
	}
	// Servers start in the workspace, which a first turn has yet to make.
	if err := os.MkdirAll(k.agent.Workspace, 0o700); err != nil {
		notices = append(notices, "cannot make the workspace: "+err.Error())
	}
	k.lease, k.leasedTo = acquire(k.box.mcp, ctx, sessionID, k.cfg.MCP, k.agent.Workspace, k.cfg.Env), sessionID
	return append(notices, k.lease.Notices...)
}

// ConnectAlone is Connect for no session, only to learn the servers' tools. It starts every server.
func (k *Kit) ConnectAlone(ctx context.Context) (notices []string) {
	return k.connect(ctx, rand.Text(), (*mcpclient.Manager).Probe)
}

// MarkOneOff says that the session will probably have no other turn, so that its
// servers are the first to go.
func (k *Kit) MarkOneOff() {
	if k != nil && k.lease != nil {
		k.lease.OneOff = true
	}
}

// Release ends the turn's use of MCP servers. With keep, the connections stay
// for the session's next turn.
func (k *Kit) Release(keep bool) {
	if k == nil || k.lease == nil {
		return
	}
	k.lease.Release()
	k.lease = nil
	if !keep {
		k.box.Disconnect(k.leasedTo)
	}
}

// Policy returns the exec policy for a model under its names, or nil in a plain call.
func (k *Kit) Policy(refs ...string) *policy.Policy {
	if k == nil {
		return nil
	}
	return k.policy.For(refs...)
}

// Skills returns the agent's skills, or nil in a plain call.
func (k *Kit) Skills() *skills.Set {
	if k == nil {
		return nil
	}
	return k.skills
}

// SystemPrompt returns the agent's system prompt, or "" in a plain call. It lists
// the skills unless the backend loads them itself.
func (k *Kit) SystemPrompt(backendLoadsSkills bool) string {
	switch {
	case k == nil:
		return ""
	case backendLoadsSkills:
		return k.workspace.System("")
	}
	return k.workspace.System(k.skills.Catalog())
}

// MayRead reports whether a variable may decide which skills load, or be a
// credential of a command or a workspace's MCP server. Those two declare nothing,
// so there the name is all that there is to go by.
func MayRead(cfg *config.Config, variable string) bool {
	isCredential := secret.ByName(variable) == secret.Likely
	return slices.ContainsFunc(cfg.Agents, func(agent config.Agent) bool {
		runsPrograms := agent.Tools.Security != plugin.Deny || cfg.MCP.WorkspaceServers
		return isCredential && runsPrograms || slices.Contains(skills.Load(cfg, agent).Required, variable)
	})
}
