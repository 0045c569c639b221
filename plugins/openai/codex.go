package openai

import (
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const (
	codexProtocol = "codex-app-server"
	codexMCPMode  = "codex-config-overrides"
	// oldestCodex is the first release that names the workspace of a ChatGPT login.
	oldestCodex = "0.156.0"
)

func registerCodex(registry plugin.Registry) {
	// Codex prints nothing while its model reasons, in a resumed thread as in a new one.
	var reliability plugin.Reliability
	reliability.Watchdog.Resume = plugin.Watchdog{NoOutputTimeoutRatio: 0.8, MinMs: 180_000, MaxMs: 600_000}

	backend := plugin.CLIBackend{
		ID: "codex-cli",
		Defaults: plugin.CLIConfig{
			Command:              "codex",
			Args:                 []string{"app-server"},
			SessionMode:          "existing",
			Serialize:            new(true),
			ReseedFromRaw:        new(true),
			OwnsNativeCompaction: new(true),
			BundleMCP:            new(true),
			BundleMCPMode:        codexMCPMode,
			Reliability:          reliability,
			Variables:            []string{"CODEX_*", "OPENAI_*", "AWS_*", "AZURE_*"},
		},
		Provider:             "openai",
		Preference:           2,
		InstallHint:          "install Codex with `npm install -g @openai/codex`",
		OldestVersion:        oldestCodex,
		NormalizeConfig:      normalizeCodex,
		MapThinking:          mapCodexThinking,
		Prepare:              prepareCodex,
		EnforcesPolicy:       true,
		DeliversSystemPrompt: true,
		ContextWindow:        codexContextWindow,
		Login:                codexLogin{},
		AccountQuery:         &plugin.AccountQuery{Stamp: stampCodexLogin, Ask: askCodexAccount},
		Abilities:            codexAbilities,
		Sessions:             codexSessions{},
		RemoveSessions:       removeCodexThreads,

		SessionVariables:        []string{"HOME", codexHomeVariable, "CODEX_SQLITE_HOME"},
		VersionScratchVariables: []string{codexHomeVariable},
	}
	registry.RegisterCLIBackend(backend)
	registry.RegisterLiveProtocol(codexProtocol, openCodex)
	registry.RegisterProtocolBackend(codexProtocol, backend)
	registry.RegisterMCPMode(codexMCPMode, overlayCodexMCP)
}

// normalizeCodex turns a config written for `codex exec` into one for the
// app server, the only mode in which Codex asks before it runs a command.
func normalizeCodex(config plugin.CLIConfig) plugin.CLIConfig {
	config.Args = appServerArgs(config.Args)
	config.LiveSession, config.Input, config.Output = codexProtocol, "stdin", "jsonl"
	if config.SessionMode != "none" {
		config.SessionMode = "existing"
	}
	// All of these travel in the protocol.
	config.ResumeArgs, config.SessionArgs = nil, nil
	config.ResumeOutput, config.ModelArg, config.SessionArg, config.ImageArg = "", "", "", ""
	config.SystemPromptArg, config.SystemPromptFileArg = "", ""
	config.SystemPromptFileConfigArg, config.SystemPromptFileConfigKey = "", ""
	return config
}

func appServerArgs(args []string) []string {
	if slices.Contains(args, "app-server") {
		return args
	}
	at := slices.Index(args, "exec")
	if at < 0 {
		return append(slices.Clone(args), "app-server")
	}
	return slices.Concat(args[:at], []string{"app-server"}, configFlags(args[at:]))
}

// configFlags returns those of args that set Codex's config, which all of its
// commands take.
func configFlags(args []string) []string {
	var flags []string
	for _, names := range [][]string{{"-c", "--config"}, {"--enable"}, {"--disable"}} {
		_, values := plugin.CutFlag(args, names...)
		for _, value := range values {
			flags = append(flags, names[0], value)
		}
	}
	return flags
}

func mapCodexThinking(launch *plugin.Launch) {
	effort := launch.Thinking
	switch effort {
	case plugin.ThinkAdaptive:
		return
	case plugin.ThinkOff, plugin.ThinkMinimal:
		// No model in Codex's catalog goes lower, and Codex does not clamp.
		effort = plugin.ThinkLow
	case plugin.ThinkMax:
		if strings.HasPrefix(launch.Model, "gpt-5") && !strings.HasPrefix(launch.Model, "gpt-5.6") {
			effort = plugin.ThinkXHigh
		}
	}
	launch.Args = append(launch.Args, "-c", fmt.Sprintf("model_reasoning_effort=%q", effort))
}

// prepareCodex sets what has to hold from the start of the process. The rest is
// set for the thread, by [codexThreadParams].
func prepareCodex(launch *plugin.Launch) error {
	if err := chooseCodexHome(launch); err != nil {
		return err
	}
	launch.Args = append(launch.Args, codexStartFlags(launch.Env)...)
	traceResponses(launch)
	return nil
}

// codexStartFlags returns the arguments that every app server of pinch's gets.
func codexStartFlags(env plugin.Env) []string {
	// Plugins are fetched at start-up, and unsent analytics delay the exit.
	flags := []string{"-c", "features.plugins=false", "-c", "analytics.enabled=false"}
	if env[codexKeyVariable] != "" {
		flags = append(flags, "-c", `cli_auth_credentials_store="ephemeral"`)
	}
	return flags
}

// overlayCodexMCP serves a backend that is defined in config around `codex exec`.
// The app server is given the bridge with its thread instead, once the names of
// the user's own servers are known.
func overlayCodexMCP(launch *plugin.Launch) error {
	if launch.Config.LiveSession == codexProtocol {
		return nil
	}
	launch.Args = append(launch.Args, "--ignore-user-config", "-c", "features.plugins=false", "-c", "features.apps=false",
		"-c", fmt.Sprintf(`shell_environment_policy.set.%s=""`, launch.MCP.TokenVariable))
	var settings []string
	for key, value := range codexBridgeSettings(launch.MCP) {
		// These strings, numbers and lists read the same in JSON and TOML.
		text, err := plugin.EncodeJSON(value)
		if err != nil {
			return err
		}
		settings = append(settings, key+"="+string(text))
	}
	slices.Sort(settings)
	launch.Args = append(launch.Args, "-c", fmt.Sprintf("mcp_servers.%s={%s}", launch.MCP.Name, strings.Join(settings, ",")))
	return nil
}

// codexContextWindow follows Codex's catalog, whose windows are smaller than
// the same models have in the API.
func codexContextWindow(model string) int {
	switch {
	case model == "gpt-6.2-sol" || strings.HasPrefix(model, "gpt-6.1"):
		return 500_000
	case model == "" || strings.HasPrefix(model, "gpt-5") || strings.HasPrefix(model, "gpt-6"):
		return 272_000
	}
	return 0
}
