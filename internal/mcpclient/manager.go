// Package mcpclient connects to the configured MCP servers and presents their
// tools as pinch's own, so that every backend gets the same tools, filters and
// timeouts.
package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

const (
	// maxConnections bounds the connections of all sessions, and maxIdle those
	// that no turn is using. Each may be a process.
	maxConnections = 256
	maxIdle        = 64
	// maxIdleOneOffs is how many one-off calls keep their connections, in case they are continued.
	maxIdleOneOffs = 4

	// A server that has failed is left alone for retryAfter. It is then tried in
	// the background, and a turn waits only retryPatience for it.
	retryAfter    = 30 * time.Second
	retryPatience = 250 * time.Millisecond
)

// A Spawner starts a stdio server with exactly the given environment.
type Spawner func(command string, args []string, env plugin.Env, dir string) (Child, error)

// A Child is a stdio server's process. Reads come from its stdout and writes go to
// its stdin. Close ends its whole process tree and unblocks both.
type Child interface {
	io.ReadWriteCloser
	PID() int
}

// A Manager keeps each session's connections. It is safe for concurrent use.
type Manager struct {
	spawn      Spawner
	retryAfter time.Duration
	running    sync.WaitGroup

	mu sync.Mutex
	// current holds what the next turn would reuse. open also holds the
	// connections that were replaced while a turn was using them.
	current map[slot]*connection
	open    map[*connection]*usage
	// failures are kept by server and not by session, or each new conversation
	// would wait for a server that is known to hang.
	failures map[string]failure
	// lists are kept by server too.
	lists  map[string]toolList
	closed bool
}

type slot struct{ session, server string }

type usage struct {
	slot      slot
	leases    int
	idleSince time.Time
	reaper    *time.Timer
	// oneOff is that of the latest lease.
	oneOff bool
}

type failure struct {
	err     error
	retryAt time.Time
}

// NewManager returns a manager that has started nothing.
func NewManager(spawn Spawner) *Manager {
	return &Manager{
		spawn: spawn, retryAfter: retryAfter,
		current: map[slot]*connection{}, open: map[*connection]*usage{}, failures: map[string]failure{},
		lists: map[string]toolList{},
	}
}

// Close ends every connection, and returns when their processes have ended.
func (m *Manager) Close() {
	m.mu.Lock()
	m.closed = true
	for c := range m.open {
		m.end(c)
	}
	m.mu.Unlock()
	m.running.Wait()
}

// Drop ends a session's connections, each as soon as no lease holds it.
func (m *Manager) Drop(session string) {
	m.dropExcept(session, nil)
}

func enabledServers(cfg config.MCP, workspace string, env plugin.Env) (map[string]config.MCPServer, error) {
	if cfg.WorkspaceServers {
		return withWorkspaceServers(cfg.Servers, workspace, env)
	}
	return cfg.Servers, nil
}

// Fingerprint returns what a [Lease] would have, without connecting.
func Fingerprint(cfg config.MCP, workspace string, env plugin.Env) string {
	if servers, _ := enabledServers(cfg, workspace, env); len(servers) > 0 {
		return fingerprint(servers)
	}
	return ""
}

// Acquire returns the tools of the session's servers. A stdio server whose tools are
// remembered is not started until one of them is called. A server that cannot be used
// is named in the lease's notices. The caller must release the lease.
func (m *Manager) Acquire(ctx context.Context, session string, cfg config.MCP, workspace string, env plugin.Env) *Lease {
	return m.acquire(ctx, session, cfg, workspace, env, (*Lease).learnTools)
}

// Probe is Acquire that connects to every server, and so finds out whether each works now.
func (m *Manager) Probe(ctx context.Context, session string, cfg config.MCP, workspace string, env plugin.Env) *Lease {
	return m.acquire(ctx, session, cfg, workspace, env, (*Lease).askTools)
}

// A toolFinder returns a lease's link to a server.
type toolFinder func(*Lease, context.Context, *server) (*link, error)

