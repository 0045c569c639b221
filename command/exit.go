package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/config"
)

// Exit statuses. A signal gives 128 plus its number, as in a shell.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// A usageError is a fault in the command line, or in the input that it names.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A signalError is why a signal cancelled the command's context.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return e.signal.String() }

// cancelOnSignal turns the signals that would end the process into a cancel, so
// that children and temporary files are cleaned up first.
func cancelOnSignal(parent context.Context) (ctx context.Context, stop func()) {
	// A closing terminal or a wrapper may deliver one signal twice. After this
	// long, another is a person who will not wait.
	const patience = 2 * time.Second

	diverted := new(diversion)
	ctx, cancel := context.WithCancelCause(context.WithValue(parent, diversionKey{}, diverted))
	signals, pipes, done := make(chan os.Signal, 1), make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// nohup ignores hang-ups, and means it.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A write to a closed pipe then fails. Children would inherit signal.Ignore.
	signal.Notify(pipes, syscall.SIGPIPE)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer signal.Stop(signals)
		for ctx.Err() == nil {
			select {
			case received := <-signals:
				if handle := diverted.Load(); handle != nil && received == syscall.SIGINT {
					(*handle)()
				} else {
					cancel(signalError{received.(syscall.Signal)})
				}
			case <-done:
				return
			}
		}
		select {
		case <-time.After(patience):
		case <-done:
		}
	})
	return ctx, func() {
		close(done)
		watcher.Wait()
		signal.Stop(pipes)
		cancel(nil)
	}
}

// A diversion holds what Ctrl-C does in place of ending the command.
type diversion struct{ atomic.Pointer[func()] }

type diversionKey struct{}

// divertInterrupt has Ctrl-C call handle until restore is called.
func divertInterrupt(ctx context.Context, handle func()) (restore func()) {
	diverted, ok := ctx.Value(diversionKey{}).(*diversion)
	if !ok {
		return func() {}
	}
	before := diverted.Swap(&handle)
	return func() { diverted.Store(before) }
}

// A failure is what --json prints in place of a result.
type failure struct {
	Error struct {
		// Kind is "usage", "config", "interrupted" or "failed".
		Kind    string `json:"kind"`
		Message string `json:"message"`
	} `json:"error"`
	Meta *turnMeta `json:"meta,omitzero"`
}

// report prints an error and returns the exit status for it.
func (a *app) report(ctx context.Context, err error) int {
	var f failure
	status := exitFailed
	f.Error.Kind, f.Error.Message = "failed", err.Error()
	chain, _ := errors.AsType[*pinch.ChainError](err)
	printed, closed := a.stdoutState()
	switch {
	case ctx.Err() != nil:
		cause := signalError{syscall.SIGINT}
		errors.As(context.Cause(ctx), &cause)
		f.Error.Kind, f.Error.Message, status = "interrupted", "interrupted", exitSignal+int(cause.signal)
	case closed:
		return exitSignal + int(syscall.SIGPIPE)
	case chain != nil:
		f.Meta = failedTurnMeta(chain)
	case errors.As(err, new(*config.Error)):
		f.Error.Kind, status = "config", exitUsage
	case errors.As(err, new(usageError)), errors.As(err, new(*pinch.RequestError)):
		f.Error.Kind, status = "usage", exitUsage
	}
	a.failed(f.Error.Message)
	if a.json && !printed {
		// The status and stderr already tell of the failure.
		_ = a.printJSON(f)
	}
	return status
}
