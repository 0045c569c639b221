package pinch

import (
	"context"
	"slices"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/tools"
)

// A LiveProcess is a CLI that is waiting for a turn.
type LiveProcess struct {
	PID   int    `json:"pid"`
	Model string `json:"model"`
	// State is "idle", "parked" (waiting for a tool result) or "spare".
	State      string    `json:"state"`
	Since      time.Time `json:"since"`
	Agent      string    `json:"agent,omitzero"`
	SessionKey string    `json:"sessionKey,omitzero"`
	SessionID  string    `json:"sessionId,omitzero"`
}

// LiveProcesses lists the CLIs that are waiting, spares last.
func (e *Engine) LiveProcesses() (processes []LiveProcess) {
	for _, process := range e.clis.Processes() {
		processes = append(processes, LiveProcess(process))
	}
	return processes
}

// IsAnswering reports whether a CLI session is working on a turn of this engine.
// A server can so tell that a request comes from its own backend.
func (e *Engine) IsAnswering(cliSessionID string) bool { return e.clis.IsAnswering(cliSessionID) }

// Warm starts spares, in the background, for the first CLI of the default
// agent's chain: one for its own turns, and one for plain calls.
func (e *Engine) Warm() {
	e.WarmFor(Turn{})
	e.WarmFor(Turn{Plain: true})
}

// WarmFor starts a spare, in the background, for the first CLI that a turn like
// this one would use. The turn needs no message.
func (e *Engine) WarmFor(turn Turn) {
	table := e.table.Load()
	req, err := turn.settings(table)
	if err != nil || !e.keepAlive {
		return
	}
	call, services, err := e.begin(context.Background(), table)
	if err != nil {
		return
	}
	go func() {
		defer call.end()
		job := chain.Job{Request: req, Feed: progress.NewFeed(progress.Listener{})}
		// The turn that wanted the spare will meet the same error, and report it.
		if err := panics.Catch(func() error { return e.warm(call.ctx, services, job) }); err != nil {
			e.log.Debug("no spare was started", "error", err)
		}
	}()
}

func (e *Engine) warm(ctx context.Context, services chain.Services, job chain.Job) error {
	if err := e.equip(ctx, services, &job, ""); err != nil {
		return err
	}
	first := slices.IndexFunc(job.Candidates, func(c *route.Candidate) bool { return c.Backend.Kind == route.CLI && c.Access().Failure == nil })
	if first < 0 {
		return nil
	}
	c := job.Candidates[first]
	if c.Backend.Can.TakeTools {
		// A process is started with its list of tools, those of the MCP servers included.
		job.Kit.ConnectAlone(ctx)
		defer job.Kit.Release(false)
	}
	brief, err := chain.Brief(job.Request, job.Kit, c, tools.Sessions{})
	if err != nil {
		return err
	}
	return e.clis.Warm(ctx, brief)
}
