package clirun

import (
	"context"
	"fmt"
	"time"

	"example.com/pinch/plugin"
)

// tick is the watchdog's step. It counts ticks, not the clock, so the time for
// which the host was asleep or stopped counts as one.
const tick = 100 * time.Millisecond

const (
	// startupTime is the least that a live CLI is given to start, however soon its model must answer.
	startupTime = 30 * time.Second
	// frozenCheckInterval is how often a quiet CLI that is busy with its own work is looked at.
	frozenCheckInterval = 2 * time.Second
)

// Deadlines bound a CLI's silence. Zero is none.
type Deadlines struct {
	// Silence is the longest that the CLI may print nothing.
	Silence time.Duration
	// FirstByte is the longest until its model begins to answer.
	FirstByte time.Duration
	// Stall is the longest that its model may then send nothing.
	Stall time.Duration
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

// guard returns the failure of the deadline or the limit on stderr that passes first,
// or nil when ctx ends. It calls onExit once the process has gone.
func (p *Process) guard(ctx context.Context, w *watch, deadlines Deadlines, onExit func()) *plugin.Failure {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var quiet quietTimes
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if !p.Alive() {
			onExit()
		}
		state := w.state()
		p.advance(&quiet, state)
		if failure := p.overdue(quiet, state, deadlines); failure != nil {
			return failure
		}
	}
}

// quietTimes are the watchdog's clocks.
type quietTimes struct {
	// cli and model are how long each has been silent for no good reason.
	cli, model time.Duration
	// sinceCheck is how long a CLI has printed nothing since frozen was last found out.
	sinceCheck time.Duration
	frozen     bool
}

// advance moves the clocks on by a tick.
func (p *Process) advance(quiet *quietTimes, state turnState) {
	printed, modelHeard := p.child.heard.Swap(false), p.child.modelHeard.Swap(false)
	quiet.cli += tick
	quiet.model += tick
	quiet.sinceCheck += tick
	switch {
	case printed || !state.working:
		quiet.sinceCheck, quiet.frozen = 0, false
	case quiet.sinceCheck >= frozenCheckInterval:
		quiet.sinceCheck, quiet.frozen = 0, p.child.process.Frozen()
	}
	excused := state.held || state.working && !quiet.frozen
	if excused || modelHeard {
		quiet.model = 0
	}
	if excused || modelHeard || printed {
		quiet.cli = 0
	}
}

func (p *Process) overdue(quiet quietTimes, state turnState, deadlines Deadlines) *plugin.Failure {
	modelLimit, name := deadlines.FirstByte, "first-byte timeout"
	switch {
	case state.answering && p.showsTools():
		modelLimit, name = deadlines.Stall, "stall timeout"
	case state.answering || !p.streams():
		modelLimit = 0
	case modelLimit > 0 && p.isStarting():
		modelLimit = max(modelLimit, startupTime)
	}
	cliOverdue, modelOverdue := deadlines.Silence > 0 && quiet.cli >= deadlines.Silence, modelLimit > 0 && quiet.model >= modelLimit
	switch {
	case p.child.stderrChars.Load() > p.child.charLimit():
		return p.child.overLimit(p.child.charLimit(), "bytes on stderr", "maxTurnRawChars")
	case (cliOverdue || modelOverdue) && p.child.process.Frozen():
		if cliOverdue {
			name = "silence watchdog"
		}
		return &plugin.Failure{
			Reason:  plugin.Timeout,
			Message: fmt.Sprintf("its process was frozen for %s (%s)", quiet.cli, name),
			Hint:    "find what stopped it with a signal, such as a debugger or a limit on CPU",
		}
	case cliOverdue:
		return p.silenceFailure(deadlines, state.answering, state.toolsRan)
	case modelOverdue:
		return &plugin.Failure{
			Reason:  plugin.Timeout,
			Message: fmt.Sprintf("its model sent nothing in %s (%s)", modelLimit, name),
			Hint:    "check the network; if the model is only slow, raise models.providers." + p.backend.ID + ".timeoutSeconds",
		}
	}
	return nil
}

// showsTools reports whether a running tool can be told from a silent model.
func (p *Process) showsTools() bool {
	return p.Live() || p.output() == "jsonl" && p.launch.Config.JSONLDialect != ""
}

// isStarting reports whether a live CLI has yet to come as far as asking its model.
func (p *Process) isStarting() bool {
	select {
	case <-p.opened:
		return p.Live() && !p.child.hasPrinted.Load()
	default:
		return p.Live()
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
