package openai

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const (
	codexProtocol = "codex-app-server"
	codexMCPMode  = "codex-config-overrides"
	// codexKeyVariable holds an API key that takes the place of Codex's login.
	codexKeyVariable = "CODEX_API_KEY"
)

func registerCodex(registry plugin.Registry) {
	// Codex prints nothing while its model reasons, in a resumed thread as in a new one.
	var reliability plugin.Reliability
	reliability.Watchdog.Resume = plugin.Watchdog{NoOutputTimeoutRatio: 0.8, MinMs: 180_000, MaxMs: 600_000}

	registry.RegisterLiveProtocol(codexProtocol, openCodex)
	registry.RegisterMCPMode(codexMCPMode, overlayCodexMCP)
	registry.RegisterCLIBackend(plugin.CLIBackend{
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
		},
		Provider:        "openai",
		Preference:      2,
		InstallHint:     "install Codex with `npm install -g @openai/codex`",
		NormalizeConfig: normalizeCodex,
		MapThinking:     mapCodexThinking,
		Prepare:         prepareCodex,
		EnforcesPolicy:  true,
		ContextWindow:   codexContextWindow,
		Login:           codexLogin{},
		Sessions:        codexSessions{},
	})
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
	kept := append(slices.Clone(args[:at]), "app-server")
	for _, names := range [][]string{{"-c", "--config"}, {"--enable"}, {"--disable"}} {
		_, values := plugin.CutFlag(args[at:], names...)
		for _, value := range values {
			kept = append(kept, names[0], value)
		}
	}
	return kept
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
	// Plugins are fetched at start-up, and unsent analytics delay the exit.
	launch.Args = append(launch.Args, "-c", "features.plugins=false", "-c", "analytics.enabled=false")
	if launch.Env[codexKeyVariable] != "" {
		launch.Args = append(launch.Args, "-c", `cli_auth_credentials_store="ephemeral"`)
	}
	return chooseCodexHome(launch)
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

type codexLogin struct{}

// Account is unknown: Codex keeps the account id only in the file with its tokens.
func (codexLogin) Account(plugin.Env) string { return "" }

func (codexLogin) Args() []string { return []string{"login"} }

func (codexLogin) Hint() string {
	return "run `codex login`, or set " + codexKeyVariable + " to an API key"
}

func (codexLogin) Status(ctx context.Context, env plugin.Env, run plugin.RunFunc) (plugin.LoginStatus, error) {
	if env[codexKeyVariable] != "" {
		return plugin.LoginStatus{LoggedIn: true, Method: "API key"}, nil
	}
	stdout, exit, err := run(ctx, "login", "status")
	if err != nil {
		return plugin.LoginStatus{}, err
	}
	// The line is not passed on, because it shows part of an API key.
	switch said := stdout + exit.Stderr; {
	case strings.Contains(said, "Not logged in"):
		return plugin.LoginStatus{}, nil
	case exit.Code != 0:
		return plugin.LoginStatus{}, exit.Failure()
	case strings.Contains(said, "using ChatGPT"):
		return plugin.LoginStatus{LoggedIn: true, Method: "subscription"}, nil
	case strings.Contains(said, "API key"):
		return plugin.LoginStatus{LoggedIn: true, Method: "API key"}, nil
	}
	return plugin.LoginStatus{LoggedIn: true}, nil
}

func codexLoggedOut(launch *plugin.Launch) *plugin.Failure {
	failure := &plugin.Failure{Reason: plugin.Auth, Message: "Codex is not logged in", Hint: codexLogin{}.Hint()}
	if inLinkedCodexHome(launch) {
		failure.Hint += `; if its login is in the system keyring, first set cli_auth_credentials_store = "file" in its config.toml`
	}
	return failure
}
