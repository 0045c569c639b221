package mcpclient

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// A Lease is one turn's use of a session's servers.
type Lease struct {
	// Tools are in a stable order, and work until Release.
	Tools []plugin.Tool
	// Notices name the servers that could not be used. They hold no secret.
	Notices []string
	// Fingerprint is a hash of which servers are configured, whether or not they
	// are up. It is empty if there are none.
	Fingerprint string

	manager *Manager
	session string
	idleTTL time.Duration

	mu       sync.Mutex
	held     []*connection
	released bool
}

var errReleased = errors.New("the turn has ended")

// Release starts the idle time of the lease's connections. It may be called twice.
func (l *Lease) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.held {
		l.manager.release(c, l.idleTTL)
	}
	l.held, l.released = nil, true
}

// connect returns a working connection, which the lease then holds.
func (l *Lease) connect(ctx context.Context, s *server) (*connection, error) {
	c, lastFailure := l.hold(s)
	if c == nil {
		return nil, lastFailure
	}
	var impatient <-chan time.Time
	if lastFailure != nil {
		impatient = time.After(retryPatience)
	}
	select {
	case <-c.ready:
		return c, c.err
	case <-impatient:
		return nil, lastFailure
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Lease) hold(s *server) (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return nil, errReleased
	}
	c, err := l.manager.hold(l.session, s)
	if c != nil {
		l.held = append(l.held, c)
	}
	return c, err
}

// offer adds the tools that pass the server's filter.
func (l *Lease) offer(c *connection, cfg config.MCPServer, taken map[string]bool) {
	link := &link{lease: l, connection: c, timeout: cfg.Timeout}
	if link.timeout <= 0 {
		link.timeout = defaultCallTimeout
	}
	for _, spec := range *c.tools.Load() {
		if len(cfg.Include) > 0 && !matchesAny(cfg.Include, spec.Name) || matchesAny(cfg.Exclude, spec.Name) {
			continue
		}
		ownName := spec.Name
		spec.Name = toolName(c.server.name, ownName, taken)
		l.Tools = append(l.Tools, plugin.Tool{
			ToolSpec: spec,
			Run: func(ctx context.Context, _ plugin.Grant, args jsontext.Value) ([]plugin.Part, error) {
				return link.call(ctx, ownName, args)
			},
		})
	}
}

// A link is a lease's way to one server. It outlasts a connection that dies.
type link struct {
	lease   *Lease
	timeout time.Duration

	mu         sync.Mutex
	connection *connection
	checked    bool
}

// call never sends a call twice: one that seemed to fail may have had its effect.
func (k *link) call(ctx context.Context, tool string, args jsontext.Value) ([]plugin.Part, error) {
	c, err := k.working(ctx)
	if err != nil {
		return nil, err
	}
	return c.call(ctx, tool, args, k.timeout)
}

func (k *link) working(ctx context.Context) (*connection, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.checked {
		k.connection.checkRemembered(ctx)
		k.checked = true
	}
	if k.connection.ended() {
		fresh, err := k.lease.connect(ctx, k.connection.server)
		if err != nil {
			return nil, fmt.Errorf("MCP server %q is unavailable: %w", k.connection.server.name, err)
		}
		k.connection = fresh
	}
	return k.connection, nil
}
