package pinch

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"example.com/pinch/internal/policy"
	"example.com/pinch/plugin"
)

// A toolset is what one candidate is offered.
type toolset struct {
	specs []plugin.ToolSpec
	// ours run in pinch; callers are handed to the caller.
	ours    map[string]plugin.Tool
	callers map[string]bool
	// fingerprint changes with the configured MCP servers.
	fingerprint string
}

func (t toolset) offers(name string) bool {
	_, ours := t.ours[name]
	return ours || t.callers[name]
}

func (r *run) policyFor(c *candidate) *policy.Policy {
	return r.policy.For(c.named.String(), c.String())
}

func (r *run) toolset(c *candidate) toolset {
	var t toolset
	if c.isCLI() && (!*c.backend.cli.Config.BundleMCP || r.contract.choice.None) {
		return t
	}
	t.ours, t.callers = map[string]plugin.Tool{}, map[string]bool{}
	for _, spec := range r.turn.Tools {
		t.callers[spec.Name] = true
	}
	if !r.turn.Plain {
		tools := r.sessionTools(c)
		for _, name := range slices.Sorted(maps.Keys(r.engine.registry.tools)) {
			tools = append(tools, r.engine.registry.tools[name])
		}
		if !r.skills.Empty() {
			tools = append(tools, r.skills.Tool())
		}
		r.acquireMCP()
		t.fingerprint = r.mcp.Fingerprint
		rules := r.policyFor(c)
		for _, tool := range append(tools, r.mcp.Tools...) {
			if rules.Offers(tool.Name) && !t.offers(tool.Name) {
				t.ours[tool.Name] = tool
				t.specs = append(t.specs, tool.ToolSpec)
			}
		}
	}
	t.specs = append(t.specs, r.turn.Tools...)
	return t
}

func (r *run) acquireMCP() {
	if r.mcp != nil {
		return
	}
	cfg := r.setup.cfg
	// A resent conversation has its own servers, so its session must be known.
	if len(cfg.MCP.Servers) > 0 || cfg.MCP.WorkspaceServers {
		if err := r.conversation.attach(); err != nil {
			r.engine.log.Error("cannot match a conversation", "error", err)
		}
		// Servers start in the workspace, which a first turn has yet to make.
		if err := os.MkdirAll(r.agent.Workspace, 0o700); err != nil {
			r.notify("cannot make the workspace: " + err.Error())
		}
	}
	r.mcpSession = r.conversation.session.ID
	r.mcp = r.engine.mcp.Acquire(r.ctx, r.mcpSession, cfg.MCP, r.agent.Workspace, cfg.Env)
	r.notify(r.mcp.Notices...)
}

func (r *run) releaseMCP() {
	if r.mcp != nil && r.engine.options.KeepAlive {
		r.mcp.Release()
	} else {
		r.dropMCP()
	}
}

// dropMCP also ends the connections, for a session that no turn will follow in this engine.
func (r *run) dropMCP() {
	if r.mcp != nil {
		r.mcp.Release()
		r.engine.mcp.Drop(r.mcpSession)
		r.mcp = nil
	}
}

func toolError(text string) plugin.ToolResult {
	return plugin.ToolResult{IsError: true, Parts: []plugin.Part{{Text: text}}}
}

// runTool runs one of pinch's tools under the attempt's grant, and records it.
func (a *attempt) runTool(ctx context.Context, call *plugin.ToolCall) (result plugin.ToolResult) {
	r := a.run
	tool, offered := a.tools.ours[call.Name]
	a.mu.Lock()
	running := !a.over && a.ctx.Err() == nil
	if offered && running {
		a.startToolRun(call)
	}
	a.mu.Unlock()

	switch {
	case !running:
		result = toolError("no turn is running")
	case !offered:
		result = toolError(fmt.Sprintf("there is no tool %q", call.Name))
	default:
		result = runGuarded(ctx, tool, plugin.Grant{
			Agent: r.agent.ID, SessionKey: r.turn.SessionKey, Account: r.turn.Account, Channel: r.turn.Channel,
			Workspace: r.agent.Workspace, Model: a.candidate.String(),
		}, call)
	}
	result.CallID = call.ID
	a.mu.Lock()
	defer a.mu.Unlock()
	// A call that was cut off may still have had its effect.
	if !a.over && ctx.Err() == nil {
		a.toolFinished(&result)
	}
	return result
}

func runGuarded(ctx context.Context, tool plugin.Tool, grant plugin.Grant, call *plugin.ToolCall) (result plugin.ToolResult) {
	defer func() {
		// One plugin's bug must not take the gateway down.
		if cause := recover(); cause != nil {
			result = toolError(fmt.Sprintf("the tool %s crashed: %v", tool.Name, cause))
		}
	}()
	args := call.Args
	if len(args) == 0 {
		args = []byte("{}")
	}
	parts, err := tool.Run(ctx, grant, args)
	if err != nil {
		return toolError(err.Error())
	}
	return plugin.ToolResult{Parts: parts}
}
