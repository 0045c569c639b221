package tools

import (
	"context"
	"fmt"
	"slices"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/mcpclient"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/policy"
	"example.com/pinch/plugin"
)

// A Set is the tools that one candidate is offered. The zero value is empty.
type Set struct {
	Specs []plugin.ToolSpec
	// Fingerprint changes with the configured MCP servers.
	Fingerprint string
	// Bridged holds the names under which a CLI knows the tools. [Set.ForCLI] fills it.
	Bridged bridge.Catalog

	// ours run in pinch. A call to one of the callers ends the turn.
	ours    map[string]plugin.Tool
	callers map[string]bool
}

// Offer returns pinch's tools that the policy lets through, and then the caller's
// own, which win a clash of names.
func (k *Kit) Offer(rules *policy.Policy, sessions Sessions, callers []plugin.ToolSpec) Set {
	set := Set{ours: map[string]plugin.Tool{}, callers: map[string]bool{}}
	for _, spec := range callers {
		set.callers[spec.Name] = true
	}
	if k != nil {
		set.Fingerprint = k.serversFingerprint()
		for _, tool := range k.tools(sessions) {
			if rules.Offers(tool.Name) && !set.Offers(tool.Name) {
				set.ours[tool.Name] = tool
				set.Specs = append(set.Specs, tool.ToolSpec)
			}
		}
	}
	set.Specs = append(set.Specs, callers...)
	return set
}

// ForCLI names the tools for the bridge. A CLI reports a call by its bare name, so
// if it has tools of its own, the caller's get a prefix that tells them apart.
func (s Set) ForCLI(hasOwnTools bool) Set {
	s.Bridged = bridge.NewCatalog(s.Specs, func(name string) string {
		if hasOwnTools && s.IsCallers(name) {
			return "client_"
		}
		return ""
	})
	return s
}

func (k *Kit) tools(sessions Sessions) []plugin.Tool {
	all := slices.Concat(sessions.tools(k.agent), k.box.registered)
	if !k.skills.Empty() {
		all = append(all, k.skills.Tool())
	}
	if k.lease != nil {
		all = append(all, k.lease.Tools...)
	}
	return all
}

func (k *Kit) serversFingerprint() string {
	if k.lease != nil {
		return k.lease.Fingerprint
	}
	return mcpclient.Fingerprint(k.cfg.MCP, k.agent.Workspace, k.cfg.Env)
}

// Offers reports whether the set has a tool.
func (s Set) Offers(name string) bool { return s.IsOurs(name) || s.IsCallers(name) }

// IsOurs reports whether pinch runs a tool.
func (s Set) IsOurs(name string) bool {
	_, ours := s.ours[name]
	return ours
}

// IsCallers reports whether a call to a tool goes to the caller.
func (s Set) IsCallers(name string) bool { return s.callers[name] }

// HasOurs reports whether a model can use a tool and go on within one turn.
func (s Set) HasOurs() bool { return len(s.ours) > 0 }

// Run runs one of pinch's tools. Whatever goes wrong is a result for the model.
func (s Set) Run(ctx context.Context, grant plugin.Grant, call *plugin.ToolCall) plugin.ToolResult {
	tool, offered := s.ours[call.Name]
	if !offered {
		return Failed(call.ID, fmt.Sprintf("there is no tool %q", call.Name))
	}
	args := call.Args
	if len(args) == 0 {
		args = []byte("{}")
	}
	result := plugin.ToolResult{CallID: call.ID}
	err := panics.Catch(func() (err error) {
		result.Parts, err = tool.Run(ctx, grant, args)
		return err
	})
	if err != nil {
		return Failed(call.ID, err.Error())
	}
	return result
}

// Failed returns the result that tells a model why its call came to nothing.
func Failed(callID, why string) plugin.ToolResult {
	return plugin.ToolResult{CallID: callID, IsError: true, Parts: []plugin.Part{{Text: why}}}
}
