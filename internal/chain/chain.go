// Package chain tries a turn's candidates in order until one answers. It decides
// when to try one again, when to cool it down, and when to go on to the next.
package chain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/session"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// ErrNoAnswer says that every candidate that could be tried has failed. The
// result's attempts say how.
var ErrNoAnswer = errors.New("no model answered")

// Services are what every chain of an engine uses.
type Services struct {
	Runners  map[route.Kind]runner.Runner
	Router   route.Router
	Sessions session.Sessions
	Log      *slog.Logger
}

// A Job is a turn that is ready to be answered.
type Job struct {
	Request      *request.Request
	Start        time.Time
	Conversation session.Conversation
	Candidates   []*route.Candidate
	// Kit is nil in a plain call.
	Kit  *tools.Kit
	Feed *progress.Feed
	// Approve asks a person whether a tool may run. Nil denies.
	Approve func(context.Context, progress.Approval) bool
}

// A Result is what the attempts came to. Its Turn is ready to commit whether or
// not anyone answered, and the rest is set only if someone did.
type Result struct {
	session.Turn
	Winner    *route.Candidate
	Reasoning []plugin.Thinking
	Stop      plugin.StopReason
	StopText  string
	// Ignored names the caller's settings that the winner could not honour.
	Ignored []string
}

// A Chain works through one job, on one goroutine.
type Chain struct {
	Services
	Job

	attempts []progress.Attempt
	// toolRuns are the tools that failed attempts ran.
	toolRuns []plugin.Part
	preludes preludes
	// compacted says that this turn has had its one compaction.
	compacted bool
	// crowded counts the candidates whose queue was full.
	crowded int
}

// New returns the chain of a job.
func New(services Services, job Job) *Chain {
	return &Chain{Services: services, Job: job, preludes: preludes{bindings: job.Conversation.Session().Bindings}}
}

// Run tries the candidates. Its error is [ErrNoAnswer], request.ErrBusy, the
// context's cause, or one of pinch's own that no candidate could get past.
func (ch *Chain) Run(ctx context.Context) (Result, error) {
	result, err := ch.tryAll(ctx)
	result.Start, result.Attempts, result.ToolRuns = ch.Start, ch.attempts, ch.toolRuns
	result.Model = ch.Candidates[0].String()
	if len(ch.attempts) > 0 {
		result.Model = ch.attempts[len(ch.attempts)-1].Ref()
	}
	result.FailedOver = result.Winner != nil && result.Winner != ch.Candidates[0]
	return result, err
}

// errAdvance is how one candidate's attempts end when the next should be tried.
var errAdvance = errors.New("try the next candidate")

// tryAll takes the candidates in order. Those that are cooling down come last, the
// soonest first, so that a turn fails only if nobody can answer it.
func (ch *Chain) tryAll(ctx context.Context) (Result, error) {
	var cooling []*route.Candidate
	// retriesSpent says that a candidate has had the turn's one budget of retries.
	retriesSpent := false
	for i, c := range ch.Candidates {
		later := ch.Candidates[i+1:]
		laterIsReady := func() bool { return slices.ContainsFunc(later, ch.isReady) }
		if c.Cooling(ch.Start) {
			cooling = append(cooling, c)
			if laterIsReady() {
				ch.recordCooling(c)
			}
			continue
		}
		budget := &retryBudget{hasAlternative: laterIsReady}
		if result, err := ch.try(ctx, c, budget, len(later) > 0); !errors.Is(err, errAdvance) {
			return result, err
		}
		retriesSpent = retriesSpent || budget.begun()
	}

	slices.SortStableFunc(cooling, func(a, b *route.Candidate) int { return a.Access().Cooldown.Until.Compare(b.Access().Cooldown.Until) })
	for i, c := range cooling {
		hasFallback := i+1 < len(cooling)
		budget := &retryBudget{hasAlternative: func() bool { return hasFallback || retriesSpent }}
		if result, err := ch.try(ctx, c, budget, hasFallback); !errors.Is(err, errAdvance) {
			return result, err
		}
	}
	if ch.crowded > 0 && ch.crowded == len(ch.attempts) {
		return Result{}, request.ErrBusy
	}
	return Result{}, ErrNoAnswer
}

func (ch *Chain) isReady(c *route.Candidate) bool {
	return c.Access().Failure == nil && !c.Cooling(ch.Start) && cannotTake(c, ch.Request) == nil
}

// cannotTake returns why a candidate cannot be given a request, or nil.
func cannotTake(c *route.Candidate, req *request.Request) *plugin.Failure {
	var why string
	switch input := req.Input(); {
	case c.Listed.TextOnly && len(plugin.ImagesOf(input.Parts)) > 0:
		why = "this model takes no images"
	case input.Role != plugin.User && !c.Backend.Can.ContinueAssistant:
		why = "a CLI cannot continue an assistant message"
	case req.Contract.Choice.Required && !c.Backend.Can.TakeTools:
		why = "this CLI cannot be given tools without bundleMcp"
	default:
		return nil
	}
	return &plugin.Failure{Reason: plugin.Format, Message: why, Hint: "use another model for this request"}
}

