package anthropic

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"example.com/pinch/plugin"
)

// syntheticModel marks an assistant message that Claude Code wrote itself, such as an error.
const syntheticModel = "<synthetic>"

// A turnReader follows one turn in stream-json.
type turnReader struct {
	child plugin.Child
	host  plugin.Host
	// promptID is empty if the prompt went without one.
	promptID   string
	toolPrefix string

	// isClaude says that the CLI is Claude Code, not another that prints like it.
	isClaude bool
	// model is the one that Claude says it uses.
	model string
	// wantsStructure says that Claude has been given a schema for its answer.
	wantsStructure bool
	// switchTo is the session's, or nil.
	switchTo *atomic.Pointer[string]
	// foreign says that the lines belong to a turn that we did not ask for.
	foreign bool
	// announcesTurns says that the CLI has reported when a prompt's turn starts.
	announcesTurns bool

	// step is the id of the model's current message, and streaming says that it is still coming.
	step      string
	streaming bool
	// streamed says that the step's text has come in deltas.
	streamed  bool
	stepUsage usage
	// stepStop is the API's reason for the end of the latest whole step.
	stepStop string
	// call is the one that the model is writing, or nil. Its Args are the pieces so far.
	call *plugin.ToolCall
	// stepCalled says that the step has made a call.
	stepCalled bool
	// block is the current block's index, and wholeTexts are the step's finished
	// ones since its last tool call, which made the earlier ones final.
	block      int
	wholeTexts []wholeText

	answered   bool
	compacting bool
	// messagesUsage adds up what the whole messages have counted.
	messagesUsage plugin.Usage
	background    backgroundAgents

	reply plugin.Reply
	signs signs
}

// readOnce is the dialect, for a CLI that prints like Claude Code.
func readOnce(child plugin.Child, host plugin.Host) (plugin.Reply, error) {
	return (&turnReader{child: child, host: host, toolPrefix: "mcp__openclaw__"}).read()
}

func (t *turnReader) read() (plugin.Reply, error) {
	var e event
	var frame deltaFrame
	for {
		line, err := t.child.ReadLine()
		if errors.Is(err, io.EOF) && t.awaitsExit() && !t.background.unfinished() {
			return t.reply, nil
		} else if err != nil {
			return t.reply, err
		}
		if d := frame.match(line); d != nil {
			t.onDelta(d)
			continue
		}
		// What did decode of an event in an unexpected shape is still used.
		e = event{}
		_ = plugin.DecodeJSON(line, &e)
		if e.isDelta() && e.Parent == "" {
			frame.learn(line, &e.Event.Delta)
		}
		if e.Event.Type == "message_start" && t.switchTo != nil && t.switchTo.Load() != nil {
			return t.reply, notSwitched()
		}
		if e.Type != "result" || !t.isOurs(&e) {
			t.handle(&e)
			continue
		}
		if failure := t.failureIn(&e); failure != nil {
			return t.reply, t.unlessRefused(failure)
		}
		t.takeResult(&e)
		if !t.background.unfinished() && !t.awaitsExit() {
			return t.reply, nil
		}
	}
}

func (t *turnReader) runsOnce() bool { return t.promptID == "" }

// awaitsExit reports whether the answer ends only with the process. That is the
// surest sign that Claude has taken up every report of a background subagent.
func (t *turnReader) awaitsExit() bool { return t.runsOnce() && t.background.used() }

func (t *turnReader) handle(e *event) {
	switch {
	case e.Type == "control_request":
		t.answerControl(e)
	case e.Type == "command_lifecycle":
		t.announcesTurns = true
		if e.Command == t.promptID {
			t.foreign = e.State == "queued"
		}
	case e.isDelta() && e.Parent != "":
		t.child.CountAsDelta(e.Event.Delta.size())
	case e.isDelta():
		t.onDelta(&e.Event.Delta)
	case e.Type == "stream_event":
		t.onStream(e)
	case t.foreign:
	case e.Type == "assistant" || e.Type == "user":
		t.onMessage(e)
	case e.Type == "system":
		t.onSystem(e)
	case e.Type == "rate_limit_event":
		t.signs.noteLimit(e)
	}
}

// onDelta takes a delta of the main agent's.
func (t *turnReader) onDelta(d *delta) {
	t.child.CountAsDelta(d.size())
	switch {
	case t.foreign:
	case d.Text != "":
		t.streamed = true
		t.text(d.Text)
	case d.Thinking != "":
		t.host.Emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: d.Thinking})
	case t.call != nil:
		t.writeCall(d.JSON)
	}
}

func (t *turnReader) onStream(line *event) {
	e := &line.Event
	if t.foreign || line.Parent != "" {
		return
	}
	switch e.Type {
	case "message_start":
		t.startStep(e.Message.ID, e.Message.Usage)
		t.streaming = true
	case "message_delta":
		t.stepUsage = t.stepUsage.update(e.Usage)
		t.stepStop = e.Delta.StopReason
	case "content_block_start":
		t.block, t.call = e.Index, nil
		if e.Block.Type == "tool_use" && t.isClaude && !t.isAnswerTool(e.Block.Name) {
			t.call = &plugin.ToolCall{ID: e.Block.ID, Name: strings.TrimPrefix(e.Block.Name, t.toolPrefix)}
			t.writeCall("")
		}
	case "message_stop":
		if line.Abandoned != nil {
			t.abandonStep(line.Abandoned.From)
		} else {
			t.endStep()
		}
	}
}

