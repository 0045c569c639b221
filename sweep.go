package pinch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

func (a *attempt) recordCLISession(id string) {
	r, c, conv := a.run, a.candidate, a.run.conversation
	if !c.isCLI() || c.backend.cli.RemoveSessions == nil || !usableID(id) || id == a.recorded || id == conv.session.Bindings[c.provider].SessionID {
		return
	}
	a.recorded = id
	session := store.CLISession{Backend: c.provider, ID: id, SessionID: cmp.Or(conv.parent, conv.session.ID), Profile: c.profile, Dir: a.dir}
	if err := r.db.AddCLISession(session, time.Now().Add(resentLife)); err != nil {
		r.engine.log.Error("cannot record a CLI's session", "error", err)
	}
}

func (e *Engine) keepSweeping(db *store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopping, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(10 * time.Second)
		defer ticker.Stop()
		for {
			e.sweep(ctx, db)
			select {
			case <-ticker.C:
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		defer cancel()
		defer time.AfterFunc(5*time.Second, cancel).Stop()
		<-done
	}
}

func (e *Engine) sweep(ctx context.Context, db *store.Store) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	err := panics.Catch(func() error {
		cutoff := time.Now().Add(-resentLife)
		idle, err := db.IdleResent(cutoff, 1000)
		var ids []string
		for _, session := range idle {
			ids = append(ids, session.ID)
		}
		if len(ids) > 0 {
			e.supervisor.EndLabelled(ids...)
			err = db.Erase(ids...)
		}
		return errors.Join(err, db.DropCooldowns(cutoff), db.RewriteIfDue(time.Now()), e.removeCLISessions(ctx, db))
	})
	if err != nil {
		e.log.Error("cannot drop old conversations", "error", err)
	}
}

func (e *Engine) removeCLISessions(ctx context.Context, db *store.Store) error {
	abandoned, err := db.AbandonedCLISessions(time.Now(), 1000)
	groups := map[[2]string][]store.CLISession{}
	for _, c := range abandoned {
		key := [2]string{c.Backend, c.Profile}
		groups[key] = append(groups[key], c)
	}
	s := e.setup.Load()
	for key, group := range groups {
		b := s.backends[key[0]]
		if b != nil && b.cli != nil && b.cli.RemoveSessions != nil {
			env := b.cli.Env(s.cfg.Env, b.hidden)
			maps.Copy(env, s.cfg.Auth.Profiles[key[1]].Env)
			path, _, _ := proc.Find(b.cli.Config.Command, env["PATH"])
			program := e.program(b.cli, path, env)
			var refs []plugin.SessionRef
			for _, c := range group {
				refs = append(refs, plugin.SessionRef{ID: c.ID, Dir: c.Dir, StateDir: program.StateDir, Env: env})
			}
			if failed := b.cli.RemoveSessions(ctx, program.ForPlugin(), refs); failed != nil {
				err = errors.Join(err, fmt.Errorf("%s still has its own copy: %w", key[0], failed), db.PostponeCLISessions(group, time.Now().Add(time.Hour)))
				continue
			}
		}
		err = errors.Join(err, db.ForgetCLISessions(group))
	}
	return err
}
