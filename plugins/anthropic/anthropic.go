// Package anthropic provides claude-cli, which runs Claude Code, its stream
// format for other CLIs to reuse, and the Anthropic API.
package anthropic

import (
	"strings"

	"example.com/pinch/plugin"
)

const (
	dialectName  = "claude-stream-json"
	protocolName = "claude-stdio"
	mcpModeName  = "claude-config-file"
	// oldestVersion is the first release that both keeps "@path" and "/command" in a
	// prompt inert and tells the model of its skills.
	oldestVersion = "2.1.281"
)

// Plugin registers the backend claude-cli and the provider anthropic.
func Plugin(r plugin.Registry) {
	r.RegisterOutputConvention(outputConvention())
	r.RegisterProvider(plugin.Provider{
		ID: "anthropic", API: "anthropic-messages", BaseURL: "https://api.anthropic.com",
		KeyVariables: []string{"ANTHROPIC_API_KEY"}, SuggestedModel: "claude-sonnet-4-6", ContextWindow: contextWindow,
	})
	r.RegisterDialect(dialectName, readOnce)
	r.RegisterLiveProtocol(protocolName, openSession)
	r.RegisterMCPMode(mcpModeName, overlayMCP)
	r.RegisterCLIBackend(plugin.CLIBackend{
		ID: "claude-cli", Provider: "anthropic", Defaults: defaults(),
		Preference: 1, InstallHint: "install Claude Code with `npm install -g @anthropic-ai/claude-code`",
		OldestVersion: oldestVersion, VersionScratchVariables: []string{"CLAUDE_CONFIG_DIR"},
		NormalizeConfig: normalize, MapThinking: mapThinking, Prepare: prepare,
		EnforcesPolicy: true, DeliversSystemPrompt: true, LoadsSkills: true, Abilities: abilities, ContextWindow: contextWindow,
		// Claude shows the model only the first 2 KB of a result past 50,000
		// characters, unless a tool asks for more. This is the most that it grants.
		ToolMeta:   map[string]any{"anthropic/maxResultSizeChars": 500_000},
		SwitchMeta: map[string]any{"claude/endTurn": true},
		Login:      login{}, KeysInSettings: keysInSettings,
		Sessions: sessionFiles{}, ReadTranscript: sessionFiles{}.Transcript, RemoveSessions: removeSessions,
		SessionVariables: []string{"HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR", "XDG_CACHE_HOME"},
	})
}

func defaults() plugin.CLIConfig {
	return plugin.CLIConfig{
		Command:    "claude",
		Args:       []string{"-p"},
		ResumeArgs: []string{"-p", "--resume", "{sessionId}"},
		Output:     "jsonl", JSONLDialect: dialectName, LiveSession: protocolName, Input: "stdin",
		ModelArg: "--model",
		ModelAliases: map[string]string{
			"opus-4.8": "claude-opus-4-8", "opus-4.7": "claude-opus-4-7", "opus-4.6": "claude-opus-4-6",
			"sonnet-5": "claude-sonnet-5", "sonnet-4.6": "claude-sonnet-4-6",
		},
		SessionArg: "--session-id", SessionMode: "always",
		SystemPromptFileArg: appendPromptFlag, SystemPromptWhen: "always",
		// A key in the shell would silently take the place of Claude's own login.
		ClearEnv: []string{
			"ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY_OLD", "ANTHROPIC_API_TOKEN", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN",
			"ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_UNIX_SOCKET",
			// These belong to a Claude Code that may have started pinch.
			"CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_REMOTE", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
			"CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
		},
		// The clouds' variables are the login under Bedrock, Vertex AI and Foundry.
		Variables:     []string{"ANTHROPIC_*", "CLAUDE_*", "AWS_*", "AZURE_*", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"},
		ReseedFromRaw: new(true), OwnsNativeCompaction: new(true), BundleMCP: new(true), BundleMCPMode: mcpModeName,
	}
}

// contextWindow is 200,000 tokens unless the name asks for the long window,
// which not every account has.
func contextWindow(model string) int {
	if strings.HasSuffix(strings.ToLower(model), "[1m]") {
		return 1_000_000
	}
	return 200_000
}
