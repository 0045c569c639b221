package openai

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func TestCodexCheckFindsTheLastAnswer(t *testing.T) {
	ref := plugin.SessionRef{
		ID: "01a2e057-6fa2-7fb2-8d9c-723c1457bcd7", Env: plugin.Env{"HOME": t.TempDir()}, StateDir: t.TempDir(),
		Answered: time.Date(2027, 1, 4, 11, 0, 10, 0, time.UTC),
	}
	row := func(second int, kind string, size int) string {
		return fmt.Sprintf(`{"timestamp":"2027-01-04T11:00:%02d.000Z","payload":{"type":%q,"text":%q}}`+"\n", second, kind, strings.Repeat("x", size))
	}
	earlier, answer := row(1, "message", 3*rolloutTail)+row(2, "task_complete", 0), row(12, "task_complete", 0)
	injected := `{"timestamp":"2027-01-04T11:00:20.000Z","payload":{"internal_chat_message_metadata_passthrough":{"turn_id":"auto-compact-1"}}}` + "\n"
	failure := `{"timestamp":"2027-01-04T11:00:21.000Z","payload":{"type":"task_complete","error":{}}}` + "\n"
	for name, c := range map[string]struct {
		rollout  string
		answered bool
	}{
		"whole":                   {earlier + answer, true},
		"a long answer":           {earlier + row(12, "task_complete", 5*rolloutTail), true},
		"a killed turn follows":   {earlier + answer + strings.Repeat(row(20, "message", 1000), 300) + `{"timest`, true},
		"the turn is lost":        {earlier, false},
		"the answer is lost":      {earlier + row(11, "message", 0), false},
		"the answer is cut":       {earlier + answer[:40] + strings.Repeat("\x00", 500), false},
		"history, then a kill":    {earlier + answer + injected, false},
		"history, then a prompt":  {earlier + answer + injected + row(21, "user_message", 0) + failure, true},
		"results, then an answer": {earlier + injected + row(21, "task_complete", 0), true},
		"results, then a failure": {earlier + answer + injected + failure, false},
		"empty":                   {"", false},
	} {
		writeCodexFile(t, filepath.Join(ref.Env["HOME"], ".codex/sessions/2027/01/04/rollout-2027-01-04T10-55-56-"+ref.ID+".jsonl"), c.rollout)
		if err := (codexSessions{}).Check(ref); (err == nil) != c.answered {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
