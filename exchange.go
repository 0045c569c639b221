package pinch

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// announceGrace is how long a call that reached the bridge waits for the CLI to
// print it. By then the text before it has been read too. Some CLIs never do.
const announceGrace = 250 * time.Millisecond

// A call that is announced outside a step may have parallel ones just behind it,
// so it waits until the CLI has been quiet for siblingGrace. If a step is open
// by then it waits for longer, but not for ever: a CLI whose response broke off
// says so only once the call has returned.
const (
	siblingGrace  = 100 * time.Millisecond
	openStepGrace = 3 * time.Second
)

// An exchange is one turn as a CLI sees it. It spans several of ours when the
// model calls the caller's tools: each call ends our turn, and the CLI waits,
// parked, until the next one brings the result.
type exchange struct {
	process *clirun.Process
	cancel  context.CancelCauseFunc
	// done is closed once reply and err are set.
	done  chan struct{}
	reply plugin.Reply
	err   error
	// changed wakes the attempt that waits.
	changed chan struct{}

	mu sync.Mutex
	// attempt is nil while parked.
	attempt  *attempt
	callers  map[string]bool
	calls    []*callerCall
	stepOpen bool
	// loose is when a call was last announced since one came outside a step.
	loose time.Time
	// used counts the finished steps, and billed what earlier results reported.
	used, billed plugin.Usage
}

// A callerCall is a call to one of the caller's tools. The CLI announces it on
// stdout and makes it over the bridge, in either order.
type callerCall struct {
	plugin.ToolCall
	announced bool
	// cliID is the id in the announcement.
	cliID    string
	made     time.Time
	reported bool
	answered bool
	result   chan plugin.ToolResult
}

// converse runs the attempt on the worker's process, until the CLI has answered
// or waits for the caller.
func (w *worker) converse(a *attempt, t cliTurn, deadlines clirun.Deadlines) (plugin.Reply, error) {
	a.run.engine.answering.Store(w, nil)
	defer a.run.engine.answering.Delete(w)
	x := w.parked
	if w.parked = nil; x != nil {
		x.resume(a, t.input)
	} else {
		x = w.begin(a, t.prompt, deadlines)
	}
	grace := time.NewTimer(announceGrace)
	defer grace.Stop()
	for {
		select {
		case <-x.done:
			x.reply.Usage = x.reply.Usage.Minus(x.billed)
			if a.ctx.Err() != nil {
				// Events were dropped from then on, so even a reply is not whole.
				return x.reply, context.Cause(a.ctx)
			}
			return x.reply, x.err
		case <-a.ctx.Done():
			x.cancel(context.Cause(a.ctx))
			<-x.done
			return plugin.Reply{}, context.Cause(a.ctx)
		case <-x.changed:
		case <-grace.C:
		}
		if calls, usage := x.park(); calls != nil {
			w.parked, a.result.ToolCalls = x, calls
			return plugin.Reply{Usage: usage}, nil
		}
		if x.hasUnreported() {
			grace.Reset(siblingGrace / 2)
		}
	}
}

func (w *worker) begin(a *attempt, prompt plugin.Prompt, deadlines clirun.Deadlines) *exchange {
	ctx, cancel := context.WithCancelCause(context.Background())
	x := &exchange{
		process: w.process, cancel: cancel, done: make(chan struct{}), changed: make(chan struct{}, 1),
		attempt: a, callers: a.tools.callers,
	}
	revoke := func() {}
	if w.pass != nil {
		shape := a.candidate.backend.cli.ShapeResult
		revoke = w.pass.Grant(func(ctx context.Context, name string, args jsontext.Value) plugin.ToolResult {
			result := x.call(ctx, name, args)
			if shape != nil {
				return shape(result)
			}
			return result
		})
	}
	go func() {
		defer close(x.done)
		defer cancel(nil)
		defer revoke()
		x.reply, x.err = w.process.Turn(ctx, prompt, x, deadlines)
	}()
	return x
}

func (x *exchange) ended() bool {
	select {
	case <-x.done:
		return true
	default:
		return false
	}
}

// abandon ends a parked exchange with its process.
func (x *exchange) abandon() {
	x.cancel(context.Canceled)
	<-x.done
}

func (x *exchange) wake() {
	select {
	case x.changed <- struct{}{}:
	default:
	}
}

func (x *exchange) hasUnreported() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.ContainsFunc(x.calls, func(c *callerCall) bool { return !c.reported })
}

// settled reports whether the model's response has no more calls to come.
func (x *exchange) settled() bool {
	switch {
	case x.loose.IsZero():
		return !x.stepOpen
	case x.stepOpen:
		return time.Since(x.loose) >= openStepGrace
	}
	return time.Since(x.loose) >= siblingGrace
}

// park returns the calls that the CLI now waits for, if it does, and lets go of the attempt.
func (x *exchange) park() (calls []plugin.ToolCall, usage plugin.Usage) {
	x.mu.Lock()
	defer x.mu.Unlock()
	waiting := slices.ContainsFunc(x.calls, func(c *callerCall) bool {
		return !c.reported && !c.made.IsZero() && (c.announced || time.Since(c.made) >= announceGrace)
	})
	if !waiting || !x.settled() {
		return nil, usage
	}
	x.loose = time.Time{}
	for _, c := range x.calls {
		if !c.reported {
			c.reported = true
			calls = append(calls, c.ToolCall)
		}
	}
	usage, x.billed, x.attempt = x.used.Minus(x.billed), x.used, nil
	return calls, usage
}

