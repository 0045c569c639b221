package acp

import "example.com/pinch/plugin"

// Quirks say how one agent departs from the protocol, or fills its gaps. Only
// AgentName is needed. The functions may be called concurrently.
type Quirks struct {
	// AgentName is the name that the agent gives in agentInfo.
	AgentName string

	// ActsOn reports whether the agent would do something else with a prompt than
	// send it to the model, though it does not start with a slash. The prompt comes
	// without its leading white space.
	ActsOn func(prompt string) bool
	// OwnWords recognises a chunk of a message or thought that no model wrote. It
	// returns the Retrying or Noticed event to emit in its place, or the zero event.
	// Retrying may have the Stop with which the turn ends if no response follows.
	OwnWords func(text string, isThought bool) (event plugin.Event, own bool)
	// ToolName finds a tool's name in the id of a call.
	ToolName func(callID string) string
	// DescribeCall corrects what the protocol's fields said of a call to one of the
	// agent's own tools. The exec policy judges the result.
	DescribeCall func(call Call, use *plugin.ToolUse)
	// Classify takes the place of [plugin.Classify] for the agent's errors.
	Classify func(status int, message string) *plugin.Failure

	// CountsResponsesSince is the first version, such as "1.2.0", in which a
	// usage_update follows each whole response of the model. From then on, a turn
	// that ends without one has failed. Empty means that no version does.
	CountsResponsesSince string
	// MaxTokensMeansOverflow says that the stop reason max_tokens stands for a
	// request that was too large to send, and never for an answer that was cut.
	MaxTokensMeansOverflow bool
	// SessionsArePrepared says that the backend has made every new session ready to
	// load, so the agent must not be asked to start one of its own.
	SessionsArePrepared bool
}

// A Call is what an agent has said of a tool call, beyond its [plugin.ToolUse].
type Call struct {
	// Kind is the protocol's tool kind, such as "execute".
	Kind  string
	Title string
	// Text joins the call's text content.
	Text string
	// Workspace is the agent's working directory.
	Workspace string
}
