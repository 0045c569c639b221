package proc

import (
	"sync"
	"syscall"
	"time"
)

const (
	// eofGrace lets a CLI that has answered write its session before it is signalled.
	eofGrace = time.Second
	// termGrace lets a CLI end its own tools and release its lock files.
	termGrace = 2 * time.Second
	// lingerGrace lets a CLI that has closed its output save its session and exit.
	lingerGrace = 5 * time.Second
	// markVariable is inherited by descendants, and so finds those that detach.
	markVariable = "PINCH_CHILD"
)

// A tree is a child and everything that it started.
type tree struct {
	leader int
	// born is the leader's start time, which tells it from a later process with its id.
	born    uint64
	started time.Time
	mark    string
	pipes   []string
	// orphaned is a tree known from a record, whose ids may have been reused since.
	orphaned bool

	mu sync.Mutex
	// seen maps members to their start times, for those that lose their parent later.
	seen map[int]uint64
}

// signal reports whether there was anything to signal.
func (t *tree) signal(sig syscall.Signal) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	targets := t.members()
	for _, pid := range targets {
		_ = syscall.Kill(pid, sig)
	}
	return len(targets) > 0
}

// end returns when no member is left, or none can be killed.
func (t *tree) end() {
	if !t.signal(syscall.SIGTERM) {
		return
	}
	const probe = syscall.Signal(0)
	for _, sig := range []syscall.Signal{probe, syscall.SIGKILL} {
		pause := time.Millisecond
		for deadline := time.Now().Add(termGrace); time.Now().Before(deadline); pause = min(2*pause, 50*time.Millisecond) {
			time.Sleep(pause)
			if !t.signal(sig) {
				return
			}
		}
	}
}
