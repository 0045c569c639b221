package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// A Spec is a child to start.
type Spec struct {
	Path string
	Args []string
	Env  []string
	Dir  string
	// Scratch comes from [Supervisor.NewScratch], and is removed when the child has ended.
	Scratch string
	// ReadStderr consumes stderr to its end. Nil discards it.
	ReadStderr func(io.Reader)
	// WideStdout asks for the largest pipe, since a Node program that exits drops
	// whatever did not fit in it. Each user may have only a few dozen.
	WideStdout bool
}

// A Process is a running child. Reading gives its stdout, and writing its stdin.
type Process struct {
	tree           *tree
	scratch        string
	stdin          *os.File
	stdout, stderr *outlet
	exited         chan struct{}
	done           chan struct{}
	code           int
	terminate      sync.Once
}

// Start runs a child in a session of its own, so that the terminal's signals
// and keyboard reach pinch alone.
func Start(spec Spec) (*Process, error) {
	var ours, theirs [3]*os.File
	defer closeAll(theirs[:])
	for i := range ours {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(ours[:])
			return nil, err
		}
		ours[i], theirs[i] = r, w
		if isStdin := i == 0; isStdin {
			ours[i], theirs[i] = w, r
		}
	}
	if spec.WideStdout {
		widen(ours[1])
	}
	p := &Process{
		tree:    &tree{mark: filepath.Base(spec.Scratch), pipes: pipeNames(ours[1], ours[2]), started: time.Now()},
		scratch: spec.Scratch, stdin: ours[0], stdout: &outlet{file: ours[1]}, stderr: &outlet{file: ours[2]},
		exited: make(chan struct{}), done: make(chan struct{}),
	}
	cmd := &exec.Cmd{
		Path: spec.Path, Args: append([]string{spec.Path}, spec.Args...), Dir: spec.Dir,
		Env:   append(spec.Env[:len(spec.Env):len(spec.Env)], markVariable+"="+p.tree.mark),
		Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2], SysProcAttr: attributes(),
	}
	started := make(chan error)
	go p.own(cmd, spec, started)
	if err := <-started; err != nil {
		closeAll(ours[:])
		return nil, err
	}
	return p, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// own starts the child, waits for it and clears up after it.
func (p *Process) own(cmd *exec.Cmd, spec Spec, started chan<- error) {
	// The parent-death signal comes when the starting thread ends, so keep it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	p.tree.leader = cmd.Process.Pid
	p.tree.born = birth(p.tree.leader)
	started <- nil
	// On a full disk the child still runs, and the next start looks for its mark.
	_ = os.WriteFile(spec.Scratch+recordSuffix, fmt.Appendln(nil, p.tree.leader, p.tree.born), 0o600)

	var reading sync.WaitGroup
	reading.Go(func() {
		if spec.ReadStderr != nil {
			spec.ReadStderr(p.stderr)
		}
		_, _ = io.Copy(io.Discard, p.stderr)
	})
	_ = cmd.Wait()
	p.code = cmd.ProcessState.ExitCode()
	close(p.exited)
	p.tree.end()
	_ = p.stdin.Close()
	p.stdout.drain()
	p.stderr.drain()
	reading.Wait()
	_ = p.stderr.file.Close()
	_ = os.RemoveAll(spec.Scratch)
	_ = os.Remove(spec.Scratch + recordSuffix)
	close(p.done)
}

func (p *Process) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *Process) Write(b []byte) (int, error) { return p.stdin.Write(b) }

// CloseStdin tells the child that no more input comes.
func (p *Process) CloseStdin() { _ = p.stdin.Close() }

// Alive reports whether the child itself is still running.
func (p *Process) Alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait returns the exit code, or -1 for a signal, once the whole tree has ended.
func (p *Process) Wait() int {
	<-p.done
	return p.code
}

// Terminate sends SIGTERM to the tree, and SIGKILL after a grace period. It
// returns at once, and so does any Read or Write.
func (p *Process) Terminate() {
	p.terminate.Do(func() {
		if p.Alive() {
			p.tree.signal(syscall.SIGTERM)
			go func() {
				if !p.exitsWithin(termGrace) {
					p.tree.signal(syscall.SIGKILL)
				}
			}()
		}
		p.CloseStdin()
		p.stdout.abandon()
	})
}

// Close closes stdin, gives the child a moment to exit by itself, ends what is
// left and waits for that. It may be called more than once.
func (p *Process) Close() error {
	p.CloseStdin()
	p.exitsWithin(eofGrace)
	p.Terminate()
	p.Wait()
	if err := p.stdout.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

// Lingers is for a child whose stdout has ended. It closes stdin, and reports
// whether the child, though nobody has told it to end, still runs a while later.
func (p *Process) Lingers() bool {
	p.CloseStdin()
	return !p.stdout.abandoned.Load() && !p.exitsWithin(lingerGrace)
}

// AwaitTerminated waits for as long as a process that has been told to end may take.
func (p *Process) AwaitTerminated() { p.exitsWithin(2 * termGrace) }

func (p *Process) exitsWithin(limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-p.exited:
		return true
	case <-timer.C:
		return false
	}
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.tree.leader }

// Label lets any pinch end this child with [Supervisor.EndLabelled].
func (p *Process) Label(label string) error {
	return os.WriteFile(filepath.Join(p.scratch, labelFile), []byte(label), 0o600)
}

// Frozen reports whether a signal has stopped the child. It reads the process table.
func (p *Process) Frozen() bool { return p.tree.frozen() }
