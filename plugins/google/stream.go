package google

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"io"
	"strings"

	"example.com/pinch/plugin"
)

// bridgePrefix is what the CLI puts before the names of the bridge's tools.
const bridgePrefix = "mcp_openclaw_"

// An event is a line of --output-format stream-json.
type event struct {
	Type      string `json:"type"`
	SessionID string `json:"session_id"`
	Role      string `json:"role"`
	Content   string `json:"content"`

	ToolName   string         `json:"tool_name"`
	ToolID     string         `json:"tool_id"`
	Parameters jsontext.Value `json:"parameters"`
	Output     string         `json:"output"`

	Severity string `json:"severity"`
	Message  string `json:"message"`
	Status   string `json:"status"`
	Error    struct {
		Message string `json:"message"`
	} `json:"error"`
	Usage tokens `json:"usage"`
	Stats *struct {
		tokens
		Models map[string]tokens `json:"models"`
	} `json:"stats"`
}

type tokens struct {
	Prompt int  `json:"input_tokens"`
	Input  *int `json:"input"`
	Cached int  `json:"cached"`
	Output int  `json:"output_tokens"`
	Total  int  `json:"total_tokens"`
}

func (t tokens) usage() plugin.Usage {
	input := max(0, t.Prompt-t.Cached)
	if t.Input != nil {
		input = *t.Input
	}
	// Reasoning shows only in the total.
	return plugin.Usage{Input: input, CacheRead: t.Cached, Output: max(t.Output, t.Total-input-t.Cached)}
}

func (e *event) usage() plugin.Usage {
	usage := e.Usage.usage()
	if usage.Total() > 0 || e.Stats == nil {
		return usage
	}
	usage = e.Stats.usage()
	if usage.Total() > 0 {
		return usage
	}
	for _, model := range e.Stats.Models {
		usage = usage.Plus(model.usage())
	}
	return usage
}

// A stream is a run's output as far as it has been read.
type stream struct {
	child plugin.Child
	host  plugin.Host

	sessionID string
	steps     int
	inStep    bool
	// fault is the last error event, which explains a failed result that does not.
	fault string
	// hookBlock is the warning of a hook that took the place of a model's response.
	hookBlock string
	// looped says that the CLI cut the response short, as repetitive.
	looped bool
	// awaitsReply says that the model has written nothing since a tool's result.
	awaitsReply bool
}

func readStream(child plugin.Child, host plugin.Host) (plugin.Reply, error) {
	if watcher, ok := child.(plugin.RetryWatcher); ok {
		watcher.WatchRetries(retrySign)
	}
	s := stream{child: child, host: host}
	for {
		line, err := child.ReadLine()
		if errors.Is(err, io.EOF) {
			err = explainExit(child.Wait(), s.fault)
		}
		if err != nil {
			return plugin.Reply{SessionID: s.sessionID}, err
		}
		var e event
		if plugin.DecodeJSON(line, &e) != nil {
			continue
		}
		if e.Type == "result" {
			return s.finish(&e)
		}
		s.handle(&e)
	}
}

func (s *stream) handle(e *event) {
	switch e.Type {
	case "init":
		s.sessionID = e.SessionID
		s.host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: e.SessionID})
	case "message":
		if e.Role != "assistant" {
			// The echo of a long prompt is no output of the model.
			s.child.CountAsDelta(0)
			return
		}
		s.child.CountAsDelta(len(e.Content))
		if s.hookBlock != "" {
			// These are the hook's words.
			return
		}
		s.startStep()
		s.awaitsReply = false
		s.host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: e.Content})
	case "tool_use":
		// Nothing marks a response's last call, and a client's tool returns only
		// after the turn has, so no step may wait for it.
		s.endStep()
		s.steps++
		call := &plugin.ToolCall{ID: e.ToolID, Name: strings.TrimPrefix(e.ToolName, bridgePrefix), Args: e.Parameters}
		s.host.Emit(plugin.Event{Kind: plugin.ToolCalled, Call: call})
	case "tool_result":
		s.awaitsReply = true
		s.host.Emit(plugin.Event{Kind: plugin.ToolFinished, Result: &plugin.ToolResult{
			CallID: e.ToolID, Parts: []plugin.Part{{Text: cmp.Or(e.Output, e.Error.Message)}}, IsError: e.Status == "error",
		}})
	case "error":
		if e.Severity == "warning" {
			s.warn(e.Message)
		} else {
			s.fault = cmp.Or(e.Message, e.Error.Message, "an error with no message")
		}
	}
}

func (s *stream) warn(message string) {
	blocked := strings.HasPrefix(message, "Agent execution blocked")
	switch {
	case blocked && !s.inStep:
		s.hookBlock = message
		return
	case blocked:
		// The hook has read the response, and the model will write another.
		s.endStep()
	case strings.HasPrefix(message, "Loop detected"):
		s.looped = true
	}
	s.notice(message)
}

func (s *stream) notice(text string) {
	s.host.Emit(plugin.Event{Kind: plugin.Noticed, Text: "Gemini CLI: " + text})
}

func (s *stream) startStep() {
	if !s.inStep {
		s.inStep = true
		s.steps++
		s.host.Emit(plugin.Event{Kind: plugin.StepStarted})
	}
}

func (s *stream) endStep() {
	if s.inStep {
		s.inStep = false
		s.host.Emit(plugin.Event{Kind: plugin.StepEnded})
	}
}

func (s *stream) finish(result *event) (plugin.Reply, error) {
	reply := plugin.Reply{SessionID: s.sessionID, Usage: result.usage()}
	switch {
	case strings.HasPrefix(cmp.Or(result.Error.Message, s.fault), "Model response was truncated"):
		// The model spent all its tokens before any text.
		reply.Stop = plugin.StopLength
	case result.Status == "error" || s.fault != "":
		// The status of an API error is only in the exit code, which follows at once.
		return reply, explainExit(s.child.Wait(), cmp.Or(result.Error.Message, s.fault, "the run failed"))
	case s.hookBlock != "":
		return reply, &plugin.Failure{Reason: plugin.Refused, Message: s.hookBlock, Hint: "check the hooks in Gemini CLI's settings"}
	case s.steps == 0 && result.Stats != nil && reply.Usage.Total() == 0:
		// The CLI reports success, and no reason, when it withholds a request.
		return reply, &plugin.Failure{
			Reason: plugin.ContextOverflow, Message: "sent no request: the conversation does not fit the model's window, or a hook stopped the turn",
		}
	case s.looped, s.steps == 1 && reachesOutputLimit(reply.Usage.Output):
		reply.Stop = plugin.StopLength
	case s.awaitsReply:
		s.notice("the turn ended after a tool's result, with no reply to it")
	}
	// The counts are sums over the requests, so they give the size only after one.
	if s.steps == 1 && s.inStep {
		reply.ContextTokens = reply.Usage.Total()
	}
	s.endStep()
	return reply, nil
}
