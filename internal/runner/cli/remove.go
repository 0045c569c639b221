package cli

import (
	"context"
	"errors"
	"maps"
	"time"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// removalTimeout bounds a CLI that has to be started to remove its sessions.
const removalTimeout = 2 * time.Minute

// RemoveSessions has a backend's plugin remove sessions that share an auth profile
// and a place. The router must know the backend.
func RemoveSessions(ctx context.Context, router route.Router, sessions []store.CLISession) (err error) {
	defer panics.Recover(&err)
	backend := router.Backend(sessions[0].Backend)
	if !backend.Can.RemoveSessions {
		// Such a CLI keeps its own sessions.
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, removalTimeout, errors.New("it did not finish in time"))
	defer cancel()
	// A CLI that is not installed can still have its files removed.
	program, _, _ := router.Program(backend, sessions[0].Profile)
	asRecorded := program
	asRecorded.Env = withPlace(program.Env, sessions[0].Place)
	err = removeFrom(ctx, asRecorded, sessions)
	if maps.Equal(asRecorded.Env, program.Env) {
		return err
	}
	// The CLI's folder may have moved since.
	return errors.Join(err, removeFrom(ctx, program, sessions))
}

func removeFrom(ctx context.Context, program clirun.Program, sessions []store.CLISession) error {
	refs := make([]plugin.SessionRef, len(sessions))
	for i, session := range sessions {
		refs[i] = plugin.SessionRef{
			ID: session.ID, Dir: session.Dir, StateDir: program.StateDir, Env: program.Env,
			EarlyPrompts: session.EarlyPrompts, Retired: session.Retired,
		}
	}
	return program.Backend.RemoveSessions(ctx, program.ForPlugin(), refs)
}

func withPlace(env plugin.Env, place map[string]string) plugin.Env {
	env = maps.Clone(env)
	for name, value := range place {
		if value == "" {
			delete(env, name)
		} else {
			env[name] = value
		}
	}
	return env
}
