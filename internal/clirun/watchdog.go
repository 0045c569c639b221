package clirun

import (
	"context"
	"fmt"
	"sync"
	"time"

	"example.com/pinch/plugin"
)

// tick is the watchdog's step. It counts ticks, not the clock, so the time for
// which the host was asleep or stopped counts as one.
const tick = 100 * time.Millisecond

// Deadlines bound a CLI's silence. Zero is none.
type Deadlines struct {
	// Silence is the longest that the CLI may print nothing.
	Silence time.Duration
	// FirstByte is the longest until its model begins to answer.
	FirstByte time.Duration
	// Resume says which watchdog Silence came from.
	Resume bool
}

// Silence returns the watchdog's limit for a turn with the given timeout, which is zero for none.
func (b *Backend) Silence(resume bool, timeout time.Duration) time.Duration {
	w := b.watchdog(resume)
	limit := time.Duration(w.MaxMs) * time.Millisecond
	if w.NoOutputTimeoutMs > 0 {
		limit = time.Duration(w.NoOutputTimeoutMs) * time.Millisecond
	} else if timeout > 0 {
		limit = min(max(time.Duration(float64(timeout)*w.NoOutputTimeoutRatio), time.Duration(w.MinMs)*time.Millisecond), limit)
	}
	if timeout > 0 {
		limit = min(limit, max(timeout-time.Second, time.Second))
	}
	return limit
}

func (b *Backend) watchdog(resume bool) plugin.Watchdog {
	if resume {
		return b.Config.Reliability.Watchdog.Resume
	}
	return b.Config.Reliability.Watchdog.Fresh
}

// A watch is the [plugin.Host] that a plugin sees. It tracks when silence is in
// order, and passes everything on.
type watch struct {
	host plugin.Host

	mu         sync.Mutex
	openTools  map[string]bool
	holds      int
	compacting bool
	answering  bool
	toolsRan   bool
}

func (w *watch) Emit(event plugin.Event) {
	w.mu.Lock()
	switch event.Kind {
	case plugin.ToolCalled:
		w.openTools[event.Call.ID], w.answering = true, true
	case plugin.ToolFinished:
		delete(w.openTools, event.Result.CallID)
		w.toolsRan = true
	case plugin.CompactionStarted, plugin.CompactionEnded:
		w.compacting = event.Kind == plugin.CompactionStarted
	case plugin.TextDelta, plugin.ThinkingDelta, plugin.StepStarted:
		w.answering = true
	}
	// A slow caller stops us from reading, which is not the CLI's silence.
	w.holds++
	w.mu.Unlock()
	defer w.hold(-1)
	w.host.Emit(event)
}

func (w *watch) Permit(use plugin.ToolUse) plugin.Verdict {
	w.hold(1)
	defer w.hold(-1)
	return w.host.Permit(use)
}

func (w *watch) hold(change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds += change
}

// guard returns the failure of the deadline or the limit on stderr that passes first, or nil when ctx ends.
func (p *Process) guard(ctx context.Context, w *watch, deadlines Deadlines) *plugin.Failure {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var silent, waited time.Duration
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		w.mu.Lock()
		busy, answering, toolsRan := len(w.openTools) > 0 || w.holds > 0 || w.compacting, w.answering, w.toolsRan
		w.mu.Unlock()
		if silent += tick; p.child.heard.Swap(false) || busy {
			silent = 0
		}
		if !busy && !answering {
			waited += tick
		}
		switch {
		case p.child.stderrChars.Load() > p.child.charLimit():
			return p.child.overLimit(p.child.charLimit(), "bytes on stderr", "maxTurnRawChars")
		case deadlines.Silence > 0 && silent >= deadlines.Silence:
			return p.silenceFailure(deadlines, answering, toolsRan)
		case deadlines.FirstByte > 0 && waited >= deadlines.FirstByte && p.streams():
			return &plugin.Failure{
				Reason:  plugin.Timeout,
				Message: fmt.Sprintf("its model sent nothing in %s (first-byte timeout)", deadlines.FirstByte),
				Hint:    "check the network; if the model is only slow, raise models.providers." + p.backend.ID + ".timeoutSeconds",
			}
		}
	}
}

func (p *Process) silenceFailure(deadlines Deadlines, answering, toolsRan bool) *plugin.Failure {
	when, cause := "before answering", "it may be waiting for a login, a keypress or the network"
	if toolsRan {
		when, cause = "after a tool result", "its model may have stalled"
	} else if answering {
		when, cause = "in mid-answer", "its connection may have stalled"
	}
	phase := "fresh"
	if deadlines.Resume {
		phase = "resume"
	}
	message := fmt.Sprintf("printed nothing for %s %s (silence watchdog)", deadlines.Silence, when)
	if _, stray := p.child.lastWords(); stray != "" && p.streams() {
		message += "; its last output was: " + stray
	}
	return &plugin.Failure{
		Reason:  plugin.Timeout,
		Message: message,
		Hint: cause + "; run it by hand to see, or raise --timeout and " +
			p.backend.Key("reliability.watchdog."+phase+".noOutputTimeoutMs"),
	}
}
