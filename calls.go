package pinch

import (
	"context"
	"slices"
	"sync"

	"example.com/pinch/internal/request"
)

// calls tracks what an engine is doing, so that Stop and Close can end it. The zero value is ready.
type calls struct {
	mu      sync.Mutex
	closed  bool
	running map[*call]sessionName
	ended   sync.WaitGroup
}

// A call is one use of the engine, such as a turn.
type call struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// end must be called once.
	end func()
}

// A sessionName says which named session a call is a turn of. It is zero for any other call.
type sessionName struct{ agent, account, key string }

func sessionOf(req *request.Request) sessionName {
	return sessionName{req.Agent.ID, req.Account, req.SessionKey}
}

func (cs *calls) begin(ctx context.Context) (*call, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.closed {
		return nil, ErrClosed
	}
	c := &call{}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.end = func() {
		c.cancel(nil)
		cs.mu.Lock()
		delete(cs.running, c)
		cs.mu.Unlock()
		cs.ended.Done()
	}
	if cs.running == nil {
		cs.running = map[*call]sessionName{}
	}
	cs.running[c] = sessionName{}
	cs.ended.Add(1)
	return c, nil
}

// name makes a call a turn of a session, which stop can then find.
func (cs *calls) name(c *call, session sessionName) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.running[c] = session
}

// stop ends a session's turns, and reports whether there were any.
func (cs *calls) stop(session sessionName) (stopped bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c, name := range cs.running {
		if name == session && session.key != "" {
			c.cancel(ErrStopped)
			stopped = true
		}
	}
	return stopped
}

// accountsUsing returns the accounts that have a turn under an agent's key.
func (cs *calls) accountsUsing(agent, key string) (accounts []string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, name := range cs.running {
		if name.agent == agent && name.key == key && !slices.Contains(accounts, name.account) {
			accounts = append(accounts, name.account)
		}
	}
	return accounts
}

// endAll cancels every call, waits for them, and refuses new ones.
func (cs *calls) endAll() {
	cs.mu.Lock()
	cs.closed = true
	for c := range cs.running {
		c.cancel(ErrClosed)
	}
	cs.mu.Unlock()
	cs.ended.Wait()
}

// Stop ends this engine's running and waiting turns of a session, which then
// return [ErrStopped]. It reports whether there were any. It takes the session's
// id or key. A key means the session without an account if there is one, and else
// that of the one account that has it; among several, nothing is stopped.
func (e *Engine) Stop(agent, name string) bool {
	table := e.table.Load()
	found, err := table.Agent(agent)
	if err != nil {
		return false
	}
	key := request.ShortKey(found.ID, name)
	if e.calls.stop(sessionName{found.ID, "", key}) {
		return true
	}
	accounts := e.calls.accountsUsing(found.ID, key)
	if len(accounts) > 1 {
		return false
	}
	c, services, err := e.begin(context.Background(), table)
	if err != nil {
		return false
	}
	defer c.end()
	stored, err := services.Sessions.Find(found.ID, name)
	if err == nil {
		return stored.Ended.IsZero() && e.calls.stop(sessionName{stored.Agent, stored.Account, stored.Key})
	}
	// A session in its first turn may not be stored yet.
	return request.IsNotFound(err) && len(accounts) == 1 && e.calls.stop(sessionName{found.ID, accounts[0], key})
}
