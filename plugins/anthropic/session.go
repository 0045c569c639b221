package anthropic

import (
	"context"
	"sync"
	"uuid"

	"example.com/pinch/plugin"
)

// A session is a Claude Code process that takes turns on stdin.
type session struct {
	child plugin.Child
	// toolPrefix starts the names of bridge tools.
	toolPrefix string
	// announcesTurns says that this Claude reports when a prompt's turn starts, so
	// that what it prints before then is known to be another turn's.
	announcesTurns bool
}

func openSession(_ context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	s := &session{child: child}
	if launch.MCP != nil {
		s.toolPrefix = "mcp__" + launch.MCP.Name + "__"
	}
	return s, nil
}

// ownPromptVersion marks pinch's prompts in Claude's transcript, where Claude's own ids are version 4.
const ownPromptVersion = 7

func (s *session) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	id := uuid.NewV7()
	var content []any
	for _, image := range prompt.Images {
		content = append(content, map[string]any{"type": "image", "source": map[string]any{"type": "base64", "media_type": image.MediaType, "data": plugin.Base64{Data: image.Data}}})
	}
	if prompt.Text != "" {
		content = append(content, map[string]any{"type": "text", "text": prompt.Text})
	}
	// Claude may print while it reads, so a long prompt is written while we read
	// too. If the write fails, its output or its exit says why.
	var writing sync.WaitGroup
	writing.Go(func() {
		_ = plugin.WriteJSONLine(s.child, map[string]any{
			"type": "user", "uuid": id.String(), "message": map[string]any{"role": "user", "content": content},
			// This turns off "@path" and "/command".
			"client_composed": true,
		})
	})

	reader := &turnReader{child: s.child, host: host, promptID: id.String(), toolPrefix: s.toolPrefix, foreign: s.announcesTurns}
	reply, err := reader.read()
	s.announcesTurns = reader.announcesTurns
	if err == nil {
		writing.Wait()
	}
	return reply, err
}

// answerControl replies to a request from Claude. Any that we do not know gets
// an error, which Claude takes as a refusal.
func (t *turnReader) answerControl(e *event) {
	response := map[string]any{"subtype": "error", "request_id": e.RequestID, "error": "not supported"}
	if e.Request.Subtype == "can_use_tool" {
		t.child.CountAsDelta(0) // It repeats a call.
		decision := map[string]any{"behavior": "allow", "updatedInput": e.Request.Input}
		if verdict := permit(t.host, t.toolPrefix, e.Request.ToolName, e.Request.Input); !verdict.Allowed {
			decision = map[string]any{"behavior": "deny", "message": verdict.Why}
		}
		response = map[string]any{"subtype": "success", "request_id": e.RequestID, "response": decision}
	}
	// A Claude that has gone is explained by the next read.
	_ = plugin.WriteJSONLine(t.child, map[string]any{"type": "control_response", "response": response})
}
