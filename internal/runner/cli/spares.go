package cli

import (
	"context"
	"errors"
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

// startSpare does so unless there is one for the spec already.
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
	r.starting[spec.key] = true
	r.starts.Go(func() {
		err := panics.Catch(func() error {
			w, err := r.startWorker(spec, spec.launchFor("", nil), nil)
			if err == nil {
				r.spares.Put(spec.key, w, spareLife)
				r.spares.Trim(wanted)
			}
			return err
		})
		if err != nil && !errors.Is(err, clirun.ErrNotLive) {
			r.Log.Warn("cannot start a spare", "model", spec.model, "error", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.starting, spec.key)
	})
}
