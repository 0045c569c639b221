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

	// OneOff, if set before Release, says that the session will probably have no other turn.
	OneOff bool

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
		l.manager.release(c, l.idleTTL, l.OneOff)
	}
	l.held, l.released = nil, true
}

// askTools links to a server through the session's own connection.
func (l *Lease) askTools(ctx context.Context, s *server) (*link, error) {
	c, err := l.connect(ctx, s)
	if err != nil {
		return nil, err
	}
	return &link{lease: l, server: s, tools: *c.tools.Load(), connection: c}, nil
}

// learnTools links to a server without starting it, if another session has listed its
// tools or is about to.
func (l *Lease) learnTools(ctx context.Context, s *server) (*link, error) {
	list, lister := l.manager.recall(l.session, s)
	if lister != nil {
		select {
		case <-lister:
			list, _ = l.manager.recall(l.session, s)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if list == nil {
		return l.askTools(ctx, s)
	}
	return &link{lease: l, server: s, tools: list.tools}, nil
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
func (l *Lease) offer(link *link, cfg config.MCPServer, taken map[string]bool) {
	link.timeout = cfg.Timeout
	if link.timeout <= 0 {
		link.timeout = defaultCallTimeout
	}
	for _, spec := range link.tools {
		if len(cfg.Include) > 0 && !matchesAny(cfg.Include, spec.Name) || matchesAny(cfg.Exclude, spec.Name) {
			continue
		}
		ownName := spec.Name
		spec.Name = toolName(link.server.name, ownName, taken)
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
	server  *server
	tools   []plugin.ToolSpec
	timeout time.Duration

	mu sync.Mutex
	// connection is nil until the server is needed.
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
	if k.connection != nil && !k.checked {
		k.connection.checkRemembered(ctx)
		k.checked = true
	}
	if k.connection == nil || k.connection.ended() {
		fresh, err := k.lease.connect(ctx, k.server)
		if err != nil {
			return nil, fmt.Errorf("MCP server %q is unavailable: %w", k.server.name, err)
		}
		k.connection, k.checked = fresh, true
	}
	return k.connection, nil
}
