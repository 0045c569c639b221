package anthropic

import (
	"cmp"
	"slices"
	"strings"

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

	// foreign says that the lines belong to a turn that we did not ask for.
	foreign   bool
	lifecycle bool
	// step is the id of the model's current message, and streaming says that it is still coming.
	step       string
	streaming  bool
	streamed   bool
	stepUsage  usage
	answered   bool
	compacting bool
	// messagesUsage adds up what the whole messages have counted.
	messagesUsage plugin.Usage

	// block is the current block's index, and wholeTexts are the step's finished
	// ones since its last tool call, which made the earlier ones final.
	block      int
	wholeTexts []wholeText

	reply plugin.Reply
	signs signs
}

// readOnce is the dialect, for a CLI that prints like Claude Code.
func readOnce(child plugin.Child, host plugin.Host) (plugin.Reply, error) {
	return (&turnReader{child: child, host: host, toolPrefix: "mcp__openclaw__"}).read()
}

func (t *turnReader) read() (plugin.Reply, error) {
	var e event
	for {
		line, err := t.child.ReadLine()
		if err != nil {
			return t.reply, err
		}
		// What did decode of an event in an unexpected shape is still used.
		e = event{}
		_ = plugin.DecodeJSON(line, &e)
		if e.Type == "result" && t.isOurs(&e) {
			return t.finish(&e)
		}
		t.handle(&e)
	}
}

func (t *turnReader) isOurs(result *event) bool {
	switch {
	case t.promptID == "" || result.StartupFailure != "":
		return true
	case len(result.Prompts) > 0:
		return slices.Contains(result.Prompts, t.promptID)
	case t.foreign || len(result.Origin) > 0 && result.Origin.Kind() != 'n':
		return false
	}
	// A resumed session may first close a turn that was cut off.
	return result.IsError || t.step != "" || result.Result != ""
}

func (t *turnReader) handle(e *event) {
	switch {
	case e.Type == "control_request":
		t.answerControl(e)
	case e.Type == "command_lifecycle":
		if t.lifecycle = true; e.Command == t.promptID {
			t.foreign = e.State == "queued"
		}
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

func (t *turnReader) onStream(line *event) {
	e := &line.Event
	if e.Type == "content_block_delta" {
		t.child.CountAsDelta(len(e.Delta.Text) + len(e.Delta.Thinking) + len(e.Delta.JSON) + len(e.Delta.Signature))
	}
	if t.foreign || line.Parent != "" {
		return
	}
	switch e.Type {
	case "message_start":
		t.startStep(e.Message.ID, e.Message.Usage)
		t.streaming = true
	case "content_block_delta":
		if e.Delta.Text != "" {
			t.streamed = true
			t.text(e.Delta.Text)
		} else if e.Delta.Thinking != "" {
			t.host.Emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: e.Delta.Thinking})
		}
	case "message_delta":
		t.stepUsage = t.stepUsage.update(e.Usage)
	case "content_block_start":
		t.block = e.Index
	case "message_stop":
		if line.Abandoned != nil {
			t.abandonStep(line.Abandoned.From)
		} else {
			t.endStep()
		}
	}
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
	t.wholeTexts = nil
	t.step, t.stepUsage, t.streamed = cmp.Or(id, "unnamed"), counted, false
	t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
}

func (t *turnReader) endStep() {
	t.streaming = false
	t.reply.ContextTokens = plugin.Usage(t.stepUsage).Total()
	t.host.Emit(plugin.Event{Kind: plugin.StepEnded, Usage: plugin.Usage(t.stepUsage)})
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
	if m.Model == syntheticModel || len(e.Error) > 0 && e.Error.Kind() != 'n' {
		if main {
			t.signs.code, t.signs.text = errorWords(e.Error), m.Content.text()
		}
		return
	}
	// A message that was not streamed is a step in itself. Some CLIs give the
	// whole message another id than its stream had.
	if whole := main && cmp.Or(m.ID, "unnamed") != t.step && (t.promptID != "" || !t.streamed); whole {
		t.startStep(m.ID, m.Usage)
		defer t.endStep()
	}
	t.messagesUsage = t.messagesUsage.Plus(plugin.Usage(m.Usage))
	for _, b := range m.Content {
		switch {
		case b.Type == "text" && main && !t.streamed:
			t.text(b.Text)
		case b.Type == "text" && main:
			t.wholeTexts = append(t.wholeTexts, wholeText{t.block, b.Text})
		case b.Type == "thinking" && main && b.Thinking != "":
			t.host.Emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &plugin.Thinking{Text: b.Thinking}})
		case b.Type == "tool_use":
			t.wholeTexts = nil
			// A subagent's tools count too: they have effects, and take time.
			call := &plugin.ToolCall{ID: b.ID, Name: strings.TrimPrefix(b.Name, t.toolPrefix), Args: b.Input}
			t.host.Emit(plugin.Event{Kind: plugin.ToolCalled, Call: call})
		case b.Type == "tool_result":
			t.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: b.result()})
		}
	}
}

func (t *turnReader) onSystem(e *event) {
	switch e.Subtype {
	case "init":
		t.reply.SessionID, t.signs.ownLogin = e.SessionID, e.KeySource == "none"
	case "status":
		t.setCompacting(e.Status == "compacting")
	case "compact_boundary":
		t.setCompacting(false)
	case "api_retry":
		t.streaming = false
		t.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: t.signs.retry(e)})
	}
}

func (t *turnReader) setCompacting(now bool) {
	if now == t.compacting {
		return
	}
	if t.compacting = now; now {
		t.host.Emit(plugin.Event{Kind: plugin.CompactionStarted})
	} else {
		t.host.Emit(plugin.Event{Kind: plugin.CompactionEnded})
	}
}

func (t *turnReader) finish(result *event) (plugin.Reply, error) {
	if result.IsError || strings.HasPrefix(result.Subtype, "error") || t.signs.code != "" && result.Result == t.signs.text {
		return t.reply, t.signs.failure(result)
	}
	if !t.answered && result.Result != t.signs.text {
		t.text(result.Result)
	}
	t.reply.SessionID = cmp.Or(result.SessionID, t.reply.SessionID)
	t.reply.Usage = plugin.Usage(result.Usage)
	// Qwen Code, whose results state no cost, counts the whole session in them.
	if t.promptID == "" && result.Cost == nil {
		t.reply.Usage = cmp.Or(t.messagesUsage, t.reply.Usage)
	}
	switch result.StopReason {
	case "max_tokens":
		t.reply.Stop = plugin.StopLength
	case "refusal":
		t.reply.Stop = plugin.StopRefusal
	}
	return t.reply, nil
}
