package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

// codexParams holds what is read of any notification or request.
type codexParams struct {
	ThreadID string    `json:"threadId"`
	Item     codexItem `json:"item"`
	ItemID   string    `json:"itemId"`
	Delta    string    `json:"delta"`
	Turn     struct {
		Status string      `json:"status"`
		Error  *codexError `json:"error"`
	} `json:"turn"`
	Error      *codexError `json:"error"`
	Hook       codexHook   `json:"run"`
	Usage      codexTokens `json:"usage"`
	WillRetry  bool        `json:"willRetry"`
	TokenUsage struct {
		Total codexTokens `json:"total"`
		Last  codexTokens `json:"last"`
	} `json:"tokenUsage"`
	RateLimits struct {
		Primary   codexAllowance `json:"primary"`
		Secondary codexAllowance `json:"secondary"`
	} `json:"rateLimits"`
	// Of a request to run a command.
	Kind    string `json:"kind"`
	Command string `json:"command"`
	Cwd     string `json:"cwd"`
	Reason  string `json:"reason"`
}

// A codexItem is a message, a piece of reasoning, a tool call or a compaction.
type codexItem struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Status string `json:"status"`
	Text   string `json:"text"`

	Summary []string `json:"summary"`

	Command string        `json:"command"`
	Output  string        `json:"aggregatedOutput"`
	Changes []codexChange `json:"changes"`
	Query   string        `json:"query"`
	Path    string        `json:"path"`

	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
	Result    struct {
		Content []struct {
			Text string `json:"text"`
		} `json:"content"`
	} `json:"result"`
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}

type codexTokens struct {
	Total      int `json:"totalTokens"`
	Input      int `json:"inputTokens"`
	CacheRead  int `json:"cachedInputTokens"`
	CacheWrite int `json:"cacheWriteInputTokens"`
	Output     int `json:"outputTokens"`
}

func (t codexTokens) usage() plugin.Usage {
	return plugin.Usage{
		Input: max(0, t.Input-t.CacheRead-t.CacheWrite), Output: t.Output, CacheRead: t.CacheRead, CacheWrite: t.CacheWrite,
	}
}

type codexAllowance struct {
	UsedPercent float64 `json:"usedPercent"`
	ResetsAt    int64   `json:"resetsAt"`
}

// A codexTurn is the state of the turn being read.
type codexTurn struct {
	host  plugin.Host
	reply plugin.Reply
	// failure is why the turn has no answer if it ends now. Codex calls a turn
	// completed even when it has given up on it.
	failure *plugin.Failure
	started bool
	ended   bool
	// responding is set while the model's response is known to be unfinished.
	responding bool
	// messageOpen says that a message has been announced, and not completed.
	messageOpen bool
	// streamed is what the deltas of the open message or reasoning have said.
	streamed strings.Builder
	// patches holds the changes of open items: a request for approval omits them.
	patches map[string][]codexChange
}

func (s *codexSession) notified(method string, params *codexParams) {
	switch method {
	case "thread/tokenUsage/updated":
		total := params.TokenUsage.Total.usage()
		// Before the turn has started, this is the count of a resumed thread.
		if s.turn != nil && s.turn.started {
			s.turn.reply.Usage = s.turn.reply.Usage.Plus(total.Minus(s.total))
			s.turn.reply.ContextTokens = params.TokenUsage.Last.Total
			// This comes once a response's tools have run, so the next one follows.
			s.turn.responding = s.showsResponses()
		}
		s.total = total
	case "account/rateLimits/updated":
		s.limitResets = time.Time{}
		for _, allowance := range []codexAllowance{params.RateLimits.Primary, params.RateLimits.Secondary} {
			if resets := time.Unix(allowance.ResetsAt, 0); allowance.UsedPercent >= 100 && resets.After(s.limitResets) {
				s.limitResets = resets
			}
		}
	default:
		if s.turn != nil {
			s.progressed(method, params)
		}
	}
}

// showsResponses reports whether Codex says when a response ends. Only
// thread/start can ask for that.
func (s *codexSession) showsResponses() bool { return !s.resumed }

func (s *codexSession) progressed(method string, params *codexParams) {
	turn := s.turn
	switch method {
	case "turn/started":
		turn.started, turn.responding = true, s.showsResponses()
	case "rawResponse/completed":
		turn.responding = false
		turn.host.Emit(plugin.Event{Kind: plugin.StepEnded, Usage: params.Usage.usage()})
	case "item/agentMessage/delta":
		s.child.CountAsDelta(len(params.Delta))
		turn.stream(plugin.TextDelta, params.Delta)
	case "item/reasoning/summaryTextDelta", "item/reasoning/textDelta":
		s.child.CountAsDelta(len(params.Delta))
		turn.stream(plugin.ThinkingDelta, params.Delta)
	case "item/reasoning/summaryPartAdded":
		if turn.streamed.Len() > 0 {
			turn.stream(plugin.ThinkingDelta, "\n\n")
		}
	case "item/started":
		if params.Item.Type == "userMessage" {
			s.child.CountAsDelta(0) // The echo of our own prompt.
		}
		turn.itemStarted(&params.Item)
	case "item/completed":
		if params.Item.Type == "userMessage" || params.Item.Text != "" && turn.streamed.Len() >= len(params.Item.Text) {
			s.child.CountAsDelta(0) // The same, or text that was counted as it came.
		}
		turn.itemCompleted(&params.Item)
	case "hook/completed":
		turn.failure = cmp.Or(params.Hook.failure(), turn.failure)
	case "error":
		if params.Error != nil {
			turn.requestFailed(params.Error.failure(s.limitResets), params.WillRetry)
		}
	case "turn/completed":
		s.child.CountAsDelta(0) // It repeats the last message.
		turn.ended = true
		turn.conclude(params.Turn.Status, params.Turn.Error, s.limitResets)
	}
}

