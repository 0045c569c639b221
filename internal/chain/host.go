package chain

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"example.com/pinch/internal/answer"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/session"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A host is the [runner.Host] of one attempt. It builds the answer from the
// backend's events, and passes them on to the caller.
type host struct {
	hostServices
	brief runner.Brief
	// model is the candidate's ref.
	model  string
	ctx    context.Context
	cancel context.CancelCauseFunc
	// sessionIsUnstored says that the attempt goes on in a CLI's session that no later turn will resume.
	sessionIsUnstored bool

	// mu guards the rest, the draft and the conversation. Events are queued under it, and flushed after it.
	mu     sync.Mutex
	over   bool
	report attemptReport
	calls  callStream
	// storedAt holds the place in the transcript of each tool that is running, by its call's id.
	storedAt map[string]int
	ignored  []string
	// stepWasCut says that the last step ran out of tokens, so that the next continues its text.
	stepWasCut bool
	// caveats wait for the model to begin, as they are untrue of an attempt that comes to nothing.
	caveats []string
	// env and dir are the CLI's, and cliSessionID is its session once that is on record.
	env          plugin.Env
	dir          string
	cliSessionID string
	// giveUp ends a CLI's own retries when the budget has run out.
	giveUp *time.Timer
}

// hostServices are the parts of a job that its attempts use.
type hostServices struct {
	request      *request.Request
	conversation session.Conversation
	draft        *draft
	budget       *retryBudget
	probe        *probe
	feed         *progress.Feed
	approve      func(context.Context, progress.Approval) bool
	log          *slog.Logger
}

func newHost(ctx context.Context, cancel context.CancelCauseFunc, brief runner.Brief, ignored []string, services hostServices) *host {
	h := &host{hostServices: services, brief: brief, model: brief.Candidate.String(), ctx: ctx, cancel: cancel, ignored: ignored, storedAt: map[string]int{}}
	h.draft.Begin(answer.Options{
		Transform: brief.Candidate.Backend.Output, Silent: !brief.Plain,
		// Some APIs and models take no stop sequences, or only a few.
		Stop: h.request.Params.Stop,
		Hold: h.holdsText(),
		Show: func(text string) { h.queue(progress.Event{Kind: progress.Text, Text: text}) },
	})
	return h
}

// holdsText reports whether text must wait until the answer is known to meet the caller's contract.
// JSON streams from an API, which nearly always enforces it, unless words may come before a tool.
func (h *host) holdsText() bool {
	contract := h.request.Contract
	streamsJSON := !contract.Choice.Required && h.brief.Candidate.Backend.Can.TakeParams && !h.brief.Tools.HasOurs() && h.feed.HasListener()
	return contract.Binds() && !streamsJSON
}

func (h *host) queue(event progress.Event) {
	event.Model = h.model
	h.feed.Queue(event)
}

// update changes the attempt's state unless it has ended, and reports whether it did.
func (h *host) update(change func()) (running bool) {
	defer h.feed.Flush()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.over || h.ctx.Err() != nil {
		return false
	}
	change()
	return true
}

// end makes the host deaf to whatever the backend still says.
func (h *host) end() attemptReport {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.over = true
	h.stopGiveUp()
	h.calls.stopTimers()
	h.report.streamedCall = h.calls.streaming
	return h.report
}

// Sending implements [runner.Host].
func (h *host) Sending(dispatch runner.Dispatch) error {
	c, plan := h.brief.Candidate, dispatch.Plan
	h.mu.Lock()
	h.report.context, h.report.resumed, h.report.crashMayMeanLostSession = plan.Context, plan.Resumes(), dispatch.CrashMayMeanLostSession
	h.report.secrets, h.caveats = slices.Clone(dispatch.Secrets), caveats(h.request, c, plan)
	h.report.seededFromStore = plan.Context.How == "reseeded" && h.request.SessionKey != ""
	h.env, h.dir = dispatch.Env, dispatch.Dir
	h.mu.Unlock()

	if reason := plan.Context.Reason; reason != "" {
		h.log.Info("CLI session not resumed", "backend", c.Provider, "session", h.conversation.OwnerID(), "reason", reason)
	}
	if plan.WhileSending == nil || h.sessionIsUnstored {
		return nil
	}
	binding := *plan.WhileSending
	if binding.Sent != (history.Sent{}) {
		binding.Sent.AtMs = time.Now().UnixMilli()
	}
	return h.conversation.NoteBinding(c.Provider, binding)
}

// Connected implements [runner.Host].
func (h *host) Connected(process runner.Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.report.reusedProcess = process.Reused
	h.report.secrets = append(h.report.secrets, process.Token)
	h.draft.Hold = h.draft.Hold || process.MayPrintErrors && h.request.NoReset
}

// Emit implements [runner.Host].
func (h *host) Emit(event plugin.Event) {
	switch event.Kind {
	case plugin.SessionOpened:
		h.recordCLISession(event.Text)
	case plugin.Retrying:
		h.retrying(event.Failure)
	default:
		h.update(func() { h.take(&event) })
	}
}

