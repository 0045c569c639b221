package store

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/history"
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
	s := openOld(t, 1, `INSERT INTO sessions VALUES ('old', '', '', '', 'old', '', 0, 0, 0, 0, 0, '{"bindings":{"cli":{"sessionId":"a"}}}');
		INSERT INTO turns VALUES (1000, 'old', 0, '', '', '', 0, 0, 0, 0, 0, 0, 0, '[
			{"provider":"cli", "result":"failed", "reason":"rate_limit", "startMs":0, "durationMs":7, "context":{"how":"new"}},
			{"provider":"cli", "result":"skipped", "reason":"rate_limit", "startMs":20, "durationMs":7},
			{"provider":"cli", "result":"failed", "reason":"timeout", "startMs":40, "durationMs":7},
			{"provider":"api", "result":"success", "startMs":60, "durationMs":7},
			{"provider":"cli", "result":"success", "startMs":80, "durationMs":7, "context":{"how":"resumed"}}]')`)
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

// dueAt lists the sessions of a backend that are due for removal at a time.
func dueAt(t *testing.T, s *Store, at time.Time, backend string) string {
	t.Helper()
	abandoned, err := s.AbandonedCLISessions(at, Removers{backend: true}, "", 10)
	must(t, err)
	var ids []string
	for _, c := range abandoned {
		ids = append(ids, c.ID)
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

func TestARetiredCLISessionOutlastsItsProcess(t *testing.T) {
	s := open(t)
	other, err := Open(s.path)
	must(t, err)
	defer other.Close()
	for id, holder := range map[string]*Store{"bound": s, "ours": s, "theirs": other} {
		must(t, holder.AddCLISession(CLISession{Backend: "cli", ID: id, SessionID: "chat"}, time.Now()))
	}
	session := &Session{ID: "chat", State: State{Bindings: map[string]history.Binding{"cli": {SessionID: "bound"}}}}
	before := time.Now()
	must(t, s.Save(Change{Session: session, RetiresCLISessions: true}))
	for at, want := range map[time.Time]string{before: "", time.Now().Add(exitGrace): "ours", time.Now().Add(idleGrace): "ours theirs"} {
		if due := dueAt(t, s, at, "cli"); due != want {
			t.Errorf("after %v %q is due, want %q", at.Sub(before), due, want)
		}
	}
	must(t, s.Erase("chat"))
	if due := dueAt(t, s, time.Now(), "cli"); due != "bound ours theirs" {
		t.Errorf("after the erasure %q is due", due)
	}
}

func TestAnErasureReachesACLIWhoseSessionsWereAllRetired(t *testing.T) {
	s := open(t)
	for _, id := range []string{"a", "b", "c"} {
		must(t, s.AddCLISession(CLISession{Backend: "cli", ID: id, SessionID: "chat"}, time.Now()))
	}
	must(t, s.Save(Change{Session: &Session{ID: "chat"}, RetiresCLISessions: true}))
	remove := func(want int, retired bool) {
		t.Helper()
		due, err := s.AbandonedCLISessions(time.Now().Add(idleGrace), Removers{"cli": true}, "", 10)
		must(t, err)
		if len(due) != want || want > 0 && due[0].Retired != retired {
			t.Fatalf("got %+v, want %d with Retired %t", due, want, retired)
		}
		must(t, s.ForgetCLISessions(due))
	}
	remove(3, true)
	remove(0, true)
	must(t, s.Erase("chat"))
	remove(1, false)
	remove(0, false)
}
