package cli

import (
	"context"
	"crypto/rand"
	"encoding/json/jsontext"
	"sync"
	"sync/atomic"
	"time"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// noTurn tells a CLI why it gets nothing between attempts.
const noTurn = "no turn is running"

// A cliTurn is one turn as a CLI sees it. It spans several attempts when the model
// calls the caller's tools: each call ends our turn, and the CLI waits, parked,
// until the next one brings the result.
type cliTurn struct {
	process   *clirun.Process
	tools     tools.Set
	shape     func(plugin.ToolResult) plugin.ToolResult
	cancel    context.CancelCauseFunc
	cancelled <-chan struct{}
	// done is closed once reply and err are set.
	done  chan struct{}
	reply plugin.Reply
	err   error
	// changed wakes the attempt when the parking has changed.
	changed chan struct{}
	// interrupted says that the calls which it was parked on will get no result.
	interrupted atomic.Bool
	// releaseParked ends the watchdog's pause. It belongs to whoever has the worker.
	releaseParked func()

	mu sync.Mutex
	// host is the current attempt's, and nil while the turn is parked.
	host    runner.Host
	parking parking
	// used counts the finished steps, and reported what earlier attempts returned of that.
	used, reported plugin.Usage
}

// converse runs an attempt on a worker, until the CLI has answered or waits for the caller.
func (r *Runner) converse(ctx context.Context, w *worker, in runner.Input, m message, host runner.Host, deadlines clirun.Deadlines) (runner.Outcome, error) {
	answered := r.noteAnswering(w)
	defer answered()
	var meta map[string]any
	if m.prompt.SystemPrompt != w.systemPrompt {
		meta = in.Candidate.Backend.CLI.SwitchMeta
	}
	if err := w.readyFor(ctx, m); err != nil {
		return runner.Outcome{}, err
	}
	turn := w.parked
	w.parked = nil
	if turn != nil {
		turn.resume(host, m.input, meta)
	} else {
		turn = w.begin(in, m.prompt, host, deadlines)
	}
	outcome, err := turn.await(ctx)
	announceSession(host, outcome.Reply.SessionID)
	if len(outcome.ToolCalls) > 0 {
		w.parked = turn
	}
	return outcome, err
}

// begin sends a prompt. The goroutine that reads the answer ends with the turn,
// and whoever has the worker waits for it.
func (w *worker) begin(in runner.Input, prompt plugin.Prompt, host runner.Host, deadlines clirun.Deadlines) *cliTurn {
	// A parked turn outlives the attempt that began it.
	ctx, cancel := context.WithCancelCause(context.Background())
	turn := &cliTurn{
		process: w.process, tools: in.Tools, shape: in.Candidate.Backend.CLI.ShapeResult, host: host,
		cancel: cancel, cancelled: ctx.Done(), done: make(chan struct{}), changed: make(chan struct{}, 1),
	}
	revoke := func() {}
	if w.pass != nil {
		revoke = w.pass.Grant(turn.serveBridge)
	}
	w.prompted = time.Now()
	go func() {
		defer close(turn.done)
		defer revoke()
		defer cancel(nil)
		defer panics.Recover(&turn.err)
		turn.reply, turn.err = turn.process.Turn(ctx, prompt, turn, deadlines)
	}()
	return turn
}

// await returns when the turn has ended, or has been parked on the calls in the outcome.
func (t *cliTurn) await(ctx context.Context) (runner.Outcome, error) {
	for {
		var timeToPark <-chan time.Time
		t.mu.Lock()
		outcome := t.park()
		if at, known := t.parking.parksAt(); known {
			timeToPark = time.After(time.Until(at))
		}
		t.mu.Unlock()
		if len(outcome.ToolCalls) > 0 {
			t.releaseParked = t.process.Hold()
			return outcome, nil
		}

		select {
		case <-t.changed:
			continue
		case <-timeToPark:
			continue
		case <-ctx.Done():
			t.cancel(context.Cause(ctx))
			<-t.done
		case <-t.done:
		}
		outcome.Reply = t.reply
		outcome.Reply.Usage = t.reply.Usage.Minus(t.reported)
		if ctx.Err() != nil {
			// Events were dropped from then on, so even a reply is not whole.
			return outcome, context.Cause(ctx)
		}
		return outcome, t.err
	}
}

// park lets go of the attempt if the CLI now waits for the caller. It needs t.mu.
func (t *cliTurn) park() runner.Outcome {
	calls := t.parking.park(time.Now())
	if calls == nil {
		return runner.Outcome{}
	}
	usage := t.used.Minus(t.reported)
	t.host, t.reported = nil, t.used
	return runner.Outcome{ToolCalls: calls, Reply: plugin.Reply{Usage: usage}}
}

func (t *cliTurn) answeredBy(input plugin.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.parking.answeredBy(input)
}

// resume gives a parked turn its results, and a new attempt to report to.
func (t *cliTurn) resume(host runner.Host, input plugin.Message, meta map[string]any) {
	t.process.ResetLimits()
	t.releaseParked()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.host = host
	t.parking.resume(input, meta)
}

func (t *cliTurn) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// interrupt ends a parked turn, and keeps its process.
func (t *cliTurn) interrupt(ctx context.Context) error {
	t.interrupted.Store(true)
	defer context.AfterFunc(ctx, func() { t.cancel(context.Cause(ctx)) })()
	if err := t.process.Interrupt(ctx); err != nil {
		return err
	}
	<-t.done
	return t.err
}

// abandon ends a parked turn with its process.
func (t *cliTurn) abandon() {
	t.cancel(context.Canceled)
	<-t.done
}

func (t *cliTurn) wake() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *cliTurn) currentHost() runner.Host {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.host
}

