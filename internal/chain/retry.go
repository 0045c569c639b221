package chain

import (
	"sync"
	"time"

	"example.com/pinch/plugin"
)

// retryTime is how long a candidate with no alternative may spend on passing faults.
const retryTime = 30 * time.Second

// A retryBudget decides how long one candidate's passing faults are borne, whether
// pinch or the CLI does the retrying. It is safe for concurrent use.
type retryBudget struct {
	// hasAlternative reports whether another candidate could answer now. It may have
	// to look them up, so it is asked only after a fault, and not under mu.
	hasAlternative func() bool

	mu sync.Mutex
	// deadline is zero until the first fault that is borne.
	deadline time.Time
	toolsRan bool
}

// allows reports whether a retry after wait is in order, and until when retries
// are. Once tools have run, a candidate is not given up for another so readily.
func (b *retryBudget) allows(failure *plugin.Failure, wait time.Duration, toolsRan bool) (until time.Time, allowed bool) {
	b.mu.Lock()
	b.toolsRan = b.toolsRan || toolsRan
	toolsRan = b.toolsRan
	b.mu.Unlock()
	if !failure.Passing() || !toolsRan && b.hasAlternative() {
		return time.Time{}, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.deadline.IsZero() {
		b.deadline = time.Now().Add(retryTime)
	}
	return b.deadline, time.Until(b.deadline) > wait
}

func (b *retryBudget) begun() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.deadline.IsZero()
}

// renew gives a candidate that has got over its faults the whole time again.
func (b *retryBudget) renew() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deadline = time.Time{}
}

// secondChances tracks which of them one candidate has had.
type secondChances struct {
	// restarted says that a waiting process, found dead, has been replaced.
	restarted bool
	// lostSession is why its CLI's session has been given up, if it has.
	lostSession string
	pauses      int
	// paused is bounded apart from the budget, which any progress renews: a model
	// might call a tool and then fail on every attempt.
	paused time.Duration
}

// after says whether a failed attempt earns another, and how soon.
func (s *secondChances) after(failure *plugin.Failure, report attemptReport, budget *retryBudget) (wait time.Duration, again bool) {
	crashed := failure.Reason == plugin.Unknown && !report.began
	diedWaiting := report.reusedProcess && (crashed || failure.Reason == plugin.EmptyResponse && !report.began)
	canStartAfresh := report.resumed && s.lostSession == ""
	switch {
	case diedWaiting && !s.restarted:
		s.restarted = true
		return 0, true
	case canStartAfresh && (failure.Reason == plugin.SessionExpired || crashed && report.vagueAboutSessions):
		s.lostSession = "session-expired"
		return 0, true
	case canStartAfresh && failure.Reason == plugin.ContextOverflow:
		s.lostSession = "context-overflow"
		return 0, true
	}
	wait = max(failure.RetryAfter, 500*time.Millisecond<<min(s.pauses, 4))
	s.pauses++
	s.paused += wait
	_, allowed := budget.allows(failure, wait, len(report.toolRuns) > 0)
	return wait, allowed && s.paused <= retryTime
}
