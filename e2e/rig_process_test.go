//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// pinch runs the built command to its end.
func (w *world) pinch(args ...string) outcome {
	w.t.Helper()
	return w.start(w.pinchCommand(args...)).wait()
}

// ask runs `pinch agent --json` with a message and more arguments, and fails
// the test unless it is answered.
func (w *world) ask(message string, args ...string) report {
	w.t.Helper()
	return w.pinch(append([]string{"agent", "--json", "--message", message}, args...)...).expect(0).report()
}

// pinchCommand is [world.command] for the built pinch.
func (w *world) pinchCommand(args ...string) *exec.Cmd {
	w.t.Helper()
	program := repoPath("bin", "pinch")
	if _, err := os.Stat(program); err != nil {
		w.t.Fatalf("%v; run `make build`", err)
	}
	return w.command(program, args...)
}

// command prepares a program to run in this world, in HOME. Set its Stdin or
// Dir as needed, then pass it to [world.start].
func (w *world) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = w.environ(), w.home
	// Its own group, as a shell gives to a job.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// A process is a running command. Its output can be read while it runs.
type process struct {
	w              *world
	cmd            *exec.Cmd
	stdout, stderr sharedBuffer
	exited         chan struct{}
	reading        sync.WaitGroup
	took           time.Duration
}

// start starts a command, and captures each output that is not yet directed.
// One that still runs when the test ends is sent SIGTERM.
func (w *world) start(cmd *exec.Cmd) *process {
	w.t.Helper()
	p := &process{w: w, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	began := time.Now()
	w.must(cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The exit code is in ProcessState.
		p.took = time.Since(began)
	}()
	w.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		p.wait()
	})
	return p
}

// startOnTerminal is [world.start] with a terminal for all three streams. The
// process's stdout gathers all that is shown; write to the file to type.
func (w *world) startOnTerminal(cmd *exec.Cmd) (*process, *os.File) {
	w.t.Helper()
	screen, terminal, err := pty.Open()
	w.must(err)
	defer terminal.Close()
	w.must(pty.Setsize(screen, &pty.Winsize{Rows: 24, Cols: 100}))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.Env = append(cmd.Env, "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := w.start(cmd)
	p.reading.Go(func() {
		defer screen.Close()
		_, _ = io.Copy(&p.stdout, screen) // It ends with EIO.
	})
	return p, screen
}

// wait returns once the process has ended. It may be called twice.
func (p *process) wait() outcome {
	p.w.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.cmd.Process.Kill()
		<-p.exited
		p.w.t.Errorf("%q did not end; stderr:\n%s", p.cmd.Args, p.stderr.String())
	}
	p.reading.Wait()
	return outcome{
		t: p.w.t, args: p.cmd.Args, took: p.took,
		stdout: p.stdout.String(), stderr: p.stderr.String(), exit: p.cmd.ProcessState.ExitCode(),
	}
}

// interrupt does what Ctrl-C does: it signals the whole foreground group.
func (p *process) interrupt() {
	p.w.t.Helper()
	p.w.must(syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
}

// await is [world.await], but fails at once if the process ends first.
func (p *process) await(what string, done func() bool) {
	p.w.t.Helper()
	p.w.await(what, func() bool {
		p.w.t.Helper()
		select {
		case <-p.exited:
			if !done() {
				p.w.t.Fatalf("waiting for %s, but %s", what, p.wait())
			}
			return true
		default:
			return done()
		}
	})
}

// awaitCalls waits until the server has had n model calls in all.
func (p *process) awaitCalls(server *modeltest.Server, n int) {
	p.w.t.Helper()
	p.await(fmt.Sprintf("model call %d", n), func() bool { return server.Count() >= n })
}

type sharedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *sharedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *sharedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// An outcome is an ended command. Its exit is -1 if a signal ended it.
type outcome struct {
	t              testing.TB
	args           []string
	stdout, stderr string
	exit           int
	took           time.Duration
}

func (o outcome) String() string {
	return fmt.Sprintf("%.200q ended with exit code %d\nstdout: %.4000s\nstderr: %.4000s", o.args, o.exit, o.stdout, o.stderr)
}

// expect fails the test unless the exit code is this and stderr holds each text.
func (o outcome) expect(exit int, inStderr ...string) outcome {
	o.t.Helper()
	if o.exit != exit {
		o.t.Fatalf("want exit code %d, but %s", exit, o)
	}
	for _, text := range inStderr {
		if !strings.Contains(o.stderr, text) {
			o.t.Errorf("want %q on stderr, but %s", text, o)
		}
	}
	return o
}

// decode reads stdout as one JSON value.
func (o outcome) decode(into any) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), into); err != nil {
		o.t.Fatalf("%v; %s", err, o)
	}
}

func (o outcome) report() report {
	o.t.Helper()
	r := report{outcome: o}
	o.decode(&r)
	return r
}

// A report is what `pinch agent --json` prints.
type report struct {
	Payloads []struct {
		Text string `json:"text"`
	} `json:"payloads"`
	Meta struct {
		DurationMs int64 `json:"durationMs"`
		Agent      struct {
			SessionID string       `json:"sessionId"`
			Provider  string       `json:"provider"`
			Model     string       `json:"model"`
			Usage     plugin.Usage `json:"usage"`
		} `json:"agentMeta"`
		Trace struct {
			WinnerProvider string          `json:"winnerProvider"`
			WinnerModel    string          `json:"winnerModel"`
			FallbackUsed   bool            `json:"fallbackUsed"`
			Attempts       []pinch.Attempt `json:"attempts"`
		} `json:"executionTrace"`
	} `json:"meta"`
	Error any `json:"error"`

	outcome outcome
}

func (r report) text() string {
	var text strings.Builder
	for _, payload := range r.Payloads {
		text.WriteString(payload.Text)
	}
	return text.String()
}

// lastAttempt is the one that answered, if any did.
func (r report) lastAttempt() pinch.Attempt {
	r.outcome.t.Helper()
	attempts := r.Meta.Trace.Attempts
	if len(attempts) == 0 {
		r.outcome.t.Fatalf("no attempt is reported: %s", r.outcome)
	}
	return attempts[len(attempts)-1]
}