// serveBridge answers a call that the CLI makes over the bridge, on a goroutine of the bridge's.
func (t *cliTurn) serveBridge(ctx context.Context, name string, args jsontext.Value) (result plugin.ToolResult) {
	err := panics.Catch(func() error {
		result = t.callTool(ctx, t.tools.Bridged.FromBridge(plugin.ToolCall{Name: name, Args: args}))
		if t.shape != nil {
			result = t.shape(result)
		}
		return nil
	})
	if err != nil {
		t.cancel(err)
		result = tools.Failed("", err.Error())
	}
	select {
	case <-t.cancelled:
		// A CLI that got any result while it exits would call its model once more.
		if !t.interrupted.Load() {
			t.process.AwaitTerminated()
		}
	default:
	}
	return result
}

func (t *cliTurn) callTool(ctx context.Context, call plugin.ToolCall) plugin.ToolResult {
	if t.tools.IsCallers(call.Name) {
		// Until the turn is parked, the model may still stall in the rest of its response.
		return t.awaitCaller(ctx, call)
	}
	release := t.process.Hold()
	defer release()
	// Not every CLI reports the end of a call.
	defer t.process.ResetLimits()
	host := t.currentHost()
	if host == nil {
		return tools.Failed("", noTurn)
	}
	call.ID = "call_" + rand.Text()
	return host.RunTool(ctx, &call)
}

func (t *cliTurn) awaitCaller(ctx context.Context, call plugin.ToolCall) plugin.ToolResult {
	t.mu.Lock()
	answer := t.parking.receive(call, time.Now())
	t.mu.Unlock()
	t.wake()
	select {
	case result := <-answer:
		return result
	case <-ctx.Done():
		if !t.interrupted.Load() {
			// The CLI has died, or has stopped waiting and would go on without the result.
			t.cancel(&plugin.Failure{Reason: plugin.Unknown, Message: "stopped waiting for a tool's result"})
		}
		return tools.Failed("", "the call was cancelled")
	}
}

// Emit implements [clirun.Host]. It passes the event to the attempt, and tracks the caller's calls.
func (t *cliTurn) Emit(event plugin.Event) {
	if call := event.Call; call != nil {
		if event.Kind == plugin.ToolCallDelta && t.tools.Bridged.RenamesArguments(call.Name) {
			return
		}
		event.Call = new(t.tools.Bridged.FromBridge(*call))
	}
	host, isGathering := t.track(event)
	switch {
	case host == nil:
		if event.Kind == plugin.TextDelta || event.Kind == plugin.StepStarted {
			// A parked CLI that goes on by itself no longer matches the transcript.
			t.cancel(context.Canceled)
		}
	case event.Kind == plugin.SessionOpened:
		announceSession(host, event.Text)
	default:
		host.Emit(event)
		// The bridge records its own tools, as it alone knows that they ran.
		if event.Kind == plugin.ToolCalled && !t.tools.Offers(event.Call.Name) {
			host.NativeTool(event.Call)
		}
	}
	if isGathering {
		t.wake()
	}
}

func (t *cliTurn) track(event plugin.Event) (host runner.Host, isGathering bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch event.Kind {
	case plugin.StepStarted:
		t.parking.stepOpen = true
	case plugin.StepEnded:
		t.parking.stepOpen = false
		t.used = t.used.Plus(event.Usage)
	case plugin.Retrying:
		t.parking.retry()
	case plugin.ToolFinished:
		t.parking.refuse(event.Result.CallID)
	case plugin.ToolCallDelta:
		t.parking.streamedID = event.Call.ID
	case plugin.ToolCalled:
		if t.tools.IsCallers(event.Call.Name) {
			t.parking.announce(*event.Call, time.Now())
		}
	}
	return t.host, t.parking.state == gathering
}

// Serves implements [clirun.Host].
func (t *cliTurn) Serves(tool string) bool { return t.tools.Bridged.Lists(tool) }

// PermitWhile implements [clirun.Host].
func (t *cliTurn) PermitWhile(ctx context.Context, use plugin.ToolUse) plugin.Verdict {
	host := t.currentHost()
	if host == nil {
		return plugin.Verdict{Why: noTurn}
	}
	return host.PermitWhile(ctx, use)
}
