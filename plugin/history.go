package plugin

import (
	"context"
	"errors"
)

// SessionAbilities say how far a release of a CLI lets pinch shape its sessions.
// With the zero value, a CLI is told of the past in a block of text before its
// prompt, and any change to that past starts a new session.
type SessionAbilities struct {
	// TakesHistory promises that [Prompt.History] and [Prompt.Results] reach the model
	// as real turns. Prepare writes them into the session, or else the live protocol does.
	TakesHistory bool
	// MaxLiveHistory is the most messages that a running process takes sooner than a
	// new one starts with them. Zero is no limit.
	MaxLiveHistory int
	// TakesSchema promises that [Launch.Schema] goes to the CLI's own option for it.
	// Without it, the model is asked for the schema in words.
	TakesSchema bool
	// LateInstructions promises that the live protocol applies the SystemPrompt and Schema
	// of its first prompt. A spare is then started with neither, and fits any.
	LateInstructions bool
	// SchemaAtLaunch makes the Schema an exception to LateInstructions: a process is
	// started with it, and fits only calls that have the same one.
	SchemaAtLaunch bool
	// ChangesSystemPrompt promises that a session holds to the SystemPrompt of each
	// launch and each prompt, so that it outlives a change.
	ChangesSystemPrompt bool
}

// A PastMessage is a message that a CLI is to take as part of its own session.
//
// The roles alternate. The calls in an assistant's message are answered, all and in
// order, by the first parts of the next message or by [Prompt.Results]. Calls are to tools
// that the bridge offers, under the bridge's names, and no two of a prompt share an id.
// There is no reasoning, and no message is empty.
type PastMessage struct {
	// ID is a new UUID of version 7.
	ID string
	Message
}

// ErrHistoryRefused says that a CLI did not take a prompt's history or its [Prompt.Replaces],
// and has called no model. It may be wrapped. The engine then starts a new session.
var ErrHistoryRefused = errors.New("the CLI did not take the history")

// A Reviser is a [LiveSession] whose CLI can forget the end of its conversation.
type Reviser interface {
	// CanReplace reports whether [Prompt.Replaces] may name a user's message: an earlier
	// prompt of this process, or a message of its history. It may be called during a turn.
	CanReplace(id string) bool
	// Interrupt ends a turn that waits for a bridge tool, with no further call to the
	// model: that turn returns a nil error. The next prompt has Replaces set.
	Interrupt(ctx context.Context) error
}

// A SystemPromptSwitcher is a [LiveSession] whose system prompt can change in mid-turn.
type SystemPromptSwitcher interface {
	// SwitchSystemPrompt is called while a turn waits for a bridge tool. It returns
	// once the model's next request is sure to have the new text.
	SwitchSystemPrompt(ctx context.Context, text string) error
}
