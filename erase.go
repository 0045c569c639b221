package pinch

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner/cli"
	"example.com/pinch/internal/store"
	"example.com/pinch/internal/tools"
)

const (
	// sweepInterval bounds how long an expired conversation outlasts its time while an engine runs.
	sweepInterval = 10 * time.Second
	// sweepGrace is how long Close lets a sweep go on. The next engine does the rest.
	sweepGrace = 5 * time.Second
)

// DeleteSession erases a session, by key or id: its transcript, its idle processes
// in any pinch, and the sessions that pinch made for it in the CLIs. A CLI's session
// in which the user has worked outside pinch is theirs, and stays.
func (e *Engine) DeleteSession(ctx context.Context, agent, name string) (err error) {
	defer exportError(&err)
	call, services, found, err := e.beginFor(ctx, agent)
	if err != nil {
		return err
	}
	defer call.end()
	return services.Sessions.Delete(call.ctx, found.ID, name, e.remains(services.Router))
}

// startSweeper erases expired conversations in the background: now, and then
// regularly until stop is called.
func (e *Engine) startSweeper(db *store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			services := e.services(e.table.Load(), db)
			if err := panics.Catch(func() error { return services.Sessions.Sweep(ctx, e.remains(services.Router)) }); err != nil {
				e.log.Error("cannot erase old conversations", "error", err)
			}
			select {
			case <-time.After(sweepInterval):
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		select {
		case <-stopped:
		case <-time.After(sweepGrace):
		}
		cancel()
		<-stopped
	}
}

// endProcesses ends what this engine keeps running for a session that has ended.
func (e *Engine) endProcesses(sessionID string) {
	e.clis.EndSessions(sessionID)
	e.toolbox.Disconnect(sessionID)
}

// remains implements session.Remains.
type remains struct {
	stateDir   string
	router     route.Router
	clis       *cli.Runner
	toolbox    *tools.Box
	supervisor *proc.Supervisor
}

func (e *Engine) remains(router route.Router) remains {
	return remains{stateDir: e.stateDir, router: router, clis: e.clis, toolbox: e.toolbox, supervisor: e.supervisor}
}

func (r remains) EndProcesses(sessionIDs ...string) {
	r.clis.EndSessions(sessionIDs...)
	r.supervisor.EndLabelled(sessionIDs...)
	for _, id := range sessionIDs {
		r.toolbox.Disconnect(id)
	}
}

func (r remains) RemoveUnowned() error {
	// Stores of format 1 came with this file of typed lines, which does not say whose each is.
	return os.RemoveAll(filepath.Join(r.stateDir, "chat-history"))
}

func (r remains) Removers() store.Removers {
	removers := store.Removers{}
	for _, backend := range r.router.CLIs() {
		removers[backend.ID] = backend.Can.RemoveSessions
	}
	return removers
}

func (r remains) ListCLISessions(before time.Time) map[string][]string {
	listed := map[string][]string{}
	for _, backend := range r.router.CLIs() {
		if list := backend.CLI.ListSessions; list != nil {
			listed[backend.ID] = list(backend.StateDir, before)
		}
	}
	return listed
}

func (r remains) RemoveCLISessions(ctx context.Context, sessions []store.CLISession) error {
	return cli.RemoveSessions(ctx, r.router, sessions)
}
