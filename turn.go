package pinch

import (
	"cmp"
	"context"
	"time"

	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/route"
	"example.com/pinch/plugin"
)

// Limits on one turn. Input past them is refused with a [*RequestError].
const (
	MaxMessageBytes = request.MaxMessageBytes // 32 MiB
	MaxImages       = request.MaxImages       // 20
	MaxImageBytes   = request.MaxImageBytes   // 20 MiB
)

// A Turn is one message to answer. Only Message is needed.
type Turn struct {
	// Agent defaults to the config's default agent.
	Agent string
	// SessionKey names the conversation within the agent. It defaults to
	// "main", unless Messages is set.
	SessionKey string

	Message string
	// Images go with Message. An empty MediaType is read from the bytes.
	Images []plugin.Image
	// Messages takes the place of Message for a caller that resends its whole
	// history. With no SessionKey it is the conversation, and is matched to the
	// stored one that it goes on from, even if edited. With one, only what follows the
	// last assistant message is new; the rest only seeds the key's first session.
	Messages []plugin.Message

	// Plain makes this a bare model call: no workspace, skills, chat commands,
	// or tools but the caller's own.
	Plain bool
	// System is the system prompt of a plain call, or is added to the agent's.
	System []plugin.Part
	// Tools are the caller's own. A call to one ends the turn with
	// [plugin.StopToolUse], and the next turn brings its result in Messages.
	Tools  []plugin.ToolSpec
	Params plugin.Params

	// Model is a ref, an alias or a backend id. It replaces the agent's chain.
	Model string
	// Fallbacks are added to the end of the chain.
	Fallbacks   []string
	Thinking    plugin.ThinkingLevel
	AuthProfile string
	// Timeout bounds the whole turn. Zero is the agent's; negative is none.
	Timeout time.Duration

	// Account and Channel scope what tools can read. Channel is the interface,
	// such as "cli" or "http"; it defaults to "library".
	Account string
	Channel string
	// User names the person whom the caller serves. Tools never show one user's
	// conversations to another.
	User string

	// OnEvent receives the turn's events, one at a time and in order, and none
	// after Run returns. The backend waits while it runs. It may call the engine,
	// but not Close, nor anything that would wait for this turn: another turn of its
	// session, or of a CLI that runs one turn at a time.
	OnEvent func(Event)
	// NoReset says that the caller cannot take text back. After a failure, the
	// next attempt then continues what has been delivered.
	NoReset bool
	// HideThinking leaves reasoning out of the events, for a caller that would
	// not pass it on. It then does not count as delivered.
	HideThinking bool
	// StreamCalls asks for [ToolArguments] events.
	StreamCalls bool
	// Retry says that the caller has sent this turn before, and did not get its answer.
	Retry bool
	// Approve asks a person whether a tool may run. Nil denies.
	Approve func(context.Context, Approval) bool
}

// An Approval is a question for a person.
type Approval struct {
	Agent      string `json:"agent"`
	SessionKey string `json:"sessionKey"`
	Model      string `json:"model"`
	Tool       string `json:"tool"`
	// Action is the command, or the paths and arguments. It is the model's text.
	Action string `json:"action"`
}

// An EventKind says what an [Event] reports.
type EventKind string

// The kinds of event.
const (
	// AttemptStarted names the Model that is being tried.
	AttemptStarted EventKind = progress.AttemptStarted
	// SettingsIgnored follows it, before any content, if an API leaves settings out.
	SettingsIgnored EventKind = progress.SettingsIgnored
	// AttemptFailed carries the Attempt. Another may follow.
	AttemptFailed EventKind = progress.AttemptFailed
	// Text adds to the answer. The texts since the last Reset, joined, are Result.Text.
	Text EventKind = progress.Text
	// Thinking adds Text to the model's reasoning.
	Thinking EventKind = progress.Thinking
	// ThinkingEnd closes a reasoning block, which Reasoning holds whole.
	ThinkingEnd EventKind = progress.ThinkingEnd
	// Reset withdraws all text and reasoning so far.
	Reset EventKind = progress.Reset
	// ToolStarted names in Text a tool that the backend or pinch is running.
	// Calls to the caller's own tools come in the result instead.
	ToolStarted EventKind = progress.ToolStarted
	// ToolArguments continues, in Text, the arguments of a Call to one of the caller's
	// tools. It comes only for an answer whose calls take a while to write. One call's
	// pieces come together, and each such call is among the result's, in the same order.
	ToolArguments EventKind = progress.ToolArguments
	// Notice is a sentence for the user that is not part of the answer.
	Notice EventKind = progress.Notice
)

