// Package store keeps sessions, transcripts, cooldowns and the usage ledger in
// one SQLite file, which any number of pinch processes may share.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// applicationID marks the file as pinch's: "pnch".
const applicationID = 0x706e6368

// A Store is safe for concurrent use.
type Store struct {
	path string
	db   *sql.DB
	// holder tells the CLI sessions that this pinch has used from those of another.
	holder int64

	// mu guards the one connection, which a transaction or an open result holds throughout.
	mu         sync.Mutex
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	// damage is set once any has been met, after which nothing is written.
	damage error
	opened bool
	// durability is what the connection is set to.
	durability durability

	ledger ledgerQueue
}

// Open opens the store, creating or migrating it if need be. A file that is
// damaged, foreign or newer is refused and left as it is.
func Open(path string) (*Store, error) {
	// The timeout outlasts another process's [Store.Rewrite] of some gigabytes.
	// secure_delete overwrites freed space. macOS syncs a file only with fullfsync.
	options := "mode=rw&_pragma=busy_timeout(60000)&_pragma=synchronous(normal)&_pragma=fullfsync(on)&_pragma=foreign_keys(on)" +
		"&_pragma=secure_delete(on)&_pragma=journal_size_limit(4194304)"
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, db: db, holder: rand.Int64(), statements: map[string]*sql.Stmt{}}
	if err := s.prepare(); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("cannot open the store %s: %w", path, err)
	}
	s.opened = true
	return s, nil
}

func (s *Store) prepare() error {
	steps, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	suspect := s.changedElsewhere()
	if version, err := s.version(); err == nil && version == len(steps) && !suspect {
		return nil
	}

	// SQLite's busy timeout does not cover two processes that both create the file.
	lock := flock.New(s.path+lockSuffix, flock.SetPermissions(0o600))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if file, err := os.OpenFile(s.path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	version, err := s.version()
	if err == nil && version <= len(steps) {
		err = s.verify()
	}
	if err != nil {
		return s.advise(err)
	}
	if version > len(steps) {
		return fmt.Errorf("it has format %d, and this pinch knows up to %d; upgrade pinch", version, len(steps))
	}
	migrated := version < len(steps)
	for ; version < len(steps); version++ {
		if err := s.migrate(steps[version], version+1); err != nil {
			return err
		}
	}
	if migrated {
		// The store works as it is, and after a failure the rewrite stays due.
		_ = s.RewriteIfDue(time.Now())
	}
	return nil
}

func (s *Store) version() (version int, err error) {
	if s.conn == nil {
		if s.conn, err = s.db.Conn(context.Background()); err != nil {
			return 0, err
		}
	}
	var id, tables int
	err = s.conn.QueryRowContext(context.Background(),
		`SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id`,
	).Scan(&version, &id, &tables)
	if err == nil && id != applicationID && tables > 0 {
		err = errForeign
	}
	return version, err
}

// Close writes what the ledger still holds, and closes the file.
func (s *Store) Close() error {
	err := s.flushLedger()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, statement := range s.statements {
		_ = statement.Close()
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
	err = errors.Join(err, s.db.Close())
	s.stamp()
	return err
}

// statement needs s.mu. Queries take no context: each is short, and a turn that
// has been answered must be stored even if its caller has gone.
func (s *Store) statement(query string) (*sql.Stmt, error) {
	if statement := s.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := s.conn.PrepareContext(context.Background(), query)
	if err == nil {
		s.statements[query] = statement
	}
	return statement, err
}

// A tx is a write transaction. After an error it does nothing more.
type tx struct {
	store *Store
	err   error
}

func (t *tx) exec(query string, args ...any) {
	if t.err != nil {
		return
	}
	var statement *sql.Stmt
	statement, t.err = t.store.statement(query)
	if t.err == nil {
		_, t.err = statement.Exec(args...)
	}
}

func (t *tx) scan(scan func(*sql.Rows) error, query string, args ...any) {
	if t.err == nil {
		t.err = t.store.scan(scan, query, args...)
	}
}

// A durability says what a write survives. No write can damage the file.
type durability bool

const (
	// unsynced survives any crash of a process, but maybe not a power cut.
	unsynced durability = false
	// synced is on the disk by the time the write returns.
	synced durability = true
)

// setDurability needs s.mu.
func (s *Store) setDurability(wanted durability) error {
	if s.durability == wanted {
		return nil
	}
	level := "normal"
	if wanted == synced {
		level = "full"
	}
	// A pragma acts when it is prepared, so it cannot be a kept statement.
	_, err := s.conn.ExecContext(context.Background(), "PRAGMA synchronous = "+level)
	if err == nil {
		s.durability = wanted
	}
	return err
}

func (s *Store) write(durability durability, change func(*tx)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &tx{store: s, err: s.damage}
	if t.err == nil {
		t.err = s.setDurability(durability)
	}
	t.exec("BEGIN IMMEDIATE")
	change(t)
	t.exec("COMMIT")
	if t.err != nil {
		(&tx{store: s}).exec("ROLLBACK")
		return fmt.Errorf("cannot write to the store %s: %w", s.path, s.advise(t.err))
	}
	return nil
}

// errEnough ends a read early.
var errEnough = errors.New("enough rows")

// read calls scan for each row. It must not use the store.
func (s *Store) read(scan func(*sql.Rows) error, query string, args ...any) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if errors.Is(err, errEnough) {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("cannot read the store %s: %w", s.path, s.advise(err))
		}
	}()
	return s.scan(scan, query, args...)
}

// exists reports whether a query has a row.
func (s *Store) exists(query string, args ...any) (found bool, err error) {
	err = s.read(func(*sql.Rows) error {
		found = true
		return errEnough
	}, query, args...)
	return found, err
}

// scan is read for a holder of s.mu.
func (s *Store) scan(scan func(*sql.Rows) error, query string, args ...any) error {
	statement, err := s.statement(query)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// millis is a time in a column, in which zero is the zero time.
type millis struct{ *time.Time }

func (m millis) Scan(value any) error {
	if ms, _ := value.(int64); ms != 0 {
		*m.Time = time.UnixMilli(ms)
	}
	return nil
}
