package pinch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch/internal/answer"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/policy"
	"example.com/pinch/plugin"
)

// maxToolRecordChars bounds what the transcript keeps of a result that only the
// backend which ran the tool needs in full.
const maxToolRecordChars = 4000

// An attempt is one try of one candidate. It is the [plugin.Host] of a CLI, and
// takes an API's events the same way.
type attempt struct {
	run       *run
	candidate *candidate
	patience  *patience
	// lost is why the CLI's session must not be resumed.
	lost   string
	start  time.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
	tools  toolset
	// env is the CLI's, in which the policy looks programs up.
	env      plugin.Env
	secrets  []string
	dir      string
	recorded string

	context Context
	// caveats are notices about the history. They wait for the model to begin,
	// as they are untrue of an attempt that comes to nothing.
	caveats []string
	// resumed says that a CLI's session was continued, and reused that its process was.
	resumed, reused bool
	// ourFault marks an error that another candidate would meet too.
	ourFault bool

	// These are set by an attempt that answers.
	result Result
	// messages are the answer as the transcript keeps it.
	messages      []plugin.Message
	contextTokens int
	// bind returns the CLI's binding once the transcript has grown to last.
	bind func(last int) history.Binding
	// keep hands the process on once it is known whether the turn was stored.
	keep func(stored bool)

	mu   sync.Mutex
	over bool
	// began says that the model has started to answer.
	began  bool
	answer *answer.Builder
	// toolRuns holds each tool that ran, or may have, as a call with its result.
	toolRuns []plugin.Part
	// giveUp ends a CLI's own retries when the patience has run out.
	giveUp *time.Timer
}

func (r *run) newAttempt(c *candidate, p *patience, lost string) *attempt {
	a := &attempt{run: r, candidate: c, patience: p, lost: lost, start: time.Now(), keep: func(bool) {}}
	options := answer.Options{
		Transform: c.backend.output, Silent: !r.turn.Plain,
		// Some APIs and models take no stop sequences, or only a few.
		Stop: r.turn.Params.Stop,
		Show: func(text string) { r.emit(Event{Kind: Text, Text: text, Model: c.String()}) },
	}
	if c.isCLI() {
		options.Hold = r.contract.binds()
		a.result.Ignored = ignoredByCLI(r.turn, c)
	}
	a.answer = answer.New(options)
	return a
}

func (a *attempt) perform() error {
	r, c := a.run, a.candidate
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	a.ctx, a.cancel = context.WithCancelCause(r.ctx)
	defer a.cancel(nil)
	r.emit(Event{Kind: AttemptStarted, Model: c.String(), Ignored: a.result.Ignored})
	a.tools = r.toolset(c)

	ask := a.askAPI
	if c.isCLI() {
		ask = a.askCLI
	}
	reply, err := ask()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.over = true
	a.stopGiveUp()
	if err == nil {
		if err = a.conclude(reply); err != nil {
			a.keep(false)
		}
	}
	return err
}

// ours marks an error as pinch's own.
func (a *attempt) ours(err error) error {
	a.ourFault = err != nil
	return err
}

// conclude checks the answer, and shows what was held back.
func (a *attempt) conclude(reply plugin.Reply) error {
	r, result := a.run, &a.result
	text, err := a.answer.Whole()
	if err != nil {
		return fmt.Errorf("output transform: %w", err)
	}
	result.Usage, result.Stop, result.StopText = reply.Usage, cmp.Or(reply.Stop, plugin.StopEnd), reply.StopText
	a.contextTokens = reply.ContextTokens
	switch {
	case len(result.ToolCalls) > 0:
		result.Stop = plugin.StopToolUse
	case a.answer.Stopped != "":
		result.Stop, result.StopText = plugin.StopSequence, a.answer.Stopped
	case result.Stop == plugin.StopToolUse:
		result.Stop = plugin.StopEnd
	}
	afterTools := len(a.toolRuns)+len(r.toolRuns) > 0 || len(resultsOf(r.conversation.input)) > 0
	if strings.TrimSpace(text) == "" && result.Stop == plugin.StopEnd && !afterTools {
		return &plugin.Failure{Reason: plugin.EmptyResponse, Message: "the answer was empty"}
	}
	if a.candidate.isCLI() {
		parts := a.answer.Parts()
		if r.contract.format != nil && len(result.ToolCalls) == 0 && len(parts) > 0 {
			// What a model says before it uses a tool is not its final answer.
			text = unfence(parts[len(parts)-1].Text)
			a.answer.Replace(text)
		}
		a.messages = []plugin.Message{assistantMessage(a.toolRuns, text, result.ToolCalls)}
	}
	if err := r.contract.check(text, result.ToolCalls, result.Stop); err != nil {
		return err
	}
	a.tellCaveats()
	result.Text = a.answer.Finish()
	return nil
}

