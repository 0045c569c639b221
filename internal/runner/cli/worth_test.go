package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/config"
)

// ranked takes waiters from the oldest to the newest, each named for what it is.
func ranked(names string) []waiter {
	now, fields := time.Now(), strings.Fields(names)
	var waiters []waiter
	for i, name := range fields {
		is := func(word string) bool { return strings.Contains(name, word) }
		w := waiter{oneOff: is("title") || is("first")}
		w.Model, w.State, w.Since, w.MemoryBytes = name, stateIdle, now.Add(time.Duration(i-len(fields))*time.Second), 100
		if is("loop") {
			w.State = stateParked
		}
		if is("spare") {
			w.State = stateSpare
		}
		if is("stale") {
			w.Since = w.Since.Add(-6 * time.Minute)
		}
		if is("other") {
			w.client = "other"
		}
		if is("huge") {
			w.MemoryBytes = 1000
		}
		waiters = append(waiters, w)
	}
	rank(waiters, config.Gateway{LiveIdle: 10 * time.Minute}, now)
	return waiters
}

func assertSurplus(t *testing.T, surplus []waiter, want string) {
	t.Helper()
	var got []string
	for _, w := range slices.Backward(surplus) {
		got = append(got, w.Model)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("these go, in order: %q, want %q", got, want)
	}
}

func TestWhichProcessesExceedTheCount(t *testing.T) {
	for _, test := range []struct {
		name, waiting   string
		places, running int
		want            string
	}{
		{"titles go first", "loop chat title1 title2 title3 title4", 3, 0, "title1 title2 title3"},
		{"running turns displace only titles", "loop chat title", 3, 4, "title"},
		{"a loop goes last", "loop chat1 chat2", 1, 0, "chat1 chat2"},
		{"a busy client loses its own", "other-chat chat1 chat2 chat3", 3, 0, "chat1"},
		{"an old loop is abandoned", "stale-loop chat title", 1, 0, "title stale-loop"},
		{"so are many first steps", "loop other-first-loop chat first-loop1 first-loop2 first-loop3 first-loop4 first-loop5", 7, 0, "first-loop1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assertSurplus(t, overCount(ranked(test.waiting), test.places, test.running), test.want)
		})
	}
}

func TestWhichProcessesExceedTheBudget(t *testing.T) {
	for _, test := range []struct {
		name, waiting string
		budget        int64
		want          string
	}{
		{"all fit", "loop chat spare title", 400, ""},
		{"the whole order", "loop chat spare title-spare stale-chat title", 100, "title stale-chat title-spare spare chat"},
		{"the worthiest stays at any size", "huge-loop chat title", 512, "title chat"},
		{"a large one takes no others with it", "loop huge-chat spare title", 512, "huge-chat"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assertSurplus(t, overBudget(ranked(test.waiting), test.budget), test.want)
		})
	}
}
