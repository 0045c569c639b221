// Package acp keeps a CLI running between turns through the Agent Client
// Protocol. A backend opts in with liveSession "acp" and arguments that start
// its agent; with bundleMcpMode "acp" the bridge travels in the protocol too.
package acp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"

	sdk "github.com/coder/acp-go-sdk"

	"example.com/pinch/plugin"
)

const (
	name = "acp"
	// commandGuard is a block of its own that goes before text which an agent would
	// take for a command. The protocol has no way to say that text is only text, and
	// agents trim ordinary white space.
	commandGuard = "\u200B\n"
)

// Plugin registers the live protocol and the MCP mode "acp", with no quirks.
func Plugin(registry plugin.Registry) { PluginWith()(registry) }

// PluginWith takes the place of [Plugin], and knows the quirks of some agents.
func PluginWith(known ...Quirks) plugin.Plugin {
	return func(registry plugin.Registry) {
		registry.RegisterLiveProtocol(name, Protocol(known...))
		// The bridge is named when the session opens, so the launch needs no change.
		registry.RegisterMCPMode(name, func(*plugin.Launch) error { return nil })
	}
}

// Protocol returns ACP as a live protocol, for a plugin to register under a name
// of its own. An agent gets the quirks that bear its name.
func Protocol(known ...Quirks) plugin.LiveProtocol {
	return func(ctx context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
		s, err := Connect(ctx, child, launch, known...)
		if err != nil {
			return nil, err
		}
		return s, s.Open(ctx)
	}
}

// A Session is one conversation with a running agent. A plugin that knows how its agent
// keeps sessions can build a live protocol of its own on one.
type Session struct {
	conn   *connection
	launch *plugin.Launch
	agent  agent
	can    sdk.AgentCapabilities
	id     sdk.SessionId
}

// Connect greets an agent that has just started. [Session.Open] must come before a turn.
func Connect(ctx context.Context, child plugin.Child, launch *plugin.Launch, known ...Quirks) (*Session, error) {
	s := &Session{conn: connect(child), launch: launch, agent: agent{launch: launch}}
	hello, err := call[sdk.InitializeResponse](ctx, s.conn, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientInfo:      &sdk.Implementation{Name: "pinch", Version: "1"},
	})
	if err != nil {
		return nil, s.explain(err)
	}
	if hello.ProtocolVersion != sdk.ProtocolVersionNumber {
		return nil, unusable(fmt.Sprintf("speaks version %d of ACP, not %d", hello.ProtocolVersion, sdk.ProtocolVersionNumber), "use another version of the CLI")
	}
	for _, quirks := range known {
		if hello.AgentInfo != nil && hello.AgentInfo.Name == quirks.AgentName {
			s.agent.quirks, s.agent.version = quirks, hello.AgentInfo.Version
		}
	}
	s.can = hello.AgentCapabilities
	return s, nil
}

// Open loads the launch's session or starts one. A backend may have prepared a new
// session under an id of its choice, so that is tried too. Called again between turns,
// it has the agent load that session anew.
func (s *Session) Open(ctx context.Context) error { return s.explain(s.loadOrStart(ctx)) }

func (s *Session) loadOrStart(ctx context.Context) error {
	servers, err := s.servers()
	if err != nil {
		return err
	}
	// Agents file sessions by folder, and one run on its own knows only the real path.
	dir, err := filepath.EvalSymlinks(s.launch.Dir)
	if err != nil {
		return err
	}
	switch {
	case s.launch.SessionID != "" && s.can.LoadSession:
		s.id = sdk.SessionId(s.launch.SessionID)
		// The history that the agent now replays is dropped: no turn is open.
		_, err := call[struct{}](ctx, s.conn, sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: s.id, Cwd: dir, McpServers: servers})
		refusal, refused := errors.AsType[*sdk.RequestError](err)
		if !refused || s.agent.failure(refusal).Reason == plugin.Auth {
			return err
		}
		if s.launch.Resume {
			// Agents word an unknown id as they please, and starting afresh cures any refusal.
			return &plugin.Failure{Reason: plugin.SessionExpired, Message: "cannot load the session: " + wording(refusal)}
		}
		if s.agent.quirks.SessionsArePrepared {
			return s.agent.failure(refusal)
		}
	case s.launch.Resume:
		return &plugin.Failure{Reason: plugin.SessionExpired, Message: "the agent cannot load sessions"}
	}
	created, err := call[struct {
		ID sdk.SessionId `json:"sessionId"`
	}](ctx, s.conn, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: dir, McpServers: servers})
	s.id = created.ID
	return err
}

// servers returns the bridge, unless another MCP mode has handed it over.
func (s *Session) servers() ([]sdk.McpServer, error) {
	bridge, mode := s.launch.MCP, s.launch.Config.BundleMCPMode
	if bridge == nil || mode != "" && mode != name {
		return []sdk.McpServer{}, nil
	}
	if !s.can.McpCapabilities.Http {
		return nil, unusable("does not take MCP servers over HTTP", "set bundleMcp to false for this backend")
	}
	return []sdk.McpServer{{Http: &sdk.McpServerHttpInline{
		Type: "http", Name: bridge.Name, Url: bridge.URL,
		Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + s.launch.Env[bridge.TokenVariable]}},
	}}}, nil
}

// Turn implements [plugin.LiveSession].
func (s *Session) Turn(ctx context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	if len(prompt.Images) > 0 && !s.can.PromptCapabilities.Image {
		return plugin.Reply{}, &plugin.Failure{Reason: plugin.Format, Message: "the agent does not take images", Hint: "use a model that does"}
	}
	var blocks []sdk.ContentBlock
	if s.agent.wouldActOn(prompt.Text) {
		blocks = append(blocks, sdk.TextBlock(commandGuard))
	}
	if prompt.Text != "" {
		blocks = append(blocks, sdk.TextBlock(prompt.Text))
	}
	for _, image := range prompt.Images {
		blocks = append(blocks, sdk.ImageBlock(base64.StdEncoding.EncodeToString(image.Data), image.MediaType))
	}
	host.Emit(plugin.Event{Kind: plugin.SessionOpened, Text: string(s.id)})
	t := &turn{host: host, agent: s.agent, sessionID: string(s.id), tools: map[string]*toolCall{}}
	s.conn.turn.Store(t)
	end, err := call[promptResponse](ctx, s.conn, sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: s.id, Prompt: blocks})
	interrupted := s.conn.turn.Swap(nil) == nil
	if err != nil || interrupted {
		return plugin.Reply{SessionID: t.sessionID}, s.explain(err)
	}
	return t.finish(end)
}

// Cancel asks the agent to end the open turn, which then emits no more events, grants
// no more permits, and returns a nil error.
func (s *Session) Cancel(ctx context.Context) error {
	s.conn.turn.Store(nil)
	return s.conn.rpc.SendNotification(ctx, sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: s.id})
}

// SetMode selects one of the agent's modes. It may be called during a turn.
func (s *Session) SetMode(ctx context.Context, mode string) error {
	_, err := call[struct{}](ctx, s.conn, sdk.AgentMethodSessionSetMode, sdk.SetSessionModeRequest{SessionId: s.id, ModeId: sdk.SessionModeId(mode)})
	return s.explain(err)
}

func (s *Session) explain(err error) error {
	if refusal, ok := errors.AsType[*sdk.RequestError](err); ok {
		return s.agent.failure(refusal)
	}
	return err
}

func unusable(what, hint string) *plugin.Failure {
	return &plugin.Failure{Reason: plugin.Unavailable, Message: "the agent " + what, Hint: hint}
}
