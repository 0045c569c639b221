package plugin

// An EventKind says what a backend has just done.
type EventKind int

// The kinds of event. The engine builds the answer from them, so text that is
// not emitted is not part of it.
const (
	// TextDelta adds Text to the answer.
	TextDelta EventKind = iota + 1
	// ThinkingDelta adds Text to the current reasoning block.
	ThinkingDelta
	// ThinkingEnd closes a reasoning block. Thinking holds all of it.
	ThinkingEnd
	// ToolCalled reports a whole Call. A CLI names a bridge tool as the bridge
	// does, without its own prefix.
	ToolCalled
	// ToolFinished reports the Result of a tool that a CLI ran.
	ToolFinished
	// StepStarted and StepEnded enclose one response of the model, for a CLI
	// that shows them. Text of different steps is kept apart, and a step's
	// parallel tool calls together. StepEnded may carry the step's Usage.
	// If its Stop is StopLength, the next step's text joins this one's with nothing between.
	StepStarted
	StepEnded
	// Retrying says that a CLI met Failure and is about to try again. The text
	// of an unfinished step is dropped. The engine may end the attempt.
	Retrying
	// CompactionStarted and CompactionEnded enclose a CLI's own compaction,
	// during which silence is no fault.
	CompactionStarted
	CompactionEnded
	// Noticed passes Text on to the user as a notice.
	Noticed
	// Ignored names the Settings of a request that an API was not sent. It comes
	// before any content.
	Ignored
	// SessionOpened gives, in Text, the id that a CLI chose for its session. It
	// comes as early in each turn as the id is known, so that a session whose first
	// turn fails can still be removed.
	SessionOpened
	// ToolCallDelta says that the model is writing a call, which ToolCalled will
	// report under the same ID and Name. Call has those two, and Text, which may be
	// empty, continues the JSON of its arguments.
	ToolCallDelta
)

// An Event is something that a backend reports while it answers.
type Event struct {
	Kind     EventKind
	Text     string
	Thinking *Thinking
	Call     *ToolCall
	Result   *ToolResult
	Usage    Usage
	Stop     StopReason
	Failure  *Failure
	Settings []string
}

// A StopReason says why a model stopped.
type StopReason string

// The stop reasons. Empty means StopEnd.
const (
	StopEnd      StopReason = "end"
	StopToolUse  StopReason = "tool_use"
	StopLength   StopReason = "length"
	StopSequence StopReason = "stop_sequence"
	StopRefusal  StopReason = "refusal"
)

// A Reply is what is known once a backend has answered.
type Reply struct {
	// SessionID is the CLI's own id for the conversation, if it gave one.
	SessionID string
	// Usage counts this turn alone.
	Usage Usage
	// ContextTokens is the size of the conversation after the last request,
	// or zero if unknown.
	ContextTokens int
	Stop          StopReason
	// StopText is the sequence that matched, with StopSequence.
	StopText string
	// KeptOtherwise says that the CLI's session holds the answer in another form than was emitted.
	KeptOtherwise bool
	// WornOut asks that a live process get no further turn. A new one resumes its session.
	WornOut bool
}
