package acp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/plugin"
)

// handoverTime bounds the wait for a call to take its response, in case the
// agent sent one that belongs to no call.
const handoverTime = 2 * time.Second

// A connection carries JSON-RPC over a child's stdio. The SDK does requests and
// responses, but never sees a notification: it would queue them and hang up
// when 1,024 wait. Each is handled before the next line is read, so a slow
// host slows the agent.
type connection struct {
	child plugin.Child
	rpc   *sdk.Connection
	// turn is nil between turns, when updates are dropped and permits refused.
	turn atomic.Pointer[turn]

	// ready is closed once rpc is set up.
	ready  chan struct{}
	unread []byte

	mu sync.Mutex
	// waiting is closed when the newest call has returned. It becomes answered
	// once a response has been read.
	waiting, answered chan struct{}
	ended             error
}

func connect(child plugin.Child) *connection {
	c := &connection{child: child, ready: make(chan struct{})}
	c.rpc = sdk.NewConnection(c.answer, c, c)
	c.rpc.SetLogger(slog.New(slog.DiscardHandler))
	close(c.ready)
	return c
}

// call makes one request. The error is an [*sdk.RequestError] only if the agent
// sent it.
func call[T any](ctx context.Context, c *connection, method string, params any) (T, error) {
	returned := make(chan struct{})
	c.mu.Lock()
	c.waiting = returned
	c.mu.Unlock()
	defer close(returned)

	result, err := sdk.SendRequest[T](c.rpc, ctx, method, params)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended != nil {
		return result, c.ended
	}
	return result, err
}

// Write sends to the agent. A failed write means that it has gone, which the
// reader is about to find and can explain better.
func (c *connection) Write(data []byte) (int, error) {
	_, _ = c.child.Write(data)
	return len(data), nil
}

// Read gives the SDK the agent's requests and responses.
func (c *connection) Read(into []byte) (int, error) {
	<-c.ready
	for len(c.unread) == 0 {
		line, err := c.child.ReadLine()
		if err != nil {
			c.end(err)
			return 0, err
		}
		c.route(line)
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *connection) route(line []byte) {
	var message struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params jsontext.Value `json:"params"`
	}
	switch {
	case plugin.DecodeJSON(line, &message) != nil:
		// A banner or a log line.
	case len(message.ID) > 0:
		c.unread = append(append(c.unread, line...), '\n')
		if message.Method == "" {
			c.mu.Lock()
			c.answered = c.waiting
			c.mu.Unlock()
		}
	case message.Method == sdk.ClientMethodSessionUpdate:
		if t := c.turn.Load(); t == nil {
			c.child.CountAsDelta(0)
		} else if payload, isDelta := t.update(message.Params); isDelta {
			c.child.CountAsDelta(payload)
		}
	}
}

// end records why output stopped. It first lets a call take a response that has
// been read: offered that and the end at once, the SDK picks either.
func (c *connection) end(err error) {
	c.mu.Lock()
	answered := c.answered
	c.mu.Unlock()
	if answered != nil {
		select {
		case <-answered:
		case <-time.After(handoverTime):
		}
	}
	if errors.Is(err, io.EOF) {
		err = c.child.Wait().Failure()
	}
	c.mu.Lock()
	c.ended = err
	c.mu.Unlock()
}

// answer serves the agent's requests. pinch offers it no files or terminals.
func (c *connection) answer(_ context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	var request struct {
		Call    toolUpdate `json:"toolCall"`
		Options []struct {
			ID   sdk.PermissionOptionId   `json:"optionId"`
			Kind sdk.PermissionOptionKind `json:"kind"`
		} `json:"options"`
	}
	// The lasting options are never picked: the next call must be asked about too.
	want := sdk.PermissionOptionKindRejectOnce
	if t := c.turn.Load(); plugin.DecodeJSON(params, &request) == nil && t != nil && t.permit(request.Call) {
		want = sdk.PermissionOptionKindAllowOnce
	}
	for _, option := range request.Options {
		if option.Kind == want {
			return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option.ID)}, nil
		}
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
}
