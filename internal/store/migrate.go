package store

import (
	"context"
	"database/sql"
	"fmt"
)

// sharedBodiesFormat is the first format in which equal messages share a body.
const sharedBodiesFormat = 3

// migrate brings the store to the next format, wholly or not at all.
func (s *Store) migrate(name string, version int) error {
	script, err := migrations.ReadFile(name)
	if err != nil {
		return err
	}
	// A new file takes auto_vacuum only before anything is written to it.
	if _, err := s.conn.ExecContext(context.Background(), "PRAGMA auto_vacuum = full; PRAGMA journal_mode = wal"); err != nil {
		return err
	}
	return s.write(synced, func(t *tx) {
		t.execScript(string(script))
		if version == sharedBodiesFormat {
			t.moveBodies()
		}
		t.execScript(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, version))
	})
}

func (t *tx) execScript(script string) {
	if t.err == nil {
		_, t.err = t.store.conn.ExecContext(context.Background(), script)
	}
}

// moveBodies merges the copies that older formats kept. SQLite has no digest to do that with.
func (t *tx) moveBodies() {
	t.scan(func(rows *sql.Rows) error {
		var rowID, seq int64
		var session Session
		var old body
		if err := rows.Scan(&rowID, &session.ID, &seq, &session.Agent, &session.Account, &session.User, &old.parts); err != nil {
			return err
		}
		t.scan(func(pieces *sql.Rows) (err error) {
			old.images, err = appendPiece(old.images, pieces)
			return err
		}, `SELECT image, size, data FROM old_images WHERE session_id = ? AND seq = ? ORDER BY image, start`, session.ID, seq)
		t.exec(`INSERT INTO messages SELECT session_id, seq, at, role, model, ?, 0, '', head, head <> '' AND role = 'assistant'
			FROM old_messages WHERE rowid = ?`,
			t.addBody(&session, old), rowID)
		return t.err
	}, `SELECT old_messages.rowid, session_id, seq, agent, account, coalesce(state ->> 'user', ''), CAST(parts AS BLOB)
		FROM sessions CROSS JOIN old_messages ON session_id = id`)
	t.execScript(`DROP TABLE old_messages; DROP TABLE old_images`)
}
