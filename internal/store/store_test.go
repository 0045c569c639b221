package store

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *Store {
	s, err := Open(filepath.Join(t.TempDir(), "odd ?#% name.db"))
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestAStoreThatCannotBeUsedIsLeftUntouched(t *testing.T) {
	database := func(script string) func(string) {
		return func(path string) {
			db, err := sql.Open("sqlite", path)
			must(t, err)
			_, err = db.Exec(script)
			must(t, err)
			must(t, db.Close())
		}
	}
	for advice, write := range map[string]func(path string){
		"move it away":      func(path string) { must(t, os.WriteFile(path, bytes.Repeat([]byte("junk"), 2000), 0o600)) },
		"upgrade pinch":     database(fmt.Sprintf("CREATE TABLE t (x); PRAGMA application_id = %d; PRAGMA user_version = 99", applicationID)),
		"another program's": database("CREATE TABLE t (x); PRAGMA user_version = 1"),
	} {
		path := filepath.Join(t.TempDir(), "pinch.db")
		write(path)
		before, _ := os.ReadFile(path)
		_, err := Open(path)
		if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), advice) || !bytes.Equal(before, after) {
			t.Errorf("%s: got %v; unchanged: %t", advice, err, bytes.Equal(before, after))
		}
	}
}

func TestManyCanCreateTheStoreAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pinch.db")
	var openers sync.WaitGroup
	for i := range 8 {
		openers.Go(func() {
			s, err := Open(path)
			if err == nil {
				defer s.Close()
				err = s.Save(Change{Session: &Session{ID: fmt.Sprint(i)}})
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	openers.Wait()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}
}

func TestAChangeIsWrittenWholeOrNotAtAll(t *testing.T) {
	s := open(t)
	message := Message{Entry: history.Entry{Seq: 1, Message: plugin.TextMessage(plugin.User, "'); DROP TABLE messages; --\x00")}}
	if s.Save(Change{Session: &Session{ID: "a", Last: 2}, Messages: []Message{message, message}}) == nil {
		t.Fatal("two messages took one place")
	}
	if session, err := s.ByID("a"); session != nil || err != nil {
		t.Fatalf("half a change was kept: %+v, %v", session, err)
	}
	must(t, s.Save(Change{Session: &Session{ID: "a", Last: 1}, Messages: []Message{message}}))
	var texts []string
	for m, err := range s.Newest("a", 0, 1) {
		must(t, err)
		texts = append(texts, m.Parts[0].Text)
	}
	if len(texts) != 1 || texts[0] != message.Parts[0].Text {
		t.Errorf("got %q", texts)
	}
}

func TestImagesComeBackWhole(t *testing.T) {
	s := open(t)
	image := func(size int) plugin.Part {
		return plugin.Part{Image: &plugin.Image{MediaType: "image/png", Data: bytes.Repeat([]byte{1, 2, byte(size)}, size)}}
	}
	parts := []plugin.Part{image(pieceBytes), {Result: &plugin.ToolResult{Parts: []plugin.Part{image(5)}}}, image(7)}
	var messages []Message
	for seq := range 2 {
		messages = append(messages, Message{Entry: history.Entry{Seq: seq + 1, Message: plugin.Message{Parts: parts}}})
	}
	must(t, s.Save(Change{Session: &Session{ID: "a"}, Messages: messages}))
	whole := 0
	for m, err := range s.Newest("a", 0, 2) {
		if must(t, err); reflect.DeepEqual(m.Parts, parts) {
			whole++
		}
	}
	if whole != 2 {
		t.Errorf("%d of 2 messages came back whole", whole)
	}
}

func TestOnlyIdleResentConversationsArePruned(t *testing.T) {
	s := open(t)
	old, now := time.Now().AddDate(0, 0, -8), time.Now()
	for _, session := range []*Session{{ID: "named", Key: "k", Updated: old}, {ID: "idle", Head: "h", Updated: old}, {ID: "used", Head: "h", Updated: now}} {
		must(t, s.Save(Change{Session: session}))
	}
	idle, err := s.IdleResent(now.AddDate(0, 0, -7), 10)
	must(t, err)
	for _, session := range idle {
		must(t, s.Erase(session.ID))
	}
	if left, err := s.List(Filter{}); err != nil || len(left) != 2 || left[0].ID != "used" || left[1].ID != "named" {
		t.Errorf("got %+v, %v", left, err)
	}
}

func TestNothingIsWrittenOnceDamageHasBeenRead(t *testing.T) {
	const page = 4096
	s := open(t)
	text := strings.Repeat("old ", 5*page)
	must(t, s.Save(Change{Session: &Session{ID: "a", Last: 1}, Messages: []Message{{Entry: history.Entry{Seq: 1, Message: plugin.TextMessage(plugin.User, text)}}}}))
	must(t, s.Close())

	// A failing disk does not change the file's time.
	data, err := os.ReadFile(s.path)
	must(t, err)
	at := bytes.Index(data, []byte(text[:page/2])) / page * page
	clear(data[at+2*page : at+3*page])
	must(t, os.WriteFile(s.path, data, 0o600))
	s.stamp()

	s, err = Open(s.path)
	must(t, err)
	var readErr error
	for _, err := range s.Newest("a", 0, 1) {
		readErr = err
	}
	writeErr := s.Save(Change{Session: &Session{ID: "b"}})
	must(t, s.Close())
	_, openErr := Open(s.path)
	for _, err := range []error{readErr, writeErr, openErr} {
		if err == nil || !strings.Contains(err.Error(), "move it away") {
			t.Errorf("got %v", err)
		}
	}
	if after, _ := os.ReadFile(s.path); !bytes.Equal(after, data) {
		t.Error("the file has changed")
	}
}
