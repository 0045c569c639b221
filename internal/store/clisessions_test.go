package store

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func TestACLISessionWaitsForAConfigThatCanRemoveIt(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "pinch.db"))
	must(t, err)
	defer s.Close()
	now := time.Now()
	for _, home := range []string{"/first", "/moved"} {
		must(t, s.AddCLISession(CLISession{Backend: "work", ID: "a", SessionID: "gone", Place: map[string]string{"HOME": home}}, now))
	}
	for _, removers := range []Removers{{"other": true}, {"work": false}, {"work": true}} {
		due, err := s.UpkeepDue(now, time.Time{}, removers)
		must(t, err)
		abandoned, err := s.AbandonedCLISessions(now, removers, "", 10)
		must(t, err)
		outOfReach, err := s.BackendsOutOfReach(removers, []string{"gone"})
		must(t, err)
		if can := removers["work"]; due != can || (len(abandoned) == 1) != can || (len(outOfReach) == 0) != can {
			t.Fatalf("under %v: due %v, abandoned %v, out of reach %v", removers, due, abandoned, outOfReach)
		}
		if due && abandoned[0].Place["HOME"] != "/moved" {
			t.Errorf("its place is %v", abandoned[0].Place)
		}
	}
}

func TestFormatOneKeepsWhenACLISurelyTookAPrompt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pinch.db")
	sample, err := os.ReadFile("../../testdata/store-1.db")
	must(t, err)
	must(t, os.WriteFile(path, sample, 0o600))
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(`INSERT INTO sessions VALUES ('old', '', '', '', 'old', '', 0, 0, 0, 0, 0, '{"bindings":{"cli":{"sessionId":"a"}}}');
		INSERT INTO turns VALUES (1000, 'old', 0, '', '', '', 0, 0, 0, 0, 0, 0, 0, '[
			{"provider":"cli", "result":"failed", "reason":"rate_limit", "startMs":0, "durationMs":7, "context":{"how":"new"}},
			{"provider":"cli", "result":"skipped", "reason":"rate_limit", "startMs":20, "durationMs":7},
			{"provider":"cli", "result":"failed", "reason":"timeout", "startMs":40, "durationMs":7},
			{"provider":"api", "result":"success", "startMs":60, "durationMs":7},
			{"provider":"cli", "result":"success", "startMs":80, "durationMs":7, "context":{"how":"resumed"}}]')`)
	must(t, err)
	must(t, db.Close())

	s, err := Open(path)
	must(t, err)
	defer s.Close()
	must(t, s.Erase("old"))
	abandoned, err := s.AbandonedCLISessions(time.Now(), Removers{"cli": true}, "old", 10)
	must(t, err)
	want := []plugin.PromptSpan{
		{From: time.UnixMilli(1000), To: time.UnixMilli(1010), NewSession: true},
		{From: time.UnixMilli(1080), To: time.UnixMilli(1090)},
	}
	if len(abandoned) != 1 || !slices.Equal(abandoned[0].EarlyPrompts, want) {
		t.Errorf("got %+v", abandoned)
	}
}
