package store

import (
	"database/sql"
	"time"

	"example.com/pinch/plugin"
)

// A Place is where a message is stored.
type Place struct {
	SessionID string
	Seq       int
}

// A Link is what is known of a resent conversation's message without reading its body.
type Link struct {
	Place
	Role plugin.Role
	// These are as in the [Message].
	Digest, Head string
	HasToolRuns  bool
}

func (s *Store) links(query string, args ...any) (links []Link, err error) {
	err = s.read(func(rows *sql.Rows) error {
		var link Link
		err := rows.Scan(&link.SessionID, &link.Seq, &link.Role, &link.Digest, &link.Head, &link.HasToolRuns)
		links = append(links, link)
		return err
	}, query, args...)
	return links, err
}

// MessagesByHead returns the messages that were stored under a head, the oldest first.
func (s *Store) MessagesByHead(head string) ([]Link, error) {
	return s.links(`SELECT session_id, seq, role, digest, head, tool_runs FROM messages WHERE head = ? AND head <> '' ORDER BY at, seq`, head)
}

// ToolRunsByHead returns the answers with tool runs that were stored under any of some heads, the oldest first.
func (s *Store) ToolRunsByHead(heads []string) ([]Link, error) {
	list, err := plugin.EncodeJSON(heads)
	if err != nil {
		return nil, err
	}
	return s.links(`SELECT session_id, seq, role, digest, head, tool_runs FROM messages
		WHERE head IN (SELECT value FROM json_each(?)) AND head <> '' AND tool_runs ORDER BY at, seq`, string(list))
}

// AnswersByHead is [Store.AnswersByDigest] for those that ended one and the same history, and has no limit.
func (s *Store) AnswersByHead(head string, since time.Time) ([]Link, error) {
	return s.links(`SELECT session_id, seq, role, digest, messages.head, tool_runs FROM messages CROSS JOIN sessions ON id = session_id
		WHERE messages.head = ? AND messages.head <> '' AND model <> '' AND updated_at >= ? ORDER BY at DESC, seq DESC`,
		head, since.UnixMilli())
}

// AnswersByDigest returns up to limit answers with a digest, the newest first, from the
// sessions that were used since a time. An answer that a client brought along is not among them.
func (s *Store) AnswersByDigest(digest string, since time.Time, limit int) ([]Link, error) {
	return s.links(`SELECT session_id, seq, role, digest, messages.head, tool_runs FROM messages CROSS JOIN sessions ON id = session_id
		WHERE digest = ? AND digest <> '' AND model <> '' AND updated_at >= ? ORDER BY at DESC, session_id DESC, seq DESC LIMIT ?`,
		digest, since.UnixMilli(), limit)
}

// Lineage returns a message and those that led to it, newest first and up to limit in
// all. It passes over the branches that a fork has left behind.
func (s *Store) Lineage(from Place, limit int) ([]Link, error) {
	return s.links(`WITH RECURSIVE lineage AS (
			SELECT session_id, seq, role, digest, head, tool_runs, follows FROM messages WHERE session_id = ?1 AND seq = ?2
			UNION ALL SELECT m.session_id, m.seq, m.role, m.digest, m.head, m.tool_runs, m.follows FROM lineage CROSS JOIN messages AS m
			ON m.session_id = ?1 AND m.seq = iif(lineage.follows > 0, lineage.follows, lineage.seq - 1) LIMIT ?3
		) SELECT session_id, seq, role, digest, head, tool_runs FROM lineage`, from.SessionID, from.Seq, limit)
}

// Successor returns the Seq of a message with a digest that follows another, or zero.
// Of the forks it looks only at recent ones, so that a long session costs no more.
func (s *Store) Successor(of Place, digest string) (seq int, err error) {
	const recentMessages = 64
	err = s.read(func(rows *sql.Rows) error { return rows.Scan(&seq) }, `
		SELECT seq FROM messages WHERE session_id = ?1 AND seq = ?2 + 1 AND follows = 0 AND digest = ?3
		UNION ALL SELECT seq FROM messages WHERE session_id = ?1 AND follows = ?2 AND digest = ?3
			AND seq > max(?2, (SELECT last_seq FROM sessions WHERE id = ?1) - ?4)`, of.SessionID, of.Seq, digest, recentMessages)
	return seq, err
}

// PartsAt returns a message's parts without the data of their images, or nil if it is gone.
func (s *Store) PartsAt(place Place) (parts []plugin.Part, err error) {
	err = s.read(func(rows *sql.Rows) error {
		var encoded sql.RawBytes
		if err := rows.Scan(&encoded); err != nil {
			return err
		}
		return plugin.DecodeJSON(encoded, &parts)
	}, `SELECT CAST(parts AS BLOB) FROM messages JOIN bodies ON id = body WHERE session_id = ? AND seq = ?`, place.SessionID, place.Seq)
	return parts, err
}
