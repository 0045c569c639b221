package mcpclient

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/plugin"
)

const (
	// maxTools also ends a list whose pages go round in a circle.
	maxTools = 1000
	// grace is how long a server may take over a goodbye or a cancelled call.
	grace = time.Second
	// handshakeVersion is the last protocol that opens with "initialize". Later
	// ones open with a method that some older servers never answer.
	handshakeVersion = "2025-11-25"
)

// A connection is one session's client of one server.
type connection struct {
	server *server
	life   context.Context
	stop   context.CancelFunc

	wire    *wire
	started time.Time

	// ready is closed once err is set, or else session and tools.
	ready   chan struct{}
	err     error
	session *mcp.ClientSession
	tools   atomic.Pointer[[]plugin.ToolSpec]
	listing sync.Mutex
	// firstTools is the list at the handshake. A later one may show what the session has done.
	firstTools []plugin.ToolSpec
}

func newConnection(s *server, spawn Spawner) *connection {
	life, stop := context.WithCancel(context.Background())
	return &connection{server: s, life: life, stop: stop, wire: newWire(s, spawn), started: time.Now(), ready: make(chan struct{})}
}

func (c *connection) ended() bool { return c.life.Err() != nil }

func (c *connection) isReady() bool {
	select {
	case <-c.ready:
		return true
	default:
		return false
	}
}

// run connects, reports the outcome, and returns when the server has gone or
// the connection has been stopped and cleared away.
func (c *connection) run(report func(error)) {
	ctx, cancel := context.WithTimeout(c.life, c.server.connectTimeout)
	defer cancel()
	defer c.wire.close()

	// Cutting the wire is what ends a handshake that ignores its context.
	keep := context.AfterFunc(ctx, c.wire.cut)
	err := c.open(ctx)
	if !keep() {
		err = ctx.Err()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		c.err = fmt.Errorf("it did not answer within %v; check it, or raise its connectionTimeoutMs", c.server.connectTimeout)
	case err != nil:
		c.err = c.wire.explain(err)
	default:
		c.firstTools = *c.tools.Load()
	}
	report(c.err)
	close(c.ready)
	if c.session == nil {
		return
	}

	var watching sync.WaitGroup
	watching.Go(func() {
		_ = c.session.Wait()
		c.stop()
	})
	<-c.life.Done()
	impatient := time.AfterFunc(grace, c.wire.cut)
	defer impatient.Stop()
	_ = c.session.Close()
	watching.Wait()
}

func (c *connection) open(ctx context.Context) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "pinch", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{},
		ToolListChangedHandler: func(_ context.Context, request *mcp.ToolListChangedRequest) {
			ctx, cancel := context.WithTimeout(c.life, c.server.connectTimeout)
			defer cancel()
			// If this fails, the list that we have is the best there is.
			_ = c.list(ctx, request.Session)
		},
	})
	session, err := client.Connect(ctx, c.wire, &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if _, refused := serverRefusal(err); refused || err != nil && c.wire.status.Load() == http.StatusBadRequest {
		// It may speak only a later protocol.
		session, err = client.Connect(ctx, c.wire, nil)
	}
	if err != nil {
		return err
	}
	c.session = session
	if offers := session.InitializeResult().Capabilities; offers != nil && offers.Tools == nil {
		c.tools.Store(new([]plugin.ToolSpec))
		return nil
	}
	return c.list(ctx, session)
}

func (c *connection) list(ctx context.Context, session *mcp.ClientSession) error {
	c.listing.Lock()
	defer c.listing.Unlock()
	var tools []plugin.ToolSpec
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		if len(tools) == maxTools {
			return plainError{fmt.Errorf("it lists more than the limit of %d tools", maxTools)}
		}
		schema, err := plugin.EncodeJSON(tool.InputSchema)
		if err != nil {
			return err
		}
		tools = append(tools, plugin.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: bridge.ObjectSchema(schema)})
	}
	slices.SortStableFunc(tools, func(a, b plugin.ToolSpec) int { return strings.Compare(a.Name, b.Name) })
	tools = slices.CompactFunc(tools, func(a, b plugin.ToolSpec) bool { return a.Name == b.Name })
	c.tools.Store(&tools)
	return nil
}

// checkRemembered stops the connection if an HTTP server has forgotten our
// session, as after a restart. Nothing else would tell us before a call failed.
func (c *connection) checkRemembered(ctx context.Context) {
	if c.session.ID() == "" {
		return
	}
	pingCtx, cancel := context.WithTimeout(ctx, c.server.connectTimeout)
	defer cancel()
	err := c.session.Ping(pingCtx, nil)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeMethodNotFound {
		return
	}
	if err != nil && ctx.Err() == nil {
		c.stop()
	}
}

func (c *connection) call(ctx context.Context, tool string, args jsontext.Value, timeout time.Duration) ([]plugin.Part, error) {
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	// A write to a server that has stopped reading ignores its context.
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(callCtx, func() {
		select {
		case <-returned:
		case <-time.After(grace):
			c.stop()
			c.wire.cut()
		}
	})()

	if len(args) == 0 {
		args = jsontext.Value("{}")
	}
	result, err := c.session.CallTool(callCtx, &mcp.CallToolParams{Name: tool, Arguments: args})
	switch {
	case err == nil:
		return fromMCP(result)
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(callCtx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("MCP server %q did not answer within its timeout of %v; the tool may still have run", c.server.name, timeout)
	}
	if refusal, ok := serverRefusal(err); ok {
		return nil, fmt.Errorf("MCP server %q refused the call: %s", c.server.name, clip(refusal.Message, maxResultBytes))
	}
	c.stop()
	return nil, fmt.Errorf("the call to MCP server %q failed: %w", c.server.name, c.wire.explain(err))
}
