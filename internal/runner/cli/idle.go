package cli

import (
	"slices"
	"time"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/pool"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/runner"
)

const (
	stateAnswering = "answering"
	stateIdle      = "idle"
	stateParked    = "parked"
	stateSpare     = "spare"
)

// A Process is a running CLI. pinch.LiveProcess describes the fields.
type Process struct {
	PID         int
	Model       string
	Server      string
	State       string
	Since       time.Time
	Agent       string
	SessionKey  string
	SessionID   string
	MemoryBytes int64
}

// release keeps a worker for its session's next turn, if that can use it. Should
// the answer never be stored, the worker's stamp tells the next turn so.
func (r *Runner) release(in runner.Input, w *worker, resumable bool) {
	canWait := w.process.Live() || w.parked != nil
	if !r.KeepAlive || !resumable || !canWait || isAside(in) {
		r.retire(in, w)
		return
	}
	limits := r.config.Load().Gateway
	w.oneOff = isFirstTurn(in)
	r.idle.Put(keyOf(in), w, limits.LiveIdle)

	waiters := waitersIn(&r.idle, stateIdle)
	rank(waiters, limits, time.Now())
	// This worker's own attempt still counts as running.
	othersRunning := max(0, len(r.queue.running)-1)
	for _, surplus := range overCount(waiters, limits.MaxLiveProcesses, othersRunning) {
		surplus.evict()
	}
	r.weighing.Soon()
}

// isFirstTurn reports whether a request has no session key and continues nothing that
// the CLI has answered. It may bring a history, as one with examples does.
func isFirstTurn(in runner.Input) bool {
	return in.SessionKey == "" && (in.Binding.SessionID == "" || in.Conversation.Record.Last == 0)
}

// keepToBudget measures the waiting processes, and ends those that do not fit. It
// reports whether any were waiting.
func (r *Runner) keepToBudget() (anyWaiting bool) {
	err := panics.Catch(func() error {
		anyWaiting = r.endOverBudget()
		return nil
	})
	if err != nil {
		r.Log.Error("cannot measure the waiting CLIs", "error", err)
	}
	return anyWaiting
}

func (r *Runner) endOverBudget() (anyWaiting bool) {
	var pids []int
	for _, w := range r.waiters() {
		pids = append(pids, w.PID)
	}
	memory := proc.Memory(pids)

	// Turns have come and gone meanwhile. A process that was not measured waits for the next round.
	waiters, limits := r.waiters(), r.config.Load().Gateway
	for i := range waiters {
		waiters[i].MemoryBytes = memory[waiters[i].PID]
	}
	rank(waiters, limits, time.Now())
	for _, w := range overBudget(waiters, limits.MaxLiveMemory) {
		r.Log.Debug("ending a CLI to keep to gateway.live.maxMemoryMb", "model", w.Model, "state", w.State, "bytes", w.MemoryBytes)
		w.evict()
	}
	return len(waiters) > 0
}

func (r *Runner) waiters() []waiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(waitersIn(&r.idle, stateIdle), r.rankedSpares())
}

// waitersIn copies what it needs of each worker, since a turn may take that at any time.
func waitersIn(workers *pool.Pool[*worker], state string) (waiters []waiter) {
	workers.Each(func(w *worker, since time.Time, evict func()) {
		process := w.status
		process.State, process.Since = state, since
		if w.parked != nil {
			process.State = stateParked
		}
		waiters = append(waiters, waiter{Process: process, client: w.specKey, oneOff: w.oneOff, evict: evict})
	})
	return waiters
}

// Waiting lists the CLIs that are waiting, spares last.
func (r *Runner) Waiting() (processes []Process) {
	for _, w := range r.waiters() {
		processes = append(processes, w.Process)
	}
	return processes
}

// noteAnswering lists a worker as answering, until done is called.
func (r *Runner) noteAnswering(w *worker) (done func()) {
	process := w.status
	process.State, process.Since = stateAnswering, time.Now()
	r.answering.Store(w, process)
	return func() { r.answering.Delete(w) }
}

// Answering lists the CLIs that are in an attempt.
func (r *Runner) Answering() (processes []Process) {
	for _, process := range r.answering.Range {
		processes = append(processes, process.(Process))
	}
	return processes
}
