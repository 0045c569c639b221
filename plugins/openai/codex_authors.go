package openai

import (
	"cmp"
	"slices"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// authorship is what a rollout shows of who has worked in its thread.
type authorship struct {
	rollout
	originator string
	// ranShell says that the user has run a command in it.
	ranShell bool
	// rewound says that its last revert was followed by no turn and no history.
	rewound bool
	// unmarked holds the time of each prompt that lacks an id of pinch's.
	unmarked []time.Time
}

func (r rollout) readAuthorship() (authorship, error) {
	a := authorship{rollout: r}
	for i, file := range r.withSequels() {
		a.rewound = i > 0
		if err := file.scan(0, a.note); err != nil {
			return a, err
		}
	}
	return a, nil
}

// note takes in a row, and reports whether the thread may still be one of pinch's.
func (a *authorship) note(row *rolloutRow) bool {
	a.originator = cmp.Or(a.originator, row.Payload.Originator)
	a.ranShell = a.ranShell || slices.Contains(row.Payload.Metadata.Kinds, "shell.user_command")
	a.rewound = a.rewound && !row.isInjected() && row.Payload.Type != "task_started"
	if row.isUnmarkedPrompt() {
		a.unmarked = append(a.unmarked, row.Timestamp)
	}
	return a.originator == "" || a.originator == codexClientName
}

// threadsOfPinchAlone returns those of a thread and its conversation's earlier,
// unrecorded ones that pinch started and in which it sent every prompt.
//
// An early prompt has no id of pinch's. But pinch sent exactly one in each of the
// ref's spans, so a prompt that is alone in a span, across these threads, is that one.
func threadsOfPinchAlone(ref plugin.SessionRef) ([]rollout, error) {
	rollouts := threadsStartedEarly(ref)
	if named, err := findRollout(ref); err == nil && !slices.Contains(rollouts, named) {
		rollouts = append(rollouts, named)
	}
	spanOf := func(prompt time.Time) int {
		return slices.IndexFunc(ref.EarlyPrompts, func(span plugin.PromptSpan) bool { return span.Holds(prompt) })
	}
	var threads []authorship
	promptsInSpan := map[int]int{}
	for _, found := range rollouts {
		thread, err := found.readAuthorship()
		if err != nil {
			return nil, err
		}
		if thread.originator != codexClientName {
			continue
		}
		threads = append(threads, thread)
		for _, prompt := range thread.unmarked {
			promptsInSpan[spanOf(prompt)]++
		}
	}
	mayBeUsers := func(prompt time.Time) bool {
		span := spanOf(prompt)
		return span < 0 || promptsInSpan[span] > 1
	}
	var ours []rollout
	for _, thread := range threads {
		// Without a prompt in a span, a thread that was not named may be another conversation's.
		traced := thread.id == ref.ID || len(thread.unmarked) > 0
		userRewound := thread.rewound && !revertMarkOf(ref.StateDir, thread.id).coversLastRevert(thread.rollout)
		usersWork := thread.ranShell || userRewound || slices.ContainsFunc(thread.unmarked, mayBeUsers)
		if traced && !usersWork {
			ours = append(ours, thread.rollout)
		}
	}
	return ours, nil
}

// threadsStartedEarly returns the threads, whoever's, that began while pinch was starting one.
func threadsStartedEarly(ref plugin.SessionRef) (rollouts []rollout) {
	homes := findCodexHomes(ref.Env, ref.Dir, ref.StateDir)
	for _, span := range ref.EarlyPrompts {
		if !span.NewSession {
			continue
		}
		for found := range homes.rolloutsNear(span.From, "*") {
			id, err := uuid.Parse(found.id)
			if err == nil && span.Holds(threadStart(id)) && !slices.Contains(rollouts, found) {
				rollouts = append(rollouts, found)
			}
		}
	}
	return rollouts
}
