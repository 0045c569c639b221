package pinch

import (
	"context"
	"maps"
	"slices"
	"time"

	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// An Import names a session that a CLI ran outside pinch, and what to call it here.
type Import struct {
	// Backend defaults to the preferred one that can read its CLI's transcripts.
	Backend string
	// ID is the CLI's id for the session. Empty takes the newest one of Dir.
	ID  string
	Dir string

	Agent string
	// SessionKey defaults to "import-" and the start of the CLI's id. It must
	// not name a session that has messages.
	SessionKey string
	Channel    string
}

// ImportSession copies a CLI's session into a new one of ours, which any model
// can then continue. The CLI's own file is only read.
func (e *Engine) ImportSession(ctx context.Context, from Import) (*SessionInfo, error) {
	s := e.setup.Load()
	agent, err := s.agent(from.Agent)
	if err != nil {
		return nil, err
	}
	b, reader := s.transcriptReader(from.Backend)
	if reader == nil {
		return nil, notFound("backend %q cannot read its CLI's sessions; leave it out to use one that can", from.Backend)
	}
	transcript, err := reader.Transcript(plugin.SessionRef{
		ID: from.ID, Dir: from.Dir, StateDir: e.backendDir(b.id), Env: b.cli.Env(s.cfg.Env, b.hidden),
	})
	if err != nil {
		return nil, notFound("%v", err)
	}
	if transcript.Summary == "" && len(transcript.Messages) == 0 {
		return nil, invalid("session %s holds no conversation", transcript.ID)
	}
	if from.SessionKey == "" {
		from.SessionKey = "import-" + transcript.ID[:min(8, len(transcript.ID))]
	}

	r, end, err := e.begin(ctx, Turn{Agent: agent.ID, SessionKey: from.SessionKey, Channel: from.Channel, Message: "unsent", Timeout: -1})
	if err != nil {
		return nil, err
	}
	defer end()
	if err := r.openConversation(); err != nil {
		return nil, err
	}
	conv := r.conversation
	defer conv.close()
	if conv.session.Last > 0 {
		return nil, invalid("session %q exists; choose another with --session-key", from.SessionKey)
	}
	if err := r.db.Save(imported(conv, transcript)); err != nil {
		return nil, err
	}
	info := describeSession(conv.session)
	return &info, nil
}

func (s *setup) transcriptReader(id string) (found *backend, reader plugin.TranscriptReader) {
	for _, name := range slices.Sorted(maps.Keys(s.backends)) {
		b := s.backends[name]
		if b.cli == nil || id != "" && id != b.id {
			continue
		}
		if r, ok := b.cli.Sessions.(plugin.TranscriptReader); ok && (found == nil || b.cli.Preference > 0 && b.cli.Preference < found.cli.Preference) {
			found, reader = b, r
		}
	}
	return found, reader
}

// imported keeps the CLI's summary as the first message too, which stands for
// the turns that it covers.
func imported(conv *conversation, transcript *plugin.Transcript) store.Change {
	session, messages := conv.session, transcript.Messages
	if transcript.Summary != "" {
		messages = append([]plugin.Message{plugin.TextMessage(plugin.User, transcript.Summary)}, messages...)
		session.SummarySeq = 1
	}
	session.Updated = time.Now()
	change := store.Change{Replaces: conv.replaces, Session: session, Summary: transcript.Summary}
	for _, message := range messages {
		change.Messages = append(change.Messages, appendMessage(session, message, ""))
	}
	return change
}
