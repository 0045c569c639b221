package cli

import (
	"context"
	"sync/atomic"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/request"
	"example.com/pinch/plugin"
)

const maxRunning = 16

// A queue bounds the CLI turns that run, and those that wait to.
type queue struct {
	running  chan struct{}
	admitted *atomic.Int32
}

func newQueue() queue {
	return queue{running: make(chan struct{}, maxRunning), admitted: new(atomic.Int32)}
}

// waitInLine waits for the backend's lane, if it has one, and then for a free slot.
func (r *Runner) waitInLine(ctx context.Context, backend *clirun.Backend, host plugin.Host) (leave func(), err error) {
	q := r.queue
	if q.admitted.Add(1) > maxRunning+request.MaxWaiting {
		q.admitted.Add(-1)
		return nil, request.ErrBusy
	}
	leaveLane, err := r.enterLane(ctx, backend, host)
	if err != nil {
		q.admitted.Add(-1)
		return nil, err
	}
	leaveLine := func() {
		leaveLane()
		q.admitted.Add(-1)
	}
	select {
	case q.running <- struct{}{}:
		return func() {
			<-q.running
			leaveLine()
		}, nil
	case <-ctx.Done():
		leaveLine()
		return nil, context.Cause(ctx)
	}
}

// enterLane takes turns with the other users of a backend that runs one turn at a
// time. A bundled or live backend needs only its session's lane, which is held already.
func (r *Runner) enterLane(ctx context.Context, backend *clirun.Backend, host plugin.Host) (leave func(), err error) {
	if !*backend.Config.Serialize || backend.EnforcesPolicy || clirun.IsLive(backend.Config) {
		return func() {}, nil
	}
	return r.Lanes.Enter(ctx, "backend\x00"+backend.ID, func() {
		host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "waiting for another turn of " + backend.ID})
	})
}
