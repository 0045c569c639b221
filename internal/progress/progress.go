// Package progress carries a turn's events to its caller, in order, from
// whichever goroutine they come.
package progress

import (
	"fmt"
	"strings"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/route"
	"example.com/pinch/plugin"
)

// The kinds of [Event]. Package pinch describes each.
const (
	AttemptStarted  = "attempt"
	SettingsIgnored = "ignored"
	AttemptFailed   = "failed"
	Text            = "text"
	Thinking        = "thinking"
	ThinkingEnd     = "thinking_end"
	Reset           = "reset"
	ToolStarted     = "tool"
	ToolArguments   = "arguments"
	Notice          = "notice"
)

// An Event is one step of a turn's progress.
type Event struct {
	Kind      string
	Text      string
	Model     string
	Attempt   *Attempt
	Reasoning *plugin.Thinking
	Call      *plugin.ToolCall
	Ignored   []string
}

// The outcomes of an [Attempt].
const (
	Answered = "success"
	Failed   = "failed"
	Skipped  = "skipped"
)

// An Attempt is the record of one try of one candidate. Its JSON form is the stored one.
type Attempt struct {
	Provider   string          `json:"provider"`
	Model      string          `json:"model"`
	Profile    string          `json:"profile,omitzero"`
	Outcome    string          `json:"result"`
	Reason     plugin.Reason   `json:"reason,omitzero"`
	Status     int             `json:"status,omitzero"`
	Error      string          `json:"error,omitzero"`
	Hint       string          `json:"hint,omitzero"`
	CoolsUntil time.Time       `json:"coolsUntil,omitzero"`
	StartMs    int64           `json:"startMs"`
	DurationMs int64           `json:"durationMs"`
	Context    history.Context `json:"context,omitzero"`
	Wrote      int             `json:"wrote,omitzero"`
}

// Ref returns the candidate's model ref.
func (a Attempt) Ref() string { return route.Ref{Provider: a.Provider, Model: a.Model}.String() }

// An Approval asks a person whether one of a CLI's own tools may run.
type Approval struct {
	Agent      string
	SessionKey string
	Model      string
	Tool       string
	Action     string
}

// Describe lists the attempts of a turn that nobody answered, with what to do about
// each on an indented line. Tries that failed alike are one entry.
func Describe(attempts []Attempt) string {
	var lines []string
	entries, tries := 0, 0
	for i, a := range attempts {
		tries++
		if i+1 < len(attempts) && failedAlike(a, attempts[i+1]) {
			continue
		}
		outcome := a.Outcome
		if tries > 1 {
			outcome += fmt.Sprintf(" %d times", tries)
		}
		lines = append(lines, fmt.Sprintf("%s %s (%s): %s", a.Ref(), outcome, a.Reason, a.Error))
		if a.Hint != "" {
			lines = append(lines, "  hint: "+a.Hint)
		}
		entries, tries = entries+1, 0
	}
	if entries > 1 {
		lines = append([]string{"no model answered"}, lines...)
	}
	return strings.Join(lines, "\n")
}

func failedAlike(a, b Attempt) bool {
	return a.Ref() == b.Ref() && a.Profile == b.Profile && a.Reason == b.Reason
}
