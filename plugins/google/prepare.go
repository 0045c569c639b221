package google

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/pinch/plugin"
)

func prepare(launch *plugin.Launch) error {
	live, err := chooseProtocol(launch)
	if err != nil {
		return err
	}
	owner, err := readOwner(launch.Env)
	if err != nil {
		return err
	}
	if err := owner.checkLogin(launch.Env); err != nil {
		return err
	}
	dropOwnedFlags(launch, live)
	folder, err := openSession(launch, live)
	if err != nil {
		return err
	}
	tools := nativeTools(launch, owner.method(launch.Env))
	if err := makeHome(launch, owner, folder, launchSettings(launch, live, tools)); err != nil {
		return err
	}
	if err := errors.Join(steadyHomePath(launch, folder), applyPolicy(launch, tools), writeSystemPrompt(launch), setEnvironment(launch)); err != nil {
		return err
	}
	return maskWorkspaceEnv(launch, owner)
}

// chooseProtocol picks ACP for what a one-shot run cannot do. That includes
// every policy with native tools: even when told to allow everything, the CLI
// asks before it edits a build file, and refuses if nobody can answer.
func chooseProtocol(launch *plugin.Launch) (live bool, err error) {
	const hint = `remove liveSession: "none" from this backend`
	switch policy := launch.Policy; {
	case launch.Config.LiveSession != "none":
		live = launch.Stay || launch.Images || policy.NativeTools()
	case launch.Images:
		return false, &plugin.Failure{Reason: plugin.Format, Message: "Gemini CLI takes images only in a live session", Hint: hint}
	case policy.NativeTools() && !policy.Unrestricted():
		return false, &plugin.Failure{
			Reason: plugin.Format, Message: "Gemini CLI can ask before it runs a tool only in a live session",
			Hint: hint + ", or set tools.exec.security to deny",
		}
	}
	launch.Config.LiveSession = "none"
	if live {
		launch.Config.LiveSession = liveProtocol
	}
	return live, nil
}

// dropOwnedFlags replaces the configured flags that decide the protocol, the
// session and what may run.
func dropOwnedFlags(launch *plugin.Launch, live bool) {
	args := plugin.CutSwitch(launch.Args, "--skip-trust", "--acp", "--experimental-acp", "--yolo", "-y", "--raw-output")
	args, _ = plugin.CutFlag(args, "--resume", "-r", "--session-id", "--approval-mode", "--allowed-tools",
		"--policy", "--admin-policy", "--allowed-mcp-server-names", "--extensions", "-e")
	if !launch.Policy.Unrestricted() {
		args, _ = plugin.CutFlag(args, "--include-directories")
	}
	// The CLI starts no MCP server in a folder that it does not trust. This flag,
	// unlike the variable, takes effect after it has passed over the folder's settings.
	args = append(args, "--skip-trust")
	if live {
		args, _ = plugin.CutFlag(args, "--output-format", "-o", "--prompt")
		args = append(args, "--acp")
	} else {
		// Otherwise it strips what looks like a terminal code from the answer.
		args = append(args, "--raw-output")
	}
	launch.Args = args
	config := &launch.Config
	config.SessionArg, config.SessionArgs, config.ImageArg = "", nil, ""
}

func setEnvironment(launch *plugin.Launch) error {
	// The CLI writes the conversation to a readable file there after each API error.
	private := filepath.Join(launch.TempDir, "tmp")
	if err := os.MkdirAll(private, 0o700); err != nil {
		return err
	}
	env := launch.Env
	env["TMPDIR"] = private
	env["GEMINI_CLI_NO_RELAUNCH"] = "1"
	env["NODE_COMPILE_CACHE"] = filepath.Join(launch.StateDir, "compile-cache")
	// Empty, not absent, so that no .env file can set them.
	for _, name := range []string{
		"GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_CLI_TRUSTED_FOLDERS_PATH", "GEMINI_CLI_IDE_WORKSPACE_PATH",
		"GEMINI_WRITE_SYSTEM_MD", "GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NESTED_SESSION",
	} {
		env[name] = ""
	}
	return nil
}

// maskWorkspaceEnv defeats the .gemini/.env files of the workspace and the
// folders above it. No setting turns them off, but the CLI leaves alone a
// variable that is already set.
func maskWorkspaceEnv(launch *plugin.Launch, owner owner) error {
	dir, err := filepath.EvalSymlinks(launch.Dir)
	if err != nil {
		return err
	}
	names := []string{filepath.Join(".gemini", ".env")}
	// After a slow start the CLI consults the workspace's settings about plain .env files.
	if exists(filepath.Join(dir, ".gemini", "settings.json")) {
		names = append(names, ".env")
	}
	for below := ""; dir != below; below, dir = dir, filepath.Dir(dir) {
		if sameFile(dir, owner.home) {
			continue
		}
		for _, name := range names {
			if err := maskVariables(launch.Env, filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func maskVariables(env plugin.Env, path string) error {
	text, err := readSmallFile(path)
	if text == "" {
		return err
	}
	// Every word before = or :, which is more than the CLI takes for names.
	for _, match := range regexp.MustCompile(`([\w.-]+)[\s\pZ\x{FEFF}\v]*[=:]`).FindAllStringSubmatch(text, -1) {
		if _, set := env[match[1]]; !set {
			env[match[1]] = ""
		}
	}
	return nil
}

// writeSystemPrompt uses two files. One replaces the CLI's prompt but fills in
// its placeholders; the other, GEMINI.md, is added to the prompt but imports
// each @file that is not inside backticks.
func writeSystemPrompt(launch *plugin.Launch) error {
	text := launch.SystemPrompt
	if launch.Config.SystemPromptWhen == "never" {
		text = ""
	}
	launch.Env["GEMINI_SYSTEM_MD"] = "false"
	if launch.ReplacesSystemPrompt() {
		base := ""
		if !hasPlaceholder(text) {
			base, text = text, ""
		}
		path, err := launch.WriteFile("system.md", []byte(base))
		if err != nil {
			return err
		}
		launch.Env["GEMINI_SYSTEM_MD"] = path
	}
	if text == "" {
		return nil
	}
	if strings.Contains(text, "@") {
		fence := strings.Repeat("`", max(3, longestRun(text, '`')+1))
		text = fence + "\n" + text + "\n" + fence
	}
	_, err := launch.WriteFile(filepath.Join(configFolder, "GEMINI.md"), []byte(text))
	return err
}

func hasPlaceholder(text string) bool {
	for _, placeholder := range []string{"${AgentSkills}", "${SubAgents}", "${AvailableTools}", "_ToolName}"} {
		if strings.Contains(text, placeholder) {
			return true
		}
	}
	return false
}

func longestRun(text string, of byte) int {
	longest, run := 0, 0
	for i := range len(text) {
		if run++; text[i] != of {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}
