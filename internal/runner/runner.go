// Package runner is the seam between the chain and the backends. The chain hands
// a runner values, and gets values back: a runner sees neither the turn nor the engine.
package runner

import (
	"context"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/policy"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/skills"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// A Runner asks the backends of one kind. It is safe for concurrent use.
type Runner interface {
	// Run makes one attempt. Its error is the backend's fault unless it is an
	// [*InternalError], request.ErrBusy or the context's cause.
	Run(ctx context.Context, in Input, host Host) (Outcome, error)
	// Preview works out what Run would send. It starts nothing and changes nothing.
	Preview(ctx context.Context, in Input) (Preview, error)
}

// A SessionKeeper is a [Runner] whose backends keep sessions of their own.
type SessionKeeper interface {
	Runner
	// Prelude reads the conversation from the backend's own transcript, as it stood
	// at a time. It returns nil if there is none that could serve another backend.
	Prelude(in Input, at time.Time) (*history.Prelude, error)
	// Compact asks the backend to compact its session, and reports whether it has a call for that.
	Compact(ctx context.Context, in Input) (asked bool, err error)
	// Discard ends the process whose answer was not accepted.
	Discard(sessionID string, backend *route.Backend)
}

// A Brief is all that a backend is told before any message. It is enough to
// start a spare.
type Brief struct {
	Candidate *route.Candidate
	// System is the whole system prompt, after input transforms. It ends with CallerSystem.
	System, CallerSystem []plugin.Part
	Tools                tools.Set
	Thinking             plugin.ThinkingLevel

	// Plain says that the backend serves as a bare model. The rest is then empty.
	Plain     bool
	Workspace string
	Policy    *policy.Policy
	Skills    *skills.Set
}

// An Input is all that one attempt is made from.
type Input struct {
	Brief
	// SessionID is our id of the conversation. OwnerID is that of the session with
	// which the attempt's text is to be erased, and differs for a summary.
	SessionID, OwnerID string
	// Agent and SessionKey are shown beside a live process.
	Agent, SessionKey string

	Conversation history.Conversation
	// Binding is the backend's own session, and Lost why it must not be resumed.
	Binding history.Binding
	Lost    string
	// Contract asks in words for the format or tool choice of Params, for a backend that
	// cannot be held to them. Notes come after it, such as how to continue the draft.
	Contract string
	Notes    []plugin.Part

	Params plugin.Params
	// TurnTimeout is zero for none.
	TurnTimeout time.Duration
	// HasFallback says that the chain lists another candidate after this one.
	HasFallback bool
}

// FirstByteLimit is how long a silent upstream is waited for. Zero leaves it to
// the other deadlines.
func (in Input) FirstByteLimit(onThisMachine bool) time.Duration {
	thinksLong := in.Thinking == plugin.ThinkHigh || in.Thinking == plugin.ThinkXHigh || in.Thinking == plugin.ThinkMax
	switch configured := in.Candidate.Backend.Settings.Timeout; {
	case configured > 0:
		return configured
	case !in.HasFallback:
		return 0
	case onThisMachine || thinksLong:
		return 300 * time.Second
	}
	return 60 * time.Second
}

// A Host is the chain's side of one attempt. Its methods may be called from any
// goroutine, but not by the holder of a lock, since they may wait for the caller.
type Host interface {
	Emit(plugin.Event)
	// PermitWhile is Permit of [plugin.Host]. It withdraws its question when ctx ends.
	PermitWhile(ctx context.Context, use plugin.ToolUse) plugin.Verdict

	// Sending comes first, before anything leaves pinch. After an error nothing may.
	Sending(Dispatch) error
	// Connected says which process has the attempt.
	Connected(Process)

	// RunTool runs one of pinch's tools, and records it.
	RunTool(ctx context.Context, call *plugin.ToolCall) plugin.ToolResult
	// NativeTool records that the backend is running a tool of its own.
	NativeTool(call *plugin.ToolCall)

	// Keep puts reasoning or a call into the answer, at its place among the text.
	// TakeStep returns the answer's parts since it was last called. They serve a
	// runner that must hand a model's own response back to it.
	Keep(plugin.Part)
	TakeStep() []plugin.Part
}

// A Dispatch is what a runner is about to send, and where.
type Dispatch struct {
	Plan history.Plan
	// Env and Dir are those of the CLI.
	Env plugin.Env
	Dir string
	// Secrets are credentials that the backend gets for this attempt alone.
	Secrets []string
	// CrashMayMeanLostSession says that the backend may word a lost session in any way.
	CrashMayMeanLostSession bool
}

// A Process is the child that has an attempt.
type Process struct {
	// Token is its key to the bridge.
	Token string
	// Reused says that it was waiting, and so may have died unnoticed.
	Reused bool
	// MayPrintErrors says that only its exit status tells its answer from an error message.
	MayPrintErrors bool
}

// An Outcome is an attempt that the backend finished. Its text has gone to the host.
type Outcome struct {
	Reply plugin.Reply
	// ToolCalls are calls to the caller's own tools.
	ToolCalls []plugin.ToolCall
	// Binding is the backend's own session now, but for its cursor. It is nil if it keeps none.
	Binding *history.Binding
}

// A Preview is what an attempt would be.
type Preview struct {
	Plan history.Plan
	// Argv and Env are a CLI's.
	Argv []string
	Env  plugin.Env
}

// An InternalError is pinch's own, so the next candidate would meet it too.
type InternalError struct{ Err error }

func (e *InternalError) Error() string { return e.Err.Error() }
func (e *InternalError) Unwrap() error { return e.Err }

// Internal marks an error as an [*InternalError]. It returns nil for nil.
func Internal(err error) error {
	if err == nil {
		return nil
	}
	return &InternalError{err}
}
