package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// lockSuffix names the file that is locked while the store is made, migrated or
// verified. Its modification time is the store's, as pinch last left it.
const lockSuffix = ".lock"

var (
	errForeign = errors.New("it is another program's database")
	errDamaged = errors.New("it is damaged")
)

// changedElsewhere reports whether the file has been copied, restored or written
// since a pinch closed it. Only then is it worth reading all of it at the start.
// A write-ahead log means that a pinch has it open, or was killed.
func (s *Store) changedElsewhere() bool {
	if _, err := os.Stat(s.path + "-wal"); err == nil {
		return false
	}
	file, fileErr := os.Stat(s.path)
	stamp, stampErr := os.Stat(s.path + lockSuffix)
	return fileErr != nil || stampErr != nil || !file.ModTime().Equal(stamp.ModTime())
}

// stamp vouches for the closed file, or has the next start verify it.
func (s *Store) stamp() {
	if file, err := os.Stat(s.path); err == nil && s.opened && s.damage == nil {
		_ = os.Chtimes(s.path+lockSuffix, time.Time{}, file.ModTime())
	} else {
		_ = os.Chtimes(s.path+lockSuffix, time.Time{}, time.Unix(0, 0))
	}
}

func (s *Store) verify() error {
	var verdict string
	if err := s.conn.QueryRowContext(context.Background(), "PRAGMA quick_check(1)").Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return errDamaged
}

// advise adds the next step to an error, and remembers damage. It needs s.mu.
func (s *Store) advise(err error) error {
	code := 0
	if failed, ok := errors.AsType[*sqlite.Error](err); ok {
		// The low byte is the kind, and the rest a detail.
		code = failed.Code() & 0xff
	}
	switch {
	case code == codes.SQLITE_CORRUPT, code == codes.SQLITE_NOTADB, errors.Is(err, errDamaged), errors.Is(err, errForeign):
		s.damage = err
		return fmt.Errorf("%w; restore it from a backup, or move it away to start an empty one", err)
	case code == codes.SQLITE_FULL, code == codes.SQLITE_IOERR:
		return fmt.Errorf("%w; check that its disk has room", err)
	}
	return err
}