func assistantMessage(toolRuns []plugin.Part, text string, calls []plugin.ToolCall) plugin.Message {
	parts := slices.Clone(toolRuns)
	if text != "" {
		parts = append(parts, plugin.Part{Text: text})
	}
	for _, call := range calls {
		parts = append(parts, plugin.Part{Call: &call})
	}
	return plugin.Message{Role: plugin.Assistant, Parts: parts}
}

func resultsOf(message plugin.Message) (results []*plugin.ToolResult) {
	for _, part := range message.Parts {
		if part.Result != nil {
			results = append(results, part.Result)
		}
	}
	return results
}

// Emit takes a backend's event.
func (a *attempt) Emit(event plugin.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over || a.ctx.Err() != nil {
		return
	}
	r, model := a.run, a.candidate.String()
	switch event.Kind {
	case plugin.TextDelta:
		a.progress()
		a.answer.Text(event.Text)
	case plugin.ThinkingDelta:
		if a.progress(); event.Text != "" && !a.answer.Hold {
			r.emit(Event{Kind: Thinking, Text: event.Text, Model: model})
		}
	case plugin.ThinkingEnd:
		a.endThinking(event.Thinking)
	case plugin.StepStarted:
		a.progress()
		a.answer.Mark()
	case plugin.StepEnded:
		a.answer.Mark()
		a.patience.renew()
	case plugin.ToolCalled:
		a.progress()
		a.toolCalled(event.Call)
	case plugin.ToolFinished:
		a.toolFinished(event.Result)
	case plugin.Retrying:
		a.retrying(event.Failure)
	case plugin.CompactionStarted:
		r.notify(model + " is compacting its session")
	case plugin.Ignored:
		if !slices.Equal(a.result.Ignored, event.Settings) {
			a.result.Ignored = event.Settings
			r.emit(Event{Kind: SettingsIgnored, Model: model, Ignored: event.Settings})
		}
	case plugin.SessionOpened:
		a.recordCLISession(event.Text)
	case plugin.Noticed:
		r.notify(a.candidate.redact(event.Text, a.secrets...))
	}
}

func (a *attempt) progress() {
	a.began = true
	a.stopGiveUp()
	a.tellCaveats()
}

func (a *attempt) caveat(format string, args ...any) {
	a.caveats = append(a.caveats, fmt.Sprintf(format, args...))
}

func (a *attempt) tellCaveats() {
	a.run.notify(a.caveats...)
	a.caveats = nil
}

func (a *attempt) stopGiveUp() {
	if a.giveUp != nil {
		a.giveUp.Stop()
		a.giveUp = nil
	}
}

func (a *attempt) endThinking(block *plugin.Thinking) {
	if block == nil || a.answer.Hold {
		return
	}
	if !a.candidate.isCLI() {
		a.answer.Add(plugin.Part{Thinking: block})
	}
	a.result.Reasoning = append(a.result.Reasoning, *block)
	a.run.emit(Event{Kind: ThinkingEnd, Reasoning: block, Model: a.candidate.String()})
}

func (a *attempt) toolCalled(call *plugin.ToolCall) {
	if !a.candidate.isCLI() {
		// A model that had stopped at the sequence would not have made the call.
		if a.answer.Break(); a.answer.Stopped == "" {
			a.answer.Add(plugin.Part{Call: call})
		}
		return
	}
	a.answer.Mark()
	// The bridge records its own tools, as it alone knows that they ran.
	if !a.tools.offers(call.Name) {
		a.startToolRun(call)
	}
}

// startToolRun records a tool before it runs, so that a failure in mid-call is not forgotten.
func (a *attempt) startToolRun(call *plugin.ToolCall) {
	unknown := &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: "unknown; the tool may or may not have finished"}}}
	a.toolRuns = append(a.toolRuns, plugin.Part{Call: call, Result: unknown})
	a.run.emit(Event{Kind: ToolStarted, Text: call.Name, Model: a.candidate.String()})
}

