package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/pinch/internal/store"
)

const (
	// eraseBatch bounds the lanes, and so the open files, that one step of a sweep holds.
	eraseBatch = 100
	// removalRetry is the wait after a CLI has failed to remove its sessions.
	removalRetry = time.Hour
)

// Remains are what a conversation leaves outside the store.
type Remains interface {
	// EndProcesses ends the processes that wait for these sessions, in any pinch.
	EndProcesses(sessionIDs ...string)
	// RemoveCLISessions removes sessions that share a backend and an auth profile.
	RemoveCLISessions(ctx context.Context, sessions []store.CLISession) error
}

// Delete erases a session between its turns, with all that remains of it.
func (s Sessions) Delete(ctx context.Context, agent, name string, remains Remains) error {
	session, leave, err := s.hold(ctx, agent, name)
	if err != nil {
		return err
	}
	defer leave()
	// A CLI writes to its session until it has exited.
	remains.EndProcesses(session.ID)
	return s.whileErasing(ctx, func() error {
		if err := s.Store.Erase(session.ID); err != nil {
			return err
		}
		return errors.Join(s.Store.Rewrite(), s.removeCLISessions(ctx, remains))
	})
}

// Sweep erases the resent conversations that have expired, and finishes what an
// earlier erasure left undone. It costs a few reads when nothing is due.
func (s Sessions) Sweep(ctx context.Context, remains Remains) error {
	now := time.Now()
	expiry := now.Add(-resentLife)
	if due, err := s.Store.UpkeepDue(now, expiry); err != nil || !due {
		return err
	}
	return s.whileErasing(ctx, func() error {
		for ctx.Err() == nil {
			erased, err := s.eraseExpired(expiry, remains)
			if err != nil {
				return err
			}
			if erased == 0 {
				break
			}
		}
		return errors.Join(s.Store.DropCooldowns(expiry), s.Store.RewriteIfDue(now), s.removeCLISessions(ctx, remains))
	})
}

// whileErasing lets one process at a time erase, so that each finds the last one's work done.
func (s Sessions) whileErasing(ctx context.Context, erase func() error) error {
	leave, err := s.Lanes.Enter(ctx, "erase", nil)
	if err != nil {
		return err
	}
	defer leave()
	return erase()
}

// eraseExpired erases one batch, less those that are in a turn.
func (s Sessions) eraseExpired(expiry time.Time, remains Remains) (erased int, err error) {
	idle, err := s.Store.IdleResent(expiry, eraseBatch)
	if err != nil {
		return 0, err
	}
	var ids []string
	for _, seen := range idle {
		session, leave, err := tryHold(s.Store, s.Lanes, &seen)
		if err != nil {
			return 0, err
		}
		defer leave()
		if session != nil && expired(session) {
			ids = append(ids, session.ID)
		}
	}
	if len(ids) == 0 {
		return 0, nil
	}
	remains.EndProcesses(ids...)
	return len(ids), s.Store.Erase(ids...)
}

// removeCLISessions removes those whose conversations are gone. One that cannot be
// removed stays on record, and is tried again later.
func (s Sessions) removeCLISessions(ctx context.Context, remains Remains) error {
	var failures []error
	for {
		abandoned, err := s.Store.AbandonedCLISessions(time.Now(), eraseBatch)
		if err != nil || len(abandoned) == 0 {
			return errors.Join(append(failures, err)...)
		}
		type login struct{ backend, profile string }
		groups := map[login][]store.CLISession{}
		for _, cli := range abandoned {
			key := login{cli.Backend, cli.Profile}
			groups[key] = append(groups[key], cli)
		}
		for key, group := range groups {
			switch failure := remains.RemoveCLISessions(ctx, group); {
			case failure == nil:
				err = s.Store.ForgetCLISessions(group)
			case ctx.Err() != nil:
				err = context.Cause(ctx)
			default:
				failures = append(failures, fmt.Errorf("%s still has its own copy, which pinch will try again to remove: %w", key.backend, failure))
				err = s.Store.PostponeCLISessions(group, time.Now().Add(removalRetry))
			}
			if err != nil {
				return errors.Join(append(failures, err)...)
			}
		}
	}
}
