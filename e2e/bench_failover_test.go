//go:build e2e

package e2e

import (
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// BenchmarkFailover times a command in which Claude meets a 429 and an API
// answers, against a healthy one. The hand-over runs from the moment that the
// failing server has its request to the moment that the next one has its own,
// so it also holds the time that the failing backend takes to report.
func BenchmarkFailover(b *testing.B) {
	for _, from := range []string{"claude", "another-api"} {
		b.Run(from, func(b *testing.B) {
			w := newWorld(b)
			primary, api := w.member(from), w.member(apiName)
			var handOvers []time.Duration
			key := counter()
			turn := func(reply modeltest.Reply) func() time.Duration {
				return func() time.Duration {
					// A model name of its own keeps the last run's cooldown away.
					name := key()
					args := []string{"--session-key", name, "--model", primary.ref + "-" + name, "--fallback", api.ref}
					w.ask("earlier", args...)
					primary.server.Enqueue(reply)
					got := w.ask("hi", args...)
					if got.Meta.Trace.FallbackUsed != (reply.Fault != nil) {
						b.Fatal(got.outcome)
					} else if reply.Fault != nil {
						handOvers = append(handOvers, api.server.Last().Time.Sub(primary.server.Last().Time))
					}
					return got.outcome.took
				}
			}
			compare(b, turn(modeltest.Text("fine")),
				side{"A 429 from " + from + ", then an API's answer, against a healthy turn", atMost(2), turn(modeltest.RateLimit(30 * time.Second))})
			reportValue("Hand-over from "+from, medianMs(handOvers), "ms", atMost(25))
		})
	}
}