func (a *attempt) toolFinished(result *plugin.ToolResult) {
	for i, part := range slices.Backward(a.toolRuns) {
		if part.Call.ID == result.CallID {
			text, _ := history.Flatten(result.Parts, 0)
			text = a.candidate.redact(text, a.secrets...)
			a.toolRuns[i].Result = &plugin.ToolResult{
				CallID: result.CallID, IsError: result.IsError, Parts: []plugin.Part{{Text: history.Cut(text, maxToolRecordChars)}},
			}
			return
		}
	}
}

// retrying ends the attempt, or lets the CLI try again. A nil failure is a
// retry that is no sign of trouble.
func (a *attempt) retrying(failure *plugin.Failure) {
	if a.answer.Drop() {
		if !a.run.withdraw() {
			a.cancel(cmp.Or(failure, &plugin.Failure{Reason: plugin.Network, Message: "the answer broke off"}))
			return
		}
		a.result.Reasoning = nil
		a.answer.Again()
	}
	if failure == nil {
		return
	}
	until, ok := a.patience.allows(failure, failure.RetryAfter, len(a.toolRuns) > 0)
	if !ok {
		a.cancel(failure)
		return
	}
	a.run.notify(fmt.Sprintf("%s is retrying (%s): %s", a.candidate, failure.Reason, explain(a.candidate, failure, a.secrets...).Message))
	a.stopGiveUp()
	a.giveUp = time.AfterFunc(time.Until(until), func() { a.cancel(failure) })
}

// Permit applies the exec policy.
func (a *attempt) Permit(use plugin.ToolUse) plugin.Verdict {
	r := a.run
	if r.policy == nil || a.ctx.Err() != nil {
		return plugin.Verdict{Why: "this tool is not available"}
	}
	decision := r.policyFor(a.candidate).Judge(use, a.env)
	if decision.Action == policy.Ask {
		action := cmp.Or(use.Command, strings.TrimSpace(strings.Join(use.Paths, " ")+" "+use.Detail))
		approval := Approval{Agent: r.agent.ID, SessionKey: r.turn.SessionKey, Model: a.candidate.String(), Tool: use.Name, Action: action}
		switch {
		case r.turn.Approve == nil:
			decision.Why = "it needs approval, and nobody is there to ask"
		case r.turn.Approve(a.ctx, approval) && a.ctx.Err() == nil:
			decision.Action = policy.Allow
		default:
			decision.Why = "it was not approved"
		}
	}
	if decision.Action == policy.Allow {
		return plugin.Verdict{Allowed: true}
	}
	r.notify("refused " + use.Name + ": " + decision.Why)
	return plugin.Verdict{Why: "Refused by the exec policy: " + decision.Why}
}

// input returns the turn's prompt, with what failed attempts have already done.
func (a *attempt) input() plugin.Message {
	input := a.run.conversation.input
	if runs := a.run.toolRuns; len(runs) > 0 {
		text, _ := history.Flatten(runs, 0)
		input.Parts = append(slices.Clip(input.Parts), plugin.Part{
			Text: "(An earlier attempt at this turn failed after these tools had run. Do not run them again; go on from their results.)\n\n" + text,
		})
	}
	return input
}

// firstByte is how long a silent upstream is waited for. Zero leaves it to the
// other deadlines.
func (a *attempt) firstByte(local bool) time.Duration {
	switch level := a.run.thinking(a.candidate); {
	case a.candidate.backend.settings.Timeout > 0:
		return a.candidate.backend.settings.Timeout
	case !a.patience.othersListed:
		return 0
	case local || level == plugin.ThinkHigh || level == plugin.ThinkXHigh || level == plugin.ThinkMax:
		return 300 * time.Second
	}
	return 60 * time.Second
}

// reportContext records how history travelled, and warns of what did not.
func (a *attempt) reportContext(how string, excerpt history.Excerpt) {
	a.context.How, a.context.Summary, a.context.Truncated = how, excerpt.Summary != "", excerpt.Truncated
	if excerpt.Truncated {
		a.caveat("the conversation does not fit %s, so its oldest part was left out", a.candidate)
	}
}
