package chain

import (
	"testing"

	"example.com/pinch/plugin"
)

func TestRetriesEndThoughEachAttemptMakesProgress(t *testing.T) {
	budget := &retryBudget{toolsRan: true}
	tries := trial{budget: budget}
	retries := 0
	for ; retries < 100; retries++ {
		budget.renew()
		if _, again := tries.retryAfter(&plugin.Failure{Reason: plugin.ServerError}, attemptReport{}); !again {
			break
		}
	}
	if retries != 6 {
		t.Errorf("%d retries, want the 6 whose pauses fit the budget", retries)
	}
}
