// Package google adds Google's models: the Gemini API as the provider google,
// and Gemini CLI as the backend google-gemini-cli.
package google

import (
	"slices"
	"strings"

	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

const (
	dialectName  = "gemini-stream-json"
	mcpModeName  = "gemini-system-settings"
	liveProtocol = "gemini-acp"
	// flash is the CLI's own name for the newest Flash model that a login may use.
	flash = "flash"
)

// Plugin registers the provider, the backend, and its dialect, live
// protocol and MCP mode.
func Plugin(registry plugin.Registry) {
	registry.RegisterOutputConvention(outputConvention())
	registry.RegisterProvider(plugin.Provider{
		ID: "google", API: geminiapi.Name, BaseURL: "https://generativelanguage.googleapis.com/v1beta",
		KeyVariables: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, SuggestedModel: "gemini-flash-latest", ContextWindow: geminiapi.ContextWindow,
	})
	registry.RegisterDialect(dialectName, readStream)
	registry.RegisterLiveProtocol(liveProtocol, openLive)
	registry.RegisterMCPMode(mcpModeName, addBridge)
	registry.RegisterCLIBackend(backend())
}

func backend() plugin.CLIBackend {
	args := []string{"--skip-trust", "--output-format", "stream-json"}
	return plugin.CLIBackend{
		ID: "google-gemini-cli", Provider: "google", Preference: 3,
		// With no model named, the CLI first asks one model which other to use.
		DefaultModel: flash,
		InstallHint:  "install Gemini CLI with `npm install -g @google/gemini-cli`",
		// Over ACP, earlier releases join a broken response to its repeat with no
		// sign, and cannot load a session that is still empty.
		OldestVersion: "0.72.0",
		Defaults: plugin.CLIConfig{
			Command: "gemini", Args: args, ResumeArgs: slices.Concat(args, []string{"--resume", "{sessionId}"}),
			Output: "jsonl", JSONLDialect: dialectName, LiveSession: liveProtocol, Input: "stdin",
			ModelArg:     "--model",
			ModelAliases: map[string]string{"pro": "gemini-3.1-pro-preview", "flash-lite": "gemini-3.1-flash-lite"},
			SessionMode:  "existing", SessionIDFields: []string{"session_id", "sessionId"},
			SystemPromptWhen: "always", Serialize: new(true), ReseedFromRaw: new(true),
			BundleMCP: new(true), BundleMCPMode: mcpModeName,
			Variables: []string{"GEMINI_*", "GOOGLE_*", "GCLOUD_PROJECT", "CODE_ASSIST_*", "CLOUD_SHELL", "CLOUDSDK_CONFIG"},
		},
		NormalizeConfig:      normalize,
		AppliesThinking:      true,
		DeliversSystemPrompt: true,
		Prepare:              prepare,
		EnforcesPolicy:       true,
		Escape:               escape,
		ShapeResult:          shapeResult,
		RetrySign:            retrySign,
		ContextWindow:        contextWindow,
		Login:                login{},
		Abilities:            abilities,
		Sessions:             sessionFiles{},
		RemoveSessions:       removeSessions,
		ListSessions:         listSessions,
		KeysInSettings:       keysInSettings,

		VersionScratchVariables: []string{homeVariable},
	}
}

// abilities hold for every release since OldestVersion.
func abilities(launch plugin.Launch) plugin.SessionAbilities {
	return plugin.SessionAbilities{
		TakesHistory: true, LateInstructions: true, ChangesSystemPrompt: true,
		// Each request lists tools, with which older models refuse a schema. Subagents
		// would be held to it too.
		TakesSchema: isModern(launch.Model) && !launch.Policy.Unrestricted(),
		// It is a setting, and the CLI reads those once.
		SchemaAtLaunch: true,
	}
}

// isModern reports whether a name is known to mean Gemini 3 or later.
func isModern(model string) bool {
	return model != "" && model != "auto" && geminiapi.IsModern(model)
}

func contextWindow(model string) int {
	if slices.Contains([]string{"auto", "pro", flash, "flash-lite"}, model) {
		model = "gemini-" + model
	}
	return geminiapi.ContextWindow(model)
}

// normalize picks this plugin's ACP, moves the message to stdin, and makes
// the reader follow the output
// format that the arguments ask for.
func normalize(config plugin.CLIConfig) plugin.CLIConfig {
	if config.LiveSession == "acp" {
		config.LiveSession = liveProtocol
	}
	config.Input = "stdin"
	config.Args, config.Output = withoutPrompt(config.Args), outputOf(config.Args)
	config.ResumeOutput = config.Output
	if config.ResumeArgs != nil {
		config.ResumeArgs, config.ResumeOutput = withoutPrompt(config.ResumeArgs), outputOf(config.ResumeArgs)
	}
	return config
}

func outputOf(args []string) string {
	_, formats := plugin.CutFlag(args, "--output-format", "-o")
	switch {
	case slices.Contains(formats, "stream-json"):
		return "jsonl"
	case slices.Contains(formats, "json"):
		return "json"
	default:
		return "text"
	}
}

// withoutPrompt removes the placeholder of the message. Words around it stay,
// and the CLI adds them after what it reads from stdin.
func withoutPrompt(args []string) []string {
	args, prompts := plugin.CutFlag(args, "--prompt", "-p")
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "{prompt}" })
	if words := strings.TrimSpace(strings.ReplaceAll(strings.Join(prompts, " "), "{prompt}", "")); words != "" {
		args = append(args, "--prompt="+words)
	}
	return args
}
