package clirun

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/plugin"
)

// ErrNotLive is returned for a spare whose launch needs its prompt at the start.
var ErrNotLive = errors.New("the launch has no live protocol")

// A Process is a started CLI. Turns come one at a time.
type Process struct {
	backend    *Backend
	launch     *plugin.Launch
	invocation invocation
	child      *child
	// turn is nil between turns.
	turn atomic.Pointer[runningTurn]
	// starting is the goroutine that opens the session or writes the prompt, and
	// stopStarting ends its context.
	starting     sync.WaitGroup
	stopStarting context.CancelFunc

	// opened is closed once session or openErr is set.
	opened  chan struct{}
	session plugin.LiveSession
	openErr error
}

// A runningTurn is the turn in progress, as other goroutines may act on it.
type runningTurn struct {
	watch *watch
	fail  context.CancelCauseFunc
}

// Start runs program for a launch, of which it fills in Config, Args and
// TempDir. The prompt is used only if the launch turns out to have no live
// protocol; nil asks for a spare.
func Start(supervisor *proc.Supervisor, b *Backend, program string, launch plugin.Launch, prompt *plugin.Prompt) (_ *Process, err error) {
	p := &Process{backend: b, launch: &launch, child: &child{backend: b}, opened: make(chan struct{})}
	defer func() {
		if err != nil {
			p.removeFiles()
		}
	}()
	if err := p.build(supervisor, prompt); err != nil {
		return nil, err
	}
	p.child.process, err = proc.Start(proc.Spec{
		Path: program, Args: p.invocation.args, Env: withProgramDir(launch.Env, program).List(), Dir: launch.Dir, Scratch: launch.TempDir,
		ReadStderr: func(r io.Reader) { p.child.readStderr(r, p.checkStderr) },
		WideStdout: !p.Live(),
	})
	if errors.Is(err, syscall.E2BIG) {
		return nil, &plugin.Failure{Reason: plugin.Format, Message: "its arguments are too long for this system", Hint: "set " + b.Key("maxPromptArgChars")}
	} else if err != nil {
		return nil, &plugin.Failure{Reason: plugin.Unavailable, Message: "cannot start: " + err.Error(), Hint: "check " + b.Key("command")}
	}
	p.child.reader = bufio.NewReaderSize(p.child, readBuffer)

	var ctx context.Context
	ctx, p.stopStarting = context.WithCancel(context.Background())
	p.starting.Go(func() {
		defer close(p.opened)
		if p.Live() {
			p.openErr = p.openSession(ctx)
		} else {
			p.writePrompt()
		}
	})
	return p, nil
}

func (p *Process) openSession(ctx context.Context) error {
	open := p.backend.formats.protocols[p.launch.Config.LiveSession]
	return panics.Catch(func() (err error) {
		p.session, err = open(ctx, p.child, p.launch)
		return err
	})
}

func (p *Process) writePrompt() {
	// A CLI that exits without reading is explained by its exit.
	_, _ = io.WriteString(p.child.process, p.invocation.stdin)
	p.child.process.CloseStdin()
}

// Preview returns the arguments, and the launch, that Start would use.
func Preview(supervisor *proc.Supervisor, b *Backend, launch plugin.Launch, prompt plugin.Prompt) ([]string, *plugin.Launch, error) {
	p := &Process{backend: b, launch: &launch}
	defer p.removeFiles()
	err := p.build(supervisor, &prompt)
	return p.invocation.args, &launch, err
}

// build runs the plugin's hooks on the launch, and works out the invocation.
func (p *Process) build(supervisor *proc.Supervisor, prompt *plugin.Prompt) (err error) {
	launch := p.launch
	launch.TempDir, err = supervisor.NewScratch()
	if err != nil {
		return err
	}
	for _, dir := range []string{launch.StateDir, launch.Dir} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	launch.Env["PWD"] = launch.Dir
	if prompt != nil {
		launch.Prompt = new(*prompt)
	}
	err = panics.Catch(func() error { return p.backend.prepare(launch) })
	prompt = launch.Prompt
	if err != nil {
		return err
	}
	switch {
	case p.Live() && p.backend.formats.protocols[launch.Config.LiveSession] == nil:
		return fmt.Errorf("no plugin provides the live protocol %q", launch.Config.LiveSession)
	case prompt == nil && !p.Live():
		return ErrNotLive
	case prompt == nil:
		prompt = &plugin.Prompt{}
	case !p.Live() && len(prompt.History)+len(prompt.Results) > 0:
		return fmt.Errorf("%w: the launch has no live protocol", plugin.ErrHistoryRefused)
	}
	return panics.Catch(func() (err error) {
		p.invocation, err = p.backend.newInvocation(launch, *prompt)
		return err
	})
}

