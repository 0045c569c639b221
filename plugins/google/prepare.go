package google

import (
	"errors"
	"os"
	"path/filepath"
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
	replaceOwnedFlags(launch, live)
	folder, err := openSession(launch, live)
	if err != nil {
		return err
	}
	tools := nativeTools(launch, owner.method(launch.Env))
	settings, err := launchSettings(launch, live, tools)
	if err != nil {
		return err
	}
	if err := makeHome(launch, owner, folder, settings); err != nil {
		return err
	}
	err = errors.Join(steadyHomePath(launch, folder), applyPolicy(launch, tools), setEnvironment(launch), setSystemPrompt(launch))
	if err != nil {
		return err
	}
	return maskWorkspaceEnv(launch, owner)
}

// chooseProtocol picks ACP, also for a single turn, unless the config rules it out.
// A headless run cuts tool results at 64 KiB, needs each @name escaped, takes no
// images and cannot ask before it runs a tool.
func chooseProtocol(launch *plugin.Launch) (live bool, err error) {
	const hint = `remove liveSession: "none" from this backend`
	switch policy := launch.Policy; {
	case launch.Config.LiveSession != "none":
		// Only a headless run adds the words of a configured --prompt to the message.
		_, extraWords := plugin.CutFlag(launch.Args, "--prompt")
		live = len(extraWords) == 0 || launch.Stay || launch.Images || policy.NativeTools()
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

// replaceOwnedFlags overrules the configured flags that decide the protocol, the
// session and what may run.
func replaceOwnedFlags(launch *plugin.Launch, live bool) {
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

// A system prompt takes two files. One replaces the CLI's prompt but fills in its
// placeholders; the other is added to the prompt but imports each @file that is
// not inside backticks.
const (
	replacingPromptFile = "system.md"
	addedPromptFile     = configFolder + "/GEMINI.md"
)

func setSystemPrompt(launch *plugin.Launch) error {
	launch.Env["GEMINI_SYSTEM_MD"] = "false"
	if launch.ReplacesSystemPrompt() {
		launch.Env["GEMINI_SYSTEM_MD"] = filepath.Join(launch.TempDir, replacingPromptFile)
	}
	return splitSystemPrompt(launch, launch.SystemPrompt).write(launch)
}

// promptFiles holds the text of each of the two files.
type promptFiles struct{ replacing, added string }

func splitSystemPrompt(launch *plugin.Launch, text string) promptFiles {
	switch {
	case launch.Config.SystemPromptWhen == "never":
		return promptFiles{}
	case launch.ReplacesSystemPrompt() && !hasPlaceholder(text):
		return promptFiles{replacing: text}
	case strings.Contains(text, "@"):
		fence := strings.Repeat("`", max(3, longestRun(text, '`')+1))
		text = fence + "\n" + text + "\n" + fence
	}
	return promptFiles{added: text}
}

func (f promptFiles) write(launch *plugin.Launch) error {
	if _, err := launch.WriteFile(replacingPromptFile, []byte(f.replacing)); err != nil {
		return err
	}
	if f.added == "" {
		return os.RemoveAll(filepath.Join(launch.TempDir, addedPromptFile))
	}
	_, err := launch.WriteFile(addedPromptFile, []byte(f.added))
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
		run++
		if text[i] != of {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}
