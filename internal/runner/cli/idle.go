package cli

import (
	"time"

	"example.com/pinch/internal/runner"
)

// A Process is a CLI that is waiting for a turn. pinch.LiveProcess describes the fields.
type Process struct {
	PID        int
	Model      string
	State      string
	Since      time.Time
	Agent      string
	SessionKey string
	SessionID  string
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
	r.idle.Put(keyOf(in), w, limits.LiveIdle)
	// This worker's own attempt still counts as running.
	othersRunning := max(0, len(r.queue.running)-1)
	r.idle.Trim(limits.MaxLiveProcesses - othersRunning)
}

// Processes lists the CLIs that are waiting, spares last.
func (r *Runner) Processes() (processes []Process) {
	add := func(w *worker, state string, since time.Time) {
		process := w.status
		process.State, process.Since = state, since
		if w.parked != nil {
			process.State = "parked"
		}
		processes = append(processes, process)
	}
	r.idle.Each(func(w *worker, since time.Time) { add(w, "idle", since) })
	r.spares.Each(func(w *worker, since time.Time) { add(w, "spare", since) })
	return processes
}
