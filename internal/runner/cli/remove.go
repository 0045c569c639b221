package cli

import (
	"context"
	"errors"
	"time"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// removalTimeout bounds a CLI that has to be started to remove its sessions.
const removalTimeout = 2 * time.Minute

// RemoveSessions has a backend's plugin remove sessions that share an auth profile.
func RemoveSessions(ctx context.Context, router route.Router, sessions []store.CLISession) (err error) {
	defer panics.Recover(&err)
	backend := router.Backend(sessions[0].Backend)
	if backend == nil || !backend.Can.RemoveSessions {
		// Nothing here knows where that CLI keeps them.
		return nil
	}
	// A CLI that is not installed can still have its files removed.
	program, _, _ := router.Program(backend, sessions[0].Profile)
	refs := make([]plugin.SessionRef, len(sessions))
	for i, session := range sessions {
		refs[i] = plugin.SessionRef{ID: session.ID, Dir: session.Dir, StateDir: program.StateDir, Env: program.Env}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, removalTimeout, errors.New("it did not finish in time"))
	defer cancel()
	return backend.CLI.RemoveSessions(ctx, program.ForPlugin(), refs)
}
