package gateway

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// budgetBytes holds two of the largest bodies, and as much again as one for smaller ones.
	budgetBytes = 3 * maxBodyBytes
	// queueTime ends before a stream has been silent for 20 s.
	queueTime = 15 * time.Second
)

var errNoRoom = errors.New("the gateway holds as many large requests as it has room for; try again shortly")

// A bodyBudget bounds the bytes of the request bodies that are being read or answered.
//
// A body is charged as it arrives, so a sender that stalls at the start holds
// little. It is let on only while all the rest of it would fit, so bodies that are
// half read cannot block each other for good. And it must leave its own size free,
// so there is always room for smaller ones.
type bodyBudget struct {
	limit    int64
	patience time.Duration

	mu   sync.Mutex
	used int64
	// freed is closed when room is given back. It is nil while nobody waits.
	freed chan struct{}
}

func newBodyBudget(limit int64) *bodyBudget { return &bodyBudget{limit: limit, patience: queueTime} }

// A claim is one request's share of a budget.
type claim struct {
	budget *bodyBudget
	held   int64
	waited time.Duration
}

// grow takes room for more bytes of a body of the given size. It returns
// errNoRoom once the request has waited too long in all.
func (c *claim) grow(ctx context.Context, more, size int64) error {
	for {
		freed := c.tryToGrow(more, size)
		if freed == nil {
			return nil
		}
		start := time.Now()
		select {
		case <-freed:
			c.waited += time.Since(start)
		case <-time.After(c.budget.patience - c.waited):
			return errNoRoom
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// tryToGrow returns nil, or else what to wait for.
func (c *claim) tryToGrow(more, size int64) <-chan struct{} {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if others := b.used - c.held; others+2*size <= b.limit {
		b.used += more
		c.held += more
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// shrink gives back all but the given number of bytes.
func (c *claim) shrink(to int64) {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= c.held - to
	c.held = to
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (c *claim) release() { c.shrink(0) }