// try gives one candidate its attempts. It returns errAdvance if none answers and
// the chain can go on.
func (ch *Chain) try(ctx context.Context, c *route.Candidate, budget *retryBudget, hasFallback bool) (Result, error) {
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

	var second secondChances
	for {
		start := time.Now()
		result, report, err := ch.attempt(ctx, c, budget, hasFallback, second.lostSession)
		entry := progress.Attempt{Outcome: progress.Answered, Context: report.context}
		if err == nil {
			ch.record(c, start, entry, nil)
			ch.logError("cannot clear a cooldown", ch.Router.EndCooldown(c))
			return result, nil
		}

		ch.toolRuns = append(ch.toolRuns, report.toolRuns...)
		// A caller that cannot take text back must not get another attempt's after it.
		canGoOn := ch.Feed.Withdraw() && ctx.Err() == nil
		failure, err := ch.blame(ctx, c, err, report.secrets)
		if failure == nil {
			return Result{}, err
		}
		wait, again := time.Duration(0), false
		if canGoOn {
			wait, again = ch.secondChance(ctx, c, failure, report, &second, budget)
		}
		entry.Outcome = progress.Failed
		if !again && ctx.Err() == nil {
			entry.CoolsUntil, err = ch.Router.CoolDown(c, failure, ch.Candidates)
			ch.logError("cannot store a cooldown", err)
		}
		ch.record(c, start, entry, failure)
		switch {
		case !canGoOn || ctx.Err() != nil:
			return Result{}, ErrNoAnswer
		case !again:
			return Result{}, errAdvance
		}
		ch.pause(ctx, c, wait)
	}
}

// blame returns an attempt's error as the candidate's failure. If the fault is not
// the candidate's, it returns the error with which its attempts end instead.
func (ch *Chain) blame(ctx context.Context, c *route.Candidate, err error, secrets []string) (*plugin.Failure, error) {
	_, isInternal := errors.AsType[*runner.InternalError](err)
	if ctx.Err() != nil {
		// The turn's timeout is a failure, and is shown against whoever was being tried.
		err, isInternal = context.Cause(ctx), true
	}
	if errors.Is(err, request.ErrBusy) {
		ch.crowded++
		ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Skipped}, c.Explain(&plugin.Failure{Reason: plugin.Overloaded, Message: err.Error()}))
		return nil, errAdvance
	}
	if _, isFailure := errors.AsType[*plugin.Failure](err); isInternal && !isFailure {
		return nil, err
	}
	return c.Explain(err, secrets...), nil
}

// secondChance says whether to try the same candidate again, and how soon.
func (ch *Chain) secondChance(ctx context.Context, c *route.Candidate, failure *plugin.Failure, report attemptReport, second *secondChances, budget *retryBudget) (wait time.Duration, again bool) {
	if failure.Reason == plugin.ContextOverflow && !c.Backend.Can.Compact {
		return 0, ch.compactAfterOverflow(ctx, c)
	}
	return second.after(failure, report, budget)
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

func (ch *Chain) recordCooling(c *route.Candidate) {
	cooldown := c.Access().Cooldown
	ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Skipped, CoolsUntil: cooldown.Until}, &plugin.Failure{
		Reason: cooldown.Reason, Hint: cooldown.Hint,
		Message: fmt.Sprintf("cooling down for %s more after: %s", time.Until(cooldown.Until).Round(time.Second), cooldown.Message),
	})
}

// record adds an attempt to the trace, and tells the caller of a failure.
func (ch *Chain) record(c *route.Candidate, start time.Time, a progress.Attempt, failure *plugin.Failure) {
	a.Provider, a.Model, a.Profile = c.Provider, c.Model, c.Profile
	a.StartMs, a.DurationMs = start.Sub(ch.Start).Milliseconds(), time.Since(start).Milliseconds()
	if failure != nil {
		a.Reason, a.Status, a.Error, a.Hint = failure.Reason, failure.Status, failure.Message, failure.Hint
		// An upstream's words may quote the request, so they stay out of the log.
		ch.Log.Warn("attempt "+a.Outcome, "agent", ch.Request.Agent.ID, "model", c.String(), "reason", a.Reason, "status", a.Status, "ms", a.DurationMs)
		ch.Feed.Send(progress.Event{Kind: progress.AttemptFailed, Model: c.String(), Attempt: &a})
	}
	ch.attempts = append(ch.attempts, a)
}

func (ch *Chain) logError(what string, err error) {
	if err != nil {
		ch.Log.Error(what, "error", err)
	}
}
