package store

import (
	"database/sql"
	"encoding/json/v2"
	"errors"
	"math"
	"path/filepath"
	"time"

	"example.com/pinch/plugin"
)

// A CLI writes to its session until it has exited, so a retired session is not removed at once.
const (
	// exitGrace covers a process that this pinch has replaced, and so is ending.
	exitGrace = 30 * time.Second
	// idleGrace covers one that another pinch keeps until it has been idle for too long.
	idleGrace = time.Hour
)

// untilErased is the remove_after of a row that waits for [Store.Erase].
const untilErased int64 = math.MaxInt64

// A CLISession is a session that pinch started in a CLI.
type CLISession struct {
	Backend string
	// ID is the CLI's own id, and SessionID that of our conversation.
	ID        string
	SessionID string
	Profile   string
	// Dir is the CLI's working directory, or empty if that is unknown.
	Dir string
	// Place holds the variables that said where the CLI keeps its sessions, with ""
	// for one that was not set. It is nil if they are unknown.
	Place map[string]string
	// EarlyPrompts are the conversation's prompts to this CLI under format 1.
	EarlyPrompts []plugin.PromptSpan
	// Retired says, of one that is due for removal, that its conversation has not been erased.
	Retired bool
}

// Removers says, for each CLI backend of a config, whether it can remove its sessions.
type Removers map[string]bool

// removable is the condition that a row of cli_sessions can be dealt with by the
// [Removers] in ?1. A row without a place may be of a CLI that never could remove any.
const removable = `EXISTS (SELECT 1 FROM json_each(?1) AS remover WHERE remover.key = backend AND (remover.value OR place = 'null'))`

// AddCLISession records a CLI's session, or the new place of one that is on record.
// If its conversation has not been stored by abandonAt, it becomes due for removal.
func (s *Store) AddCLISession(c CLISession, abandonAt time.Time) error {
	place, err := json.Marshal(c.Place, json.Deterministic(true))
	if err != nil {
		return err
	}
	recorded, err := s.exists(`SELECT 1 FROM cli_sessions WHERE backend = ? AND id = ? AND place = ? AND holder = ? AND NOT retired`,
		c.Backend, c.ID, string(place), s.holder)
	if err != nil || recorded {
		return err
	}
	// A state folder may be moved, with the workspace inside it.
	if within, err := filepath.Rel(filepath.Dir(s.path), c.Dir); err == nil && filepath.IsLocal(within) {
		c.Dir = within
	}
	return s.write(unsynced, func(t *tx) {
		t.exec(`INSERT INTO cli_sessions VALUES (?, ?, ?, ?, ?, ?, ?, '[]', 0, ?)
			ON CONFLICT DO UPDATE SET dir = excluded.dir, place = excluded.place, retired = 0, holder = excluded.holder`,
			c.Backend, c.ID, c.SessionID, c.Profile, c.Dir, abandonAt.UnixMilli(), string(place), s.holder)
	})
}

// retireCLISessions sets a time for removing the CLI sessions of a conversation that its stored bindings do not name.
func (t *tx) retireCLISessions(sessionID string) {
	now := time.Now()
	t.exec(`UPDATE cli_sessions SET retired = 1, remove_after = iif(holder = ?2, ?3, ?4) WHERE session_id = ?1 AND retired = 0 AND NOT EXISTS (
			SELECT 1 FROM sessions, json_each(state, '$.bindings') WHERE sessions.id = ?1 AND value ->> 'sessionId' = cli_sessions.id)`,
		sessionID, t.store.holder, now.Add(exitGrace).UnixMilli(), now.Add(idleGrace).UnixMilli())
}

// AbandonStrays makes the CLI sessions that format 1 lost track of due for removal,
// if that has not been done. List returns, by backend, all from before a time.
func (s *Store) AbandonStrays(list func(before time.Time) map[string][]string) error {
	var before time.Time
	err := s.read(func(rows *sql.Rows) error { return rows.Scan(millis{&before}) }, `SELECT before FROM strays_due`)
	if err != nil || before.IsZero() {
		return err
	}
	listed := list(before)
	return s.write(unsynced, func(t *tx) {
		for backend, ids := range listed {
			for _, id := range ids {
				t.exec(`INSERT OR IGNORE INTO cli_sessions VALUES (?, ?, '', '', '', 0, 'null', '[]', 0, 0)`, backend, id)
			}
		}
		t.exec(`DELETE FROM strays_due`)
	})
}

