package pinch

import (
	"errors"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/plugin"
)

// A Result is an answered turn. It has been stored by the time Run returns.
type Result struct {
	// Text is the whole answer. It is empty for NO_REPLY, and may be after tools.
	Text string `json:"text"`
	// Reasoning holds the model's reasoning blocks.
	Reasoning []plugin.Thinking `json:"reasoning,omitzero"`
	// ToolCalls are calls to the caller's own tools.
	ToolCalls []plugin.ToolCall `json:"toolCalls,omitzero"`
	Stop      plugin.StopReason `json:"stop"`
	StopText  string            `json:"stopText,omitzero"`

	// Provider and Model say who answered. For a chat command they are "pinch"
	// and the command's name.
	Provider string       `json:"provider"`
	Model    string       `json:"model"`
	Usage    plugin.Usage `json:"usage"`

	Agent      string `json:"agent"`
	SessionKey string `json:"sessionKey"`
	// SessionID changes when the session is reset.
	SessionID string `json:"sessionId"`
	// CLISessionID is the answering CLI's own id for the conversation.
	CLISessionID string `json:"cliSessionId,omitzero"`

	// Attempts ends with the one that answered.
	Attempts     []Attempt `json:"attempts"`
	FallbackUsed bool      `json:"fallbackUsed"`
	// Ignored lists the Params that the answering backend could not honour.
	Ignored    []string `json:"ignored,omitzero"`
	Notices    []string `json:"notices,omitzero"`
	DurationMs int64    `json:"durationMs"`
}

// Ref returns the model ref of whoever answered.
func (r *Result) Ref() string { return route.Ref{Provider: r.Provider, Model: r.Model}.String() }

// An Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	Answered Outcome = progress.Answered
	Failed   Outcome = progress.Failed
	// Skipped is a candidate that was cooling down, whose queue was full, or that cannot take the request.
	Skipped Outcome = progress.Skipped
)

// An Attempt is one try of one candidate.
type Attempt struct {
	Provider string        `json:"provider"`
	Model    string        `json:"model"`
	Profile  string        `json:"profile,omitzero"`
	Outcome  Outcome       `json:"result"`
	Reason   plugin.Reason `json:"reason,omitzero"`
	Status   int           `json:"status,omitzero"`
	Error    string        `json:"error,omitzero"`
	Hint     string        `json:"hint,omitzero"`
	// CoolsUntil is when the candidate will be tried again.
	CoolsUntil time.Time `json:"coolsUntil,omitzero"`
	// StartMs counts from the start of the turn.
	StartMs    int64   `json:"startMs"`
	DurationMs int64   `json:"durationMs"`
	Context    Context `json:"context,omitzero"`
	// Wrote counts the characters of the answer that a failed attempt delivered, and a later one continued.
	Wrote int `json:"wrote,omitzero"`
}

// Ref returns the candidate's model ref.
func (a Attempt) Ref() string { return route.Ref{Provider: a.Provider, Model: a.Model}.String() }

// Context says how the earlier conversation reached a backend.
type Context struct {
	// How is "new" (there was none), "resumed", "caught-up", "revised", "reseeded",
	// "replayed" (sent whole to an API), "prelude" (read from the failed CLI's
	// own transcript) or "withheld".
	How string `json:"how,omitzero"`
	// Reason says why a CLI session was not resumed, such as "transcript-missing".
	Reason string `json:"reason,omitzero"`
	// Summary says that older turns went as their summary.
	Summary bool `json:"summary,omitzero"`
	// Truncated says that some history did not fit.
	Truncated bool `json:"truncated,omitzero"`
	// Withheld says that some history may not be given to this backend.
	Withheld bool `json:"withheld,omitzero"`
}

// A ChainError is a turn that no candidate answered. It enters the transcript
// only if tools ran, so that the next turn knows what they did.
type ChainError struct {
	Attempts []Attempt `json:"attempts"`
}

// Error lists each attempt, with what to do about it on an indented line.
func (e *ChainError) Error() string {
	attempts := make([]progress.Attempt, len(e.Attempts))
	for i, a := range e.Attempts {
		attempts[i] = progress.Attempt{
			Provider: a.Provider, Model: a.Model, Profile: a.Profile, Outcome: string(a.Outcome), Reason: a.Reason, Error: a.Error, Hint: a.Hint,
		}
	}
	return progress.Describe(attempts)
}

// A RequestError is a turn that pinch itself finds invalid. No backend was tried.
type RequestError struct {
	// Problem says what is wrong and what to do.
	Problem string `json:"problem"`
	// NotFound is set for an unknown agent, model or session.
	NotFound bool `json:"notFound,omitzero"`
	// TooLarge is set past a limit.
	TooLarge bool `json:"tooLarge,omitzero"`
}

// Error returns Problem.
func (e *RequestError) Error() string { return e.Problem }

var (
	// ErrNotStored is wrapped by the error that comes with a [Result] which
	// could not be stored, so that the answer is not lost with it.
	ErrNotStored = errors.New("the answer could not be stored, so the next turn will not know of it")
	// ErrBusy is returned when 256 turns are already waiting for the same session,
	// or for a CLI while the chain has nothing else to try.
	ErrBusy = request.ErrBusy
	// ErrStopped is returned by a turn that /stop or [Engine.Stop] ended.
	ErrStopped = errors.New("the turn was stopped")
	// ErrClosed is returned after [Engine.Close].
	ErrClosed = errors.New("the engine is closed")
)

// exportError, when deferred, turns the lower packages' refusal of a request into a [*RequestError].
func exportError(err *error) {
	if refusal, refused := errors.AsType[*request.Error](*err); refused {
		*err = (*RequestError)(refusal)
	}
}

func exportAnswer(outcome chain.Result) Result {
	answer := outcome.Answer
	result := Result{
		Text: answer.Text, Reasoning: outcome.Reasoning, ToolCalls: answer.ToolCalls, Stop: outcome.Stop, StopText: outcome.StopText,
		Provider: outcome.Winner.Provider, Model: outcome.Winner.Model, Usage: answer.Usage,
		Attempts: exportAttempts(outcome.Attempts), FallbackUsed: outcome.FailedOver, Ignored: outcome.Ignored,
	}
	if answer.Binding != nil {
		result.CLISessionID = answer.Binding.ResumableID()
	}
	return result
}

func exportAttempts(attempts []progress.Attempt) (exported []Attempt) {
	for _, a := range attempts {
		exported = append(exported, exportAttempt(a))
	}
	return exported
}

func exportAttempt(a progress.Attempt) Attempt {
	return Attempt{
		Provider: a.Provider, Model: a.Model, Profile: a.Profile, Outcome: Outcome(a.Outcome),
		Reason: a.Reason, Status: a.Status, Error: a.Error, Hint: a.Hint, CoolsUntil: a.CoolsUntil,
		StartMs: a.StartMs, DurationMs: a.DurationMs, Context: Context(a.Context), Wrote: a.Wrote,
	}
}