// An Event is a turn's progress.
type Event struct {
	Kind EventKind `json:"kind"`
	Text string    `json:"text,omitzero"`
	// Model is the ref of the candidate that the event is about.
	Model     string           `json:"model,omitzero"`
	Attempt   *Attempt         `json:"attempt,omitzero"`
	Reasoning *plugin.Thinking `json:"reasoning,omitzero"`
	// Call has an ID and a Name.
	Call *plugin.ToolCall `json:"call,omitzero"`
	// Ignored lists, with AttemptStarted or SettingsIgnored, the Params that this candidate cannot honour.
	Ignored []string `json:"ignored,omitzero"`
}

// settings returns all of a turn but its messages, checked.
func (t Turn) settings(table *route.Table) (*request.Request, error) {
	agent, err := table.Agent(t.Agent)
	if err != nil {
		return nil, err
	}
	req := &request.Request{
		Agent: agent, Caller: request.Caller{SessionKey: t.SessionKey, Account: t.Account, Channel: t.Channel, User: t.User},
		Plain: t.Plain, System: t.System, Tools: t.Tools, Params: t.Params,
		Model: t.Model, Fallbacks: t.Fallbacks, Thinking: t.Thinking, AuthProfile: t.AuthProfile, Timeout: t.Timeout,
		NoReset: t.NoReset, StreamCalls: t.StreamCalls, Retry: t.Retry,
	}
	if len(t.Messages) == 0 && !t.Plain {
		req.SessionKey = cmp.Or(req.SessionKey, "main")
	}
	return req, req.CheckSettings()
}

// request returns a turn as checked values.
func (t Turn) request(table *route.Table) (*request.Request, error) {
	req, err := t.settings(table)
	if err != nil {
		return nil, err
	}
	req.Messages = t.Messages
	if len(t.Messages) == 0 {
		message := plugin.TextMessage(plugin.User, t.Message)
		for _, image := range t.Images {
			message.Parts = append(message.Parts, plugin.Part{Image: &image})
		}
		req.Messages = []plugin.Message{message}
	} else if t.Message != "" || len(t.Images) > 0 {
		return nil, request.Invalid("a turn takes Messages, or Message and Images, but not both")
	}
	return req, req.CheckMessages()
}

// feed returns the way to the turn's OnEvent. A panic there ends the turn by abort.
func (t Turn) feed(abort context.CancelCauseFunc) *progress.Feed {
	listener := progress.Listener{NoReset: t.NoReset, HideThinking: t.HideThinking}
	if t.OnEvent != nil {
		listener.Deliver = func(event progress.Event) {
			callBack(abort, func() { t.OnEvent(exportEvent(event)) })
		}
	}
	return progress.NewFeed(listener)
}

// approver returns the way to the turn's Approve, or nil. A panic there ends the turn by abort.
func (t Turn) approver(abort context.CancelCauseFunc) func(context.Context, progress.Approval) bool {
	if t.Approve == nil {
		return nil
	}
	return func(ctx context.Context, question progress.Approval) (approved bool) {
		callBack(abort, func() { approved = t.Approve(ctx, Approval(question)) })
		return approved
	}
}

// callBack runs the caller's code, which may be on a goroutine that the caller does not own.
func callBack(abort context.CancelCauseFunc, callback func()) {
	err := panics.Catch(func() error {
		callback()
		return nil
	})
	if err != nil {
		abort(err)
	}
}

func exportEvent(event progress.Event) Event {
	exported := Event{Kind: EventKind(event.Kind), Text: event.Text, Model: event.Model, Reasoning: event.Reasoning, Call: event.Call, Ignored: event.Ignored}
	if event.Attempt != nil {
		exported.Attempt = new(exportAttempt(*event.Attempt))
	}
	return exported
}