func (p *Process) removeFiles() {
	p.invocation.removeWorkspaceFiles()
	if p.launch.TempDir != "" {
		_ = os.RemoveAll(p.launch.TempDir)
	}
}

// withProgramDir lets a script that was named by its full path find the
// interpreter beside it, under a service's short PATH.
func withProgramDir(env plugin.Env, program string) plugin.Env {
	if dir, dirs := filepath.Dir(program), filepath.SplitList(env["PATH"]); !slices.Contains(dirs, dir) {
		env["PATH"] = strings.Join(append(dirs, dir), string(filepath.ListSeparator))
	}
	return env
}

// checkStderr tells the turn in progress of a retry that a line announces.
func (p *Process) checkStderr(line string) {
	turn := p.turn.Load()
	if turn == nil {
		return
	}
	err := panics.Catch(func() error {
		p.checkRetryLine(turn.watch, line)
		if failure := p.child.announcedRetry(line); failure != nil {
			turn.watch.Emit(plugin.Event{Kind: plugin.Retrying, Failure: failure})
		}
		return nil
	})
	if err != nil {
		turn.fail(err)
	}
}

// Live reports whether the process can take more than one turn.
func (p *Process) Live() bool { return IsLive(p.launch.Config) }

// Alive reports whether the process is running.
func (p *Process) Alive() bool { return p.child.process.Alive() }

// PID returns the process id.
func (p *Process) PID() int { return p.child.process.PID() }

// Buffered reports whether the answer is plain output, which only the exit
// status tells from an error message.
func (p *Process) Buffered() bool { return !p.Live() && p.output() == "text" }

func (p *Process) output() string {
	if usesResumeArgs(p.launch) {
		return cmp.Or(p.launch.Config.ResumeOutput, p.launch.Config.Output)
	}
	return p.launch.Config.Output
}

// streams reports whether the CLI shows when its model begins to answer.
func (p *Process) streams() bool {
	c := p.launch.Config
	// Without a path for thinking, a model that thinks for long would seem silent.
	hasDeltas := c.JSONLDialect != "" || c.OutputPaths.TextIsDelta && c.OutputPaths.Thinking != ""
	return p.Live() || p.output() == "jsonl" && hasDeltas
}

// Turn runs one turn. After an error the process has been told to end. The
// error is the context's cause if that ended it.
func (p *Process) Turn(ctx context.Context, prompt plugin.Prompt, host Host, deadlines Deadlines) (reply plugin.Reply, err error) {
	err = p.supervise(ctx, host, deadlines, func(ctx context.Context, host plugin.Host) (err error) {
		if !p.Live() {
			// A hook may have chosen the id, and not every output format gives it early.
			if id := p.launch.SessionID; id != "" && !p.launch.Resume {
				host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: id})
			}
			reply, err = p.read(host)
			return err
		}
		if first := p.launch.Prompt; first != nil {
			// Prepare may have written some of it into the session.
			prompt, p.launch.Prompt = *first, nil
		}
		if p.backend.Escape != nil {
			prompt.Text = p.backend.Escape(prompt.Text, true)
		}
		reply, err = p.session.Turn(ctx, prompt, host)
		return err
	})
	reply.SessionID = cmp.Or(reply.SessionID, p.launch.SessionID)
	return reply, err
}