func (t *turnReader) writeCall(piece string) {
	t.call.Args = append(t.call.Args, piece...)
	t.host.Emit(plugin.Event{Kind: plugin.ToolCallDelta, Call: &plugin.ToolCall{ID: t.call.ID, Name: t.call.Name}, Text: piece})
}

// wholeCall prefers the model's own arguments, which Claude prints again in its own way.
func (t *turnReader) wholeCall(b block) *plugin.ToolCall {
	call := &plugin.ToolCall{ID: b.ID, Name: strings.TrimPrefix(b.Name, t.toolPrefix), Args: b.Input}
	if t.call != nil && t.call.ID == b.ID {
		t.child.CountAsDelta(0)
		if pieces := t.call.Args; pieces.Kind() == '{' && pieces.IsValid() {
			call.Args = pieces
		}
		t.call = nil
	}
	return call
}

// abandonStep withdraws the text of a message that broke off, but for the
// blocks before from, which Claude keeps.
func (t *turnReader) abandonStep(from int) {
	t.streaming, t.streamed = false, false
	t.host.Emit(plugin.Event{Kind: plugin.Retrying})
	if from == 0 {
		return
	}
	for _, kept := range t.wholeTexts {
		if kept.block < from {
			t.text(kept.text)
		}
	}
	t.endStep()
}

type wholeText struct {
	block int
	text  string
}

func (t *turnReader) startStep(id string, counted usage) {
	if t.streaming {
		// The last message broke off, and this one takes its place.
		t.host.Emit(plugin.Event{Kind: plugin.Retrying})
	}
	t.setCompacting(false)
	t.background.requestSent()
	t.wholeTexts, t.call, t.stepCalled = nil, nil, false
	t.step, t.stepUsage, t.streamed = cmp.Or(id, "unnamed"), counted, false
	t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
}

func (t *turnReader) endStep() {
	t.streaming = false
	t.reply.ContextTokens = plugin.Usage(t.stepUsage).Total()
	ended := plugin.Event{Kind: plugin.StepEnded, Usage: plugin.Usage(t.stepUsage)}
	// Claude asks its model to go on from the cut, unless there is a call to answer.
	if t.stepStop == "max_tokens" && !t.stepCalled {
		ended.Stop = plugin.StopLength
	}
	t.host.Emit(ended)
}

func (t *turnReader) text(text string) {
	t.answered = t.answered || text != ""
	t.host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
}

func (t *turnReader) onMessage(e *event) {
	var m message
	if plugin.DecodeJSON(e.Message, &m) != nil {
		return
	}
	main := e.Type == "assistant" && e.Parent == ""
	if m.Model == syntheticModel || isSet(e.Error) {
		if main {
			t.signs.code, t.signs.text = errorWords(e.Error), m.Content.text()
		}
		return
	}
	if main && !t.isCurrentStep(m.ID) {
		// A message that was not streamed is a step in itself.
		t.startStep(m.ID, m.Usage)
		t.stepStop = m.StopReason
		defer t.endStep()
	}
	t.messagesUsage = t.messagesUsage.Plus(plugin.Usage(m.Usage))
	for _, b := range m.Content {
		switch {
		case b.Type == "text" && main && !t.streamed:
			t.text(b.Text)
		case b.Type == "text" && main:
			t.child.CountAsDelta(0) // It was counted as it came.
			t.wholeTexts = append(t.wholeTexts, wholeText{t.block, b.Text})
		case b.Type == "thinking" && main && b.Thinking != "":
			t.host.Emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &plugin.Thinking{Text: b.Thinking}})
		case b.Type == "tool_use" && !t.isAnswerTool(b.Name):
			t.wholeTexts, t.stepCalled = nil, t.stepCalled || main
			// A subagent's tools count too: they have effects, and take time.
			t.host.Emit(plugin.Event{Kind: plugin.ToolCalled, Call: t.wholeCall(b)})
		case b.Type == "tool_result":
			if e.Parent == "" {
				t.background.requestDue()
			}
			t.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: b.result()})
		}
	}
}

// isCurrentStep reports whether a whole message is a part of the current step.
func (t *turnReader) isCurrentStep(id string) bool {
	// Qwen Code gives the whole message another id than its stream had.
	return cmp.Or(id, "unnamed") == t.step || t.streamed && !t.isClaude
}

func (t *turnReader) onSystem(e *event) {
	switch e.Subtype {
	case "init":
		t.reply.SessionID, t.signs.ownLogin = e.SessionID, e.KeySource == "none"
		t.isClaude, t.model = e.Version != "", e.Model
		t.background.turnStarted()
		t.host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: e.SessionID})
	case "task_started":
		t.background.taskStarted(e)
	case "task_notification":
		t.background.taskEnded(e.TaskID)
	case "status":
		t.setCompacting(e.Status == "compacting")
		if e.Status == "requesting" {
			t.background.requestSent()
		}
	case "compact_boundary":
		t.setCompacting(false)
	case "api_retry":
		t.streaming = false
		t.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: t.unlessRefused(t.signs.retry(e))})
	}
}

func (t *turnReader) setCompacting(now bool) {
	if now == t.compacting {
		return
	}
	t.compacting = now
	if now {
		t.host.Emit(plugin.Event{Kind: plugin.CompactionStarted})
	} else {
		t.host.Emit(plugin.Event{Kind: plugin.CompactionEnded})
	}
}
