// Package pool keeps idle processes by key until they are wanted, expire or are evicted.
package pool

import (
	"sync"
	"time"
)

// A Member is what a pool keeps.
type Member interface {
	Alive() bool
	// Close returns when the member has ended.
	Close()
}

// A Pool owns its idle members, and those that are closing. The zero value is
// an empty pool.
type Pool[T Member] struct {
	mu      sync.Mutex
	idle    map[string]*entry[T]
	closing map[*entry[T]]chan struct{}
	closed  bool
}

type entry[T Member] struct {
	key    string
	member T
	since  time.Time
	expiry *time.Timer
}

// Put keeps a member for at most idleFor, in place of any with the same key.
func (p *Pool[T]) Put(key string, member T, idleFor time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := &entry[T]{key: key, member: member, since: time.Now()}
	if p.closed {
		p.retire(e)
		return
	}
	if old := p.idle[key]; old != nil {
		p.retire(old)
	}
	if p.idle == nil {
		p.idle = map[string]*entry[T]{}
	}
	p.idle[key] = e
	e.expiry = time.AfterFunc(idleFor, func() { p.evict(e) })
}

// Retire closes a member in the background. Take waits for it.
func (p *Pool[T]) Retire(key string, member T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retire(&entry[T]{key: key, member: member})
}

func (p *Pool[T]) retire(e *entry[T]) {
	if p.idle[e.key] == e {
		delete(p.idle, e.key)
		e.expiry.Stop()
	}
	if p.closing == nil {
		p.closing = map[*entry[T]]chan struct{}{}
	}
	done := make(chan struct{})
	p.closing[e] = done
	go func() {
		e.member.Close()
		p.mu.Lock()
		delete(p.closing, e)
		p.mu.Unlock()
		close(done)
	}()
}

// Take hands over the key's living member, if there is one. If not, it returns
// once earlier members of that key have ended, so that a new one has their
// files to itself.
func (p *Pool[T]) Take(key string) (member T, ok bool) {
	p.mu.Lock()
	if e := p.idle[key]; e != nil {
		if e.member.Alive() {
			delete(p.idle, key)
			e.expiry.Stop()
			p.mu.Unlock()
			return e.member, true
		}
		p.retire(e)
	}
	p.mu.Unlock()
	p.Await(func(k string) bool { return k == key })
	return member, false
}

// Await returns once the matching members that are closing have ended.
func (p *Pool[T]) Await(match func(key string) bool) {
	var waits []chan struct{}
	p.mu.Lock()
	for e, done := range p.closing {
		if match(e.key) {
			waits = append(waits, done)
		}
	}
	p.mu.Unlock()
	for _, done := range waits {
		<-done
	}
}

// Has reports whether the key has a living idle member.
func (p *Pool[T]) Has(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.idle[key]
	return e != nil && e.member.Alive()
}

// Drop retires the idle members whose keys match.
func (p *Pool[T]) Drop(match func(key string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, e := range p.idle {
		if match(key) {
			p.retire(e)
		}
	}
}

// Clear retires every idle member.
func (p *Pool[T]) Clear() { p.Drop(func(string) bool { return true }) }

// Each visits the living idle members, and retires the dead. The function must not use
// the pool, nor call evict before Each returns. Evict retires the member, unless that
// has been taken since.
func (p *Pool[T]) Each(visit func(member T, idleSince time.Time, evict func())) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.idle {
		if e.member.Alive() {
			visit(e.member, e.since, func() { p.evict(e) })
		} else {
			p.retire(e)
		}
	}
}

func (p *Pool[T]) evict(e *entry[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle[e.key] == e {
		p.retire(e)
	}
}

// Close ends every member and waits for that.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Clear()
	p.Await(func(string) bool { return true })
}