func (m *Manager) acquire(ctx context.Context, session string, cfg config.MCP, workspace string, env plugin.Env, find toolFinder) *Lease {
	lease := &Lease{manager: m, session: session, idleTTL: cfg.SessionIdleTTL}
	servers, err := enabledServers(cfg, workspace, env)
	if err != nil {
		lease.Notices = append(lease.Notices, "the workspace's MCP servers are not loaded: "+err.Error())
	}
	m.dropExcept(session, servers)
	if len(servers) == 0 {
		return lease
	}
	lease.Fingerprint = fingerprint(servers)

	names := slices.Sorted(maps.Keys(servers))
	links, errs := make([]*link, len(names)), make([]error, len(names))
	var connecting sync.WaitGroup
	for i, name := range names {
		errs[i] = servers[name].Unusable
		if errs[i] == nil {
			connecting.Go(func() { links[i], errs[i] = find(lease, ctx, newServer(name, servers[name], workspace, env)) })
		}
	}
	connecting.Wait()

	taken := map[string]bool{}
	for i, name := range names {
		if errs[i] != nil {
			lease.Notices = append(lease.Notices, fmt.Sprintf("MCP server %q is unavailable, so its tools are left out: %v", name, errs[i]))
			continue
		}
		lease.offer(links[i], servers[name], taken)
	}
	return lease
}

// hold returns the session's connection to a server, which may still be
// connecting, and the server's last failure if it has not worked since. The
// connection is nil if it is too soon to try again.
func (m *Manager) hold(session string, s *server) (*connection, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, errors.New("pinch is shutting down")
	}
	at, failed := slot{session, s.name}, m.failures[s.identity]
	c := m.current[at]
	if c != nil && (c.server.identity != s.identity || c.ended()) {
		m.retire(c)
		c = nil
	}
	if c == nil {
		if failed.err != nil {
			if time.Now().Before(failed.retryAt) {
				return nil, failed.err
			}
			m.failures[s.identity] = failure{failed.err, time.Now().Add(m.retryAfter)}
		}
		if len(m.open) >= maxConnections && !m.evictOne() {
			return nil, fmt.Errorf("the limit of %d MCP connections is reached", maxConnections)
		}
		c = newConnection(s, m.spawn)
		m.current[at], m.open[c] = c, &usage{slot: at}
		m.running.Go(func() { m.run(c) })
	}
	use := m.open[c]
	use.leases++
	if use.reaper != nil {
		use.reaper.Stop()
	}
	return c, failed.err
}

// run owns a connection from its start until its process has ended.
func (m *Manager) run(c *connection) {
	c.run(func(err error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		switch {
		case err == nil:
			delete(m.failures, c.server.identity)
			m.remember(c)
		case m.open[c] != nil:
			m.recordFailure(c.server.identity, err)
			m.end(c)
		}
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.end(c)
}

func (m *Manager) recordFailure(identity string, err error) {
	if len(m.failures) >= maxConnections {
		clear(m.failures)
	}
	m.failures[identity] = failure{err, time.Now().Add(m.retryAfter)}
	delete(m.lists, identity)
}

func (m *Manager) release(c *connection, idleTTL time.Duration, oneOff bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	use := m.open[c]
	if use == nil {
		return
	}
	use.leases--
	if use.leases > 0 {
		return
	}
	if m.current[use.slot] != c {
		m.end(c)
		return
	}
	use.idleSince, use.oneOff = time.Now(), oneOff
	if idleTTL > 0 {
		use.reaper = time.AfterFunc(idleTTL, func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if use.leases == 0 && time.Since(use.idleSince) >= idleTTL {
				m.end(c)
			}
		})
	}
	m.trimIdle()
}

func (m *Manager) dropExcept(session string, keep map[string]config.MCPServer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at, c := range m.current {
		if server, kept := keep[at.server]; at.session == session && (!kept || server.Unusable != nil) {
			m.retire(c)
		}
	}
}

// The methods below need m.mu.

// retire keeps a connection from later turns, and lets the running ones finish.
func (m *Manager) retire(c *connection) {
	use := m.open[c]
	delete(m.current, use.slot)
	if use.leases == 0 {
		m.end(c)
	}
}

func (m *Manager) end(c *connection) {
	c.stop()
	use := m.open[c]
	if use == nil {
		return
	}
	if use.reaper != nil {
		use.reaper.Stop()
	}
	if m.current[use.slot] == c {
		delete(m.current, use.slot)
	}
	delete(m.open, c)
}
