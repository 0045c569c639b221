package cli

import (
	"context"
	"errors"
	"maps"
	"time"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/runner"
)

// spareLife bounds how stale the CLI's own settings can be in a spare.
const spareLife = time.Hour

// Warm starts a spare, in the background, for conversations with this brief.
func (r *Runner) Warm(ctx context.Context, brief runner.Brief) error {
	spec, err := r.launchSpec(ctx, brief, nil)
	if err == nil {
		r.startSpare(spec)
	}
	return err
}

// restock follows an answer. A new conversation has used its spare up, or found none.
// A client that continues one for the first time may have been refused a spare so far.
func (r *Runner) restock(spec *launchSpec, in runner.Input, resumed bool) {
	isNewClient := !isFirstTurn(in) && r.noteConversation(spec.key)
	if !resumed || isNewClient && in.SessionKey == "" {
		r.startSpare(spec)
	}
}

// noteConversation records that a spec serves more than one-off calls, and reports whether that is news.
func (r *Runner) noteConversation(specKey string) (isNews bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNews = !r.hasConversations(specKey)
	if isNews {
		maps.DeleteFunc(r.conversed, func(key string, _ time.Time) bool { return !r.hasConversations(key) })
	}
	r.conversed[specKey] = time.Now()
	return isNews
}

// hasConversations needs r.mu.
func (r *Runner) hasConversations(specKey string) bool {
	return time.Since(r.conversed[specKey]) < spareLife
}

// rankedSpares returns the spares, the worthiest first. It needs r.mu.
func (r *Runner) rankedSpares() []waiter {
	spares := waitersIn(&r.spares, stateSpare)
	for i := range spares {
		spares[i].oneOff = !r.hasConversations(spares[i].client)
	}
	rank(spares, r.config.Load().Gateway, time.Now())
	return spares
}

// startSpare does so unless there is one for the spec already, or worthier ones fill every place.
func (r *Runner) startSpare(spec *launchSpec) {
	wanted := r.config.Load().Gateway.Spares
	if !r.KeepAlive || wanted <= 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.starting[spec.key] || r.spares.Has(spec.key) {
		return
	}
	if spares := r.rankedSpares(); !r.hasConversations(spec.key) && len(spares) >= wanted && !spares[wanted-1].oneOff {
		return
	}
	r.starting[spec.key] = true
	r.starts.Go(func() {
		err := panics.Catch(func() error {
			w, err := r.startWorker(spec, spec.launchFor("", nil), nil)
			if err == nil {
				r.spares.Put(spec.key, w, spareLife)
				r.weighing.Soon()
			}
			return err
		})
		if err != nil && !errors.Is(err, clirun.ErrNotLive) {
			r.Log.Warn("cannot start a spare", "model", spec.model, "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.starting, spec.key)
		spares := r.rankedSpares()
		for _, surplus := range spares[min(wanted, len(spares)):] {
			surplus.evict()
		}
	})
}
