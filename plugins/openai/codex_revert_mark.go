package openai

import (
	"os"
	"path/filepath"
	"time"
	"uuid"
)

// A revertMark is the path of a file that holds when pinch asked Codex to revert a
// thread. Until a turn follows, nothing in the rollouts tells that from the user's rewind.
type revertMark string

func revertMarkOf(stateDir, threadID string) revertMark {
	return revertMark(filepath.Join(stateDir, "reverted-"+filepath.Base(threadID)))
}

func (m revertMark) set(at time.Time) error {
	return os.WriteFile(string(m), []byte(at.Format(time.RFC3339Nano)), 0o600)
}

func (m revertMark) clear() {
	_ = os.Remove(string(m)) // One that stays covers no later rewind.
}

// coversLastRevert reports whether a thread has a mark, and no revert after the marked one.
func (m revertMark) coversLastRevert(thread rollout) bool {
	text, _ := os.ReadFile(string(m))
	marked, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil {
		return false
	}
	since := 0
	for _, sequel := range thread.withSequels()[1:] {
		if id, err := uuid.Parse(sequel.sequelID()); err != nil || !threadStart(id).Before(marked.Truncate(time.Millisecond)) {
			since++
		}
	}
	return since <= 1
}
