package plugin

import (
	"context"
	"time"
)

// A CLIBackend is a program that serves as a model. Only ID and Defaults are
// needed. Every hook may be called concurrently.
type CLIBackend struct {
	// ID is the provider part of a model ref.
	ID string
	// Defaults lie under the user's agents.defaults.cliBackends.<ID>. They also
	// hold the MCP mode and OwnsNativeCompaction.
	Defaults CLIConfig
	// Provider names the API provider whose models this CLI serves. The CLI
	// inherits that provider's key variables, unless it clears them.
	Provider string
	// DefaultModel is used for a bare backend id. Empty leaves it to the CLI.
	DefaultModel string
	// Preference orders the backends that pinch may pick when no model is
	// configured: 1 is tried first. Zero is never picked.
	Preference int
	// InstallHint says how to get the program, as a clause such as "install X with `...`".
	InstallHint string
	// OldestVersion is the first release, such as "2.1.0", that keeps this
	// backend's promises. The engine asks each binary for its --version once, and
	// sends no prompt to an older one. Empty accepts any release.
	OldestVersion string
	// AnswersVersion promises that the CLI prints its release for --version, as
	// OldestVersion does too. Any other might take the flag for a prompt.
	AnswersVersion bool
	// VersionScratchVariables are set to an empty folder when the CLI is asked for
	// its version, so that it writes nothing among its owner's files. HOME should not
	// be one: a version manager's shim needs it.
	VersionScratchVariables []string

	// NormalizeConfig has the last word on the merged config.
	NormalizeConfig func(CLIConfig) CLIConfig
	// MapThinking applies Launch.Thinking, which is not empty. Without it the
	// level does not reach the CLI.
	MapThinking func(*Launch)
	// Prepare edits a launch before its argv is built, after MapThinking and
	// before the MCP mode.
	Prepare func(*Launch) error
	// EnforcesPolicy promises that Prepare and the protocol hold the CLI to
	// Launch.Policy. Such a backend's turns queue by session, not all in one lane.
	EnforcesPolicy bool
	// AppliesThinking promises that Prepare or the protocol applies Launch.Thinking,
	// in place of MapThinking.
	AppliesThinking bool
	// DeliversSystemPrompt promises that Prepare or the protocol hands
	// Launch.SystemPrompt to the CLI, whose session then holds to it: a change starts
	// a new one. Without this or a flag for it in the config, a caller's system prompt
	// goes before the session's first message.
	DeliversSystemPrompt bool
	// LoadsSkills promises that Prepare hands Launch.Skills to the CLI. They are
	// then left out of the system prompt.
	LoadsSkills bool
	// ToolMeta is sent as the MCP _meta of each tool on the bridge.
	ToolMeta map[string]any
	// SwitchMeta is sent as the MCP _meta of the results that follow a call to
	// [SystemPromptSwitcher.SwitchSystemPrompt]. If it is set, that call is made only
	// when one of those results is no error.
	SwitchMeta map[string]any
	// ShapeResult edits the copy of a tool's result that the CLI is sent.
	ShapeResult func(ToolResult) ToolResult
	// Escape keeps the CLI from reading commands or file references in a prompt.
	// It is told whether a live protocol carries the text.
	Escape func(prompt string, live bool) string
	// RetrySign recognises a line of stderr that announces a retry.
	RetrySign func(line string) *Failure
	// ContextWindow returns a model's window in tokens, or zero.
	ContextWindow func(model string) int

	Login Login
	// AccountQuery takes the place of Login.Account.
	AccountQuery *AccountQuery
	// KeysInSettings returns the keys that the CLI would take from its own settings
	// under this environment. A change of them is a change of account, and the engine
	// stores only a digest. It runs on every turn, and opens no login's token file.
	KeysInSettings func(Env) []string

	// Abilities returns what the CLI can do in a launch, which has no session or prompt
	// yet. Its Schema is the caller's, which is dropped unless the CLI takes it.
	Abilities func(Launch) SessionAbilities

	Sessions SessionFiles
	// ReadTranscript returns a session's conversation, for a fallback's prelude and
	// for importing. With an empty ID it reads the newest session of Dir.
	ReadTranscript func(SessionRef) (*Transcript, error)
	// RemoveSessions erases all that the CLI keeps of sessions which pinch started,
	// once their conversation is deleted, has expired or has gone on without them. No
	// process of pinch's has them open. It passes over a session that does not exist, and
	// one that the user has worked in outside pinch. After an error it is called again later.
	RemoveSessions func(ctx context.Context, program Program, sessions []SessionRef) error
	// SessionVariables say where the CLI keeps its sessions. Their values are stored
	// with each session and restored for RemoveSessions, so none may be a secret.
	SessionVariables []string
	// ListSessions returns the ids of the sessions in the backend's state folder that
	// were last used before a time. Those of no conversation go to RemoveSessions.
	ListSessions func(stateDir string, before time.Time) []string
}

