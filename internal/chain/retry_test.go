package chain

import (
	"testing"

	"example.com/pinch/plugin"
)

func TestRetriesEndThoughEachAttemptMakesProgress(t *testing.T) {
	budget := &retryBudget{toolsRan: true}
	var second secondChances
	retries := 0
	for ; retries < 100; retries++ {
		budget.renew()
		if _, again := second.after(&plugin.Failure{Reason: plugin.ServerError}, attemptReport{}, budget); !again {
			break
		}
	}
	if retries != 6 {
		t.Errorf("%d retries, want the 6 whose pauses fit the budget", retries)
	}
}
