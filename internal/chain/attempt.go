package chain

import (
	"context"
	"errors"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// An attemptReport is what the chain learns of an attempt, however it ends.
type attemptReport struct {
	context history.Context
	// resumed says that a CLI's session was continued, and reusedProcess that its
	// process had been waiting.
	resumed, reusedProcess  bool
	crashMayMeanLostSession bool
	// seededFromStore says that a new session was given our transcript, of which another could be given less.
	seededFromStore bool
	// began says that the model had started to answer.
	began bool
	// ranTools says that a tool ran, or may have.
	ranTools bool
	// streamedCall says that the caller has part of a call, which no model could continue.
	streamedCall bool
	// earnsRepair says that the answer broke the caller's contract, and is to be asked for again.
	earnsRepair bool
	// secrets are the credentials of this attempt alone, which its error may quote.
	secrets []string
}

// attempt tries a candidate once: it hands its runner the input, and checks the answer.
func (ch *Chain) attempt(ctx context.Context, t *trial) (Result, attemptReport, error) {
	c := t.candidate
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
	in.HasFallback, in.Lost = t.hasFallback, t.lostSession

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	h := newHost(ctx, cancel, in.Brief, ignoredSettings, hostServices{
		request: ch.Request, conversation: ch.Conversation, draft: ch.draft, feed: ch.Feed, approve: ch.Approve, log: ch.Log,
		budget: t.budget, probe: t.probe,
	})
	h.sessionIsUnstored = t.repair.addTo(&in)
	ch.continueDraft(&in)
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

	result, err := h.conclude(outcome)
	if err == nil {
		t.repair.finish(result, in)
	}
	report.earnsRepair = ch.beginRepair(t, in, outcome, report, err)
	// A process that has continued an answer holds what no later request will.
	isKept := (err == nil || report.earnsRepair) && ch.Request.Input().Role == plugin.User
	if keeper, keepsSession := backend.(runner.SessionKeeper); keepsSession && !isKept {
		keeper.Discard(in.SessionID, c.Backend)
	}
	return result, report, err
}
