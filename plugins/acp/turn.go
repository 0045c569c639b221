package acp

import (
	"cmp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/plugin"
)

// An update is a session/update of any kind. The SDK's types would refuse a
// whole update for one field that they do not know.
type update struct {
	Kind string `json:"sessionUpdate"`
	Used int    `json:"used"`
	toolUpdate
}

// An ending is the response to session/prompt.
type ending struct {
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
	host    plugin.Host
	agent   agent
	session string

	// mu guards the rest, which the reader and permission requests share.
	mu      sync.Mutex
	tools   map[string]*toolCall
	thought strings.Builder
	inStep  bool
	said    bool
	// broken is why the agent began its response again, until one is whole.
	broken        *plugin.Failure
	contextTokens int
}

// update handles a notification's params, and reports the size of a delta.
func (t *turn) update(params jsontext.Value) (payload int, isDelta bool) {
	var note struct {
		Session string `json:"sessionId"`
		Update  update `json:"update"`
	}
	// Another id is a subagent's session.
	if plugin.DecodeJSON(params, &note) != nil || note.Session != t.session {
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
		t.chunk(u, block.Text)
		return len(block.Text), true
	case "tool_call", "tool_call_update":
		t.track(u.toolUpdate)
	case "usage_update":
		t.contextTokens, t.broken = u.Used, nil
	}
	return 0, false
}

func (t *turn) chunk(u update, text string) {
	if u.Kind == "agent_message_chunk" {
		t.endThought()
		t.startStep()
		t.said = true
		t.host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
		return
	}
	if failure := t.agent.retry(u, text); failure != nil {
		t.thought.Reset()
		t.broken, t.inStep = failure, false
		t.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: failure})
		return
	}
	t.startStep()
	t.thought.WriteString(text)
	t.host.Emit(plugin.Event{Kind: plugin.ThinkingDelta, Text: text})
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
	if done {
		delete(t.tools, u.ID)
		t.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: &plugin.ToolResult{
			CallID: u.ID, Parts: []plugin.Part{{Text: call.text()}}, IsError: u.Status == "failed",
		}})
	}
	return call
}

func (t *turn) report(call *toolCall) {
	call.reported, t.said, t.broken = true, true, nil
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
	t.mu.Lock()
	call := t.track(u)
	if !call.reported {
		t.report(call)
	}
	use, bridged := t.agent.describe(call)
	t.mu.Unlock()
	return bridged || t.host.Permit(use).Allowed
}

func (t *turn) finish(end ending) (plugin.Reply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reply := plugin.Reply{SessionID: t.session, Usage: end.Usage.count(), ContextTokens: t.contextTokens}
	// Gemini CLI ends the turn as usual when it gives up on a broken response.
	if t.broken != nil && reply.Usage.Total() == 0 {
		return reply, t.broken
	}
	t.endStep()
	switch end.StopReason {
	case "cancelled":
		return reply, &plugin.Failure{Reason: plugin.Unknown, Message: "the agent cancelled the turn"}
	case "refusal":
		reply.Stop = plugin.StopRefusal
	case "max_turn_requests":
		reply.Stop = plugin.StopLength
		t.host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "the agent stopped early: it reached its limit of steps, or found itself in a loop"})
	case "max_tokens":
		if !t.said {
			return reply, &plugin.Failure{Reason: plugin.ContextOverflow, Message: "the conversation does not fit the model's window"}
		}
		reply.Stop = plugin.StopLength
	}
	return reply, nil
}

// A toolUpdate is what one message says of a tool call. Empty fields are unchanged.
type toolUpdate struct {
	ID        string         `json:"toolCallId"`
	Name      string         `json:"name"`
	Title     string         `json:"title"`
	ToolKind  string         `json:"kind"`
	Status    string         `json:"status"`
	Input     jsontext.Value `json:"rawInput"`
	Content   jsontext.Value `json:"content"`
	Meta      jsontext.Value `json:"_meta"`
	Locations []struct {
		Path string `json:"path"`
	} `json:"locations"`
}

// A toolCall is all that has been said of a call.
type toolCall struct {
	toolUpdate
	reported bool
}

func (c *toolCall) merge(u toolUpdate) {
	c.ID, c.Name, c.Title = u.ID, cmp.Or(u.Name, c.Name), cmp.Or(u.Title, c.Title)
	c.ToolKind, c.Status = cmp.Or(u.ToolKind, c.ToolKind), cmp.Or(u.Status, c.Status)
	for field, value := range map[*jsontext.Value]jsontext.Value{&c.Input: u.Input, &c.Content: u.Content, &c.Meta: u.Meta} {
		if len(value) > 0 && value.Kind() != 'n' {
			*field = value
		}
	}
	if u.Locations != nil {
		c.Locations = u.Locations
	}
}

type toolContent struct {
	// Path is set for a diff.
	Path    string `json:"path"`
	Content struct {
		Text string `json:"text"`
	} `json:"content"`
}

func (c *toolCall) contents() []toolContent {
	var contents []toolContent
	if plugin.DecodeJSON(c.Content, &contents) != nil {
		return nil
	}
	return contents
}

func (c *toolCall) text() string {
	var parts []plugin.Part
	for _, content := range c.contents() {
		parts = append(parts, plugin.Part{Text: content.Content.Text})
	}
	return plugin.TextOf(parts)
}
