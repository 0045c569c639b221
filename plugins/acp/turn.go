package acp

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"sync"

	"example.com/pinch/plugin"
)

// An update is a session/update of any kind. The SDK's types would refuse a
// whole update for one field that they do not know.
type update struct {
	Kind string `json:"sessionUpdate"`
	Used int    `json:"used"`
	toolUpdate
}

// A promptResponse is the result of session/prompt.
type promptResponse struct {
	StopReason string `json:"stopReason"`
	Usage      usage  `json:"usage"`
}

type usage struct {
	Input      int `json:"inputTokens"`
	Output     int `json:"outputTokens"`
	Thought    int `json:"thoughtTokens"`
	CacheRead  int `json:"cachedReadTokens"`
	CacheWrite int `json:"cachedWriteTokens"`
	Total      int `json:"totalTokens"`
}

// count tells by the total whether the agent's input includes cached tokens.
func (u usage) count() plugin.Usage {
	counted := plugin.Usage{Input: u.Input, Output: u.Output + u.Thought, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite}
	if cached := u.CacheRead + u.CacheWrite; u.Total > 0 && u.Total <= u.Input+counted.Output && u.Input >= cached {
		counted.Input -= cached
	}
	return counted
}

// A turn translates an agent's updates into events while it answers a prompt.
type turn struct {
	host      plugin.Host
	agent     agent
	sessionID string

	// mu guards the rest, which the reader and permission requests share.
	mu      sync.Mutex
	tools   map[string]*toolCall
	thought strings.Builder
	inStep  bool
	// gaveOutput says that some text or tool call has come.
	gaveOutput bool
	// counted says that a usage_update has come since the last text or tool result.
	counted bool
	// retryCause is why the agent began its response again, until the new one has content.
	retryCause *plugin.Failure
	// retryStop takes its place for a response that was empty, but no fault.
	retryStop     plugin.StopReason
	contextTokens int
}

// update handles a notification's params, and reports the size of a delta.
func (t *turn) update(params jsontext.Value) (payload int, isDelta bool) {
	var note struct {
		Session string `json:"sessionId"`
		Update  update `json:"update"`
	}
	// Another id is a subagent's session.
	if plugin.DecodeJSON(params, &note) != nil || note.Session != t.sessionID {
		return 0, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch u := note.Update; u.Kind {
	case "agent_message_chunk", "agent_thought_chunk":
		var block struct {
			Text string `json:"text"`
		}
		if plugin.DecodeJSON(u.Content, &block) != nil || block.Text == "" {
			return 0, false
		}
		t.chunk(block.Text, u.Kind == "agent_thought_chunk")
		return len(block.Text), true
	case "tool_call", "tool_call_update":
		t.track(u.toolUpdate)
	case "usage_update":
		t.contextTokens, t.counted = u.Used, true
	}
	return 0, false
}

func (t *turn) chunk(text string, isThought bool) {
	if ownWords := t.agent.quirks.OwnWords; ownWords != nil {
		if event, own := ownWords(text, isThought); own {
			t.emitForAgent(event)
			return
		}
	}
	if isThought {
		t.startStep()
		t.thought.WriteString(text)
		t.host.Emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: text})
		return
	}
	t.endThought()
	t.startStep()
	t.gaveOutput, t.counted, t.retryCause, t.retryStop = true, false, nil, ""
	t.host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
}

// emitForAgent passes on what the agent's own words stand for.
func (t *turn) emitForAgent(event plugin.Event) {
	if event.Kind == plugin.Retrying {
		t.thought.Reset()
		t.retryCause, t.retryStop, t.inStep = event.Failure, event.Stop, false
	}
	if event.Kind != 0 {
		t.host.Emit(event)
	}
}

func (t *turn) endThought() {
	if t.thought.Len() > 0 {
		t.host.Emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &plugin.Thinking{Text: t.thought.String()}})
		t.thought.Reset()
	}
}

func (t *turn) startStep() {
	if !t.inStep {
		t.inStep = true
		t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
	}
}

func (t *turn) endStep() {
	t.endThought()
	if t.inStep {
		t.inStep = false
		t.host.Emit(plugin.Event{Kind: plugin.StepEnded})
	}
}

