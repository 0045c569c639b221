package cli

import (
	"context"
	"errors"
	"sync/atomic"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/runner"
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
func (r *Runner) waitInLine(ctx context.Context, backend *clirun.Backend, host runner.Host) (leave func(), err error) {
	leaveLane, err := r.enterLane(ctx, backend, host)
	if err != nil {
		return nil, err
	}
	q := r.queue
	leaveLine := func() {
		leaveLane()
		q.admitted.Add(-1)
	}
	if q.admitted.Add(1) > maxRunning+request.MaxWaiting {
		leaveLine()
		return nil, request.ErrBusy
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
// time. One that enforces the policy, or is live, needs only its session's lane.
func (r *Runner) enterLane(ctx context.Context, backend *clirun.Backend, host runner.Host) (leave func(), err error) {
	if !*backend.Config.Serialize || backend.EnforcesPolicy || clirun.IsLive(backend.Config) {
		return func() {}, nil
	}
	leave, err = r.Lanes.EnterUnlessCrowded(ctx, "backend\x00"+backend.ID, request.MaxWaiting, func() {
		host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "waiting for another turn of " + backend.ID})
	})
	if errors.Is(err, lane.ErrCrowded) {
		return nil, request.ErrBusy
	}
	return leave, err
}
