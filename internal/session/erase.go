package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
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
	// RemoveUnowned removes the files that may hold any conversation's text.
	RemoveUnowned() error
	// Removers are the CLI backends of the present config.
	Removers() store.Removers
	// ListCLISessions returns, by backend, the sessions in our state folder that were last used before a time.
	ListCLISessions(before time.Time) map[string][]string
	// RemoveCLISessions removes sessions that share a backend, an auth profile and a place.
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
		return errors.Join(
			s.Store.Rewrite(), remains.RemoveUnowned(),
			s.removeCLISessions(ctx, remains, session.ID), s.checkInReach(remains, session.ID),
		)
	})
}

// Sweep erases the resent conversations that have expired, and finishes what an
// earlier erasure left undone. It costs a few reads when nothing is due.
func (s Sessions) Sweep(ctx context.Context, remains Remains) error {
	now := time.Now()
	expiry := now.Add(-resentLife)
	if due, err := s.Store.UpkeepDue(now, expiry, remains.Removers()); err != nil || !due {
		return err
	}
	return s.whileErasing(ctx, func() error {
		var erased []string
		for ctx.Err() == nil {
			batch, err := s.eraseExpired(expiry, remains)
			if err != nil {
				return err
			}
			if len(batch) == 0 {
				break
			}
			erased = append(erased, batch...)
		}
		return errors.Join(
			s.Store.DropCooldowns(expiry), s.Store.RewriteIfDue(now), s.Store.AbandonStrays(remains.ListCLISessions),
			s.removeCLISessions(ctx, remains, ""), s.checkInReach(remains, erased...),
		)
	})
}

// checkInReach fails if a CLI's copy of an erased conversation has to wait for another config.
func (s Sessions) checkInReach(remains Remains, sessionIDs ...string) error {
	backends, err := s.Store.BackendsOutOfReach(remains.Removers(), sessionIDs)
	if err != nil || len(backends) == 0 {
		return err
	}
	return fmt.Errorf("the transcript is erased, but a copy remains in %s, which another config defines; "+
		"`pinch sessions list --config FILE` with that config removes it", strings.Join(backends, " and "))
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

// eraseExpired erases one batch, less those that are in a turn, and returns their ids.
func (s Sessions) eraseExpired(expiry time.Time, remains Remains) (ids []string, err error) {
	idle, err := s.Store.IdleResent(expiry, eraseBatch)
	if err != nil {
		return nil, err
	}
	for _, seen := range idle {
		session, leave, err := tryHold(s.Store, s.Lanes, &seen)
		if err != nil {
			return nil, err
		}
		defer leave()
		if session != nil && expired(session) {
			ids = append(ids, session.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	remains.EndProcesses(ids...)
	return ids, s.Store.Erase(ids...)
}

// removeCLISessions removes those of an erased conversation, or of all such for "". One
// that cannot be removed stays on record, and is tried again later.
func (s Sessions) removeCLISessions(ctx context.Context, remains Remains, sessionID string) error {
	var failures []error
	for {
		abandoned, err := s.Store.AbandonedCLISessions(time.Now(), remains.Removers(), sessionID, eraseBatch)
		if err != nil || len(abandoned) == 0 {
			return errors.Join(append(failures, err)...)
		}
		type login struct{ backend, profile, place string }
		groups := map[login][]store.CLISession{}
		for _, cli := range abandoned {
			key := login{cli.Backend, cli.Profile, fmt.Sprintf("%q", cli.Place)}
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