// track merges an update into its call, and reports the call's start and end.
func (t *turn) track(u toolUpdate) *toolCall {
	call := t.tools[u.ID]
	if call == nil {
		call = &toolCall{}
		t.tools[u.ID] = call
	}
	call.merge(u)
	done := u.Status == "completed" || u.Status == "failed"
	// Some agents announce a call before the model has written its arguments.
	if !call.reported && (done || call.Status == "in_progress" || len(call.Input) > len("{}")) {
		t.report(call)
	}
	if !call.reported {
		t.noteWriting(call)
	}
	if done {
		delete(t.tools, u.ID)
		t.counted = false
		t.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: &plugin.ToolResult{
			CallID: u.ID, Parts: []plugin.Part{{Text: call.text()}}, IsError: u.Status == "failed",
		}})
	}
	return call
}

// noteWriting reports a call that has no arguments yet, once its tool is known. The
// protocol has no pieces of arguments.
func (t *turn) noteWriting(call *toolCall) {
	if use, bridged := t.agent.describe(call); bridged || call.Name != "" {
		t.host.Emit(plugin.Event{Kind: plugin.ToolCallDelta, Call: &plugin.ToolCall{ID: call.ID, Name: use.Name}})
	}
}

func (t *turn) report(call *toolCall) {
	call.reported = true
	t.gaveOutput, t.retryCause, t.retryStop = true, nil, ""
	use, _ := t.agent.describe(call)
	args := call.Input
	if args.Kind() != '{' {
		args, _ = plugin.EncodeJSON(struct {
			Command string   `json:"command,omitzero"`
			Paths   []string `json:"paths,omitzero"`
			Detail  string   `json:"detail,omitzero"`
		}{use.Command, use.Paths, use.Detail})
	}
	t.endThought()
	t.startStep()
	t.host.Emit(plugin.Event{Kind: plugin.ToolCalled, Call: &plugin.ToolCall{ID: call.ID, Name: use.Name, Args: args}})
	t.endStep()
}

// permit asks the host about a call. It may wait for a person, so it does not
// hold the lock.
func (t *turn) permit(u toolUpdate) bool {
	use, bridged := t.trackRequest(u)
	return bridged || t.host.Permit(use).Allowed
}

// trackRequest reports and describes the call that a permission request is about.
func (t *turn) trackRequest(u toolUpdate) (use plugin.ToolUse, bridged bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := t.track(u)
	if !call.reported {
		t.report(call)
	}
	return t.agent.describe(call)
}

func (t *turn) finish(end promptResponse) (plugin.Reply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reply := plugin.Reply{SessionID: t.sessionID, Usage: end.Usage.count(), ContextTokens: t.contextTokens}
	if failure := t.whyUnanswered(end.StopReason); failure != nil {
		return reply, failure
	}
	t.endStep()
	switch end.StopReason {
	case "end_turn":
		reply.Stop = t.retryStop
	case "refusal":
		reply.Stop = plugin.StopRefusal
	case "max_tokens":
		reply.Stop = plugin.StopLength
	case "max_turn_requests":
		reply.Stop = plugin.StopLength
		t.host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "the agent stopped early: it reached its limit of steps, or found itself in a loop"})
	}
	return reply, nil
}

// whyUnanswered returns the failure of a turn that the agent ended without an
// error, but also without its model's answer.
func (t *turn) whyUnanswered(stopReason string) *plugin.Failure {
	switch stopReason {
	case "end_turn":
		if t.retryCause != nil {
			return t.retryCause
		}
		if t.agent.countsResponses() && !t.counted && t.retryStop == "" {
			return &plugin.Failure{
				Reason: plugin.Unknown, Message: "ended the turn without a whole response from its model",
				Hint: "check whether one of its hooks stops the turn, and that the endpoint reports token usage",
			}
		}
	case "max_tokens":
		if t.agent.quirks.MaxTokensMeansOverflow || !t.gaveOutput {
			return &plugin.Failure{Reason: plugin.ContextOverflow, Message: "the conversation does not fit the model's window"}
		}
	case "max_turn_requests":
		if !t.gaveOutput {
			return &plugin.Failure{Reason: plugin.Unknown, Message: "reached its limit of steps before its model answered", Hint: "raise that limit in the agent's settings"}
		}
	case "refusal":
	case "cancelled":
		return &plugin.Failure{Reason: plugin.Unknown, Message: "the agent cancelled the turn"}
	default:
		return &plugin.Failure{Reason: plugin.Format, Message: fmt.Sprintf("ended the turn with the unknown stop reason %q", stopReason)}
	}
	return nil
}
