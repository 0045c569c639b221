package pinch

import (
	"context"
	"os"
	"slices"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner/cli"
	"example.com/pinch/internal/store"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// A LiveProcess is a process of an engine's.
type LiveProcess struct {
	PID int `json:"pid"`
	// Model is set for a CLI, and Server for an MCP server.
	Model  string `json:"model,omitzero"`
	Server string `json:"server,omitzero"`
	// State is "idle", "parked" (waiting for a tool result) or "spare" for a CLI that
	// waits. A [ProcessTree] also has "answering", "mcp", and "pinch" for the program itself.
	State      string    `json:"state"`
	Since      time.Time `json:"since,omitzero"`
	Agent      string    `json:"agent,omitzero"`
	SessionKey string    `json:"sessionKey,omitzero"`
	SessionID  string    `json:"sessionId,omitzero"`
	// MemoryBytes is set in a [ProcessTree]. It is the private memory of the process
	// and of all that it has started; for "pinch", of that process alone.
	MemoryBytes int64 `json:"memoryBytes,omitzero"`
}

// LiveProcesses lists the CLIs that are waiting, spares last.
func (e *Engine) LiveProcesses() []LiveProcess { return exportProcesses(e.clis.Waiting()) }

func exportProcesses(clis []cli.Process) (processes []LiveProcess) {
	for _, process := range clis {
		processes = append(processes, LiveProcess(process))
	}
	return processes
}

// A ProcessTree is the program that runs an engine, with every CLI and MCP server of that engine.
type ProcessTree struct {
	// Processes are the program, the CLIs that answer, those that wait, and the MCP servers.
	Processes []LiveProcess `json:"processes"`
	// MemoryBytes is their total.
	MemoryBytes int64 `json:"memoryBytes"`
	// WaitingBytes is the part of the CLIs that wait, which gateway.live.maxMemoryMb
	// holds to BudgetBytes.
	WaitingBytes int64 `json:"waitingBytes"`
	BudgetBytes  int64 `json:"budgetBytes"`
}

// ProcessTree lists the engine's processes, and measures their memory.
func (e *Engine) ProcessTree() ProcessTree {
	waiting := e.LiveProcesses()
	children := slices.Concat(exportProcesses(e.clis.Answering()), waiting)
	for _, server := range e.toolbox.Servers() {
		children = append(children, LiveProcess{PID: server.PID, Server: server.Name, State: "mcp", Since: server.Started})
	}
	var pids []int
	for _, child := range children {
		pids = append(pids, child.PID)
	}
	memory, own := proc.Memory(pids), proc.OwnMemory()

	tree := ProcessTree{
		Processes:   []LiveProcess{{PID: os.Getpid(), State: "pinch", MemoryBytes: own}},
		MemoryBytes: own, BudgetBytes: e.Config().Gateway.MaxLiveMemory,
	}
	for _, process := range waiting {
		tree.WaitingBytes += memory[process.PID]
	}
	for _, child := range children {
		child.MemoryBytes = memory[child.PID]
		// A CLI whose turn began between the two listings is in both.
		if !slices.ContainsFunc(tree.Processes, func(listed LiveProcess) bool { return listed.PID == child.PID }) {
			tree.Processes = append(tree.Processes, child)
			tree.MemoryBytes += child.MemoryBytes
		}
	}
	return tree
}

// isOneOff reports whether a turn was the first of a conversation without a session key, and awaits no tool result.
func isOneOff(before store.Session, outcome chain.Result) bool {
	return before.Key == "" && before.Last == 0 && outcome.Stop != plugin.StopToolUse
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
