package chain

import (
	"context"
	"errors"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// An attemptReport is what the chain learns of an attempt, however it ends.
type attemptReport struct {
	context history.Context
	// resumed says that a CLI's session was continued, and reusedProcess that its
	// process had been waiting.
	resumed, reusedProcess bool
	vagueAboutSessions     bool
	// began says that the model had started to answer.
	began bool
	// toolRuns holds each tool that ran, or may have, as a call with its result.
	toolRuns []plugin.Part
	// secrets are the credentials of this attempt alone, which its error may quote.
	secrets []string
}

// attempt tries a candidate once: it hands its runner the input, and checks the answer.
func (ch *Chain) attempt(ctx context.Context, c *route.Candidate, budget *retryBudget, hasFallback bool, lostSession string) (Result, attemptReport, error) {
	if ctx.Err() != nil {
		return Result{}, attemptReport{}, context.Cause(ctx)
	}
	ignoredSettings := ignored(ch.Request, c.Backend.Can)
	ch.Feed.Send(progress.Event{Kind: progress.AttemptStarted, Model: c.String(), Ignored: ignoredSettings})
	if err := ch.prepare(ctx, c); err != nil {
		return Result{}, attemptReport{}, err
	}
	in, err := ch.input(c)
	if err != nil {
		return Result{}, attemptReport{}, runner.Internal(err)
	}
	in.HasFallback, in.Lost = hasFallback, lostSession

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	h := newHost(ctx, cancel, in.Brief, budget, ignoredSettings, hostServices{
		request: ch.Request, conversation: ch.Conversation, feed: ch.Feed, approve: ch.Approve, log: ch.Log,
	})
	backend := ch.Runners[c.Backend.Kind]
	var outcome runner.Outcome
	err = panics.Catch(func() (err error) {
		outcome, err = backend.Run(ctx, in, h)
		return err
	})
	report := h.end()
	if crash, crashed := errors.AsType[*panics.Error](err); crashed {
		ch.Log.Error("an attempt crashed", "model", c.String(), "stack", crash.Stack)
	}
	if err != nil {
		return Result{}, report, err
	}

	afterTools := len(report.toolRuns) > 0 || len(ch.toolRuns) > 0 || len(history.ResultsOf(in.Conversation.Input)) > 0
	result, err := h.conclude(outcome, afterTools)
	if keeper, keepsSession := backend.(runner.SessionKeeper); keepsSession && err != nil {
		keeper.Discard(in.SessionID, c.Backend)
	}
	return result, report, err
}
