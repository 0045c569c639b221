package pinch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// retryBudget is how long a candidate with no alternative may spend on passing faults.
const retryBudget = 30 * time.Second

// errChainOver ends the chain without being anyone's fault but the last attempt's.
var errChainOver = errors.New("the chain cannot go on")

// runChain tries the candidates in order. Those that are cooling down come
// last, the soonest first, so that a turn fails only if nobody can answer it.
func (r *run) runChain() (*attempt, error) {
	var cooling []*candidate
	// spent says that a candidate has had the turn's retries already.
	spent := false
	for i, c := range r.candidates {
		later := r.candidates[i+1:]
		if c.cooling(r.start) {
			if cooling = append(cooling, c); slices.ContainsFunc(later, r.isReady) {
				cooldown := c.access().cooldown
				r.record(c, time.Now(), Attempt{Outcome: Skipped, CoolsUntil: cooldown.Until}, &plugin.Failure{
					Reason: cooldown.Reason, Hint: cooldown.Hint,
					Message: fmt.Sprintf("cooling down for %s more after: %s", time.Until(cooldown.Until).Round(time.Second), cooldown.Message),
				})
			}
			continue
		}
		p := &patience{othersListed: len(later) > 0, othersReady: func() bool { return slices.ContainsFunc(later, r.isReady) }}
		if won, err := r.try(c, p); won != nil || err != nil {
			return won, r.chainError(err)
		}
		spent = spent || p.used()
	}
	slices.SortStableFunc(cooling, func(a, b *candidate) int { return a.access().cooldown.Until.Compare(b.access().cooldown.Until) })
	for i, c := range cooling {
		more := i+1 < len(cooling)
		won, err := r.try(c, &patience{othersListed: more, othersReady: func() bool { return more || spent }})
		if won != nil || err != nil {
			return won, r.chainError(err)
		}
	}
	return nil, r.chainError(errChainOver)
}

func (r *run) chainError(err error) error {
	if errors.Is(err, errChainOver) {
		return &ChainError{Attempts: r.attempts}
	}
	return err
}

func (c *candidate) cooling(now time.Time) bool {
	cooldown := c.access().cooldown
	return cooldown != nil && cooldown.Until.After(now)
}

func (r *run) isReady(c *candidate) bool {
	return c.access().failure == nil && !c.cooling(r.start) && r.cannotTake(c) == nil
}

// try gives a candidate its attempts. It returns neither a winner nor an error
// if the chain should advance.
func (r *run) try(c *candidate, p *patience) (*attempt, error) {
	if failure := c.access().failure; failure != nil {
		r.record(c, time.Now(), Attempt{Outcome: Failed}, explain(c, failure))
		return nil, nil
	}
	if failure := r.cannotTake(c); failure != nil {
		r.record(c, time.Now(), Attempt{Outcome: Skipped}, failure)
		return nil, nil
	}
	r.compactIfFull(c)

	var again retry
	for {
		a := r.newAttempt(c, p, again.lost)
		err := a.perform()
		if err == nil {
			r.record(c, a.start, Attempt{Outcome: Answered, Context: a.context}, nil)
			r.clearCooldown(c)
			return a, nil
		}
		r.toolRuns = append(r.toolRuns, a.toolRuns...)
		withdrawn := r.withdraw()
		if r.ctx.Err() != nil {
			err = context.Cause(r.ctx)
		}
		if _, isFailure := errors.AsType[*plugin.Failure](err); !isFailure && (r.ctx.Err() != nil || a.ourFault) {
			return nil, err
		}

		failure := explain(c, err, a.secrets...)
		wait, retrying := time.Duration(0), false
		if withdrawn && r.ctx.Err() == nil {
			wait, retrying = again.after(a, failure)
		}
		entry := Attempt{Outcome: Failed, Context: a.context}
		if !retrying && r.ctx.Err() == nil {
			entry.CoolsUntil = r.coolDown(c, failure)
		}
		r.record(c, a.start, entry, failure)
		switch {
		case !withdrawn || r.ctx.Err() != nil:
			return nil, errChainOver
		case !retrying:
			return nil, nil
		}
		r.pause(c, wait)
	}
}

// cannotTake returns why a candidate cannot be given this request, or nil.
func (r *run) cannotTake(c *candidate) *plugin.Failure {
	input := r.conversation.input
	why := ""
	switch {
	case c.listed.TextOnly && len(plugin.ImagesOf(input.Parts)) > 0:
		why = "this model takes no images"
	case c.isCLI() && input.Role != plugin.User:
		why = "a CLI cannot continue an assistant message"
	case c.isCLI() && r.contract.choice.Required && !*c.backend.cli.Config.BundleMCP:
		why = "this CLI cannot be given tools without bundleMcp"
	default:
		return nil
	}
	return &plugin.Failure{Reason: plugin.Format, Message: why, Hint: "use another model for this request"}
}