// take needs h.mu.
func (h *host) take(event *plugin.Event) {
	switch event.Kind {
	case plugin.TextDelta:
		h.modelIsAnswering()
		h.draft.Text(event.Text)
	case plugin.ThinkingDelta:
		h.modelIsAnswering()
		if !h.draft.Hold && !h.draft.Unjoined() {
			h.draft.showThought(h.model, event.Text)
		}
	case plugin.ThinkingEnd:
		h.endReasoning(event.Thinking)
	case plugin.ToolCallDelta:
		h.modelIsAnswering()
		h.stopHoldingFor(event.Call)
		h.draft.Break()
		h.takeCallDelta(event.Call, event.Text)
	case plugin.ToolCalled:
		h.modelIsAnswering()
		h.draft.Mark()
		h.takeWholeCall(event.Call)
	case plugin.StepStarted:
		h.modelIsAnswering()
		h.markStep()
	case plugin.StepEnded:
		h.stepWasCut = event.Stop == plugin.StopLength
		h.markStep()
		h.budget.renew()
	case plugin.ToolFinished:
		h.calls.forget(event.Result.CallID)
		h.finishToolRun(event.Result)
	case plugin.CompactionStarted:
		h.feed.QueueNotices(h.model + " is compacting its session")
	case plugin.Ignored:
		if !slices.Equal(h.ignored, event.Settings) {
			h.ignored = event.Settings
			h.queue(progress.Event{Kind: progress.SettingsIgnored, Ignored: event.Settings})
		}
	case plugin.Noticed:
		h.feed.QueueNotices(h.brief.Candidate.Redact(event.Text, h.report.secrets...))
	}
}

func (h *host) markStep() {
	if h.stepWasCut {
		h.draft.MarkCut()
	} else {
		h.draft.Mark()
	}
}

func (h *host) modelIsAnswering() {
	if !h.report.began {
		h.probe.succeed()
	}
	h.report.began = true
	h.stopGiveUp()
	h.tellCaveats()
}

func (h *host) tellCaveats() {
	h.feed.QueueNotices(h.caveats...)
	h.caveats = nil
}

func (h *host) stopGiveUp() {
	if h.giveUp != nil {
		h.giveUp.Stop()
		h.giveUp = nil
	}
}

func (h *host) endReasoning(block *plugin.Thinking) {
	switch {
	case block == nil || h.draft.Unjoined():
		// Reasoning has no place in the middle of a sentence.
	case h.draft.Hold:
		h.draft.reasoning = append(h.draft.reasoning, *block)
	default:
		h.draft.showReasoningEnd(h.model, *block)
	}
}

// Keep implements [runner.Host].
func (h *host) Keep(part plugin.Part) {
	h.update(func() {
		// A model that had stopped at a stop sequence would not have made the call.
		if part.Call == nil || h.draft.Stopped == "" {
			h.draft.Add(part)
		}
	})
}

// TakeStep implements [runner.Host].
func (h *host) TakeStep() []plugin.Part {
	defer h.feed.Flush()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.draft.TakeParts()
}

// recordCLISession notes a session that pinch has opened in the CLI, and where. It does so
// even for an attempt that is being cancelled, whose prompt the CLI may hold.
func (h *host) recordCLISession(id string) {
	c := h.brief.Candidate
	h.mu.Lock()
	known, dir := h.over || id == h.cliSessionID, h.dir
	h.cliSessionID = id
	h.mu.Unlock()
	if known || !c.Backend.Can.RemoveSessions {
		return
	}
	started := store.CLISession{Backend: c.Provider, ID: id, SessionID: h.conversation.OwnerID(), Profile: c.Profile, Dir: dir, Place: c.SessionPlace()}
	if err := h.conversation.NoteCLISession(started); err != nil {
		h.log.Error("cannot record a CLI's session", "error", err)
	}
}

// retrying lets a CLI try again, or ends the attempt. A nil failure is a retry
// that is no sign of trouble.
func (h *host) retrying(failure *plugin.Failure) {
	var toolsRan bool
	running := h.update(func() {
		toolsRan = h.report.ranTools
		if !h.dropUnfinishedStep() {
			h.cancel(cmp.Or(failure, &plugin.Failure{Reason: plugin.Network, Message: "the answer broke off"}))
		}
	})
	if !running || failure == nil || h.ctx.Err() != nil {
		return
	}
	until, allowed := h.budget.allows(failure, failure.RetryAfter, toolsRan)
	if !allowed {
		h.cancel(failure)
		return
	}
	h.update(func() {
		why := h.brief.Candidate.Explain(failure, h.report.secrets...).Message
		h.feed.QueueNotices(fmt.Sprintf("%s is retrying (%s): %s", h.model, failure.Reason, why))
		h.stopGiveUp()
		h.giveUp = time.AfterFunc(time.Until(until), func() { h.cancel(failure) })
	})
}

// dropUnfinishedStep forgets a response that broke off. It returns false if the
// caller has some of it and cannot take that back.
func (h *host) dropUnfinishedStep() bool {
	if h.calls.streaming {
		return false
	}
	h.calls.calls = nil
	return h.draft.Drop(h.draft.withdraw)
}
