package policy

import (
	"path"
	"slices"
	"strings"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// Offers reports whether the tool filters let a model see a gateway tool, or
// an MCP tool named server__tool.
func (p *Policy) Offers(toolName string) bool { return p.passes(namesOf(toolName)) }

// toolNames are the lower-case words by which a filter can refer to one tool.
type toolNames struct {
	// own are matched by patterns, groups only exactly.
	own, groups []string
}

func namesOf(tool string) toolNames {
	tool = strings.ToLower(tool)
	names := toolNames{own: []string{tool}}
	switch tool {
	case "exec":
		names.groups = []string{"group:runtime", "bash"}
	case "read", "write", "edit":
		names.groups = []string{"group:fs"}
	case "skill_read":
		// In OpenClaw a model reads skills with its read tool.
		names.groups = []string{"group:fs", "read"}
	case "web_fetch", "web_search":
		names.groups = []string{"group:web", "group:openclaw"}
	case "session_status", "sessions_list", "sessions_history":
		names.groups = []string{"group:sessions", "group:openclaw"}
	case "memory_search", "memory_get":
		names.groups = []string{"group:memory", "group:openclaw"}
	default:
		names.groups = []string{"group:plugins"}
		if strings.Contains(tool, "__") {
			names.groups = append(names.groups, "bundle-mcp")
		}
	}
	return names
}

// nativeNames lets a filter name a CLI's tool by its kind or as the CLI does.
func nativeNames(use plugin.ToolUse) toolNames {
	var names toolNames
	if use.Kind != plugin.OtherTool {
		names = namesOf(string(use.Kind))
	}
	names.own = append(names.own, strings.ToLower(use.Name))
	return names
}

func (p *Policy) passes(names toolNames) bool {
	for _, filter := range p.filters {
		if slices.ContainsFunc(filter.Deny, names.match) || len(filter.Allow) > 0 && !slices.ContainsFunc(filter.Allow, names.match) {
			return false
		}
	}
	return true
}

func (n toolNames) match(entry string) bool {
	entry = strings.ToLower(strings.TrimSpace(entry))
	return slices.Contains(n.groups, entry) || slices.ContainsFunc(n.own, func(name string) bool {
		// A slash in a tool's name must not stop a star.
		matched, _ := path.Match(strings.ReplaceAll(entry, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		return matched || entry == name
	})
}

func restricts(filter config.ToolFilter) bool {
	return len(filter.Deny) > 0 || len(filter.Allow) > 0 && !slices.Contains(filter.Allow, "*")
}
