package request

import (
	"errors"
	"fmt"
)

// An Error is a request that pinch itself finds invalid.
type Error struct {
	// Problem says what is wrong and what to do.
	Problem  string
	NotFound bool
	TooLarge bool
}

func (e *Error) Error() string { return e.Problem }

// Invalid returns the error for a malformed request.
func Invalid(format string, args ...any) error {
	return &Error{Problem: fmt.Sprintf(format, args...)}
}

// NotFound returns the error for an unknown agent, model or session.
func NotFound(format string, args ...any) error {
	return &Error{Problem: fmt.Sprintf(format, args...), NotFound: true}
}

// TooLarge returns the error for input past a limit.
func TooLarge(format string, args ...any) error {
	return &Error{Problem: fmt.Sprintf(format, args...), TooLarge: true}
}

// IsNotFound reports whether an error came from [NotFound].
func IsNotFound(err error) bool {
	refusal, refused := errors.AsType[*Error](err)
	return refused && refusal.NotFound
}
