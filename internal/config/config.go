// Package config decodes pinch's JSON5 configuration, which may be an OpenClaw
// file, into plain values, and edits it. Other programs get only what the public
// package of the same name passes on.
package config

import (
	"time"

	"example.com/pinch/internal/json5"
	"example.com/pinch/plugin"
)

// Config is a loaded configuration, with defaults filled in, paths made
// absolute and OpenClaw's variants reduced to one form. An engine only reads
// it, and finds its environment here and nowhere else.
type Config struct {
	// Path is the config file, whether or not it exists.
	Path string
	// Files lists every file that was read or looked for, for reloading.
	Files []string
	// StateDir holds the store and everything else that pinch keeps.
	StateDir string
	// Env is the process environment over the state folder's .env and the env block.
	Env plugin.Env
	// Ignored lists the key paths of things that pinch does not do.
	Ignored []string
	// SecretVariables names the variables that the secrets of providers,
	// profiles, skills and the gateway are drawn from. Children do not inherit them.
	SecretVariables []string

	// Agents is never empty. The first is the default.
	Agents      []Agent
	CLIBackends map[string]CLIBackend
	Providers   map[string]Provider
	Auth        Auth
	Session     Session
	MCP         MCP
	Skills      Skills
	Gateway     Gateway
	// ApprovalFiles are the exec-approvals.json files: the state folder's,
	// then the one beside the config if that is another folder.
	ApprovalFiles []string

	// root is the file as written, with its includes.
	root *json5.Value
}

// An Agent is an entry of agents.list or agents.entries over agents.defaults.
type Agent struct {
	ID        string
	Name      string
	Workspace string
	// Primary and Fallbacks are refs, aliases or backend ids, as written.
	Primary   string
	Fallbacks []string
	// Models is keyed by ref or "provider/*".
	Models map[string]ModelEntry
	// Allow lists the refs and "provider/*" patterns that a caller may pick.
	// Empty allows all.
	Allow    []string
	Thinking plugin.ThinkingLevel
	// Timeout bounds a turn. Zero is none.
	Timeout time.Duration
	// ContextTokens caps every model's window. Zero is no cap.
	ContextTokens int
	Compaction    Compaction
	// BootstrapMaxChars and BootstrapTotalMaxChars bound the workspace files
	// in the system prompt.
	BootstrapMaxChars      int
	BootstrapTotalMaxChars int
	// Skills names the agent's skills. Nil selects all.
	Skills []string
	Tools  Tools
}

// A ModelEntry is a value of agents.defaults.models.
type ModelEntry struct {
	Alias string
	// Runtime is agentRuntime.id: a CLI backend that serves this ref in place of its API.
	Runtime     string
	Thinking    plugin.ThinkingLevel
	MaxTokens   int
	Temperature *float64
}

// Compaction says when and how old turns are summarised.
type Compaction struct {
	// Model writes the summary. Empty means the turn's chain.
	Model               string
	ReserveTokens       int
	KeepRecentTokens    int
	RecentTurnsPreserve int
	Timeout             time.Duration
}

// Tools is an agent's tool policy.
type Tools struct {
	Security plugin.Security
	Ask      plugin.Ask
	// Filters must all pass: the global one, the agent's, and any profile.
	Filters []ToolFilter
	// SessionVisibility is "agent" or "all" if the session tools may see other conversations.
	SessionVisibility string
	// Unenforceable names the keys that restrict tools in a way that pinch
	// cannot enforce. Security is deny if there are any.
	Unenforceable []string
}

// A ToolFilter holds tool names, "*" patterns and OpenClaw's "group:" names.
// Deny wins, and an empty Allow allows all.
type ToolFilter struct {
	Allow []string
	Deny  []string
	// Model is the provider or ref that a filter of tools.byProvider is for.
	// It applies to every model unless [Tools.For] has removed it.
	Model string
}

// A CLIBackend is a value of agents.defaults.cliBackends, not yet merged over
// its plugin's defaults.
type CLIBackend struct {
	plugin.CLIConfig
	// Unusable is why it cannot run, such as a variable that is not set.
	Unusable error
}