func (t *codexTurn) conclude(status string, cause *codexError, limitResets time.Time) {
	switch {
	case cause != nil && cause.isIncomplete("max_output_tokens"):
		t.failure, t.reply.Stop = nil, plugin.StopLength
	case cause != nil:
		t.failure = cause.failure(limitResets)
	case status != "completed":
		t.failure = &plugin.Failure{Reason: plugin.Unknown, Message: "the turn ended as " + status}
	case t.failure == nil && t.messageOpen && t.streamed.Len() == 0:
		// Codex drops a message whose content is a refusal, once it has announced it.
		t.failure = &plugin.Failure{Reason: plugin.Refused, Message: "its model answered with a refusal, whose words Codex does not pass on"}
	}
}

func (t *codexTurn) requestFailed(failure *plugin.Failure, willRetry bool) {
	if !willRetry {
		t.failure = failure
		return
	}
	t.streamed.Reset()
	t.messageOpen = false
	t.host.Emit(plugin.Event{Kind: plugin.Retrying, Failure: failure})
}

func (t *codexTurn) stream(kind plugin.EventKind, text string) {
	if text != "" {
		t.streamed.WriteString(text)
		t.host.Emit(plugin.Event{Kind: kind, Text: text})
	}
}

// itemStarted makes each message a step, because Codex keeps the finished items
// of a response that it has to retry.
func (t *codexTurn) itemStarted(item *codexItem) {
	t.messageOpen = item.Type == "agentMessage"
	switch item.Type {
	case "agentMessage", "reasoning":
		t.failure = nil // The model has gone on.
		t.streamed.Reset()
		t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
	case "contextCompaction":
		t.host.Emit(plugin.Event{Kind: plugin.CompactionStarted})
	case "fileChange":
		t.patches[item.ID] = item.Changes
	}
	if call := item.call(); call != nil {
		t.host.Emit(plugin.Event{Kind: plugin.ToolCalled, Call: call})
		// Codex makes a call as soon as it has read it, while more may follow.
		if t.responding && item.Type == "mcpToolCall" {
			t.host.Emit(plugin.Event{Kind: plugin.StepStarted})
		}
	}
}

func (t *codexTurn) itemCompleted(item *codexItem) {
	switch item.Type {
	case "agentMessage":
		t.messageOpen = false
		// Some providers send no deltas, and nor does the tool that sends a message.
		if rest, ok := strings.CutPrefix(item.Text, t.streamed.String()); ok {
			t.stream(plugin.TextDelta, rest)
		}
		t.host.Emit(plugin.Event{Kind: plugin.StepEnded})
	case "reasoning":
		if t.streamed.Len() == 0 {
			t.stream(plugin.ThinkingDelta, strings.Join(item.Summary, "\n\n"))
		}
		if t.streamed.Len() > 0 {
			t.host.Emit(plugin.Event{Kind: plugin.ThinkingEnd, Thinking: &plugin.Thinking{Text: t.streamed.String()}})
		}
		t.host.Emit(plugin.Event{Kind: plugin.StepEnded})
	case "contextCompaction":
		t.host.Emit(plugin.Event{Kind: plugin.CompactionEnded})
	case "fileChange":
		delete(t.patches, item.ID)
	}
	if item.call() != nil {
		t.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: item.result()})
	}
}

// call returns the tool call that an item is, or nil.
func (item *codexItem) call() *plugin.ToolCall {
	var name string
	var args any
	switch item.Type {
	case "mcpToolCall":
		name, args = item.Tool, table{}
		if item.Arguments.Kind() == '{' {
			args = item.Arguments
		}
	case "commandExecution":
		name, args = codexShellTool, table{"cmd": shellScript(item.Command)}
	case "fileChange":
		name, args = codexPatchTool, table{"changes": item.Changes}
	case "webSearch":
		name, args = "web_search", table{"query": item.Query}
	case "imageView":
		name, args = "view_image", table{"path": item.Path}
	default:
		return nil
	}
	encoded, _ := plugin.EncodeJSON(args) // It was JSON a moment ago.
	return &plugin.ToolCall{ID: item.ID, Name: name, Args: encoded}
}

func (item *codexItem) result() *plugin.ToolResult {
	result := &plugin.ToolResult{CallID: item.ID, IsError: item.Status == "failed" || item.Status == "declined"}
	for _, block := range item.Result.Content {
		if block.Text != "" {
			result.Parts = append(result.Parts, plugin.Part{Text: block.Text})
		}
	}
	if len(result.Parts) == 0 {
		result.Parts = []plugin.Part{{Text: cmp.Or(item.Error.Message, item.Output, item.Status, "completed")}}
	}
	return result
}