// Compact asks the CLI to compact its session, and reports whether it has such a call.
func (p *Process) Compact(ctx context.Context, host Host) (asked bool, err error) {
	err = p.supervise(ctx, host, Deadlines{}, func(ctx context.Context, host plugin.Host) error {
		compactor, ok := p.session.(plugin.Compactor)
		if !ok {
			return nil
		}
		asked = true
		return compactor.Compact(ctx, host)
	})
	return asked, err
}

// supervise runs work under the watchdog, and ends the process if work fails or ctx ends.
func (p *Process) supervise(ctx context.Context, host Host, deadlines Deadlines, work func(context.Context, plugin.Host) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	alive, noteExit := context.WithCancel(ctx)
	defer noteExit()
	w := newWatch(alive, host, p.child)
	p.turn.Store(&runningTurn{watch: w, fail: cancel})
	p.ResetLimits()
	keepProcess := context.AfterFunc(ctx, p.Terminate)
	var guarding sync.WaitGroup
	guarding.Go(func() {
		if failure := p.guard(ctx, w, deadlines, noteExit); failure != nil {
			cancel(failure)
		}
	})
	defer func() {
		keepProcess()
		cancel(nil)
		guarding.Wait()
		p.turn.Store(nil)
	}()

	var err error
	if p.Live() {
		<-p.opened
		err = p.openErr
	}
	if err == nil {
		err = panics.Catch(func() error { return work(ctx, w) })
	}
	if err == nil {
		p.child.forgetLastWords()
		return nil
	}
	if ctx.Err() == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, os.ErrClosed)) {
		p.child.process.CloseStdin()
		err = p.child.Wait().Failure()
	}
	p.Terminate()
	return cmp.Or(context.Cause(ctx), err)
}

func (p *Process) read(host plugin.Host) (plugin.Reply, error) {
	c := p.launch.Config
	l := newLayout(c, p.backend.formats.conventions)
	l.retryLine = p.backend.retryLine
	switch output := p.output(); {
	case output == "text":
		return readText(p.child, host, l)
	case output == "json":
		return readJSON(p.child, host, l)
	case c.JSONLDialect == "":
		return readJSONL(p.child, host, l)
	default:
		return p.backend.formats.dialects[c.JSONLDialect](p.child, host)
	}
}

// CanReplace reports whether a later prompt may replace a message. Like the methods
// that follow, it is for a process that has had a turn.
func (p *Process) CanReplace(id string) bool {
	reviser, revises := p.session.(plugin.Reviser)
	return revises && reviser.CanReplace(id)
}

// Interrupt ends the turn of a process that [Process.CanReplace] a message.
func (p *Process) Interrupt(ctx context.Context) error {
	return panics.Catch(func() error { return p.session.(plugin.Reviser).Interrupt(ctx) })
}

// CanSwitchSystemPrompt reports whether [Process.SwitchSystemPrompt] may be called.
func (p *Process) CanSwitchSystemPrompt() bool {
	_, switches := p.session.(plugin.SystemPromptSwitcher)
	return switches && p.launch.Abilities.ChangesSystemPrompt
}

// SwitchSystemPrompt changes the system prompt of a turn that waits for a tool.
func (p *Process) SwitchSystemPrompt(ctx context.Context, text string) error {
	return panics.Catch(func() error { return p.session.(plugin.SystemPromptSwitcher).SwitchSystemPrompt(ctx, text) })
}

// Hold tells the watchdog that the CLI is waiting for us, until release is called.
func (p *Process) Hold() (release func()) {
	turn := p.turn.Load()
	if turn == nil {
		return func() {}
	}
	turn.watch.hold(1)
	return func() { turn.watch.hold(-1) }
}

// ResetLimits starts the output limits anew.
func (p *Process) ResetLimits() { p.child.resetLimits() }

// Terminate starts to end the process's tree, and does not wait.
func (p *Process) Terminate() {
	p.child.process.Terminate()
	p.stopStarting()
}

// AwaitTerminated waits for as long as a process that has been told to end may take.
func (p *Process) AwaitTerminated() { p.child.process.AwaitTerminated() }

// Close lets the process exit, ends what remains, and removes its files.
func (p *Process) Close() {
	_ = p.child.process.Close()
	p.stopStarting()
	p.starting.Wait()
	p.invocation.removeWorkspaceFiles()
}