// answeredBy reports whether a message holds exactly the results that are awaited.
func (x *exchange) answeredBy(input plugin.Message) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	var awaited, given []string
	for _, c := range x.calls {
		if c.reported && !c.answered {
			awaited = append(awaited, c.ID)
		}
	}
	for _, result := range resultsOf(input) {
		given = append(given, result.CallID)
	}
	slices.Sort(awaited)
	slices.Sort(given)
	return slices.Equal(awaited, given)
}

// resume gives the parked CLI its results. Whatever else the input says travels
// with the last of them, as there is no other way into a running turn.
func (x *exchange) resume(a *attempt, input plugin.Message) {
	results := resultsOf(input)
	extra := slices.DeleteFunc(slices.Clone(input.Parts), func(part plugin.Part) bool { return part.Result != nil })
	x.process.ResetLimits()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.attempt = a
	x.calls = slices.DeleteFunc(x.calls, func(c *callerCall) bool { return c.answered && c.announced && !c.made.IsZero() })
	for i, result := range results {
		whole := *result
		if i == len(results)-1 {
			whole.Parts = slices.Concat(whole.Parts, extra)
		}
		at := slices.IndexFunc(x.calls, func(c *callerCall) bool { return c.ID == result.CallID && !c.answered })
		x.calls[at].answered = true
		x.calls[at].result <- whole
	}
	x.wake()
}

// match finds the call that the other channel has already told of, or adds one.
// Arguments decide between calls to one tool; a CLI may reword them on the way.
func (x *exchange) match(call plugin.ToolCall, open func(*callerCall) bool) *callerCall {
	var sameTool *callerCall
	args := history.CanonicalArgs(&call)
	for _, c := range x.calls {
		if open(c) && c.Name == call.Name {
			if history.CanonicalArgs(&c.ToolCall) == args {
				return c
			} else if sameTool == nil {
				sameTool = c
			}
		}
	}
	if sameTool != nil {
		return sameTool
	}
	if call.ID == "" {
		call.ID = "call_" + rand.Text()
	}
	c := &callerCall{ToolCall: call, result: make(chan plugin.ToolResult, 1)}
	x.calls = append(x.calls, c)
	return c
}

// call serves the bridge.
func (x *exchange) call(ctx context.Context, name string, args jsontext.Value) plugin.ToolResult {
	defer x.process.Hold()()
	x.mu.Lock()
	if a := x.attempt; !x.callers[name] {
		x.mu.Unlock()
		if a == nil {
			return toolError("no turn is running")
		}
		return a.runTool(ctx, &plugin.ToolCall{ID: "call_" + rand.Text(), Name: name, Args: args})
	}
	c := x.match(plugin.ToolCall{Name: name, Args: args}, func(c *callerCall) bool { return c.made.IsZero() })
	if c.made = time.Now(); !c.reported {
		c.Args = args
	}
	x.mu.Unlock()
	x.wake()
	select {
	case result := <-c.result:
		return result
	case <-ctx.Done():
		// The CLI has died, or has stopped waiting and would go on without the result.
		x.cancel(&plugin.Failure{Reason: plugin.Unknown, Message: "stopped waiting for a tool's result"})
		return toolError("the call was cancelled")
	}
}

// Emit tracks the caller's calls, and passes the event to the attempt.
func (x *exchange) Emit(event plugin.Event) {
	x.mu.Lock()
	switch event.Kind {
	case plugin.StepStarted:
		x.stepOpen = true
	case plugin.StepEnded:
		x.stepOpen, x.used = false, x.used.Plus(event.Usage)
	case plugin.Retrying:
		x.stepOpen, x.loose = false, time.Time{}
		x.dropUnmade(func(*callerCall) bool { return true })
	case plugin.ToolFinished:
		// The CLI itself refused the call, for its arguments perhaps.
		x.dropUnmade(func(c *callerCall) bool { return c.cliID == event.Result.CallID })
	case plugin.ToolCalled:
		if x.callers[event.Call.Name] {
			if !x.stepOpen || !x.loose.IsZero() {
				x.loose = time.Now()
			}
			c := x.match(*event.Call, func(c *callerCall) bool { return !c.announced })
			if c.announced, c.cliID = true, event.Call.ID; !c.reported && event.Call.ID != "" {
				c.ID = event.Call.ID
			}
		}
	}
	a, pending := x.attempt, len(x.calls) > 0
	x.mu.Unlock()

	switch {
	case a != nil:
		a.Emit(event)
		if pending {
			x.wake()
		}
	case event.Kind == plugin.TextDelta || event.Kind == plugin.StepStarted:
		// A parked CLI that goes on by itself no longer matches the transcript.
		x.cancel(context.Canceled)
	}
}

func (x *exchange) dropUnmade(match func(*callerCall) bool) {
	x.calls = slices.DeleteFunc(x.calls, func(c *callerCall) bool { return !c.reported && c.made.IsZero() && match(c) })
}

// Permit passes the question to the attempt.
func (x *exchange) Permit(use plugin.ToolUse) plugin.Verdict {
	x.mu.Lock()
	a := x.attempt
	x.mu.Unlock()
	if a == nil {
		return plugin.Verdict{Why: "no turn is running"}
	}
	return a.Permit(use)
}