// AbandonedCLISessions returns up to limit CLI sessions that are due for removal: those
// of one conversation, or of any for "". The rest wait for a config that can remove them.
func (s *Store) AbandonedCLISessions(now time.Time, removers Removers, sessionID string, limit int) (abandoned []CLISession, err error) {
	// Those that a conversation uses wait for Erase, and need not be looked at again.
	err = s.write(unsynced, func(t *tx) {
		t.exec(`UPDATE cli_sessions SET remove_after = ? WHERE remove_after <= ? AND NOT retired
			AND EXISTS (SELECT 1 FROM sessions WHERE sessions.id = session_id)`,
			untilErased, now.UnixMilli())
	})
	if err != nil {
		return nil, err
	}
	backends, err := plugin.EncodeJSON(removers)
	if err != nil {
		return nil, err
	}
	err = s.read(func(rows *sql.Rows) error {
		c, err := s.scanCLISession(rows)
		abandoned = append(abandoned, c)
		return err
	}, `SELECT backend, id, session_id, profile, dir, place, early,
		EXISTS (SELECT 1 FROM sessions WHERE sessions.id = session_id) FROM cli_sessions
		WHERE `+removable+` AND remove_after <= ?2 AND ?3 IN ('', session_id) LIMIT ?4`, string(backends), now.UnixMilli(), sessionID, limit)
	return abandoned, err
}

func (s *Store) scanCLISession(rows *sql.Rows) (c CLISession, err error) {
	var place, early []byte
	if err := rows.Scan(&c.Backend, &c.ID, &c.SessionID, &c.Profile, &c.Dir, &place, &early, &c.Retired); err != nil {
		return c, err
	}
	if c.Dir != "" && !filepath.IsAbs(c.Dir) {
		c.Dir = filepath.Join(filepath.Dir(s.path), c.Dir)
	}
	var spans []struct {
		From int64 `json:"from"`
		To   int64 `json:"to"`
		New  bool  `json:"new"`
	}
	err = errors.Join(plugin.DecodeJSON(place, &c.Place), plugin.DecodeJSON(early, &spans))
	for _, span := range spans {
		c.EarlyPrompts = append(c.EarlyPrompts, plugin.PromptSpan{From: time.UnixMilli(span.From), To: time.UnixMilli(span.To), NewSession: span.New})
	}
	return c, err
}

// BackendsOutOfReach returns the backends that hold sessions of these conversations,
// and whose sessions the removers cannot remove.
func (s *Store) BackendsOutOfReach(removers Removers, sessionIDs []string) (backends []string, err error) {
	known, errKnown := plugin.EncodeJSON(removers)
	ids, errIDs := plugin.EncodeJSON(sessionIDs)
	if err := errors.Join(errKnown, errIDs); err != nil {
		return nil, err
	}
	err = s.read(func(rows *sql.Rows) error {
		backends = append(backends, "")
		return rows.Scan(&backends[len(backends)-1])
	}, `SELECT DISTINCT backend FROM cli_sessions WHERE NOT `+removable+` AND session_id IN (SELECT value FROM json_each(?2)) ORDER BY backend`,
		string(known), string(ids))
	return backends, err
}

// ForgetCLISessions drops the record of sessions that have been removed. A conversation
// that lives on keeps its last one for each backend, so that its erasure still reaches that CLI.
func (s *Store) ForgetCLISessions(sessions []CLISession) error {
	return s.write(unsynced, func(t *tx) {
		for _, c := range sessions {
			if !c.Retired {
				t.exec(`DELETE FROM cli_sessions WHERE backend = ? AND id = ?`, c.Backend, c.ID)
				continue
			}
			t.exec(`DELETE FROM cli_sessions INDEXED BY cli_sessions_by_session
				WHERE session_id = ? AND retired = 1 AND backend = ? AND remove_after = ?`, c.SessionID, c.Backend, untilErased)
			t.exec(`UPDATE cli_sessions SET remove_after = ?, early = '[]' WHERE backend = ? AND id = ?`, untilErased, c.Backend, c.ID)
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
