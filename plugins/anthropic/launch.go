package anthropic

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch/plugin"
)

const (
	appendPromptFlag  = "--append-system-prompt-file"
	replacePromptFlag = "--system-prompt-file"
)

// normalize keeps Claude on stream-json over stdio, whatever an override says:
// no other way carries images and permission requests, or keeps "@path" inert.
func normalize(c plugin.CLIConfig) plugin.CLIConfig {
	c.Output, c.ResumeOutput, c.JSONLDialect, c.Input, c.LiveSession = "jsonl", "", dialectName, "stdin", protocolName
	c.Args, c.ResumeArgs = normalizeArgs(c.Args), normalizeArgs(c.ResumeArgs)
	// An override of args alone is meant for resumed turns too.
	if len(c.ResumeArgs) == 0 || slices.Equal(c.ResumeArgs, normalizeArgs(defaults().ResumeArgs)) {
		c.ResumeArgs = append(slices.Clone(c.Args), "--resume", "{sessionId}")
	}
	return c
}

func normalizeArgs(args []string) []string {
	args, _ = plugin.CutFlag(args, "--output-format", "--input-format", "--permission-mode", "--permission-prompt-tool", "--setting-sources")
	return plugin.CutSwitch(args, "-p", "--print", "--verbose", "--include-partial-messages", "--replay-user-messages", "--strict-mcp-config",
		"--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "{prompt}")
}

func mapThinking(launch *plugin.Launch) {
	launch.Args, _ = plugin.CutFlag(launch.Args, "--effort")
	switch level := launch.Thinking; level {
	case plugin.ThinkAdaptive, plugin.ThinkOff:
		// Neither is an effort. setVariables turns thinking off.
	case plugin.ThinkMinimal:
		launch.Args = append(launch.Args, "--effort", "low")
	default:
		launch.Args = append(launch.Args, "--effort", string(level))
	}
}

func prepare(launch *plugin.Launch) error {
	launch.Args = append(launch.Args, "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
		"--include-partial-messages", "--permission-prompt-tool", "stdio", "--strict-mcp-config")
	if replacesPrompt(launch) {
		launch.Config.SystemPromptFileArg = replacePromptFlag
	}
	if launch.Abilities.ChangesSystemPrompt {
		// Claude would otherwise keep sending the first that it was given.
		launch.Args = append(launch.Args, "--system-prompt-snapshot", "off")
	}
	if err := writeTranscript(launch); err != nil {
		return err
	}
	if launch.Plain {
		dropOwnersVariables(launch)
	}
	launch.SystemPrompt = disownFolder(launch, launch.SystemPrompt)
	setVariables(launch)
	if err := addSkills(launch); err != nil {
		return err
	}

	// Claude refuses to bypass permissions as root.
	if launch.Policy.Unrestricted() && os.Geteuid() != 0 {
		launch.Args = append(launch.Args, "--setting-sources", "user", "--disallowedTools", unattended, "--permission-mode", "bypassPermissions")
		return nil
	}
	settings, err := cutSettings(launch)
	if err != nil {
		return err
	}
	applyPolicy(launch, settings)
	sources := "user"
	if launch.Plain {
		sources = hideOwnersSettings(launch, settings)
	}
	data, err := plugin.EncodeJSON(settings)
	if err != nil {
		return err
	}
	path, err := launch.WriteFile("settings.json", data)
	launch.Args = append(launch.Args, "--setting-sources", sources, "--settings", path, "--permission-mode", "default")
	return err
}

func setVariables(launch *plugin.Launch) {
	env := launch.Env
	// A background task would answer after its turn, to nobody.
	env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
	env["CLAUDE_CODE_STARTUP_FAILURE_RESULTS"] = "1"
	// Older releases make a model call of their own to give each session a title.
	env["CLAUDE_CODE_DISABLE_TERMINAL_TITLE"] = "1"
	// Claude keeps a copy of each image there, and removes none.
	env["CLAUDE_CODE_TMPDIR"] = cmp.Or(env["CLAUDE_CODE_TMPDIR"], launch.TempDir)
	if launch.ContextTokens > 0 {
		env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = cmp.Or(env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"], strconv.Itoa(launch.ContextTokens))
	}
	if launch.Thinking == plugin.ThinkOff {
		env["MAX_THINKING_TOKENS"] = "0"
	}
	if launch.Plain {
		env["CLAUDE_CODE_DISABLE_CLAUDE_MDS"], env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1", "1"
		// These notes would contradict the caller, whose model does not work in our folder.
		env["CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO"], env["CLAUDE_CODE_DISABLE_CURRENT_DATE"] = "1", "1"
		env["CLAUDE_CODE_TOTAL_TOKENS_REMINDER"] = "off"
	}
	// overlayMCP does this too, but too late to overrule the owner's settings.
	if launch.MCP != nil {
		liftMCPLimits(env)
	}
}

// overlayMCP adds the bridge to any --mcp-config in the args. The file names the
// token's variable, which Claude expands.
func overlayMCP(launch *plugin.Launch) error {
	server := launch.MCP
	config, err := plugin.EncodeJSON(map[string]any{"mcpServers": map[string]any{server.Name: map[string]any{
		"type": "http", "url": server.URL, "alwaysLoad": true,
		"headers": map[string]string{"Authorization": "Bearer ${" + server.TokenVariable + "}"},
	}}})
	if err != nil {
		return err
	}
	liftMCPLimits(launch.Env)
	path, err := launch.WriteFile("mcp.json", config)
	launch.Args = append(plugin.CutSwitch(launch.Args, "--strict-mcp-config"), "--mcp-config", path, "--strict-mcp-config")
	return err
}

// liftMCPLimits leaves it to pinch to time its tools and bound their results.
func liftMCPLimits(env plugin.Env) {
	// Claude would give up on a call after five silent minutes, and move a long
	// result to a file that the model may have no tool to read.
	env["CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT"] = "0"
	env["MAX_MCP_OUTPUT_TOKENS"] = cmp.Or(env["MAX_MCP_OUTPUT_TOKENS"], "1000000")
	// It would also cut a tool's description, where a caller's rules for it are.
	env["CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH"] = "1000000"
}

// cutList removes a flag that takes every following word, and those words.
func cutList(args []string, names ...string) (rest []string) {
	cutting := false
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			name, _, _ := strings.Cut(arg, "=")
			cutting = slices.Contains(names, name)
		}
		if !cutting {
			rest = append(rest, arg)
		}
	}
	return rest
}

// cutSettings takes --settings out of the args, so that ours can be added to
// the user's: Claude reads only the last.
func cutSettings(launch *plugin.Launch) (map[string]any, error) {
	var given []string
	launch.Args, given = plugin.CutFlag(launch.Args, "--settings")
	settings := map[string]any{}
	for _, value := range given {
		data := []byte(value)
		var err error
		if !strings.HasPrefix(strings.TrimSpace(value), "{") {
			if !filepath.IsAbs(value) {
				value = filepath.Join(launch.Dir, value)
			}
			data, err = os.ReadFile(value)
		}
		if err == nil {
			err = plugin.DecodeJSON(data, &settings)
		}
		if err != nil || settings == nil {
			return nil, &plugin.Failure{Reason: plugin.Unavailable, Message: fmt.Sprintf("--settings in its args is not a JSON object: %v", err), Hint: "mend or remove it"}
		}
	}
	return settings, nil
}
