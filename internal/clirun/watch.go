package clirun

import (
	"context"
	"sync"
	"sync/atomic"

	"example.com/pinch/plugin"
)

// A Host is the runner's side of a turn. Its methods may be called from any goroutine.
type Host interface {
	Emit(plugin.Event)
	// PermitWhile is Permit of [plugin.Host]. It withdraws its question when ctx ends.
	PermitWhile(ctx context.Context, use plugin.ToolUse) plugin.Verdict
	// Serves reports whether a tool is the bridge's. Only [Process.Hold] excuses
	// silence during such a call, since a CLI that has hung never reports its end.
	Serves(tool string) bool
}

// A watch is the [plugin.Host] that a plugin sees. It tracks when silence is in
// order, and passes everything on.
type watch struct {
	host  Host
	child *child
	// alive ends with the turn or the process. A plugin that waits for a permit reads
	// nothing, so it would not notice either.
	alive context.Context

	// holds counts the calls in which the CLI is waiting for us.
	holds atomic.Int32

	mu sync.Mutex
	// openCalls and nativeCalls hold the ids of unfinished calls: all, and those to the CLI's own tools.
	openCalls, nativeCalls map[string]bool
	compacting             bool
	answering              bool
	toolsRan               bool
}

// A turnState is what the watchdog needs to know of a turn.
type turnState struct {
	// held says that the CLI waits for us, and working that it runs a tool of its own or compacts.
	held, working       bool
	answering, toolsRan bool
}

func newWatch(alive context.Context, host Host, child *child) *watch {
	child.awaitsResult.Store(false)
	return &watch{host: host, child: child, alive: alive, openCalls: map[string]bool{}, nativeCalls: map[string]bool{}}
}

func (w *watch) state() turnState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return turnState{held: w.holds.Load() > 0, working: len(w.nativeCalls) > 0 || w.compacting, answering: w.answering, toolsRan: w.toolsRan}
}

func (w *watch) Emit(event plugin.Event) {
	w.track(event, event.Kind == plugin.ToolCalled && !w.host.Serves(event.Call.Name))
	// A slow caller stops us from reading, which is not the CLI's silence.
	w.hold(1)
	defer w.hold(-1)
	w.host.Emit(event)
}

func (w *watch) track(event plugin.Event, isNativeCall bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch event.Kind {
	case plugin.ToolCalled:
		w.openCalls[event.Call.ID], w.answering = true, true
		if isNativeCall {
			w.nativeCalls[event.Call.ID] = true
		}
	case plugin.ToolFinished:
		delete(w.openCalls, event.Result.CallID)
		delete(w.nativeCalls, event.Result.CallID)
		w.toolsRan = true
		w.child.resetLimits()
	case plugin.CompactionStarted, plugin.CompactionEnded:
		w.compacting = event.Kind == plugin.CompactionStarted
	case plugin.TextDelta, plugin.ThinkingDelta, plugin.ToolCallDelta, plugin.StepStarted:
		w.answering = true
	case plugin.Noticed:
		return
	}
	w.child.awaitsResult.Store(len(w.openCalls) > 0)
	w.child.modelHeard.Store(true)
}

func (w *watch) Permit(use plugin.ToolUse) plugin.Verdict {
	w.hold(1)
	defer w.hold(-1)
	return w.host.PermitWhile(w.alive, use)
}

func (w *watch) hold(change int32) { w.holds.Add(change) }
