package store

import (
	"database/sql"
	"slices"
	"sync"
	"time"

	"example.com/pinch/plugin"
)

const (
	// ledgerDelay is how long a row that belongs to no session may wait, so that
	// a busy gateway writes many in one transaction.
	ledgerDelay = 250 * time.Millisecond
	ledgerBatch = 1000
)

// A Turn is a row of the usage ledger.
type Turn struct {
	At        time.Time
	SessionID string
	// Seq is the session's last message once the turn had ended.
	Seq        int
	Agent      string
	Channel    string
	Model      string
	Answered   bool
	FailedOver bool
	DurationMs int64
	Usage      plugin.Usage
	// Attempts is JSON.
	Attempts []byte
}

type ledgerQueue struct {
	mu    sync.Mutex
	rows  []Turn
	timer *time.Timer
	// flushing is held through a write, so that a reader or Close finds it done.
	flushing sync.Mutex
	// failed is the last error of a write that nobody was waiting for.
	failed error
}

func (t *tx) addTurn(row Turn) {
	t.exec(`INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		row.At.UnixMilli(), row.SessionID, row.Seq, row.Agent, row.Channel, row.Model, row.Answered, row.FailedOver, row.DurationMs,
		row.Usage.Input, row.Usage.Output, row.Usage.CacheRead, row.Usage.CacheWrite, string(row.Attempts))
}

// Count adds a turn that changed no session to the ledger, shortly. It returns
// the error of an earlier such write, if there was one.
func (s *Store) Count(row Turn) error {
	q := &s.ledger
	q.mu.Lock()
	q.rows = append(q.rows, row)
	full, failed := len(q.rows) >= ledgerBatch, q.failed
	q.failed = nil
	if q.timer == nil {
		q.timer = time.AfterFunc(ledgerDelay, func() {
			err := s.flushLedger()
			q.mu.Lock()
			defer q.mu.Unlock()
			q.failed = err
		})
	}
	q.mu.Unlock()
	if full {
		return s.flushLedger()
	}
	return failed
}

func (s *Store) flushLedger() error {
	q := &s.ledger
	q.flushing.Lock()
	defer q.flushing.Unlock()
	q.mu.Lock()
	rows := q.rows
	if q.timer != nil {
		q.timer.Stop()
	}
	q.rows, q.timer = nil, nil
	q.mu.Unlock()
	if len(rows) == 0 {
		return nil
	}
	return s.write(unsynced, func(t *tx) {
		for _, row := range rows {
			t.addTurn(row)
		}
	})
}

// Turns returns a session's newest ledger rows, oldest first. A limit of zero is all.
func (s *Store) Turns(sessionID string, limit int) (turns []Turn, err error) {
	if err := s.flushLedger(); err != nil {
		return nil, err
	}
	if limit <= 0 {
		limit = -1
	}
	err = s.read(func(rows *sql.Rows) error {
		var t Turn
		err := rows.Scan(millis{&t.At}, &t.SessionID, &t.Seq, &t.Agent, &t.Channel, &t.Model, &t.Answered, &t.FailedOver, &t.DurationMs,
			&t.Usage.Input, &t.Usage.Output, &t.Usage.CacheRead, &t.Usage.CacheWrite, &t.Attempts)
		turns = append(turns, t)
		return err
	}, `SELECT * FROM turns WHERE session_id = ? AND session_id <> '' ORDER BY at DESC, rowid DESC LIMIT ?`, sessionID, limit)
	slices.Reverse(turns)
	return turns, err
}

// A Total sums the ledger for one local day and one model.
type Total struct {
	Day, Model               string
	Turns, Failed, Failovers int
	Usage                    plugin.Usage
	MeanMs, MaxMs            int64
}

// Totals returns the ledger since a time, by day and model. Days are counted in
// that time's zone offset.
func (s *Store) Totals(since time.Time) (totals []Total, err error) {
	if err := s.flushLedger(); err != nil {
		return nil, err
	}
	_, offset := time.Now().In(since.Location()).Zone()
	err = s.read(func(rows *sql.Rows) error {
		var t Total
		err := rows.Scan(&t.Day, &t.Model, &t.Turns, &t.Failed, &t.Failovers,
			&t.Usage.Input, &t.Usage.Output, &t.Usage.CacheRead, &t.Usage.CacheWrite, &t.MeanMs, &t.MaxMs)
		totals = append(totals, t)
		return err
	}, `SELECT date(at / 1000 + ?, 'unixepoch') AS day, model, count(*), sum(NOT answered), sum(failed_over),
		sum(input), sum(output), sum(cache_read), sum(cache_write), CAST(avg(duration_ms) AS INTEGER), max(duration_ms)
		FROM turns WHERE at >= ? GROUP BY day, model ORDER BY day, model`, offset, since.UnixMilli())
	return totals, err
}
