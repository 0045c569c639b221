package gateway

import (
	"errors"
	"fmt"
	"log/slog"

	"example.com/pinch/internal/panics"
)

// catchPanic runs a task, and turns its panic into an error, with the stack in
// the log. A bug in one task must not end every other conversation.
func catchPanic(log *slog.Logger, task string, run func()) error {
	err := panics.Catch(func() error {
		run()
		return nil
	})
	caught, panicked := errors.AsType[*panics.Error](err)
	if !panicked {
		return nil
	}
	log.Error("recovered from a panic", "in", task, "panic", caught.Value, "stack", caught.Stack)
	return fmt.Errorf("%w, in %s; the gateway's log has the details", err, task)
}
