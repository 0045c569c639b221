package google

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"example.com/pinch/plugin"
)

// idleTool has nothing to show while there is no shell.
const idleTool = "list_background_processes"

// nativeTools lists the CLI's own tools that a restricted launch offers.
func nativeTools(launch *plugin.Launch, method string) []string {
	switch {
	case launch.Policy.NativeTools():
		// Their permission requests say enough to judge them. Subagents and plan
		// mode are left out: both run tools without asking.
		return []string{
			"run_shell_command", "read_file", "list_directory", "glob", "grep_search",
			"write_file", "replace", "web_fetch", "google_web_search",
		}
	case method != withKey && (launch.MCP == nil || launch.MCP.NoTools):
		// With no tool at all the CLI sends an empty list, which Vertex AI rejects.
		return []string{idleTool}
	default:
		return []string{}
	}
}

// applyPolicy holds the CLI to the exec policy with a policy file. No approval
// mode would: the model can change the mode.
func applyPolicy(launch *plugin.Launch, tools []string) error {
	// The flag wants a name even when no server is to load.
	mode, server := "default", "none"
	rules := []string{rule(900, "deny", `toolName = "*"`)}
	offered := `toolName = ["` + strings.Join(tools, `", "`) + `"]`
	switch {
	case launch.Policy.Unrestricted():
		mode, rules = "yolo", nil
	case launch.Policy.NativeTools():
		if err := checkNoSystemPolicy(systemPolicyFolder()); err != nil {
			return err
		}
		// Without a pattern, the CLI runs unasked any command that it deems safe.
		rules = append(rules, rule(920, "ask_user", offered+"\nargsPattern = \".\""))
	case len(tools) > 0:
		rules = append(rules, rule(920, "allow", offered))
	}
	if launch.MCP != nil {
		server = launch.MCP.Name
		// No other server loads. A rule that named this one would not match over ACP.
		rules = append(rules, rule(950, "allow", "toolName = \"*\"\nmcpName = \"*\""))
	}
	launch.Args = append(launch.Args, "--approval-mode", mode, "--allowed-mcp-server-names", server)
	if len(rules) == 0 {
		return nil
	}
	path, err := launch.WriteFile(filepath.Join(configFolder, "policies", "pinch.toml"), []byte(strings.Join(rules, "\n")))
	if err != nil {
		return err
	}
	// The file's place makes it the user's policy as well, which still counts
	// where the flag does not.
	launch.Args = append(launch.Args, "--admin-policy", path)
	return nil
}

func rule(priority int, decision, match string) string {
	return fmt.Sprintf("[[rule]]\n%s\ndecision = %q\npriority = %d\n", match, decision, priority)
}

func systemPolicyFolder() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/GeminiCli/policies"
	}
	return "/etc/gemini-cli/policies"
}

// checkNoSystemPolicy refuses a machine whose administrator has policies for
// the CLI. They outrank ours, and may let a tool run unasked.
func checkNoSystemPolicy(folder string) error {
	if files, _ := filepath.Glob(filepath.Join(folder, "*.toml")); len(files) == 0 {
		return nil
	}
	return &plugin.Failure{
		Reason: plugin.Unavailable, Message: "the policies in " + folder + " outrank pinch's, so it cannot guard Gemini CLI's tools",
		Hint: "set tools.exec.security to deny, or to full with ask off",
	}
}
