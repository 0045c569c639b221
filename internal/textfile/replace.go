package textfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Replace writes a private file in one step: a reader, or a crash, finds the
// old content or the new. A link at path is replaced, not followed.
func Replace(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