func (r *run) pause(c *candidate, wait time.Duration) {
	if wait <= 0 {
		return
	}
	r.notify(fmt.Sprintf("trying %s again in %s", c.ref, wait.Round(100*time.Millisecond)))
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.ctx.Done():
	}
}

// A retry tracks the second chances of one candidate.
type retry struct {
	// lost is why the CLI's session is given up.
	lost      string
	restarted bool
	pauses    int
	// paused is bounded apart from the patience, which any progress renews: a
	// model might call a tool and then fail on every attempt.
	paused time.Duration
}

// after says whether to try the same candidate again, and how soon.
func (t *retry) after(a *attempt, failure *plugin.Failure) (wait time.Duration, again bool) {
	r, c := a.run, a.candidate
	crashed := failure.Reason == plugin.Unknown && !a.began
	switch {
	case (crashed || failure.Reason == plugin.EmptyResponse && !a.began) && a.reused && !t.restarted:
		// The live process ended while it was idle.
		t.restarted = true
		return 0, true
	case a.resumed && t.lost == "" && (failure.Reason == plugin.SessionExpired ||
		// A CLI that no plugin knows may word a lost session in any way.
		crashed && c.backend.cli.Sessions == nil && *c.backend.cli.Config.ReseedFromRaw):
		t.lost = "session-expired"
		return 0, true
	case failure.Reason == plugin.ContextOverflow && !c.ownsCompaction():
		return 0, r.compactAfterOverflow(c)
	case failure.Reason == plugin.ContextOverflow && a.resumed && t.lost == "":
		t.lost = "context-overflow"
		return 0, true
	}
	wait = max(failure.RetryAfter, 500*time.Millisecond<<min(t.pauses, 4))
	t.pauses, t.paused = t.pauses+1, t.paused+wait
	_, again = a.patience.allows(failure, wait, len(a.toolRuns) > 0)
	return wait, again && t.paused <= retryBudget
}

// patience decides how long one candidate's passing faults are borne, whether
// pinch or the CLI does the retrying.
type patience struct {
	// othersListed is free to ask; othersReady looks the others up.
	othersListed bool
	othersReady  func() bool

	mu       sync.Mutex
	deadline time.Time
	toolsRan bool
}

// allows reports whether a retry after wait is in order, and until when.
func (p *patience) allows(failure *plugin.Failure, wait time.Duration, toolsRan bool) (until time.Time, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toolsRan = p.toolsRan || toolsRan
	if !failure.Passing() || !p.toolsRan && p.othersReady() {
		return until, false
	}
	if p.deadline.IsZero() {
		p.deadline = time.Now().Add(retryBudget)
	}
	return p.deadline, time.Until(p.deadline) > wait
}

func (p *patience) used() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.deadline.IsZero()
}

// renew gives a candidate that has got over its faults a new budget.
func (p *patience) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deadline = time.Time{}
}

// record adds an attempt to the trace.
func (r *run) record(c *candidate, start time.Time, a Attempt, failure *plugin.Failure) {
	a.Provider, a.Model, a.Profile = c.provider, c.model, c.profile
	a.StartMs, a.DurationMs = start.Sub(r.start).Milliseconds(), time.Since(start).Milliseconds()
	if failure != nil {
		a.Reason, a.Status, a.Error, a.Hint = failure.Reason, failure.Status, failure.Message, failure.Hint
		// An upstream's words may quote the request, so they stay out of the log.
		r.engine.log.Warn("attempt "+string(a.Outcome), "agent", r.agent.ID, "model", a.Ref(), "reason", a.Reason, "status", a.Status, "ms", a.DurationMs)
		r.emit(Event{Kind: AttemptFailed, Model: a.Ref(), Attempt: &a})
	}
	r.attempts = append(r.attempts, a)
}

func (r *run) coolDown(c *candidate, failure *plugin.Failure) (until time.Time) {
	cooldown := cooldownAfter(c, failure, time.Now())
	if cooldown == nil {
		return until
	}
	if err := r.db.SetCooldown(*cooldown); err != nil {
		r.engine.log.Error("cannot store a cooldown", "error", err)
	}
	for _, other := range r.candidates {
		if other != c && other.backend == c.backend && cooldown.Model == store.AllModels && other.access().credential == cooldown.Credential {
			other.access().cooldown = cooldown
		}
	}
	return cooldown.Until
}

func (r *run) clearCooldown(c *candidate) {
	if c.access().cooldown == nil {
		return
	}
	if err := r.db.ClearCooldown(c.access().credential, c.model); err != nil {
		r.engine.log.Error("cannot clear a cooldown", "error", err)
	}
}
