package lane

import (
	"errors"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// TryLock takes an exclusive lock on path, or returns nil if it is held. The
// file exists only while it is locked, or after its holder was killed.
func TryLock(path string) (unlock func(), err error) {
	for {
		lock := flock.New(path, flock.SetPermissions(0o600))
		if locked, err := lock.TryLock(); !locked {
			return nil, err
		}
		held, err := lock.Stat()
		var named fs.FileInfo
		if err == nil {
			named, err = os.Stat(path)
		}
		if err == nil && os.SameFile(held, named) {
			return func() {
				_ = os.Remove(path)
				_ = lock.Unlock()
			}, nil
		}
		_ = lock.Unlock()
		// The last holder removed the file between our open and our lock.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}
