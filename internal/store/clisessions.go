package store

import (
	"database/sql"
	"math"
	"path/filepath"
	"time"
)

// A CLISession is a session that pinch started in a CLI.
type CLISession struct {
	Backend string
	// ID is the CLI's own id, and SessionID that of our conversation.
	ID        string
	SessionID string
	Profile   string
	// Dir is the CLI's working directory, or empty if that is unknown.
	Dir string
}

// AddCLISession records a CLI's session. If its conversation has not been
// stored by abandonAt, it becomes due for removal.
func (s *Store) AddCLISession(c CLISession, abandonAt time.Time) error {
	// A state folder may be moved, with the workspace inside it.
	if within, err := filepath.Rel(filepath.Dir(s.path), c.Dir); err == nil && filepath.IsLocal(within) {
		c.Dir = within
	}
	return s.write(unsynced, func(t *tx) {
		t.exec(`INSERT OR IGNORE INTO cli_sessions VALUES (?, ?, ?, ?, ?, ?)`, c.Backend, c.ID, c.SessionID, c.Profile, c.Dir, abandonAt.UnixMilli())
	})
}

// AbandonedCLISessions returns up to limit CLI sessions that are due for removal.
func (s *Store) AbandonedCLISessions(now time.Time, limit int) (abandoned []CLISession, err error) {
	// Those with a conversation wait for Erase, and need not be looked at again.
	err = s.write(unsynced, func(t *tx) {
		t.exec(`UPDATE cli_sessions SET remove_after = ? WHERE remove_after <= ? AND session_id IN (SELECT id FROM sessions)`,
			int64(math.MaxInt64), now.UnixMilli())
	})
	if err != nil {
		return nil, err
	}
	err = s.read(func(rows *sql.Rows) error {
		var c CLISession
		err := rows.Scan(&c.Backend, &c.ID, &c.SessionID, &c.Profile, &c.Dir)
		if c.Dir != "" && !filepath.IsAbs(c.Dir) {
			c.Dir = filepath.Join(filepath.Dir(s.path), c.Dir)
		}
		abandoned = append(abandoned, c)
		return err
	}, `SELECT backend, id, session_id, profile, dir FROM cli_sessions WHERE remove_after <= ? LIMIT ?`, now.UnixMilli(), limit)
	return abandoned, err
}

// ForgetCLISessions drops the record of sessions that have been removed.
func (s *Store) ForgetCLISessions(sessions []CLISession) error {
	return s.write(unsynced, func(t *tx) {
		for _, c := range sessions {
			t.exec(`DELETE FROM cli_sessions WHERE backend = ? AND id = ?`, c.Backend, c.ID)
		}
	})
}

// PostponeCLISessions puts off the removal of sessions until a time.
func (s *Store) PostponeCLISessions(sessions []CLISession, until time.Time) error {
	return s.write(unsynced, func(t *tx) {
		for _, c := range sessions {
			t.exec(`UPDATE cli_sessions SET remove_after = ? WHERE backend = ? AND id = ?`, until.UnixMilli(), c.Backend, c.ID)
		}
	})
}
