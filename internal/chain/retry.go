package chain

import (
	"net/http"
	"sync"
	"time"

	"example.com/pinch/plugin"
)

// retryTime is how long a candidate with no alternative may spend on passing faults.
const retryTime = 30 * time.Second

// maxRestarts allows for a session's process and then a spare, which the same blow may have killed.
const maxRestarts = 2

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

// retryAfter says whether a failed attempt earns another, and how soon.
func (t *trial) retryAfter(failure *plugin.Failure, report attemptReport) (wait time.Duration, again bool) {
	crashed := failure.Reason == plugin.Unknown && !report.began
	diedWaiting := report.reusedProcess && (crashed || failure.Reason == plugin.EmptyResponse && !report.began)
	canStartAfresh := report.resumed && t.lostSession == ""
	switch {
	case diedWaiting && t.restarts < maxRestarts:
		t.restarts++
		return 0, true
	case canStartAfresh && (failure.Reason == plugin.SessionExpired || crashed && report.crashMayMeanLostSession):
		t.lostSession = "session-expired"
		return 0, true
	case failure.Reason == plugin.ContextOverflow && t.lostSession == "" && (report.resumed || report.seededFromStore):
		t.lostSession = "context-overflow"
		return 0, true
	case isBlip(failure) && !report.began && !t.hadBlip && t.candidate.Backend.Can.FailCheaply && !t.candidate.WasDown():
		t.hadBlip = true
		return failure.RetryAfter, true
	}
	wait = max(failure.RetryAfter, 500*time.Millisecond<<min(t.pauses, 4))
	t.pauses++
	t.paused += wait
	_, allowed := t.budget.allows(failure, wait, report.ranTools)
	return wait, allowed && t.paused <= retryTime
}

// isBlip reports whether a fault is so often over at once that it should not move a conversation.
func isBlip(failure *plugin.Failure) bool {
	const shortWait = 2 * time.Second
	if failure.RetryAfter > 0 {
		return failure.Passing() && failure.RetryAfter <= shortWait
	}
	return failure.Dropped || failure.Status == http.StatusInternalServerError || failure.Status == http.StatusBadGateway
}
