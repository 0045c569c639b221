package pinch

import (
	"errors"
	"fmt"
	"strings"
	"time"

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
func (r *Result) Ref() string { return joinRef(r.Provider, r.Model) }

// An Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	Answered Outcome = "success"
	Failed   Outcome = "failed"
	// Skipped is a candidate that was cooling down, or that cannot take the request.
	Skipped Outcome = "skipped"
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
}

// Ref returns the candidate's model ref.
func (a Attempt) Ref() string { return joinRef(a.Provider, a.Model) }

// Context says how the earlier conversation reached a backend.
type Context struct {
	// How is "new" (there was none), "resumed", "caught-up", "reseeded",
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
	var lines []string
	listed, tries := 0, 0
	for i, a := range e.Attempts {
		tries++
		if next := e.Attempts[i+1:]; len(next) > 0 && next[0].Ref() == a.Ref() && next[0].Profile == a.Profile && next[0].Reason == a.Reason {
			continue
		}
		outcome := string(a.Outcome)
		if tries > 1 {
			outcome += fmt.Sprintf(" %d times", tries)
		}
		lines = append(lines, fmt.Sprintf("%s %s (%s): %s", a.Ref(), outcome, a.Reason, a.Error))
		if a.Hint != "" {
			lines = append(lines, "  hint: "+a.Hint)
		}
		listed, tries = listed+1, 0
	}
	if listed > 1 {
		lines = append([]string{"no model answered"}, lines...)
	}
	return strings.Join(lines, "\n")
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

func (e *RequestError) Error() string { return e.Problem }

func invalid(format string, args ...any) *RequestError {
	return &RequestError{Problem: fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) *RequestError {
	return &RequestError{Problem: fmt.Sprintf(format, args...), NotFound: true}
}

func tooLarge(format string, args ...any) *RequestError {
	return &RequestError{Problem: fmt.Sprintf(format, args...), TooLarge: true}
}

var (
	// ErrNotStored is wrapped by the error that comes with a [Result] which
	// could not be stored, so that the answer is not lost with it.
	ErrNotStored = errors.New("the answer could not be stored, so the next turn will not know of it")
	// ErrBusy is returned when 256 turns are already waiting for a CLI.
	ErrBusy = errors.New("256 turns are already waiting for a CLI; try again shortly")
	// ErrStopped is returned by a turn that /stop or [Engine.Stop] ended.
	ErrStopped = errors.New("the turn was stopped")
	// ErrClosed is returned after [Engine.Close].
	ErrClosed = errors.New("the engine is closed")
)

func joinRef(provider, model string) string {
	if model == "" {
		return provider
	}
	return provider + "/" + model
}
