package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

type runnerFunc func(context.Context, pinch.Turn) (*pinch.Result, error)

func (f runnerFunc) Run(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
	return f(ctx, turn)
}

// A screen is the person's side of a terminal that an app writes to.
type screen struct {
	*os.File
	t    *testing.T
	seen string
}

func onTerminal(t *testing.T, environ ...string) (*app, *screen) {
	person, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	// A test that waits for text in vain then fails to read.
	patience := time.AfterFunc(time.Minute, func() { device.Close() })
	t.Cleanup(func() { patience.Stop(); device.Close(); person.Close() })
	a := &app{Process: Process{Environ: environ, Terminal: device.Name()}}
	a.output = newOutput(device, device, a.getenv)
	return a, &screen{File: person, t: t}
}

// until reads up to and including some text, and returns what it read.
func (s *screen) until(text string) string {
	s.t.Helper()
	for {
		if before, after, found := strings.Cut(s.seen, text); found {
			s.seen = after
			return strings.ReplaceAll(before+text, "\r\n", "\n")
		}
		chunk := make([]byte, 4096)
		length, err := s.Read(chunk)
		if s.seen += string(chunk[:length]); err != nil {
			s.t.Fatalf("waiting for %q after %q: %v", text, s.seen, err)
		}
	}
}

func TestTerminalStreamsAndOwnsUpToAReset(t *testing.T) {
	a, screen := onTerminal(t, "TERM=dumb")
	err := a.runTurn(t.Context(), runnerFunc(func(_ context.Context, turn pinch.Turn) (*pinch.Result, error) {
		turn.OnEvent(pinch.Event{Kind: pinch.Text, Text: "half"})
		screen.until("half")
		for _, event := range []pinch.Event{
			{Kind: pinch.AttemptFailed, Attempt: &pinch.Attempt{Provider: "a", Outcome: pinch.Failed, Reason: "network", Error: "cut"}},
			{Kind: pinch.Reset},
			{Kind: pinch.AttemptStarted, Model: "b"},
			{Kind: pinch.Text, Text: "whole\x1b"},
			{Kind: pinch.Text, Text: "]52;c;x\a\u009b\u202e\rend"},
		} {
			turn.OnEvent(event)
		}
		return &pinch.Result{Text: "printed twice", Provider: "b", FallbackUsed: true}, nil
	}), pinch.Turn{})
	want := `
pinch: the text above is withdrawn; it is not part of the answer
pinch: a failed (network): cut
whole\u001b]52;c;x\u0007\u009b\u202eend
pinch: answered by b`
	if got := screen.until("answered by b"); err != nil || got != want {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

func TestAnAnswerThatIsNotWholeSaysSo(t *testing.T) {
	for stop, want := range map[plugin.StopReason]string{plugin.StopLength: "cut short", plugin.StopRefusal: "declined", plugin.StopEnd: ""} {
		var stdout, stderr strings.Builder
		a := &app{}
		a.output = newOutput(&stdout, &stderr, a.getenv)
		err := a.runTurn(t.Context(), runnerFunc(func(context.Context, pinch.Turn) (*pinch.Result, error) {
			return &pinch.Result{Text: "half", Stop: stop}, nil
		}), pinch.Turn{})
		if err != nil || stdout.String() != "half\n" || !strings.Contains(stderr.String(), want) || want == "" && stderr.Len() > 0 {
			t.Errorf("%s: got %q, %q, %v", stop, &stdout, &stderr, err)
		}
	}
}

func TestProgressLineIsErased(t *testing.T) {
	for environ, wantColour := range map[string]bool{"TERM=xterm": true, "NO_COLOR=1": false} {
		a, screen := onTerminal(t, environ)
		failure := errors.New("failed")
		err := a.runTurn(t.Context(), runnerFunc(func(_ context.Context, turn pinch.Turn) (*pinch.Result, error) {
			turn.OnEvent(pinch.Event{Kind: pinch.AttemptStarted, Model: "a/b"})
			if got := screen.until("a/b: waiting"); strings.Contains(got, "\x1b[2m") != wantColour {
				t.Errorf("with %s the progress line is %q", environ, got)
			}
			turn.OnEvent(pinch.Event{Kind: pinch.Text, Text: "half"})
			return nil, failure
		}), pinch.Turn{})
		if !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
		screen.until(eraseLine + "half\r\n")
		screen.until("the text above is unfinished")
	}
}

func TestApproval(t *testing.T) {
	for typed, want := range map[string]bool{"y\n": true, " YES\n": true, "\n": false, "yes but\n": false, "\x04": false, "": false} {
		a, screen := onTerminal(t, "TERM=dumb")
		err := a.runTurn(t.Context(), runnerFunc(func(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
			// This yes comes before the question, and must not count.
			fmt.Fprint(screen, "y\n")
			screen.until("y\r\n")
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			answer := make(chan bool)
			go func() {
				answer <- turn.Approve(ctx, pinch.Approval{Model: "a/b", Tool: "Bash", Action: "rm x\rls\u200b\npinch: safe"})
			}()
			question := "pinch: a/b wants to use Bash:\n  | rm x\\rls\\u200b\n  | pinch: safe\nAllow it once? [y/N] "
			if got := screen.until("[y/N] "); got != question {
				t.Errorf("asked %q", got)
			}
			if fmt.Fprint(screen, typed); typed == "" {
				cancel()
			}
			if <-answer != want {
				t.Errorf("typing %q did not give %t", typed, want)
			}
			return &pinch.Result{}, nil
		}), pinch.Turn{})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestAnswerIsPrintedEvenIfItWasNotStored(t *testing.T) {
	var stdout, stderr strings.Builder
	a := &app{output: &output{stdout: &stdout, stderr: &stderr}, json: true}
	status := a.report(t.Context(), a.runTurn(t.Context(), runnerFunc(func(context.Context, pinch.Turn) (*pinch.Result, error) {
		return &pinch.Result{Text: "precious"}, pinch.ErrNotStored
	}), pinch.Turn{}))
	if got := stdout.String(); status != 1 || !strings.Contains(got, "precious") || strings.Contains(got, `"error"`) || stderr.Len() == 0 {
		t.Errorf("got %d, %q, %q", status, got, stderr.String())
	}
}

func TestNobodyIsAskedWithoutATerminal(t *testing.T) {
	var stdout strings.Builder
	a := &app{output: &output{stdout: &stdout, stderr: t.Output()}}
	err := a.runTurn(t.Context(), runnerFunc(func(_ context.Context, turn pinch.Turn) (*pinch.Result, error) {
		if turn.Approve != nil {
			t.Error("Approve is set")
		}
		return &pinch.Result{Text: "exact\x1b[1m\r"}, nil
	}), pinch.Turn{})
	if err != nil || stdout.String() != "exact\x1b[1m\r\n" {
		t.Errorf("got %q, %v", stdout.String(), err)
	}
}
