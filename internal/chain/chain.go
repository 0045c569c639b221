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

	"example.com/pinch/internal/history"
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
	draft    *draft
	preludes preludes
	// compacted and halvedRoom say that this turn has had its one compaction, and its one smaller excerpt.
	compacted, halvedRoom bool
	// queuesFull counts the candidates whose queue was full.
	queuesFull int
}

// New returns the chain of a job.
func New(services Services, job Job) *Chain {
	ch := &Chain{Services: services, Job: job, draft: &draft{feed: job.Feed}, preludes: preludes{bindings: job.Conversation.Session().Bindings}}
	ch.draft.goOnFrom(job.Conversation.EarlierToolRuns())
	return ch
}

// Run tries the candidates. Its error is [ErrNoAnswer], request.ErrBusy, the
// context's cause, or one of pinch's own that no candidate could get past.
func (ch *Chain) Run(ctx context.Context) (Result, error) {
	if ch.draft.HasToolRuns() {
		ch.Feed.Notify("this message was sent before, so its turn goes on from the tools that ran then")
	}
	result, err := ch.tryAll(ctx)
	result.Start, result.Attempts = ch.Start, ch.attempts
	if err != nil {
		result.ToolRuns = history.ToolRunsOf(ch.draft.Parts())
	}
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
		probe, mayTry := ch.admit(c)
		if !mayTry {
			cooling = append(cooling, c)
			if laterIsReady() {
				ch.recordCooling(c)
			}
			continue
		}
		budget := &retryBudget{hasAlternative: laterIsReady}
		result, err := ch.try(ctx, &trial{candidate: c, budget: budget, probe: probe, hasFallback: len(later) > 0})
		probe.end()
		if !errors.Is(err, errAdvance) {
			return result, err
		}
		retriesSpent = retriesSpent || budget.begun()
	}

	slices.SortStableFunc(cooling, func(a, b *route.Candidate) int { return a.Access().Cooldown.Until.Compare(b.Access().Cooldown.Until) })
	for i, c := range cooling {
		hasFallback := i+1 < len(cooling)
		budget := &retryBudget{hasAlternative: func() bool { return hasFallback || retriesSpent }}
		if result, err := ch.try(ctx, &trial{candidate: c, budget: budget, hasFallback: hasFallback}); !errors.Is(err, errAdvance) {
			return result, err
		}
	}
	if ch.queuesFull > 0 && ch.queuesFull == len(ch.attempts) {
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
	case input.Role != plugin.User && len(req.Messages) == 1 && !c.Backend.Can.ContinueAssistant:
		why = "a CLI needs a user's message to answer"
	case req.Contract.Choice.Required && !c.Backend.Can.TakeTools:
		why = "this CLI cannot be given tools without bundleMcp"
	default:
		return nil
	}
	return &plugin.Failure{Reason: plugin.Format, Message: why, Hint: "use another model for this request"}
}

func (ch *Chain) recordCooling(c *route.Candidate) {
	cooldown := c.Access().Cooldown
	state := fmt.Sprintf("cooling down for %s more", time.Until(cooldown.Until).Round(time.Second))
	if !c.Cooling(ch.Start) {
		state = "cooling down while another request tries it"
	}
	failure := &plugin.Failure{Reason: cooldown.Reason, Hint: cooldown.Hint, Message: state + " after: " + cooldown.Message}
	ch.record(c, time.Now(), progress.Attempt{Outcome: progress.Skipped, CoolsUntil: cooldown.Until}, failure)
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
