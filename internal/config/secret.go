package config

import "context"

// A Secret is a string from the config, or a reference to one that is only
// looked up when it is needed. It never prints its value.
type Secret struct {
	resolve func(context.Context) (string, error)
}

// Literal returns a secret with a known value.
func Literal(value string) Secret {
	return Secret{func(context.Context) (string, error) { return value, nil }}
}

// IsSet reports whether the config gave this secret.
func (s Secret) IsSet() bool { return s.resolve != nil }

// Value returns the secret, or "" if it is not set.
func (s Secret) Value(ctx context.Context) (string, error) {
	if s.resolve == nil {
		return "", nil
	}
	return s.resolve(ctx)
}
