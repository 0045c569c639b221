package chain

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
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
	budget *retryBudget
	ctx    context.Context
	cancel context.CancelCauseFunc

	// mu guards the rest. Events are queued under it, and flushed after it.
	mu     sync.Mutex
	over   bool
	report attemptReport
	answer *answer.Builder
	// reasoning holds the finished reasoning blocks.
	reasoning []plugin.Thinking
	ignored   []string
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
	feed         *progress.Feed
	approve      func(context.Context, progress.Approval) bool
	log          *slog.Logger
}

func newHost(ctx context.Context, cancel context.CancelCauseFunc, brief runner.Brief, budget *retryBudget, ignored []string, services hostServices) *host {
	h := &host{hostServices: services, brief: brief, model: brief.Candidate.String(), budget: budget, ctx: ctx, cancel: cancel, ignored: ignored}
	contract := h.request.Contract
	h.answer = answer.New(answer.Options{
		Transform: brief.Candidate.Backend.Output, Silent: !brief.Plain,
		// Some APIs and models take no stop sequences, or only a few.
		Stop: h.request.Params.Stop,
		// Text is shown as it comes only if it is sure to be part of a valid answer.
		// It is not where nothing enforces the contract, or where words may come
		// before a tool and the JSON after it.
		Hold: contract.Binds() && !brief.Candidate.Backend.Can.TakeParams || contract.WantsJSON() && brief.Tools.HasOurs(),
		Show: func(text string) { h.queue(progress.Event{Kind: progress.Text, Text: text}) },
	})
	return h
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
	return h.report
}

// Sending implements [runner.Host].
func (h *host) Sending(dispatch runner.Dispatch) error {
	c, plan := h.brief.Candidate, dispatch.Plan
	h.mu.Lock()
	h.report.context, h.report.resumed, h.report.vagueAboutSessions = plan.Context, plan.Resumes(), dispatch.VagueAboutSessions
	h.report.secrets, h.caveats = slices.Clone(dispatch.Secrets), caveats(c, plan)
	h.env, h.dir, h.cliSessionID = dispatch.Env, dispatch.Dir, plan.ResumeID
	h.mu.Unlock()

	if reason := plan.Context.Reason; reason != "" {
		h.log.Info("CLI session not resumed", "backend", c.Provider, "session", h.conversation.OwnerID(), "reason", reason)
	}
	if plan.WhileSending == nil {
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
	h.answer.Hold = h.answer.Hold || process.MayPrintErrors && h.request.NoReset
}

// Emit implements [plugin.Host].
func (h *host) Emit(event plugin.Event) {
	switch event.Kind {
	case plugin.SessionOpened:
		h.recordCLISession(event.Text)
	case plugin.Retrying:
		h.retrying(event.Failure)
	default:
		h.update(func() { h.take(event) })
	}
}

// take needs h.mu.
func (h *host) take(event plugin.Event) {
	switch event.Kind {
	case plugin.TextDelta:
		h.modelIsAnswering()
		h.answer.Text(event.Text)
	case plugin.ThinkingDelta:
		h.modelIsAnswering()
		if event.Text != "" && !h.answer.Hold {
			h.queue(progress.Event{Kind: progress.Thinking, Text: event.Text})
		}
	case plugin.ThinkingEnd:
		h.endReasoning(event.Thinking)
	case plugin.StepStarted, plugin.ToolCalled:
		h.modelIsAnswering()
		h.answer.Mark()
	case plugin.StepEnded:
		h.answer.Mark()
		h.budget.renew()
	case plugin.ToolFinished:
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

func (h *host) modelIsAnswering() {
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
	if block == nil {
		return
	}
	h.reasoning = append(h.reasoning, *block)
	if !h.answer.Hold {
		h.queue(progress.Event{Kind: progress.ThinkingEnd, Reasoning: block})
	}
}

// Keep implements [runner.Host].
func (h *host) Keep(part plugin.Part) {
	h.update(func() {
		// A model that had stopped at a stop sequence would not have made the call.
		if part.Call == nil || h.answer.Stopped == "" {
			h.answer.Add(part)
		}
	})
}

// TakeStep implements [runner.Host].
func (h *host) TakeStep() []plugin.Part {
	defer h.feed.Flush()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answer.TakeParts()
}

// recordCLISession notes a session that pinch has started in the CLI. It does so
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
	started := store.CLISession{Backend: c.Provider, ID: id, SessionID: h.conversation.OwnerID(), Profile: c.Profile, Dir: dir}
	if err := h.conversation.NoteCLISession(started); err != nil {
		h.log.Error("cannot record a CLI's session", "error", err)
	}
}

// retrying lets a CLI try again, or ends the attempt. A nil failure is a retry
// that is no sign of trouble.
func (h *host) retrying(failure *plugin.Failure) {
	var toolsRan bool
	running := h.update(func() {
		toolsRan = len(h.report.toolRuns) > 0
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

// dropUnfinishedStep forgets the text of a response that broke off. It returns
// false if the caller has some of it and cannot take that back.
func (h *host) dropUnfinishedStep() bool {
	wasShown := h.answer.Drop()
	if !wasShown {
		return true
	}
	if !h.feed.Withdraw() {
		return false
	}
	h.reasoning = nil
	h.answer.Again()
	return true
}

// conclude checks the answer of an attempt that has ended, and shows what was held
// back. After tools, an answer may be empty.
func (h *host) conclude(outcome runner.Outcome, afterTools bool) (Result, error) {
	defer h.feed.Flush()
	reply, contract := outcome.Reply, h.request.Contract
	if h.answer.Hold && contract.WantsJSON() && len(outcome.ToolCalls) == 0 {
		h.answer.KeepFinalJSON()
	}
	text, err := h.answer.Whole()
	if err != nil {
		return Result{}, fmt.Errorf("output transform: %w", err)
	}
	result := Result{Winner: h.brief.Candidate, Reasoning: h.reasoning, Ignored: h.ignored}
	result.Stop, result.StopText = stopOf(outcome, h.answer.Stopped)
	if strings.TrimSpace(text) == "" && result.Stop == plugin.StopEnd && !afterTools {
		return Result{}, &plugin.Failure{Reason: plugin.EmptyResponse, Message: "the answer was empty"}
	}
	if err := contract.Check(text, outcome.ToolCalls, result.Stop); err != nil {
		return Result{}, err
	}

	h.tellCaveats()
	if h.answer.Hold {
		for _, block := range h.reasoning {
			h.showReasoning(block)
		}
	}
	result.Answer = &session.Answer{
		Text: h.answer.Finish(), ToolCalls: outcome.ToolCalls, Messages: outcome.Messages, Usage: reply.Usage,
		Backend: result.Winner.Provider, Binding: outcome.Binding,
	}
	if outcome.Messages == nil {
		result.Answer.Messages = []plugin.Message{history.AssistantMessage(h.report.toolRuns, text, outcome.ToolCalls)}
	}
	if !result.Winner.Backend.Can.Compact {
		// The count of a CLI that compacts is of its own session, not of our record.
		result.Answer.ContextTokens = reply.ContextTokens
	}
	return result, nil
}

func (h *host) showReasoning(block plugin.Thinking) {
	if block.Text != "" {
		h.queue(progress.Event{Kind: progress.Thinking, Text: block.Text})
	}
	h.queue(progress.Event{Kind: progress.ThinkingEnd, Reasoning: &block})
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
