package plugin

import "context"

// A Program is a backend's CLI outside any turn, for work that calls no model.
type Program struct {
	// Config is the backend's final config.
	Config CLIConfig
	// Env is the environment that a turn's process would start from.
	Env Env
	// StateDir is private to this backend, and is kept.
	StateDir string
	// Talk starts the CLI in an empty folder and hands it to converse. The
	// process has ended by the time Talk returns. If converse returns io.EOF, the
	// error explains the exit.
	Talk func(ctx context.Context, args []string, env Env, converse func(Child) error) error
}

// An AccountQuery finds the account of a CLI that keeps it only beside its
// tokens, where [Login.Account] may not look.
type AccountQuery struct {
	// Stamp returns a value that changes whenever the login may have, such as the
	// size and time of its file, or "" if there is no login to ask about. It runs
	// on every turn, so it starts no process.
	Stamp func(Program) string
	// Ask returns a stable id of the account, or "" if there is none. The engine
	// asks once for each stamp, and stores only a digest of the answer.
	Ask func(context.Context, Program) (string, error)
}
