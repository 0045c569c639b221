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
	// Head, unless empty, is the digest by which [Store.MessagesByHead] finds it. It is not read back.
	Head string
}

// Newest yields the messages in (after, through], newest first. The loop's body
// must not use the store.
func (s *Store) Newest(sessionID string, after, through int) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		err := s.read(func(rows *sql.Rows) error {
			var m Message
			var parts sql.RawBytes
			if err := rows.Scan(&m.Seq, millis{&m.At}, &m.Role, &m.Model, &parts); err != nil {
				return err
			}
			if err := plugin.DecodeJSON(parts, &m.Parts); err != nil {
				return err
			}
			if err := s.loadImages(sessionID, &m); err != nil {
				return err
			}
			if !yield(m, nil) {
				return errEnough
			}
			return nil
		}, `SELECT seq, at, role, model, CAST(parts AS BLOB) FROM messages WHERE session_id = ? AND seq > ? AND seq <= ? ORDER BY seq DESC`,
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

// A Place is where a message is stored.
type Place struct {
	SessionID string
	Seq       int
}

// MessagesByHead returns the messages that were stored under any of some digests,
// the oldest first.
func (s *Store) MessagesByHead(heads []string) (places []Place, err error) {
	list, err := plugin.EncodeJSON(heads)
	if err != nil {
		return nil, err
	}
	err = s.read(func(rows *sql.Rows) error {
		var place Place
		err := rows.Scan(&place.SessionID, &place.Seq)
		places = append(places, place)
		return err
	}, `SELECT session_id, seq FROM messages WHERE head IN (SELECT value FROM json_each(?)) AND head <> '' ORDER BY at`, string(list))
	return places, err
}

// dropMessages removes those from one Seq through another.
func (t *tx) dropMessages(sessionID string, from, through int) {
	t.exec(`DELETE FROM messages WHERE session_id = ? AND seq BETWEEN ? AND ?`, sessionID, from, through)
	t.exec(`DELETE FROM images WHERE session_id = ? AND seq BETWEEN ? AND ?`, sessionID, from, through)
}
