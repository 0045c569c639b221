package cli

import (
	"cmp"
	"slices"
	"time"

	"example.com/pinch/internal/config"
)

// maxFirstSteps is how many of a client's loops may be parked on their first step
// before the older ones count as abandoned. A client that forces a tool call to get
// JSON never sends a result.
const maxFirstSteps = 4

// A worth says how much it would cost to lose a waiting process. The lowest goes first.
type worth int

const (
	// worthOneOff has answered one request without a session, which nobody has continued.
	worthOneOff worth = iota
	// worthAbandoned is a conversation or a parked loop whose client seems to have gone.
	worthAbandoned
	// worthOneOffSpare waits for a client that has made only one-off calls, or none yet.
	worthOneOffSpare
	worthSpare
	worthConversation
	worthParked
)

// A waiter is a waiting process, as far as it decides whether that may stay.
type waiter struct {
	Process
	// client is the key of its launch spec. Requests name no client, but clients
	// differ in their model, account or tools.
	client string
	// oneOff says that it has no session key and has not been continued. Of a spare, it
	// says that its client has had no conversation lately.
	oneOff bool
	evict  func()

	// worth and newer are set by rank. newer counts the client's later processes of the same worth.
	worth worth
	newer int
}

// rank sorts the waiters, the worthiest first. Among equals, the client that has
// the most loses its oldest, so that a busy client cannot push a quiet one out.
func rank(waiters []waiter, limits config.Gateway, now time.Time) {
	slices.SortFunc(waiters, func(a, b waiter) int { return b.Since.Compare(a.Since) })
	type group struct {
		client string
		worth  worth
	}
	sizes, firstSteps := map[group]int{}, map[string]int{}
	for i := range waiters {
		w := &waiters[i]
		isFirstStep := w.State == stateParked && w.oneOff
		if isFirstStep {
			firstSteps[w.client]++
		}
		switch {
		case w.State == stateSpare && w.oneOff:
			w.worth = worthOneOffSpare
		case w.State == stateSpare:
			w.worth = worthSpare
		case w.State == stateIdle && w.oneOff:
			w.worth = worthOneOff
		case now.Sub(w.Since) > limits.LiveIdle/2, isFirstStep && firstSteps[w.client] > maxFirstSteps:
			w.worth = worthAbandoned
		case w.State == stateParked:
			w.worth = worthParked
		default:
			w.worth = worthConversation
		}
		w.newer = sizes[group{w.client, w.worth}]
		sizes[group{w.client, w.worth}]++
	}
	slices.SortStableFunc(waiters, func(a, b waiter) int {
		return cmp.Or(cmp.Compare(b.worth, a.worth), cmp.Compare(a.newer, b.newer))
	})
}

// overCount returns the ranked waiters for which there is no place. A running turn
// takes the place only of a one-off, since it may prove to be one itself.
func overCount(ranked []waiter, places, running int) (surplus []waiter) {
	for _, w := range ranked {
		if places <= 0 || w.worth == worthOneOff && places <= running {
			surplus = append(surplus, w)
		} else {
			places--
		}
	}
	return surplus
}

// overBudget returns the ranked waiters that do not fit beside the worthier ones.
// The worthiest stays whatever its size, or a large CLI could never finish a tool loop
// in one process.
func overBudget(ranked []waiter, budget int64) (surplus []waiter) {
	for i, w := range ranked {
		if i > 0 && w.MemoryBytes > max(budget, 0) {
			surplus = append(surplus, w)
		} else {
			budget -= w.MemoryBytes
		}
	}
	return surplus
}
