package conformance

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func checkFailoverTo(t *trial) {
	turn := pinch.Turn{Message: firstMessage, Model: otherModel, Fallbacks: []string{t.backend.Model}}
	t.otherSays = firstAnswer
	t.wantText(t.run(turn), firstAnswer)

	t.otherFails, turn.Message = true, secondMessage
	t.server.Enqueue(modeltest.Text(secondAnswer))
	result := t.run(turn)
	t.wantText(result, secondAnswer)
	t.wantContext(result, "reseeded")
	t.wantDialogue(firstMessage, firstAnswer, secondMessage)
}

// quickCalls is how many model calls a failed attempt may make. A CLI can retry
// a few times within seconds before it shows a sign; left alone, the known ones
// go on for minutes. Counting calls holds on a busy machine, as timing would not.
const quickCalls = 6

func failoverChecks() []check {
	checks := []check{{"failover-from-refused", func(t *trial) {
		t.url = modeltest.RefusedURL(t)
		t.wantFailover(plugin.Network)
	}}}
	for _, row := range []struct {
		name    string
		fault   modeltest.Reply
		calls   int
		reasons []plugin.Reason
	}{
		{"401", modeltest.Status(http.StatusUnauthorized), quickCalls, []plugin.Reason{plugin.Auth}},
		{"429", modeltest.RateLimit(30 * time.Second), 1, []plugin.Reason{plugin.RateLimit}},
		{"500", modeltest.Status(http.StatusInternalServerError), quickCalls, []plugin.Reason{plugin.ServerError, plugin.Overloaded}},
		{"cut", modeltest.Text("Half an ans").Then(modeltest.Cut()), quickCalls, []plugin.Reason{plugin.Network, plugin.ServerError}},
	} {
		checks = append(checks, check{"failover-from-" + row.name, func(t *trial) {
			t.exchange(firstMessage, firstAnswer)
			t.server.Always(row.fault)
			t.wantFailover(row.reasons...)
			if calls := t.server.Count() - 1; calls > row.calls {
				t.Errorf("the CLI called the failing model %d times, want at most %d", calls, row.calls)
			}
			t.wantOtherSawOnce(firstMessage, firstAnswer)

			// Naming the CLI alone overrides its cooldown.
			t.server.Handle(nil)
			t.exchange(thirdMessage, thirdAnswer)
			t.wantSeenOnce(firstMessage, firstAnswer, secondMessage, secondAnswer, thirdMessage)
		}})
	}
	return checks
}

// wantFailover runs a turn in which the CLI fails and the other model answers.
func (t *trial) wantFailover(reasons ...plugin.Reason) {
	t.Helper()
	t.otherSays = secondAnswer
	result := t.run(pinch.Turn{Message: secondMessage, Fallbacks: []string{otherModel}})
	t.wantText(result, secondAnswer)
	t.wantOtherSawOnce(secondMessage)
	if len(result.Attempts) != 2 || !slices.Contains(reasons, result.Attempts[0].Reason) {
		t.Errorf("the attempts are %+v, want one that failed with %v and one answer", result.Attempts, reasons)
	}
}

func (t *trial) wantOtherSawOnce(texts ...string) {
	t.Helper()
	for _, text := range texts {
		if n := strings.Count(t.otherSaw, text); n != 1 {
			t.Errorf("the fallback saw %q %d times, want once, in:\n%s", text, n, t.otherSaw)
		}
	}
}
