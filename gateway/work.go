package gateway

import (
	"net/http"
	"sync"

	"example.com/pinch"
)

// work counts the requests that a shutdown waits for.
type work struct {
	mu      sync.Mutex
	running int
	// drained is nil until a shutdown, and closed once nothing runs.
	drained chan struct{}
}

// admit counts a handler's requests, and refuses them once a shutdown has begun.
func (k *work) admit(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !k.enter() {
			writeRefusal(w, r, refusalOf(pinch.ErrClosed))
			return
		}
		defer k.leave()
		next.ServeHTTP(w, r)
	}
}

func (k *work) enter() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.drained != nil {
		return false
	}
	k.running++
	return true
}

func (k *work) leave() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running--
	if k.running == 0 && k.drained != nil {
		close(k.drained)
	}
}

func (k *work) drain() (running int, drained <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drained = make(chan struct{})
	if k.running == 0 {
		close(k.drained)
	}
	return k.running, k.drained
}

func (k *work) state() (running int, draining bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running, k.drained != nil
}
