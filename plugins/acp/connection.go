package acp

import (
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"example.com/pinch/plugin"
)

// handoverTime bounds the wait for a call to take its response, in case the
// agent sent one that belongs to another call or to none.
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
	ready chan struct{}
	// unread is what the SDK has yet to read of the last request or response.
	unread []byte

	mu sync.Mutex
	// calls are those that have not returned.
	calls []*openCall
	// answerable are the calls that were open when a response was last read.
	answerable []*openCall
	// endCause is why the connection can take no more calls.
	endCause error
}

// An openCall is a request that waits for its response.
type openCall struct {
	stop     context.CancelCauseFunc
	returned chan struct{}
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
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer c.track(&openCall{stop: stop, returned: make(chan struct{})})()

	result, err := sdk.SendRequest[T](c.rpc, ctx, method, params)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endCause != nil {
		return result, c.endCause
	}
	return result, err
}

// track counts a call as open until the function that it returns is called.
func (c *connection) track(open *openCall) (finish func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, open)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls = slices.DeleteFunc(c.calls, func(other *openCall) bool { return other == open })
		close(open.returned)
	}
}

// Write sends to the agent. A failed write means that it has gone, which the
// reader is about to find and can explain better.
func (c *connection) Write(data []byte) (int, error) {
	_, _ = c.child.Write(data)
	return len(data), nil
}

// Read gives the SDK the agent's requests and responses.
func (c *connection) Read(into []byte) (n int, err error) {
	defer c.catchPanic(&err)
	<-c.ready
	for len(c.unread) == 0 {
		line, err := c.child.ReadLine()
		if err != nil {
			c.end(err)
			return 0, err
		}
		c.route(line)
	}
	n = copy(into, c.unread)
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
			c.answerable = slices.Clone(c.calls)
			c.mu.Unlock()
		}
	case message.Method == sdk.ClientMethodSessionUpdate:
		c.notify(message.Params)
	}
}

// notify hands an update to the open turn. Between turns it is dropped, and does
// not count against the output limits.
func (c *connection) notify(params jsontext.Value) {
	t := c.turn.Load()
	if t == nil {
		c.child.CountAsDelta(0)
		return
	}
	payload, isDelta := t.update(params)
	if isDelta {
		c.child.CountAsDelta(payload)
	}
}

// catchPanic is deferred on the SDK's goroutines, which run quirks and the host.
// It makes a panic the error of the function and of the calls in progress.
func (c *connection) catchPanic(err *error) {
	value := recover()
	if value == nil {
		return
	}
	*err = fmt.Errorf("internal error: %v", value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endCause = *err
	for _, open := range c.calls {
		open.stop(*err)
	}
}

// end records why output stopped. It first lets a call take a response that has
// been read: offered that and the end at once, the SDK picks either.
func (c *connection) end(err error) {
	c.mu.Lock()
	answerable := c.answerable
	c.mu.Unlock()
	for _, open := range answerable {
		select {
		case <-open.returned:
		case <-time.After(handoverTime):
		}
	}
	if errors.Is(err, io.EOF) {
		err = c.child.Wait().Failure()
	}
	c.mu.Lock()
	c.endCause = err
	c.mu.Unlock()
}

// answer serves the agent's requests. pinch offers it no files or terminals.
func (c *connection) answer(_ context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	response, err := c.answerPermission(params)
	if err != nil {
		return nil, sdk.NewInternalError(nil)
	}
	return response, nil
}

func (c *connection) answerPermission(params json.RawMessage) (response sdk.RequestPermissionResponse, err error) {
	defer c.catchPanic(&err)
	var request struct {
		Call    toolUpdate `json:"toolCall"`
		Options []struct {
			ID   sdk.PermissionOptionId   `json:"optionId"`
			Kind sdk.PermissionOptionKind `json:"kind"`
		} `json:"options"`
	}
	readable := plugin.DecodeJSON(params, &request) == nil
	t := c.turn.Load()
	allowed := readable && t != nil && t.permit(request.Call)
	// The lasting options are never picked: the next call must be asked about too.
	want := sdk.PermissionOptionKindRejectOnce
	if allowed {
		want = sdk.PermissionOptionKindAllowOnce
	}
	response.Outcome = sdk.NewRequestPermissionOutcomeCancelled()
	for _, option := range request.Options {
		if option.Kind == want {
			response.Outcome = sdk.NewRequestPermissionOutcomeSelected(option.ID)
			break
		}
	}
	return response, nil
}
