package chain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// A trial is one candidate's attempts at a turn.
type trial struct {
	candidate *route.Candidate
	budget    *retryBudget
	// probe is nil unless this trial is the one that tries a candidate which was down.
	probe *probe
	// hasFallback says that the chain lists another candidate after this one.
	hasFallback bool

	// restarts counts the waiting processes that were found dead, and replaced.
	restarts int
	// hadBlip says that a fault has been put down to chance.
	hadBlip bool
	// lostSession is why its CLI's session has been given up, if it has.
	lostSession string
	// repair is nil until an answer has broken the caller's contract.
	repair *repair
	pauses int
	// paused is bounded apart from the budget, which any progress renews: a model
	// might call a tool and then fail on every attempt.
	paused time.Duration
}

// try gives one candidate its attempts. It returns errAdvance if none answers and
// the chain can go on.
func (ch *Chain) try(ctx context.Context, t *trial) (Result, error) {
	c := t.candidate
	// Looking a candidate up may take a while, and is cut short with the turn.
	if failure := c.Access().Failure; failure != nil && ctx.Err() == nil {
		ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Failed}, c.Explain(failure))
		return Result{}, errAdvance
	}
	if failure := cannotTake(c, ch.Request); failure != nil {
		ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Skipped}, failure)
		return Result{}, errAdvance
	}
	ch.compactIfFull(ctx, c)

	for {
		start := time.Now()
		result, report, err := ch.attempt(ctx, t)
		if err == nil {
			ch.record(c, start, progress.Attempt{Outcome: progress.Answered, Context: report.context}, nil)
			ch.logError("cannot clear a cooldown", ch.Router.EndCooldown(c))
			return result, nil
		}
		if err := ch.afterFailure(ctx, t, start, report, err); err != nil {
			return Result{}, err
		}
	}
}

// afterFailure records a failed attempt. It returns nil when it is time to try the
// same candidate again, and else the error with which its attempts end.
func (ch *Chain) afterFailure(ctx context.Context, t *trial, start time.Time, report attemptReport, attemptErr error) error {
	c := t.candidate
	failure, err := ch.asFailure(ctx, c, attemptErr, report.secrets)
	if failure == nil {
		ch.draft.breakOff(c.String(), false)
		return err
	}
	endsTurn := ctx.Err() != nil || failure.Reason == plugin.Refused || report.streamedCall && ch.Request.NoReset
	wait, again := time.Duration(0), false
	if !endsTurn {
		wait, again = ch.secondChance(ctx, t, failure, report)
	}

	entry := progress.Attempt{Outcome: progress.Failed, Context: report.context}
	keepsSteps := again && !report.streamedCall && !report.earnsRepair
	entry.Wrote = ch.draft.breakOff(c.String(), keepsSteps)
	if again && report.earnsRepair {
		failure.Message, failure.Hint = failure.Message+", so the model is asked to repair it", ""
	}
	if !again && ctx.Err() == nil {
		entry.CoolsUntil, err = ch.Router.CoolDown(c, failure, ch.Candidates)
		ch.logError("cannot store a cooldown", err)
	}
	ch.record(c, start, entry, failure)
	switch {
	case endsTurn || ctx.Err() != nil:
		return ErrNoAnswer
	case !again:
		return errAdvance
	}
	ch.pause(ctx, c, wait)
	return nil
}

// asFailure returns an attempt's error as the candidate's failure. If the fault is not
// the candidate's, it returns the error with which its attempts end instead.
func (ch *Chain) asFailure(ctx context.Context, c *route.Candidate, err error, secrets []string) (*plugin.Failure, error) {
	_, isInternal := errors.AsType[*runner.InternalError](err)
	if ctx.Err() != nil {
		// The turn's timeout is a failure, and is shown against whoever was being tried.
		err, isInternal = context.Cause(ctx), true
	}
	if errors.Is(err, request.ErrBusy) {
		ch.queuesFull++
		ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Skipped}, c.Explain(&plugin.Failure{Reason: plugin.Overloaded, Message: err.Error()}))
		return nil, errAdvance
	}
	if _, isFailure := errors.AsType[*plugin.Failure](err); isInternal && !isFailure {
		return nil, err
	}
	return c.Explain(err, secrets...), nil
}

// secondChance says whether to try the same candidate again, and how soon.
func (ch *Chain) secondChance(ctx context.Context, t *trial, failure *plugin.Failure, report attemptReport) (wait time.Duration, again bool) {
	if report.earnsRepair {
		return 0, true
	}
	if failure.Reason == plugin.ContextOverflow && !t.candidate.Backend.Can.Compact {
		return 0, ch.compactAfterOverflow(ctx, t.candidate)
	}
	return t.retryAfter(failure, report)
}

func (ch *Chain) pause(ctx context.Context, c *route.Candidate, wait time.Duration) {
	if wait <= 0 {
		return
	}
	ch.Feed.Notify(fmt.Sprintf("trying %s again in %s", c, wait.Round(100*time.Millisecond)))
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}
