package config

import (
	"cmp"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// For returns the policy for some models: without the filters that
// tools.byProvider sets for others.
func (t Tools) For(refs ...string) Tools {
	t.Filters = slices.DeleteFunc(slices.Clone(t.Filters), func(filter ToolFilter) bool {
		return filter.Model != "" && !slices.ContainsFunc(refs, func(ref string) bool {
			provider, _, _ := strings.Cut(ref, "/")
			return strings.EqualFold(filter.Model, ref) || strings.EqualFold(strings.TrimSuffix(filter.Model, "/*"), provider)
		})
	})
	return t
}

// toolPolicy combines the global tools with an agent's. A single setting is
// overridden; lists add up, so that an agent cannot lift a global deny.
func toolPolicy(global toolsFile, defaults, own agentSettings) Tools {
	tools := Tools{Security: plugin.Deny, Ask: plugin.AskOff}
	var profile filterFile
	var confined, elsewhere, sandboxed string
	for _, agent := range []agentSettings{defaults, own} {
		if mode := agent.Sandbox.Mode; mode != "" {
			sandboxed = keyIf(mode != "off", agent.Sandbox.origin, "mode")
		}
	}
	for _, layer := range []toolsFile{global, defaults.Tools, own.Tools} {
		layer.Exec.applyTo(&tools)
		tools.SessionVisibility = cmp.Or(layer.Sessions.Visibility, tools.SessionVisibility)
		profile.Profile = cmp.Or(layer.Profile, profile.Profile)
		if layer.AlsoAllow != nil {
			profile.AlsoAllow = layer.AlsoAllow
		}
		if only := layer.FS.WorkspaceOnly; only != nil {
			confined = keyIf(*only, layer.FS.origin, "workspaceOnly")
		}
		if host := layer.Exec.Host; host != "" {
			elsewhere = keyIf(host == "sandbox" || host == "node", layer.Exec.origin, "host")
		}
		tools.Filters = append(tools.Filters, layer.filters(sandboxed != "")...)
	}
	tools.Filters = append(tools.Filters, profile.profileFilter(""))
	if (toggle{cmp.Or(own.MemorySearch.Enabled, defaults.MemorySearch.Enabled)}).off() {
		tools.Filters = append(tools.Filters, ToolFilter{Deny: []string{"group:memory"}})
	}
	tools.Filters = slices.DeleteFunc(tools.Filters, func(f ToolFilter) bool { return len(f.Allow)+len(f.Deny) == 0 })
	for _, key := range []string{sandboxed, confined, elsewhere} {
		if key != "" {
			tools.Security, tools.Unenforceable = plugin.Deny, append(tools.Unenforceable, key)
		}
	}
	return tools
}

func keyIf(restricts bool, parent origin, key string) string {
	if !restricts {
		return ""
	}
	return joinKey(parent.path, key)
}

// applyTo lets the stricter win where mode is given beside security or ask.
func (f execFile) applyTo(tools *Tools) {
	security, ask := f.Security, f.Ask
	if f.Mode != "" {
		modeSecurity, modeAsk := plugin.Security(f.Mode), plugin.AskOff
		// pinch has no reviewing model for auto, so a person is asked.
		if f.Mode == "ask" || f.Mode == "auto" {
			modeSecurity, modeAsk = plugin.Allowlist, plugin.AskOnMiss
		}
		security = firstOf([]plugin.Security{plugin.Deny, plugin.Allowlist, plugin.Full}, security, modeSecurity)
		ask = firstOf([]plugin.Ask{plugin.AskAlways, plugin.AskOnMiss, plugin.AskOff}, ask, modeAsk)
	}
	tools.Security, tools.Ask = cmp.Or(security, tools.Security), cmp.Or(ask, tools.Ask)
}

// firstOf returns whichever of a and b comes first in order, which holds b.
func firstOf[T comparable](order []T, a, b T) T {
	return order[slices.IndexFunc(order, func(t T) bool { return t == a || t == b })]
}

// filters returns all of a layer's filters but its profile's.
func (f toolsFile) filters(sandboxed bool) []ToolFilter {
	own := f.listFilter("")
	if f.Web.Search.off() {
		own.Deny = append(own.Deny, "web_search")
	}
	if f.Web.Fetch.off() {
		own.Deny = append(own.Deny, "web_fetch")
	}
	filters := []ToolFilter{own}
	for model, filter := range sorted(f.ByProvider) {
		filters = append(filters, filter.profileFilter(model), filter.listFilter(model))
	}
	if sandboxed {
		filters = append(filters, f.Sandbox.Tools.profileFilter(""), f.Sandbox.Tools.listFilter(""))
	}
	return filters
}

func (f filterFile) listFilter(model string) ToolFilter {
	filter := ToolFilter{Deny: slices.Clone(f.Deny), Model: model}
	if len(f.Allow) > 0 {
		filter.Allow = slices.Concat(f.Allow, f.AlsoAllow)
	}
	return filter
}

// profileFilter allows those tools of an OpenClaw profile that pinch has.
func (f filterFile) profileFilter(model string) ToolFilter {
	var allow []string
	switch f.Profile {
	case "minimal":
		allow = []string{"session_status"}
	case "coding":
		allow = []string{"group:fs", "group:runtime", "group:web", "group:sessions", "group:memory", "bundle-mcp"}
	case "messaging":
		allow = []string{"group:messaging", "sessions_list", "sessions_history", "session_status", "bundle-mcp"}
	default:
		return ToolFilter{}
	}
	return ToolFilter{Allow: append(allow, f.AlsoAllow...), Model: model}
}
