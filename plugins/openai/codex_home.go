package openai

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/pinch/plugin"
)

const codexHomeVariable = "CODEX_HOME"

// ownCodexHome returns the folder of the user's Codex, for a process run in dir.
func ownCodexHome(env plugin.Env, dir string) string {
	home := env[codexHomeVariable]
	if home == "" {
		user, _ := os.UserHomeDir()
		home = filepath.Join(cmp.Or(env["HOME"], user), ".codex")
	}
	if !filepath.IsAbs(home) {
		return filepath.Join(dir, home)
	}
	return filepath.Clean(home)
}

// ChoosesKey looks for the variable in config.toml, where a provider's env_key
// and env_http_headers name theirs.
func (codexLogin) ChoosesKey(env plugin.Env, variable string) bool {
	settings, _ := os.ReadFile(filepath.Join(ownCodexHome(env, ""), "config.toml"))
	return strings.Contains(string(settings), variable)
}

// linkedCodexHome returns where the stand-in for a home is kept.
func linkedCodexHome(stateDir, home string) string {
	sum := sha256.Sum256([]byte(home))
	return filepath.Join(stateDir, "home-"+hex.EncodeToString(sum[:6]))
}

func inLinkedCodexHome(launch *plugin.Launch) bool {
	return filepath.Dir(launch.Env[codexHomeVariable]) == filepath.Clean(launch.StateDir)
}

// chooseCodexHome keeps two things in the user's Codex home out of a launch,
// for which the app server has no switch: exec rules, which let commands run
// unasked, and in a plain call AGENTS.md. If one is there, Codex runs in a home
// of links to the other files. It reads and refreshes its login through the link.
func chooseCodexHome(launch *plugin.Launch) error {
	home := ownCodexHome(launch.Env, launch.Dir)
	entries, err := os.ReadDir(home)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Codex's home: %w", err)
	}
	// Linked even while they do not exist: a later login must be seen, and the
	// lock keeps two processes from refreshing it at once.
	names := []string{"auth.json", "auth.lock", "config.toml"}
	needed := false
	for _, entry := range entries {
		switch name := entry.Name(); strings.ToLower(name) {
		case "rules":
			needed = needed || launch.Policy.NativeTools()
		case "agents.md", "agents.override.md":
			needed = needed || launch.Plain
		default:
			if !isCodexState(name) {
				names = append(names, name)
			}
		}
	}
	if !needed {
		return nil
	}
	linked := linkedCodexHome(launch.StateDir, home)
	if err := os.MkdirAll(linked, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Symlink(filepath.Join(home, name), filepath.Join(linked, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	launch.Env[codexHomeVariable] = linked
	return nil
}

// isCodexState reports whether an entry of a home is Codex's own working data,
// which refers to the home by path and so cannot be shared with another.
func isCodexState(name string) bool {
	return strings.Contains(name, ".sqlite") || strings.HasSuffix(name, ".jsonl") || slices.Contains([]string{
		"sessions", "archived_sessions", "thread-writer-locks", "shell_snapshots", "skills", "log", "tmp", ".tmp",
	}, name)
}

// codexSessions reads rollouts, the files in which Codex records its threads.
type codexSessions struct{}

func (codexSessions) Check(ref plugin.SessionRef) error {
	rollout, err := openRollout(ref)
	if err != nil {
		return err
	}
	return rollout.Close()
}

// Received relies on Codex recording a prompt before it calls the model, and
// sending all that it has recorded when the thread is resumed, answered or not.
func (codexSessions) Received(ref plugin.SessionRef, since time.Time) bool {
	rollout, err := openRollout(ref)
	if err != nil {
		return false
	}
	defer rollout.Close()
	// Timestamps are cut to milliseconds.
	since = since.Truncate(time.Millisecond)
	lines := bufio.NewScanner(rollout)
	lines.Buffer(nil, maxRolloutLine)
	for lines.Scan() {
		if at, ok := promptTime(lines.Bytes()); ok && !at.Before(since) {
			return true
		}
	}
	return false
}

// maxRolloutLine fits a prompt with all of its images.
const maxRolloutLine = 256 << 20

// promptTime returns when a rollout's line was written, if it holds a prompt.
func promptTime(line []byte) (time.Time, bool) {
	var row struct {
		Timestamp time.Time `json:"timestamp"`
		Payload   struct {
			Type     string `json:"type"`
			Role     string `json:"role"`
			Metadata struct {
				Kinds []string `json:"content_item_kinds"`
			} `json:"internal_chat_message_metadata_passthrough"`
		} `json:"payload"`
	}
	if plugin.DecodeJSON(line, &row) != nil {
		return time.Time{}, false
	}
	// Codex writes its own notes in the user's role too; the kind tells them
	// apart. Versions that record no kinds have an event for the prompt.
	typed := row.Payload.Role == "user" && slices.ContainsFunc(row.Payload.Metadata.Kinds, func(kind string) bool {
		return strings.HasPrefix(kind, "user.")
	})
	return row.Timestamp, typed || row.Payload.Type == "user_message"
}

func openRollout(ref plugin.SessionRef) (*os.File, error) {
	id, err := uuid.Parse(ref.ID)
	if err != nil {
		return nil, fmt.Errorf("%q is not the id of a Codex thread", ref.ID)
	}
	// A rollout is filed under the local date of its start, which the id holds
	// in UTC. Looking at three days keeps the cost apart from the number of threads.
	started := time.Unix(id.Time().UnixTime()).UTC()
	home := ownCodexHome(ref.Env, ref.Dir)
	for _, home := range []string{home, linkedCodexHome(ref.StateDir, home)} {
		for _, days := range []int{0, -1, 1} {
			folder := filepath.Join(home, "sessions", started.AddDate(0, 0, days).Format("2006/01/02"))
			if names, _ := fs.Glob(os.DirFS(folder), "rollout-*-"+id.String()+".jsonl*"); len(names) > 0 {
				return os.Open(filepath.Join(folder, names[0]))
			}
		}
	}
	return nil, fmt.Errorf("no rollout of thread %s in %s: %w", id, home, fs.ErrNotExist)
}
