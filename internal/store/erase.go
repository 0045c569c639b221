package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/pinch/plugin"
)

const (
	// quickRewriteBytes is the size up to which a rewrite holds up no turn for long.
	quickRewriteBytes = 32 << 20
	// slowRewriteDelay lets a larger store be rewritten once for a day's erasures.
	slowRewriteDelay = 24 * time.Hour
	// rewriteRetry is the wait after a rewrite has failed, as it does on a full disk.
	rewriteRetry = time.Hour
)

// Erase removes sessions, and overwrites the text that no other session has. Their
// ledger rows stay, without what the upstreams said, and their CLI sessions become due
// for removal. Scraps of the text may remain until the next [Store.Rewrite].
func (s *Store) Erase(ids ...string) error {
	if err := s.flushLedger(); err != nil {
		return err
	}
	err := s.write(synced, func(t *tx) {
		for _, id := range ids {
			t.exec(`UPDATE cooldowns SET message = reason WHERE message IN
				(SELECT value ->> 'error' FROM turns, json_each(attempts) WHERE session_id = ? AND session_id <> '')`, id)
			t.exec(`UPDATE turns SET attempts = (SELECT json_group_array(json_remove(value, '$.error')) FROM json_each(turns.attempts))
				WHERE session_id = ? AND session_id <> '' AND attempts LIKE '%"error"%'`, id)
			t.exec(`UPDATE cli_sessions SET remove_after = 0 WHERE session_id = ?`, id)
			t.exec(`DELETE FROM sessions WHERE id = ?`, id)
		}
		t.exec(`INSERT INTO rewrite_due SELECT iif(page_count * page_size <= ?, 0, ?) FROM pragma_page_count, pragma_page_size`,
			quickRewriteBytes, time.Now().Add(slowRewriteDelay).UnixMilli())
	})
	if err != nil {
		return err
	}
	return s.emptyLog()
}

// Rewrite builds the file anew, while other writers wait. Nothing else removes
// the copies that SQLite leaves of a row when it moves it to another page.
func (s *Store) Rewrite() error {
	// The marks are put off and not yet removed, so that a failure or a crash leaves them due.
	retryAt := time.Now().Add(rewriteRetry).UnixMilli()
	if err := s.write(unsynced, func(t *tx) { t.exec(`UPDATE rewrite_due SET at = ?`, retryAt) }); err != nil {
		return err
	}
	if err := s.vacuum(); err != nil {
		return err
	}
	if err := s.emptyLog(); err != nil {
		return err
	}
	return s.write(unsynced, func(t *tx) { t.exec(`DELETE FROM rewrite_due WHERE at = ?`, retryAt) })
}

// RewriteIfDue is [Store.Rewrite] once an erasure has waited long enough for it.
func (s *Store) RewriteIfDue(now time.Time) error {
	due, err := s.exists(`SELECT 1 FROM rewrite_due WHERE at <= ?`, now.UnixMilli())
	if err != nil || !due {
		return err
	}
	return s.Rewrite()
}

func (s *Store) vacuum() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.conn.ExecContext(context.Background(), "PRAGMA auto_vacuum = full; VACUUM"); err != nil {
		return fmt.Errorf("scraps of deleted text may still be in %s: %w", s.path, s.advise(err))
	}
	return nil
}

// emptyLog cuts the write-ahead log, whose old pages still hold what was deleted.
func (s *Store) emptyLog() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var blocked bool
	var pages, moved int
	err := s.conn.QueryRowContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&blocked, &pages, &moved)
	if err == nil && blocked {
		err = errors.New("another program is reading it; the text goes when the last one closes it")
	}
	if err != nil {
		return fmt.Errorf("deleted text is still in %s-wal: %w", s.path, s.advise(err))
	}
	return nil
}

// UpkeepDue reports whether anything waits to be erased or rewritten, given the
// time before which resent conversations and cooldowns have expired.
func (s *Store) UpkeepDue(now, expiry time.Time, removers Removers) (bool, error) {
	backends, err := plugin.EncodeJSON(removers)
	if err != nil {
		return false, err
	}
	return s.exists(`SELECT 1 FROM sessions WHERE key = '' AND updated_at < ?3
		UNION ALL SELECT 1 FROM cooldowns WHERE until < ?3
		UNION ALL SELECT 1 FROM cli_sessions WHERE remove_after <= ?2 AND `+removable+`
		UNION ALL SELECT 1 FROM strays_due
		UNION ALL SELECT 1 FROM rewrite_due WHERE at <= ?2`, string(backends), now.UnixMilli(), expiry.UnixMilli())
}

// IdleResent returns up to limit resent conversations that were last used
// before a time, the oldest first.
func (s *Store) IdleResent(before time.Time, limit int) ([]Session, error) {
	return s.sessions(`WHERE key = '' AND updated_at < ? ORDER BY updated_at LIMIT ?`, before.UnixMilli(), limit)
}

// DropCooldowns forgets the cooldowns that ended before a time.
func (s *Store) DropCooldowns(before time.Time) error {
	return s.write(unsynced, func(t *tx) { t.exec(`DELETE FROM cooldowns WHERE until < ?`, before.UnixMilli()) })
}
