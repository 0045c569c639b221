package google

import (
	"context"

	"example.com/pinch/plugin"
)

// reachesOutputLimit reports whether a response, with its reasoning, is as long as a
// Gemini model can make one. The CLI gives no other sign that a text was cut.
func reachesOutputLimit(tokens int) bool {
	// The API's count may fall a few short of the limit.
	const limit, slack = 65_536, 16
	return tokens >= limit-slack
}

// markingCuts makes a protocol's sessions say when their last response was cut.
func markingCuts(protocol plugin.LiveProtocol) plugin.LiveProtocol {
	return func(ctx context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
		session, err := protocol(ctx, child, launch)
		if err != nil {
			return nil, err
		}
		return cutMarker{session, launch.StateDir}, nil
	}
}

type cutMarker struct {
	session  plugin.LiveSession
	stateDir string
}

func (m cutMarker) Turn(ctx context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	reply, err := m.session.Turn(ctx, prompt, host)
	// The turn's count is a sum over its responses, so it can only rule a cut out.
	mayBeCut := err == nil && reply.Stop == "" && reachesOutputLimit(reply.Usage.Output)
	if mayBeCut && reachesOutputLimit(m.lastResponseTokens(reply.SessionID)) {
		reply.Stop = plugin.StopLength
	}
	return reply, err
}

func (m cutMarker) lastResponseTokens(sessionID string) (tokens int) {
	path, err := recordOf(plugin.SessionRef{StateDir: m.stateDir, ID: sessionID})
	if err != nil {
		return 0
	}
	for e := range entries(path, 0) {
		if e.Type == "gemini" {
			tokens = e.Tokens.Output + e.Tokens.Thoughts
		}
	}
	return tokens
}
