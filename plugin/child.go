package plugin

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"strings"
)

// A Child is a running CLI. The engine owns it: it applies the output limits
// and the deadlines, and ends the process when a turn fails or is cancelled,
// which unblocks every method. One goroutine may read while others write.
type Child interface {
	// ReadLine returns the next line of stdout without its ending. The bytes
	// are valid until the next call. It returns io.EOF when the process has
	// ended, and a [*Failure] past an output limit.
	ReadLine() ([]byte, error)
	// CountAsDelta says that the line just read was a streamed delta, of which
	// only the payload counts against the output limits.
	CountAsDelta(payloadBytes int)
	// Write sends to stdin, without interleaving with other calls. So does
	// an [io.Copy] to it.
	io.Writer
	// Wait returns once the process has ended.
	Wait() Exit
}

// A RetryWatcher is a [Child] that can look for signs of retries on stderr, as
// the engine's children can. It is for a dialect whose CLI prints none on stdout.
type RetryWatcher interface {
	// WatchRetries applies sign, like [CLIBackend.RetrySign], to each later line of
	// stderr that the backend's own RetrySign does not recognise.
	WatchRetries(sign func(line string) *Failure)
}

// A LogWatcher is a [Child] that can read a trace on stderr, as the engine's children
// can. It is for a CLI that prints nothing on stdout while its model writes a call.
type LogWatcher interface {
	// WatchLog shows read the start of each later line of stderr. A line of the trace
	// counts against no limit and explains no failure. One which shows that the model
	// is sending ends a silence.
	WatchLog(read func(line string) (isTrace, modelIsSending bool))
}

// An Exit is how a process ended.
type Exit struct {
	// Code is -1 if a signal ended it.
	Code int
	// Stderr is the end of what it printed there.
	Stderr string
	// Stray is the start of its last line on stdout, if that was no JSON object.
	Stray string
}

// Failure classifies a process that ended without an answer by its last words.
func (e Exit) Failure() *Failure {
	failure := e.explainedBy(e.Stderr)
	if e.Stray == "" || e.Code < 0 {
		return failure
	}
	onStdout := e.explainedBy(e.Stray)
	switch {
	case failure.Reason != Unknown && failure.Reason != EmptyResponse:
		return failure
	case onStdout.Reason == EmptyResponse:
		return &Failure{Reason: Format, Message: "exited without an answer, after output that cannot be read: " + e.Stray}
	case onStdout.Reason != Unknown || strings.TrimSpace(e.Stderr) == "":
		return onStdout
	}
	return failure
}

// explainedBy classifies the exit by some output, and quotes the lines that tell most.
func (e Exit) explainedBy(output string) *Failure {
	var lines []string
	for line := range strings.Lines(output) {
		line = strings.TrimSpace(line)
		// Stack frames push the cause out of view.
		if line != "" && !strings.HasPrefix(line, "at ") {
			lines = append(lines, line)
		}
	}
	failure := Classify(0, strings.Join(lines, "\n"))
	shown := lines[max(0, len(lines)-3):]
	for _, line := range lines {
		if failure.Reason != Unknown && Classify(0, line).Reason == failure.Reason {
			shown = []string{line}
			break
		}
	}
	switch {
	case e.Code < 0:
		failure.Message = "was killed by a signal"
	case e.Code == 0:
		failure.Message = "exited without an answer"
		if failure.Reason == Unknown {
			failure.Reason = EmptyResponse
		}
	default:
		failure.Message = fmt.Sprintf("exited with status %d", e.Code)
	}
	if len(shown) > 0 {
		failure.Message += ": " + strings.Join(shown, "; ")
	}
	return failure
}

// A Host is the engine's side of one turn. Its methods may be called from any
// goroutine.
type Host interface {
	// Emit reports an event. The answer is built from them, in the order of the calls.
	Emit(Event)
	// Permit applies the exec policy to one of the CLI's own tools, and may wait
	// for a person. Bridge tools need no permit.
	Permit(ToolUse) Verdict
}

// A Dialect reads the output of a CLI that was started for one prompt. It
// returns as soon as the answer is whole. If output ends first it may return
// io.EOF, and the engine explains the exit.
type Dialect func(child Child, host Host) (Reply, error)

// A LiveProtocol opens a conversation with a CLI that has just started, and
// must not make it call a model: the process may be a spare. A one-shot run is
// a live session of one turn.
type LiveProtocol func(ctx context.Context, child Child, launch *Launch) (LiveSession, error)

// A LiveSession is a conversation with a running CLI. Turns come one at a time,
// and none follows an error. Whatever it started must end when the child does.
type LiveSession interface {
	// Turn sends a prompt and reads its answer, like a [Dialect].
	Turn(ctx context.Context, prompt Prompt, host Host) (Reply, error)
}

// A Compactor is a [LiveSession] whose CLI can be asked to compact its history.
type Compactor interface {
	// Compact returns once the CLI has compacted. It is called between turns.
	Compact(ctx context.Context, host Host) error
}

// A Prompt is what a CLI is sent for one turn. Most backends need only Text and Images.
type Prompt struct {
	Text   string
	Images []Image

	// ID is a new UUID of version 7.
	ID string
	// History is what the session lacks of the conversation before this message. It is
	// set only with [SessionAbilities.TakesHistory].
	History []PastMessage
	// Results answer the calls with which History ends, or with which the session does
	// after Replaces. They come before Text, which may then be empty.
	Results []ToolResult
	// Replaces is the id of a user's message that the session must first forget, with
	// all that follows it. It is set only for a [Reviser].
	Replaces string

	// SystemPrompt and Schema are what this turn must run under. They are the launch's,
	// unless the backend's [SessionAbilities] let them differ.
	SystemPrompt string
	Schema       jsontext.Value
}