// Login describes a CLI's own login. No implementation may read its tokens.
type Login interface {
	// Account returns a stable id of the account that the CLI would use with
	// this environment, or "". It runs on every turn, so it starts no process.
	Account(env Env) string
	// Status asks the CLI, through run, whether and how it is logged in.
	Status(ctx context.Context, env Env, run RunFunc) (LoginStatus, error)
	// Args are the arguments that log in at a terminal.
	Args() []string
	// Hint tells a user who is not logged in what to do.
	Hint() string
}

// A KeyChooser is a [Login] whose CLI's settings can name any variable as its key.
type KeyChooser interface {
	// ChoosesKey reports whether they may name this one.
	ChoosesKey(env Env, variable string) bool
}

// A RunFunc runs a backend's program to its end with the given arguments.
type RunFunc func(ctx context.Context, args ...string) (stdout string, exit Exit, err error)

// LoginStatus is a CLI's own account of its login.
type LoginStatus struct {
	LoggedIn bool `json:"loggedIn"`
	// Method is for people, such as "subscription" or "API key".
	Method string `json:"method,omitzero"`
}

// SessionFiles reads a CLI's own record of its sessions.
type SessionFiles interface {
	// Check returns an error if the session cannot be resumed.
	Check(SessionRef) error
	// Received reports whether the session holds a prompt that it was given at
	// or after a time, and would send it to the model again when resumed. It is
	// asked after a turn that did not finish.
	Received(ref SessionRef, since time.Time) bool
}

// A SessionRef locates a CLI's session.
type SessionRef struct {
	ID string
	// Dir is the CLI's working directory.
	Dir      string
	StateDir string
	Env      Env
	// Before, unless zero, asks [CLIBackend.ReadTranscript] to treat the session as it
	// stood at that time.
	Before time.Time
	// Answered, unless zero, asks [SessionFiles.Check] to fail if the session lacks
	// the answer to a prompt that was sent at that time. CLIs do not sync their
	// files, so a power cut can take a turn that pinch has stored.
	Answered time.Time
	// EarlyPrompts tells [CLIBackend.RemoveSessions] when the conversation prompted this
	// CLI, in this session or an earlier one, before pinch kept a record of its sessions.
	EarlyPrompts []PromptSpan
	// Retired tells [CLIBackend.RemoveSessions] that the conversation lives on, so costly
	// work on scraps of its text can wait. A call without it follows the conversation's erasure.
	Retired bool
}

// A PromptSpan is a time within which a CLI was given one prompt, and passed it to its model.
type PromptSpan struct {
	From, To time.Time
	// NewSession says that a session was started for the prompt.
	NewSession bool
}

// Holds reports whether a time is within the span.
func (s PromptSpan) Holds(t time.Time) bool { return !t.Before(s.From) && !t.After(s.To) }

// A Transcript is the conversation as a CLI holds it.
type Transcript struct {
	ID string
	// Summary is the latest compaction summary, if there is one.
	Summary string
	// Messages are those that Summary does not cover.
	Messages []Message
	// Foreign counts the prompts among them that did not come from pinch.
	Foreign int
}
