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
		return open(ctx, child, launch, known)
	}
}

// A session is one conversation with a running agent.
type session struct {
	*connection
	launch      *plugin.Launch
	agent       agent
	id          sdk.SessionId
	takesImages bool
}

func open(ctx context.Context, child plugin.Child, launch *plugin.Launch, known []Quirks) (plugin.LiveSession, error) {
	s := &session{connection: connect(child), launch: launch, agent: agent{launch: launch}}
	hello, err := call[sdk.InitializeResponse](ctx, s.connection, sdk.AgentMethodInitialize, sdk.InitializeRequest{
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
	s.takesImages = hello.AgentCapabilities.PromptCapabilities.Image
	if err := s.begin(ctx, hello.AgentCapabilities); err != nil {
		return nil, s.explain(err)
	}
	return s, nil
}

// begin loads the launch's session or starts one. A backend may have prepared
// a new session under an id of its choice, so that is tried too.
func (s *session) begin(ctx context.Context, can sdk.AgentCapabilities) error {
	servers, err := s.servers(can)
	if err != nil {
		return err
	}
	// Agents file sessions by folder, and one run on its own knows only the real path.
	dir, err := filepath.EvalSymlinks(s.launch.Dir)
	if err != nil {
		return err
	}
	switch {
	case s.launch.SessionID != "" && can.LoadSession:
		s.id = sdk.SessionId(s.launch.SessionID)
		// The history that the agent now replays is dropped: no turn is open.
		_, err := call[struct{}](ctx, s.connection, sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: s.id, Cwd: dir, McpServers: servers})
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
	}](ctx, s.connection, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: dir, McpServers: servers})
	s.id = created.ID
	return err
}

// servers returns the bridge, unless another MCP mode has handed it over.
func (s *session) servers(can sdk.AgentCapabilities) ([]sdk.McpServer, error) {
	bridge, mode := s.launch.MCP, s.launch.Config.BundleMCPMode
	if bridge == nil || mode != "" && mode != name {
		return []sdk.McpServer{}, nil
	}
	if !can.McpCapabilities.Http {
		return nil, unusable("does not take MCP servers over HTTP", "set bundleMcp to false for this backend")
	}
	return []sdk.McpServer{{Http: &sdk.McpServerHttpInline{
		Type: "http", Name: bridge.Name, Url: bridge.URL,
		Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + s.launch.Env[bridge.TokenVariable]}},
	}}}, nil
}

// Turn implements [plugin.LiveSession].
func (s *session) Turn(ctx context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	if len(prompt.Images) > 0 && !s.takesImages {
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
	s.turn.Store(t)
	end, err := call[promptResponse](ctx, s.connection, sdk.AgentMethodSessionPrompt, sdk.PromptRequest{SessionId: s.id, Prompt: blocks})
	s.turn.Store(nil)
	if err != nil {
		return plugin.Reply{SessionID: t.sessionID}, s.explain(err)
	}
	return t.finish(end)
}

func (s *session) explain(err error) error {
	if refusal, ok := errors.AsType[*sdk.RequestError](err); ok {
		return s.agent.failure(refusal)
	}
	return err
}

func unusable(what, hint string) *plugin.Failure {
	return &plugin.Failure{Reason: plugin.Unavailable, Message: "the agent " + what, Hint: hint}
}
