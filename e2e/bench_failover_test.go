//go:build e2e

package e2e

import (
	"fmt"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// BenchmarkFailover times a command in which Claude meets a 429 and an API
// answers, against a healthy one. The hand-over runs from the moment that the
// failing server has the request to the moment that the next one has its own,
// so it includes the time that the failing backend takes to report.
func BenchmarkFailover(b *testing.B) {
	for _, from := range []string{"claude", "other"} {
		b.Run(map[string]string{"claude": "claude-to-api", "other": "api-to-api"}[from], func(b *testing.B) {
			w := newWorld(b)
			primary, api := w.member(from), w.member(apiName)
			var handOvers []time.Duration
			runs := 0
			timed := func(reply modeltest.Reply) func() time.Duration {
				return func() time.Duration {
					// A session and a model name of its own keep the last run's cooldown away.
					runs++
					args := []string{"--session-key", fmt.Sprint(runs), "--fallback", api.ref, "--model"}
					w.ask("earlier", append(args, primary.ref)...)
					primary.server.Enqueue(reply)
					start := time.Now()
					got := w.ask("hi", append(args, fmt.Sprint(primary.ref, "-", runs))...)
					took := time.Since(start)
					if got.Meta.Trace.FallbackUsed != (reply.Fault != nil) {
						b.Fatal(got.outcome)
					} else if reply.Fault != nil {
						handOvers = append(handOvers, api.server.Last().Time.Sub(primary.server.Last().Time))
					}
					return took
				}
			}
			compare(b, timed(modeltest.Text("fine")), timed(modeltest.RateLimit(30*time.Second)))
			b.ReportMetric(medianMs(handOvers), "hand-over-ms")
		})
	}
}
