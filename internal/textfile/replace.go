package textfile

import (
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Replace writes a private file in one step: a reader, or a crash, finds the
// old content or the new, and once it has returned the new is on disk. A link
// at path is replaced, not followed.
func Replace(path string, data []byte) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	// Unlike renameio.WriteFile, this does not copy the old file's permissions.
	pending, err := renameio.TempFile(dir.Name(), path)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.Write(data); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// The rename itself is durable only once its folder is synced.
	return dir.Sync()
}
