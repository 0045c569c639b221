// Package bridge serves tools to CLI children over MCP, on loopback.
//
// Each child holds a [Pass]. Its token finds the pass and nothing more: what a
// call may do is decided by whoever called [Pass.Grant].
package bridge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch/plugin"
)

const (
	// Name is the server's name in a CLI's MCP config.
	Name = "openclaw"
	// TokenVariable carries a child's token in its environment.
	TokenVariable = "OPENCLAW_MCP_TOKEN"

	path = "/mcp"
)

// A tokenHash keys the passes, so that the time of a lookup says nothing of a token.
type tokenHash [sha256.Size]byte

// A Bridge is one HTTP server for all children. It is safe for concurrent use.
type Bridge struct {
	heartbeat time.Duration

	mu      sync.Mutex
	passes  map[tokenHash]*Pass
	server  *http.Server
	address string
	closed  bool
	serving sync.WaitGroup
}

// New returns a bridge that does not listen until the first [Bridge.Open].
func New() *Bridge {
	return &Bridge{passes: map[tokenHash]*Pass{}, heartbeat: heartbeatInterval}
}

// Open returns a pass that lists the tools in the order given. Of tools with
// one name, the first is kept.
func (b *Bridge) Open(tools []plugin.ToolSpec) (*Pass, error) {
	pass := newPass(b, tools)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errors.New("the MCP bridge is closed")
	}
	if b.server == nil {
		if err := b.listen(); err != nil {
			return nil, fmt.Errorf("starting the MCP bridge: %w", err)
		}
	}
	pass.URL = "http://" + b.address + path
	b.passes[pass.hash] = pass
	return pass, nil
}

// Close closes every pass and stops listening. It may be called twice.
func (b *Bridge) Close() error {
	b.mu.Lock()
	b.closed = true
	passes, server := slices.Collect(maps.Values(b.passes)), b.server
	b.mu.Unlock()
	for _, pass := range passes {
		pass.Close()
	}
	if server == nil {
		return nil
	}
	err := server.Close()
	b.serving.Wait()
	return err
}

func (b *Bridge) listen() error {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// There is no write timeout: a call may wait minutes for a client or a person.
	server := &http.Server{
		Handler:           http.HandlerFunc(b.serve),
		ReadHeaderTimeout: 30 * time.Second,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	b.server, b.address = server, listener.Addr().String()
	b.serving.Go(func() { _ = server.Serve(listener) })
	return nil
}

func (b *Bridge) serve(w http.ResponseWriter, r *http.Request) {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	b.mu.Lock()
	pass, address := b.passes[sha256.Sum256([]byte(token))], b.address
	b.mu.Unlock()

	_, port, _ := net.SplitHostPort(address)
	isOurs := func(host string) bool { return host == address || strings.EqualFold(host, "localhost:"+port) }
	origin := r.Header.Get("Origin")
	switch {
	case !isOurs(r.Host), origin != "" && !isOurs(strings.TrimPrefix(origin, "http://")):
		http.Error(w, "the bridge serves only local programs", http.StatusForbidden)
	case r.URL.Path != path:
		http.NotFound(w, r)
	case pass == nil:
		http.Error(w, "send the token in "+TokenVariable+" as a bearer token", http.StatusUnauthorized)
	default:
		pass.serve(w, r)
	}
}

func (b *Bridge) forget(pass *Pass) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.passes, pass.hash)
}
