package pinch

import (
	"testing"

	"example.com/pinch/plugin"
)

func TestRetriesEndThoughEachAttemptMakesProgress(t *testing.T) {
	a := &attempt{candidate: &candidate{}, patience: &patience{toolsRan: true}}
	var chances retry
	retries := 0
	for ; retries < 100; retries++ {
		a.patience.renew()
		if _, again := chances.after(a, &plugin.Failure{Reason: plugin.ServerError}); !again {
			break
		}
	}
	if retries != 6 {
		t.Errorf("%d retries, want the 6 whose pauses fit the budget", retries)
	}
}