// A Provider is a value of models.providers. Empty fields fall back to the
// plugin's provider of the same id.
type Provider struct {
	API        string
	BaseURL    string
	APIKey     Secret
	AuthHeader bool
	Headers    map[string]Secret
	// Timeout bounds the wait for the first byte.
	Timeout time.Duration
	// ModelLimits apply to models that do not set their own.
	ModelLimits
	Models   []ProviderModel
	Unusable error
}

// ModelLimits are a model's sizes in tokens. Zero is unknown.
type ModelLimits struct {
	// ContextTokens is contextTokens, else contextWindow.
	ContextTokens int
	MaxTokens     int
}

// A ProviderModel is an entry of a provider's models.
type ProviderModel struct {
	ID   string
	Name string
	// TextOnly is set when input is listed and lacks "image".
	TextOnly bool
	ModelLimits
}

// Auth holds the auth profiles.
type Auth struct {
	Profiles map[string]Profile
	// Order lists profile ids by provider or backend id.
	Order map[string][]string
}

// A Profile is one identity for a provider or a CLI backend.
type Profile struct {
	Provider string
	// Mode is OpenClaw's api_key, token or oauth, or "cli" for a CLI's own login.
	Mode   string
	APIKey Secret
	// Env is added to a CLI's environment, or read for a provider's key.
	Env      map[string]string
	Unusable error
}

// Session holds the explicit reset policies.
type Session struct {
	Reset Reset
	// ResetByChannel overrides Reset for a turn's channel.
	ResetByChannel map[string]Reset
	// ResetTriggers are more words that act like /new.
	ResetTriggers []string
}

// A Reset ends a session daily at an hour of local time, after idle time, or
// both. The zero value never does.
type Reset struct {
	Daily  bool
	AtHour int
	Idle   time.Duration
}

// MCP holds the MCP servers.
type MCP struct {
	// Servers holds the enabled ones.
	Servers map[string]MCPServer
	// WorkspaceServers lets a workspace's .mcp.json start servers too.
	WorkspaceServers bool
	// SessionIdleTTL is how long a session's connections are kept. Zero is for ever.
	SessionIdleTTL time.Duration
}

// An MCPServer is a program (Command) or a service (URL).
type MCPServer struct {
	Command string
	Args    []string
	Env     map[string]string
	Dir     string
	URL     string
	// Transport is "stdio", "streamable-http" or "sse".
	Transport string
	Headers   map[string]string
	// ConnectTimeout bounds starting and listing tools; Timeout bounds a call.
	ConnectTimeout time.Duration
	Timeout        time.Duration
	// Include and Exclude are toolFilter's patterns.
	Include  []string
	Exclude  []string
	Unusable error
}

// Skills holds the settings of skills.
type Skills struct {
	ExtraDirs []string
	Entries   map[string]SkillEntry
	// Truthy reports whether a dotted key path is set to a true value in the
	// file, for a skill's requires.config.
	Truthy func(path string) bool
}

// A SkillEntry is a value of skills.entries.
type SkillEntry struct {
	Disabled bool
	Env      map[string]string
	APIKey   Secret
	Unusable error
}

// Gateway holds the settings of the HTTP gateway.
type Gateway struct {
	// Host is the address to bind.
	Host string
	Port int
	// NoAuth is auth.mode "none".
	NoAuth bool
	// Token is empty if the gateway should make its own.
	Token Secret
	// AllowedHosts and AllowedOrigins are accepted besides loopback's.
	AllowedHosts   []string
	AllowedOrigins []string
	// Disabled holds the endpoints turned off: "chatCompletions", "responses", "messages".
	Disabled map[string]bool
	// MaxLiveProcesses, MaxLiveMemory (in bytes) and LiveIdle bound the pool. Spares
	// is how many warm processes may wait.
	MaxLiveProcesses int
	MaxLiveMemory    int64
	LiveIdle         time.Duration
	Spares           int
	Unusable         error
}
