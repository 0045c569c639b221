package anthropic

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf16"
	"uuid"

	"example.com/pinch/plugin"
)

// sessionFiles reads Claude's transcripts, and only by a session's UUID under
// its projects folder.
type sessionFiles struct{}

func configDir(env plugin.Env) string {
	return cmp.Or(env["CLAUDE_CONFIG_DIR"], filepath.Join(env["HOME"], ".claude"))
}

// stateFile is where Claude keeps its account's id and its oldest settings.
func stateFile(env plugin.Env) string {
	return filepath.Join(cmp.Or(env["CLAUDE_CONFIG_DIR"], env["HOME"]), ".claude.json")
}

func projectsDir(env plugin.Env) string { return filepath.Join(configDir(env), "projects") }

// projectName returns the folder in which Claude keeps a directory's sessions.
func projectName(dir string) string {
	const longest = 200
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	var name []byte
	var hash int32
	for _, unit := range utf16.Encode([]rune(dir)) {
		hash = hash*31 + int32(unit)
		if letter := unit | 0x20; (letter < 'a' || letter > 'z') && (unit < '0' || unit > '9') {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	if len(name) <= longest {
		return string(name)
	}
	return string(name[:longest]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}

const sessionIDLength = 36

func isSessionID(id string) bool {
	_, err := uuid.Parse(id)
	return err == nil && len(id) == sessionIDLength
}

func openTranscript(ref plugin.SessionRef) (*os.File, error) {
	if !isSessionID(ref.ID) {
		return nil, fmt.Errorf("%.80q is not a Claude Code session id, which is a UUID", ref.ID)
	}
	projects, name := projectsDir(ref.Env), ref.ID+".jsonl"
	file, err := openRegular(filepath.Join(projects, projectName(ref.Dir), name))
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	// Claude resumes a session from any directory.
	others, _ := os.ReadDir(projects)
	for _, other := range others {
		if file, err := openRegular(filepath.Join(projects, other.Name(), name)); err == nil {
			return file, nil
		}
	}
	return nil, noSessionError{ref.ID, projects}
}

// A noSessionError is an [fs.ErrNotExist] in a user's words.
type noSessionError struct{ id, folder string }

func (e noSessionError) Error() string {
	return fmt.Sprintf("there is no Claude Code session %s in %s", e.id, e.folder)
}

func (noSessionError) Unwrap() error { return fs.ErrNotExist }

func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return file, nil
}

// newestSession returns the id of a directory's last used session.
func newestSession(ref plugin.SessionRef) (string, error) {
	entries, _ := os.ReadDir(filepath.Join(projectsDir(ref.Env), projectName(ref.Dir)))
	var newest string
	var when time.Time
	for _, entry := range entries {
		id, isTranscript := strings.CutSuffix(entry.Name(), ".jsonl")
		if info, err := entry.Info(); err == nil && isTranscript && isSessionID(id) && info.ModTime().After(when) {
			newest, when = id, info.ModTime()
		}
	}
	if newest == "" {
		return "", fmt.Errorf("there is no Claude Code session for %s; run this in the session's folder, or give its id", ref.Dir)
	}
	return newest, nil
}
