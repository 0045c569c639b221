// Package panics keeps a bug in one turn or background task, which may be a
// plugin's, from ending a process that serves many.
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a panic that was caught.
type Error struct {
	Value any
	// Stack shows where it happened, and holds no message text.
	Stack string
}

func (e *Error) Error() string { return fmt.Sprintf("internal error: %v", e.Value) }

// Catch runs work, and returns its error or its panic as an [*Error].
func Catch(work func() error) (err error) {
	defer Recover(&err)
	return work()
}

// Recover turns a panic into the error of the function that defers it.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Error{Value: value, Stack: string(debug.Stack())}
	}
}
