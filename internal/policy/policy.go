// Package policy decides which tools a model is offered, and which of a CLI's
// own tools may run.
package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// A Policy is an agent's config and approval files as they stood at [Load].
// It is safe for concurrent use.
type Policy struct {
	security  plugin.Security
	ask       plugin.Ask
	filters   []config.ToolFilter
	allowlist []rule
	workspace string
}

// An Action is what to do about a tool use. The zero value denies.
type Action int

// The actions.
const (
	Deny Action = iota
	Ask
	Allow
)

func (a Action) String() string { return [...]string{"deny", "ask", "allow"}[a] }

// A Decision answers a tool use. Why is set unless it is allowed; it may hold
// quoted parts of the command.
type Decision struct {
	Action Action
	Why    string
}

func securityLevels() []plugin.Security {
	return []plugin.Security{plugin.Full, plugin.Allowlist, plugin.Deny}
}

func askModes() []plugin.Ask { return []plugin.Ask{plugin.AskOff, plugin.AskOnMiss, plugin.AskAlways} }

// stricter picks from levels, which run from lax to strict. Unset loses.
func stricter[T comparable](levels []T, a, b T) T {
	if slices.Index(levels, b) > slices.Index(levels, a) {
		return b
	}
	return a
}

// Load reads the approval files that exist. The strictest security and ask of
// the config and the files hold, and the files' allowlists are joined. A file
// that cannot be understood is an error, since it may hold a restriction.
func Load(agent config.Agent, approvalFiles []string) (*Policy, error) {
	p := &Policy{
		security:  cmp.Or(agent.Tools.Security, plugin.Deny),
		ask:       cmp.Or(agent.Tools.Ask, plugin.AskOff),
		filters:   agent.Tools.Filters,
		workspace: agent.Workspace,
	}
	for _, path := range approvalFiles {
		file, err := readApprovals(path)
		if err != nil {
			return nil, err
		}
		var security plugin.Security
		var ask plugin.Ask
		for _, key := range file.keysFor(agent.ID) {
			scope := file.Agents[key]
			security, ask = cmp.Or(security, scope.Security), cmp.Or(ask, scope.Ask)
			for _, entry := range scope.Allowlist {
				rule, err := compileRule(entry.Pattern, entry.ArgPattern)
				if err != nil {
					return nil, brokenFile(path, err)
				}
				p.allowlist = append(p.allowlist, rule)
			}
		}
		p.security = stricter(securityLevels(), p.security, cmp.Or(security, file.Defaults.Security))
		p.ask = stricter(askModes(), p.ask, cmp.Or(ask, file.Defaults.Ask))
	}
	return p, nil
}

// For returns the policy for one model, which may go by several refs: without
// the filters that are set for other models.
func (p *Policy) For(refs ...string) *Policy {
	narrowed := *p
	narrowed.filters = config.Tools{Filters: p.filters}.For(refs...).Filters
	return &narrowed
}

// Launch returns what a CLI is told when it starts. Its own tools are off if
// the filters leave none of them.
func (p *Policy) Launch() plugin.Policy {
	launch := plugin.Policy{Security: p.security, Ask: p.ask, Filtered: slices.ContainsFunc(p.filters, restricts)}
	kinds := []plugin.ToolKind{plugin.ExecTool, plugin.ReadTool, plugin.WriteTool, plugin.EditTool, plugin.WebFetchTool, plugin.WebSearchTool}
	if !slices.ContainsFunc(kinds, func(kind plugin.ToolKind) bool { return p.Offers(string(kind)) }) {
		launch.Security = plugin.Deny
	}
	return launch
}

// Fingerprint changes with security, ask and the filters. It leaves out the
// allowlist, which is applied call by call and needs no new CLI session.
func (p *Policy) Fingerprint() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.security, p.ask, p.filters))
	return fmt.Sprintf("%x", sum[:12])
}

// Judge decides on one of a CLI's own tools. Env is the CLI's environment.
func (p *Policy) Judge(use plugin.ToolUse, env plugin.Env) Decision {
	if use.Kind == plugin.MCPTool {
		if p.Offers(use.Name) {
			return Decision{Action: Allow}
		}
		return filteredOut(use)
	}
	if p.security == plugin.Deny {
		return Decision{Deny, `the exec policy is "deny" (tools.exec.security, exec-approvals.json)`}
	}
	if !p.passes(nativeNames(use)) {
		return filteredOut(use)
	}
	if p.security == plugin.Full && p.ask != plugin.AskAlways {
		return Decision{Action: Allow}
	}
	miss := p.miss(use, env)
	switch {
	case miss == nil && (use.Kind == plugin.ReadTool || p.ask != plugin.AskAlways):
		return Decision{Action: Allow}
	case miss == nil || p.security == plugin.Full:
		return Decision{Ask, `the exec policy asks "always"`}
	case p.ask == plugin.AskOff:
		return Decision{Deny, miss.Error()}
	}
	return Decision{Ask, miss.Error()}
}

func filteredOut(use plugin.ToolUse) Decision {
	return Decision{Deny, fmt.Sprintf("the tool %q is turned off by tools.allow, tools.deny or tools.profile", cmp.Or(use.Name, string(use.Kind)))}
}

// miss returns why the allowlist does not cover a use, or nil.
func (p *Policy) miss(use plugin.ToolUse, env plugin.Env) error {
	switch use.Kind {
	case plugin.ExecTool:
		return p.commandMiss(use, env)
	case plugin.ReadTool:
		return p.readMiss(use, env)
	}
	return fmt.Errorf("the allowlist covers only listed commands and reads in the workspace, not the tool %q", cmp.Or(use.Name, string(use.Kind)))
}
