package gatewayapi

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"example.com/pinch/plugin"
)

const recordName = "gateway.json"

// ErrNotRunning says that no gateway serves a state folder.
var ErrNotRunning = errors.New("no gateway is running")

// A Record says where a state folder's gateway listens. Its file is locked for
// as long as that is true, so one that a killed gateway left is known for stale,
// whoever has the port or the pid by then.
type Record struct {
	PID int    `json:"pid"`
	URL string `json:"url"`
	// Key is accepted like the token, until this gateway ends.
	Key string `json:"key"`
}

// Publish puts the record in a state folder. Call withdraw before the port closes.
func (r Record) Publish(stateDir string) (withdraw func(), err error) {
	path := filepath.Join(stateDir, recordName)
	file, err := os.CreateTemp(stateDir, "."+recordName+".*")
	if err != nil {
		return nil, err
	}
	// It has its lock before it has its name, so no reader finds it without.
	err = errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_EX), plugin.WriteJSONLine(file, r))
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return func() {
		// Without its lock, a file that stays is harmless.
		_ = os.Remove(path)
		file.Close()
	}, nil
}

// ReadRecord returns the record of the gateway that runs now, or [ErrNotRunning].
func ReadRecord(stateDir string) (record Record, err error) {
	file, err := os.Open(filepath.Join(stateDir, recordName))
	if errors.Is(err, fs.ErrNotExist) {
		return record, ErrNotRunning
	} else if err != nil {
		return record, err
	}
	defer file.Close()
	if !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return record, ErrNotRunning
	}
	data, err := io.ReadAll(io.LimitReader(file, 4096))
	if err != nil {
		return record, err
	}
	err = plugin.DecodeJSON(data, &record)
	return record, err
}
