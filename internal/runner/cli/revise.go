package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// This file lets a live process follow a client that changes its system prompt or its history.

const (
	// maxRevisions is how often one session is cut back. A CLI keeps what was cut, in its
	// file and maybe in memory, so a new session then takes its place.
	maxRevisions = 200
	// controlTimeout is ample for a parked CLI to act on a request that needs no model.
	controlTimeout = 20 * time.Second
)

// usableMarks returns the places to which the worker's session can be cut back.
func (w *worker) usableMarks() []history.Mark {
	if w.revisions >= maxRevisions {
		return nil
	}
	w.marks = slices.DeleteFunc(w.marks, func(mark history.Mark) bool { return !w.process.CanReplace(mark.ID) })
	return w.marks
}

// canFinishCall reports whether a parked turn can go on with the input, so that its
// model sees what the request says.
func (w *worker) canFinishCall(in runner.Input, spec *launchSpec) bool {
	input := in.Conversation.Input
	// A running turn takes other words only as part of a result, which is not what the user said.
	saysMore := len(history.ResultsOf(input)) < len(input.Parts) || in.Conversation.Resent && len(notesOf(in, spec)) > 0
	switch {
	case w.parked == nil || !w.parked.answeredBy(input):
		return false
	case saysMore && spec.launch.Abilities.TakesHistory:
		return false
	case w.systemPrompt == spec.launch.SystemPrompt:
		return true
	}
	succeeded := func(result *plugin.ToolResult) bool { return !result.IsError }
	return w.process.CanSwitchSystemPrompt() && (spec.backend.SwitchMeta == nil || slices.ContainsFunc(history.ResultsOf(input), succeeded))
}

// readyFor does what a parked turn needs before the worker can take a message, and notes
// what its session will then hold.
func (w *worker) readyFor(ctx context.Context, m message) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var err error
	switch prompt := m.prompt; {
	case w.parked == nil:
	case prompt.Replaces != "":
		if err = w.parked.interrupt(ctx); err == nil {
			w.parked = nil
		}
	case prompt.SystemPrompt != w.systemPrompt:
		err = w.process.SwitchSystemPrompt(ctx, prompt.SystemPrompt)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", plugin.ErrHistoryRefused, err)
	}
	if cut := slices.IndexFunc(w.marks, func(mark history.Mark) bool { return mark.ID == m.prompt.Replaces }); cut >= 0 {
		w.marks = w.marks[:cut]
		w.revisions++
	}
	if w.parked == nil {
		w.marks = append(w.marks, m.marks...)
	}
	w.systemPrompt, w.schema = m.prompt.SystemPrompt, string(m.prompt.Schema)
	return nil
}
