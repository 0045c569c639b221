package chain

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/pinch/internal/policy"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

// RunTool implements [runner.Host].
func (h *host) RunTool(ctx context.Context, call *plugin.ToolCall) plugin.ToolResult {
	running := h.update(func() { h.startToolRun(call) })
	if !running {
		return tools.Failed(call.ID, "no turn is running")
	}
	req := h.request
	result := h.brief.Tools.Run(ctx, plugin.Grant{
		Agent: req.Agent.ID, SessionKey: req.SessionKey, Account: req.Account, Channel: req.Channel,
		Workspace: req.Agent.Workspace, Model: h.model,
	}, call)

	h.mu.Lock()
	defer h.mu.Unlock()
	// A call that was cut off may still have had its effect, so its result stays unknown.
	if wasCutOff := ctx.Err() != nil && result.IsError; !h.over && !wasCutOff {
		h.finishToolRun(&result)
	}
	return result
}

// NativeTool implements [runner.Host].
func (h *host) NativeTool(call *plugin.ToolCall) {
	h.mu.Lock()
	if !h.over {
		h.startToolRun(call)
	}
	h.mu.Unlock()
	h.feed.Flush()
}

// startToolRun records a tool before it runs, so that neither a failure nor a crash
// in mid-call is forgotten.
func (h *host) startToolRun(call *plugin.ToolCall) {
	unknown := &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "unknown; the tool may or may not have finished"}}}
	run := plugin.Part{Call: call, Result: unknown}
	h.draft.StartToolRun(run)
	h.report.ranTools, h.draft.thoughtSinceTools = true, false
	h.queue(progress.Event{Kind: progress.ToolStarted, Text: call.Name})
	seq, err := h.conversation.NoteToolCall(h.model, run)
	if err != nil {
		// On a full disk the turn is still worth answering, and its commit reports the error.
		h.log.Error("cannot record a tool call", "error", err)
	}
	h.storedAt[call.ID] = seq
}

func (h *host) finishToolRun(result *plugin.ToolResult) {
	seq, isRunning := h.storedAt[result.CallID]
	if !isRunning {
		return
	}
	delete(h.storedAt, result.CallID)
	redacted := *result
	redacted.Parts = slices.Clone(result.Parts)
	for i, part := range redacted.Parts {
		redacted.Parts[i].Text = h.brief.Candidate.Redact(part.Text, h.report.secrets...)
	}
	call := h.draft.FinishToolRun(&redacted)
	if err := h.conversation.NoteToolResult(seq, h.model, plugin.Part{Call: call, Result: &redacted}); err != nil {
		h.log.Error("cannot record a tool's result", "error", err)
	}
}

// PermitWhile implements [runner.Host] by the exec policy.
func (h *host) PermitWhile(ctx context.Context, use plugin.ToolUse) plugin.Verdict {
	if h.brief.Policy == nil || h.ctx.Err() != nil {
		return plugin.Verdict{Why: "this tool is not available"}
	}
	decision := h.brief.Policy.Judge(use, h.env)
	switch {
	case decision.Action == policy.Allow:
		return plugin.Verdict{Allowed: true}
	case decision.Action != policy.Ask:
	case h.approve == nil:
		decision.Why = "it needs approval, and nobody is there to ask"
	case h.askPerson(ctx, use):
		return plugin.Verdict{Allowed: true}
	case ctx.Err() != nil:
		return plugin.Verdict{Why: "the question was withdrawn"}
	default:
		decision.Why = "it was not approved"
	}
	h.feed.Notify("refused " + use.Name + ": " + decision.Why)
	return plugin.Verdict{Why: "Refused by the exec policy: " + decision.Why}
}

func (h *host) askPerson(ctx context.Context, use plugin.ToolUse) (approved bool) {
	asking, withdraw := context.WithCancel(h.ctx)
	defer withdraw()
	defer context.AfterFunc(ctx, withdraw)()
	action := cmp.Or(use.Command, strings.TrimSpace(strings.Join(use.Paths, " ")+" "+use.Detail))
	question := progress.Approval{Agent: h.request.Agent.ID, SessionKey: h.request.SessionKey, Model: h.model, Tool: use.Name, Action: action}
	// A yes that comes after the attempt has ended allows nothing.
	return h.approve(asking, question) && asking.Err() == nil
}
