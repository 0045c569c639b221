package store

import (
	"database/sql"
	"iter"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// A Message is a stored message.
type Message struct {
	history.Entry
	At time.Time
	// Model is the ref of the model that wrote it, if one did.
	Model string
	// Follows is, at a fork, the Seq of the message that this one follows. Elsewhere it is zero.
	Follows int
	// Digest identifies a resent conversation's message as its client has it, and Head
	// is what [Store.MessagesByHead] finds it by. Either may be empty, and only a [Link] has them back.
	Digest, Head string
	// HasToolRuns marks an answer with tool runs that its client lacks. It too comes back only in a [Link].
	HasToolRuns bool
}

// Newest yields the messages in (after, through], newest first. The loop's body
// must not use the store.
func (s *Store) Newest(sessionID string, after, through int) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		err := s.read(func(rows *sql.Rows) error {
			var m Message
			var bodyID int64
			var parts sql.RawBytes
			if err := rows.Scan(&m.Seq, millis{&m.At}, &m.Role, &m.Model, &m.Follows, &bodyID, &parts); err != nil {
				return err
			}
			if err := plugin.DecodeJSON(parts, &m.Parts); err != nil {
				return err
			}
			if err := s.loadImages(bodyID, m.Parts); err != nil {
				return err
			}
			if !yield(m, nil) {
				return errEnough
			}
			return nil
		}, `SELECT seq, at, role, model, follows, body, CAST(parts AS BLOB) FROM messages CROSS JOIN bodies ON id = body
			WHERE session_id = ? AND seq > ? AND seq <= ? ORDER BY seq DESC`,
			sessionID, after, through)
		if err != nil {
			yield(Message{}, err)
		}
	}
}

// Record returns a session's conversation as it stands now.
func (s *Store) Record(session *Session) (history.Record, error) {
	summary, err := s.Summary(session)
	id, last := session.ID, session.Last
	return history.Record{
		Last: last, Summary: summary, SummarySeq: session.SummarySeq,
		Newest: func(after int) iter.Seq2[history.Entry, error] {
			return func(yield func(history.Entry, error) bool) {
				for m, err := range s.Newest(id, after, last) {
					if !yield(m.Entry, err) {
						return
					}
				}
			}
		},
	}, err
}

func (t *tx) addMessage(session *Session, m Message) {
	b, err := bodyOf(m.Parts)
	if t.err == nil {
		t.err = err
	}
	t.exec(`INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		session.ID, m.Seq, m.At.UnixMilli(), string(m.Role), m.Model, t.addBody(session, b), m.Follows, m.Digest, m.Head, m.HasToolRuns)
}

// dropMessages removes those from one Seq through another.
func (t *tx) dropMessages(sessionID string, from, through int) {
	t.exec(`DELETE FROM messages WHERE session_id = ? AND seq BETWEEN ? AND ?`, sessionID, from, through)
}
