package chain

import (
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/session"
	"example.com/pinch/plugin"
)

// conclude checks the answer of an attempt that has ended, and shows what was held back.
func (h *host) conclude(outcome runner.Outcome) (Result, error) {
	defer h.feed.Flush()
	d, reply := h.draft, outcome.Reply
	if d.Hold && h.request.Contract.WantsJSON() && len(outcome.ToolCalls) == 0 {
		d.KeepFinalJSON()
	}
	text, err := d.Whole()
	if err != nil {
		return Result{}, fmt.Errorf("output transform: %w", err)
	}
	result := Result{Winner: h.brief.Candidate, Ignored: h.ignored}
	result.Stop, result.StopText = stopOf(outcome, d.Stopped)
	if err := h.check(text, outcome.ToolCalls, result.Stop); err != nil {
		return Result{}, err
	}

	h.tellCaveats()
	d.showHeldReasoning(h.model)
	result.Reasoning = d.reasoning
	result.Answer = &session.Answer{
		Text: d.Finish(), ToolCalls: outcome.ToolCalls, Parts: withCalls(d.Parts(), outcome.ToolCalls), Usage: reply.Usage,
		Backend: result.Winner.Provider, Binding: outcome.Binding,
	}
	if !result.Winner.Backend.Can.Compact {
		// The count of a CLI that compacts is of its own session, not of our record.
		result.Answer.ContextTokens = reply.ContextTokens
	}
	return result, nil
}

// check returns why an answer cannot be given to the caller, or nil.
func (h *host) check(text string, calls []plugin.ToolCall, stop plugin.StopReason) error {
	input := h.request.Input()
	mayBeEmpty := h.draft.HasToolRuns() || len(history.ResultsOf(input)) > 0 || h.draft.Instruction() != "" && !h.draft.AtSeam()
	switch {
	case h.draft.Unjoined() && stop != plugin.StopRefusal:
		return &plugin.Failure{Reason: plugin.Format, Message: "it did not go on from where the answer broke off", Hint: "send the request again"}
	case !h.calls.matches(calls) && stop != plugin.StopLength:
		return &plugin.Failure{Reason: plugin.Format, Message: "it withdrew a tool call that it had begun", Hint: "send the request again"}
	case strings.TrimSpace(text) == "" && stop == plugin.StopEnd && !mayBeEmpty:
		return &plugin.Failure{Reason: plugin.EmptyResponse, Message: "the answer was empty"}
	}
	return h.request.Contract.Check(text, calls, stop)
}

// withCalls ends an answer with the calls that are left for the caller, unless its runner has put them in.
func withCalls(parts []plugin.Part, calls []plugin.ToolCall) []plugin.Part {
	if slices.ContainsFunc(parts, func(part plugin.Part) bool { return part.Call != nil && part.Result == nil }) {
		return parts
	}
	for i, call := range calls {
		parts = append(parts, plugin.Part{Call: &call, NewStep: i == 0})
	}
	return parts
}

// stopOf says why an answer ended, given the stop sequence at which pinch cut it, if any.
func stopOf(outcome runner.Outcome, cutAt string) (plugin.StopReason, string) {
	switch reply := outcome.Reply; {
	case len(outcome.ToolCalls) > 0:
		return plugin.StopToolUse, reply.StopText
	case cutAt != "":
		return plugin.StopSequence, cutAt
	case reply.Stop == "" || reply.Stop == plugin.StopToolUse:
		return plugin.StopEnd, reply.StopText
	default:
		return reply.Stop, reply.StopText
	}
}
