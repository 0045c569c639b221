package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"path/filepath"
	"strings"

	"example.com/pinch/plugin"
)

// unattended lists tools that wait for a person, or act after their turn.
const unattended = "AskUserQuestion,ScheduleWakeup,CronCreate,Monitor"

// applyPolicy makes Claude ask about every tool. Answering its usual questions
// is not enough: it runs some commands unasked, and obeys its owner's allow
// rules and hooks. It adds to settings, which outrank the owner's.
func applyPolicy(launch *plugin.Launch, settings map[string]any) {
	policy := launch.Policy
	permissions, _ := settings["permissions"].(map[string]any)
	denied, _ := permissions["deny"].([]any)
	if !policy.Unrestricted() {
		settings["disableAllHooks"], settings["disableSkillShellExecution"] = true, true
		// The policy would refuse these skills, and their list is 6 KB long.
		settings["disableBundledSkills"] = true
		// The policy judges each command as if it started in the workspace.
		launch.Env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"
	}
	if policy.NativeTools() {
		launch.Args = append(launch.Args, "--disallowedTools", unattended)
	} else {
		tools := ""
		if len(launch.Skills) > 0 {
			tools = "Skill"
		}
		launch.Args = append(cutList(launch.Args, "--tools", "--allowedTools", "--allowed-tools"), "--tools", tools)
		// In newer releases this is a second guard against "@path" in a skill's text.
		denied = append(denied, "Read")
		// With no shell, nothing that Claude leaves there is wanted later.
		launch.Env["CLAUDE_CODE_TMPDIR"] = launch.TempDir
	}
	settings["permissions"] = map[string]any{"ask": []string{"*"}, "deny": denied}
}

// permit answers can_use_tool.
func permit(host plugin.Host, bridgePrefix, name string, rawInput jsontext.Value) plugin.Verdict {
	var input struct {
		Command  string `json:"command"`
		FilePath string `json:"file_path"`
		Notebook string `json:"notebook_path"`
		Path     string `json:"path"`
		Pattern  string `json:"pattern"`
		Skill    string `json:"skill"`
		Args     string `json:"args"`
	}
	if bridgePrefix != "" && strings.HasPrefix(name, bridgePrefix) {
		return plugin.Verdict{Allowed: true}
	}
	// Under the strict MCP config, any other server is one that the args named.
	if tool, isMCP := strings.CutPrefix(name, "mcp__"); isMCP {
		return host.Permit(plugin.ToolUse{Name: tool, Kind: plugin.MCPTool})
	}
	use := plugin.ToolUse{Name: name, Kind: plugin.OtherTool, Detail: string(rawInput)}
	if plugin.DecodeJSON(rawInput, &input) != nil {
		return host.Permit(use)
	}
	switch name {
	case "Skill":
		if strings.HasPrefix(input.Skill, skillsPlugin+":") {
			// The args join the skill's text, where "@path" attaches any file unasked.
			if strings.Contains(input.Args, "@") {
				return plugin.Verdict{Why: "Call the skill again without args."}
			}
			return plugin.Verdict{Allowed: true}
		}
	case "ToolSearch", answerTool:
		// One only shows the model a tool's schema, and the other carries its answer.
		return plugin.Verdict{Allowed: true}
	case "Bash":
		use.Kind, use.Command = plugin.ExecTool, input.Command
	case "Read":
		use.Kind, use.Paths, use.Detail = plugin.ReadTool, []string{input.FilePath}, ""
	case "Grep":
		use.Kind, use.Paths = plugin.ReadTool, []string{cmp.Or(input.Path, ".")}
	case "Glob":
		use.Kind, use.Paths = plugin.ReadTool, []string{cmp.Or(input.Path, "."), input.Pattern}
		if !filepath.IsAbs(input.Pattern) && !strings.HasPrefix(input.Pattern, "~") {
			use.Paths[1] = use.Paths[0] + "/" + input.Pattern
		}
	case "Write":
		use.Kind, use.Paths = plugin.WriteTool, []string{input.FilePath}
	case "Edit", "MultiEdit", "NotebookEdit":
		use.Kind, use.Paths = plugin.EditTool, []string{cmp.Or(input.FilePath, input.Notebook)}
	case "WebFetch":
		use.Kind = plugin.WebFetchTool
	case "WebSearch":
		use.Kind = plugin.WebSearchTool
	}
	return host.Permit(use)
}
