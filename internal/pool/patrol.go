package pool

import (
	"sync"
	"time"
)

const (
	minPause = time.Second
	maxPause = 30 * time.Second
)

// A Patrol runs a check in the background: a second after a change, and then less and
// less often, since a process that has just started is still growing. However many
// changes there are, it runs at most once a second.
type Patrol struct {
	// Check reports whether there is anything left to watch.
	Check func() bool

	mu       sync.Mutex
	timer    *time.Timer
	pause    time.Duration
	closed   bool
	checking sync.WaitGroup
}

// Soon says that something has changed. It returns at once.
func (p *Patrol) Soon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pause != minPause {
		p.schedule(minPause)
	}
}

func (p *Patrol) schedule(pause time.Duration) {
	if p.timer != nil {
		p.timer.Stop()
	}
	if !p.closed {
		p.pause, p.timer = pause, time.AfterFunc(pause, p.run)
	}
}

func (p *Patrol) run() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	next := min(max(2*p.pause, minPause), maxPause)
	p.pause = 0
	p.checking.Go(func() {
		again := p.Check()
		p.mu.Lock()
		defer p.mu.Unlock()
		if again && p.pause == 0 {
			p.schedule(next)
		}
	})
}

// Close ends the patrol, and waits for a check that is running.
func (p *Patrol) Close() {
	p.mu.Lock()
	p.closed = true
	if p.timer != nil {
		p.timer.Stop()
	}
	p.mu.Unlock()
	p.checking.Wait()
}
