package anthropic

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"example.com/pinch/plugin"
)

// A session is a Claude Code process that takes turns on stdin.
type session struct {
	child  plugin.Child
	launch *plugin.Launch
	// announcesTurns says that this Claude reports when a prompt's turn starts, so
	// that what it prints before then is known to be another turn's.
	announcesTurns bool
	// systemPrompt is the one that Claude has. Model is empty until it has said which it uses.
	systemPrompt, model string
	// lastPromptID is empty before the first turn.
	lastPromptID string
	// interrupted says that the running turn has been told to stop.
	interrupted atomic.Bool
	// switchTo is nil unless the running turn is to go on under another system prompt.
	switchTo atomic.Pointer[string]

	mu sync.Mutex
	// points are keyed by the engine's ids of the user's messages.
	points map[string]rewindPoint
}

func openSession(_ context.Context, child plugin.Child, launch *plugin.Launch) (plugin.LiveSession, error) {
	return &session{child: child, launch: launch, systemPrompt: launch.SystemPrompt, points: map[string]rewindPoint{}}, nil
}

// toolPrefixOf returns what starts the names of bridge tools.
func toolPrefixOf(launch *plugin.Launch) string {
	if launch.MCP == nil {
		return ""
	}
	return "mcp__" + launch.MCP.Name + "__"
}

func (s *session) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	s.interrupted.Store(false)
	reader := &turnReader{
		child: s.child, host: host, toolPrefix: toolPrefixOf(s.launch), announcesTurns: s.announcesTurns,
		wantsStructure: len(prompt.Schema) > 0, switchTo: &s.switchTo,
	}
	if err := s.prepareFor(prompt, reader); err != nil {
		return plugin.Reply{}, err
	}
	reply, err := s.ask(reader, prompt.ID, contentOf(partsOfPrompt(prompt), ""))
	for err == nil && s.switchTo.Load() != nil {
		err = s.instruct(plugin.Prompt{SystemPrompt: *s.switchTo.Swap(nil)}, reader)
		if errors.Is(err, plugin.ErrHistoryRefused) {
			err = notSwitched()
		} else if err == nil {
			// The model is sent no message without content, and so goes on from the results.
			reply, err = s.ask(reader, historyID(), []object{})
		}
	}
	if s.interrupted.Load() {
		// Claude reports that as an error. If it has died instead, the next turn finds out.
		return reply, nil
	}
	return reply, err
}

// notSwitched is no [plugin.ErrHistoryRefused], since tools may have run in the turn, which a new session must be told of.
func notSwitched() *plugin.Failure {
	return &plugin.Failure{Reason: plugin.SessionExpired, Message: "its session did not take the new system prompt"}
}

// ask starts a turn of Claude's, and reads it to its end.
func (s *session) ask(reader *turnReader, id string, content []object) (plugin.Reply, error) {
	s.lastPromptID, reader.promptID, reader.foreign = id, id, reader.announcesTurns
	// Claude may print while it reads, so a long prompt is written while we read
	// too. If the write fails, its output or its exit says why.
	var writing sync.WaitGroup
	writing.Go(func() { _ = plugin.WriteJSONLine(s.child, userLine(id, content)) })
	reply, err := reader.read()
	s.announcesTurns, s.model = reader.announcesTurns, reader.model
	if err == nil {
		writing.Wait()
	}
	return reply, err
}

func userLine(id string, content []object) object {
	return object{
		"type": "user", "uuid": id, "message": object{"role": "user", "content": content},
		// This turns off "@path" and "/command".
		"client_composed": true,
	}
}

// prepareFor brings the session to where a prompt goes on from: its instructions, and its history.
func (s *session) prepareFor(prompt plugin.Prompt, reader *turnReader) error {
	if err := s.instruct(prompt, reader); err != nil {
		return err
	}
	lines, points := linesOf(prompt, s.launch)
	if prompt.Replaces != "" {
		point := s.pointOf(prompt.Replaces)
		if err := reader.rewind(point.target, s.lastPromptID); err != nil {
			return err
		}
		if point.calls != nil {
			lines = restoreCalls(point.calls, prompt, lines, points)
		}
	}
	s.mu.Lock()
	maps.Copy(s.points, points)
	s.mu.Unlock()
	return reader.giveHistory(lines)
}

// instruct gives Claude what it lacks of a prompt's system prompt and schema.
func (s *session) instruct(prompt plugin.Prompt, reader *turnReader) error {
	prompt.SystemPrompt = disownFolder(s.launch, prompt.SystemPrompt)
	isFirst := s.lastPromptID == ""
	// Another CLI that speaks this protocol may not know these requests.
	changed := s.launch.Abilities.LateInstructions && prompt.SystemPrompt != s.systemPrompt
	s.systemPrompt = prompt.SystemPrompt
	request := object{}
	switch {
	case changed && !isFirst:
		return s.changeSystemPrompt(reader)
	case changed && replacesPrompt(s.launch):
		request = object{"subtype": "initialize", "systemPrompt": []string{prompt.SystemPrompt}}
	case changed:
		request = object{"subtype": "initialize", "appendSystemPrompt": prompt.SystemPrompt}
	}
	if isFirst && len(prompt.Schema) > 0 {
		request["subtype"], request["jsonSchema"] = "initialize", withoutDraft(prompt.Schema)
	}
	if len(request) == 0 {
		return nil
	}
	_, err := reader.control(request)
	return err
}

// changeSystemPrompt names the model again, since that is the only request which carries a system prompt.
func (s *session) changeSystemPrompt(reader *turnReader) error {
	request := object{"subtype": "set_model", "model": s.model, "system_prompt": s.systemPrompt, "only_if_model_is_current": true}
	_, err := reader.control(request)
	if errors.Is(err, plugin.ErrHistoryRefused) {
		// Some aliases stand for more than one model. Claude may check those with a call of one token.
		request["model"], request["only_if_model_is_current"] = cmp.Or(s.launch.Model, s.model), false
		_, err = reader.control(request)
	}
	return err
}

// pointOf also serves for the bookmark with which a written transcript ends.
func (s *session) pointOf(id string) rewindPoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	point, known := s.points[id]
	if !known {
		point.target = id
	}
	delete(s.points, id)
	return point
}

// CanReplace implements [plugin.Reviser].
func (s *session) CanReplace(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.points[id]
	return known && revises(s.launch)
}

// Interrupt implements [plugin.Reviser].
func (s *session) Interrupt(context.Context) error {
	s.interrupted.Store(true)
	return plugin.WriteJSONLine(s.child, controlLine(historyID(), object{"subtype": "interrupt"}))
}

// SwitchSystemPrompt implements [plugin.SystemPromptSwitcher]. Claude takes a new text only
// between its turns. So the backend's SwitchMeta has it end this one at the results,
// and [session.Turn] then gives it the text and starts another.
func (s *session) SwitchSystemPrompt(_ context.Context, text string) error {
	s.switchTo.Store(&text)
	return nil
}
