package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// A runner answers turns: an engine in this process, or a gateway.
type runner interface {
	Run(context.Context, pinch.Turn) (*pinch.Result, error)
}

// runTurn runs a turn in front of a person. If it succeeds, the answer has been
// printed: as it arrived on a terminal, else whole, so that a pipe never holds
// text that was taken back.
func (a *app) runTurn(ctx context.Context, r runner, turn pinch.Turn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := &display{output: a.output, stream: a.stdoutIsTerminal && !a.json, abort: cancel}
	turn.OnEvent = d.handle
	if terminal := openTerminal(a.Terminal); terminal != nil {
		defer terminal.Close()
		turn.Approve = func(ctx context.Context, approval pinch.Approval) bool {
			resume := d.pause()
			defer resume()
			return terminal.approve(ctx, approval)
		}
	}
	stop := d.animate()
	result, err := r.Run(ctx, turn)
	stop()
	if result == nil {
		d.abandon(err)
		return err
	}
	// An answer that could not be stored is still an answer.
	switch {
	case a.json:
		if err != nil {
			result.Notices = append(result.Notices, err.Error())
		}
		err = errors.Join(err, a.printJSON(newTurnJSON(result)))
	case !d.streamed:
		err = errors.Join(err, a.println(result.Text))
	}
	switch result.Stop {
	case plugin.StopLength:
		a.notice("the answer is cut short: the model reached its limit\nhint: ask it to go on")
	case plugin.StopRefusal:
		a.notice("the model declined to give the whole answer")
	}
	if result.FallbackUsed {
		a.notice("answered by " + result.Ref())
	}
	return err
}

// A display shows the events of one turn.
type display struct {
	*output
	stream bool
	// abort ends the turn when its text has nowhere to go.
	abort func()
	// streamed says that text is on the screen that has not been withdrawn.
	streamed bool
	// failures wait for the next attempt. If none follows, the error lists them.
	failures []pinch.Attempt

	status struct {
		sync.Mutex
		model, activity string
		pauses          int
	}
}

func (d *display) handle(event pinch.Event) {
	switch event.Kind {
	case pinch.AttemptStarted:
		d.showFailures()
		d.setStatus(event.Model, "waiting")
	case pinch.AttemptFailed:
		d.failures = append(d.failures, *event.Attempt)
	case pinch.Text:
		d.setStatus("", "writing")
		if d.stream && event.Text != "" {
			d.streamed = true
			if d.print(event.Text) != nil {
				d.abort()
			}
		}
	case pinch.Thinking:
		d.setStatus("", "thinking")
	case pinch.ToolStarted:
		d.setStatus("", "running "+event.Text)
		d.freshLine()
	case pinch.Reset:
		// Erasing cannot reach what has scrolled away, so say it in words.
		if d.streamed {
			d.notice("the text above is withdrawn; it is not part of the answer")
		}
		d.streamed = false
	case pinch.Notice:
		d.notice(event.Text)
	}
}

func (d *display) showFailures() {
	for _, attempt := range d.failures {
		d.notice((&pinch.ChainError{Attempts: []pinch.Attempt{attempt}}).Error())
	}
	d.failures = nil
}

// abandon marks what a failed turn leaves on the screen.
func (d *display) abandon(err error) {
	if d.streamed {
		d.notice("the text above is unfinished")
	}
	if !errors.As(err, new(*pinch.ChainError)) {
		d.showFailures()
	}
}

// setStatus keeps the model if none is given.
func (d *display) setStatus(model, activity string) {
	d.status.Lock()
	defer d.status.Unlock()
	d.status.model, d.status.activity = cmp.Or(model, d.status.model), activity
}

// pause keeps the progress line off the screen until resume is called.
func (d *display) pause() (resume func()) {
	change := func(by int) {
		d.status.Lock()
		defer d.status.Unlock()
		d.status.pauses += by
	}
	change(1)
	d.freshLine()
	return func() { change(-1) }
}

// animate draws the progress line until stop is called, which leaves the cursor
// at the start of an empty line.
func (d *display) animate() (stop func()) {
	if !d.animated {
		return d.freshLine
	}
	start, done := time.Now(), make(chan struct{})
	var drawer sync.WaitGroup
	drawer.Go(func() {
		ticker := time.NewTicker(200 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				d.draw(time.Since(start))
			}
		}
	})
	return func() {
		close(done)
		drawer.Wait()
		d.freshLine()
	}
}

func (d *display) draw(elapsed time.Duration) {
	d.status.Lock()
	defer d.status.Unlock()
	if d.status.pauses == 0 {
		d.progress(fmt.Sprintf("%s: %s, %d s", cmp.Or(d.status.model, "pinch"), cmp.Or(d.status.activity, "starting"), int(elapsed.Seconds())))
	}
}
