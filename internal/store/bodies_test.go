package store

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

func fileOf(t *testing.T, s *Store) []byte {
	t.Helper()
	must(t, s.emptyLog())
	data, err := os.ReadFile(s.path)
	must(t, err)
	return data
}

func partsOf(t *testing.T, s *Store, sessionID string, seq int) []plugin.Part {
	t.Helper()
	for m, err := range s.Newest(sessionID, seq-1, seq) {
		must(t, err)
		return m.Parts
	}
	return nil
}

// openOld opens a copy of a sample store, once a script has changed it.
func openOld(t *testing.T, format int, script string) *Store {
	path := filepath.Join(t.TempDir(), "pinch.db")
	sample, err := os.ReadFile(fmt.Sprintf("../../testdata/store-%d.db", format))
	must(t, err)
	must(t, os.WriteFile(path, sample, 0o600))
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(script)
	must(t, err)
	must(t, db.Close())
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestABodyIsKeptOnceForItsOwnerAndGoesWithItsLastSession(t *testing.T) {
	const megabyte = 1 << 20
	s := open(t)
	parts := []plugin.Part{{Text: "shared-words"}, {Image: &plugin.Image{MediaType: "image/png", Data: bytes.Repeat([]byte{7}, megabyte)}}}
	for _, session := range []*Session{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "stranger", State: State{User: "other"}}} {
		must(t, s.Save(Change{Session: session, Messages: []Message{{Entry: history.Entry{Seq: 1, Message: plugin.Message{Parts: parts}}}}}))
	}
	expectCopies := func(want int) {
		t.Helper()
		if size := len(fileOf(t, s)); size/megabyte != want {
			t.Errorf("the file has %d bytes, want %d copies of the image", size, want)
		}
	}
	expectCopies(2)
	must(t, s.Erase("stranger", "a"))
	expectCopies(1)
	must(t, s.Save(Change{Session: &Session{ID: "b"}, DropFrom: 1, DropThrough: 1}))
	if !reflect.DeepEqual(partsOf(t, s, "c", 1), parts) {
		t.Error("the last session has lost its message")
	}
	must(t, s.Erase("c"))
	expectCopies(0)
	must(t, s.RewriteIfDue(time.Now()))
	if bytes.Contains(fileOf(t, s), []byte("shared-words")) {
		t.Error("the text is still in the file")
	}
}

func TestMigrationMergesCopiesAndGivesTheirSpaceBack(t *testing.T) {
	for _, format := range []int{1, 2} {
		s := openOld(t, format, `
			INSERT INTO sessions SELECT 'copy-' || value, '', '', '', '', '', 0, 0, 0, 2, 0, '{}' FROM json_each('[0,1,2,3,4,5,6,7,8,9]');
			INSERT INTO messages (session_id, seq, at, role, model, parts) SELECT sessions.id, 1, 0, 'user', '', json_array(json_object('text', hex(zeroblob(100000))))
				FROM sessions WHERE id LIKE 'copy-%';
			INSERT INTO messages (session_id, seq, at, role, model, parts) SELECT sessions.id, 2, 0, 'user', '', '[{"image":{"mediaType":"image/png"}}]'
				FROM sessions WHERE id LIKE 'copy-%';
			INSERT INTO images SELECT sessions.id, 2, 0, 0, 6, CAST(id AS BLOB) FROM sessions WHERE id LIKE 'copy-%'`)
		text := []plugin.Part{{Text: strings.Repeat("0", 200_000)}}
		// A message that is stored today meets the merged ones.
		must(t, s.Save(Change{Session: &Session{ID: "new"}, Messages: []Message{{Entry: history.Entry{Seq: 1, Message: plugin.Message{Parts: text}}}}}))
		if size := len(fileOf(t, s)); size > 400_000 {
			t.Errorf("format %d: the file has %d bytes", format, size)
		}
		for _, id := range []string{"copy-0", "copy-9"} {
			if !reflect.DeepEqual(partsOf(t, s, id, 1), text) || string(partsOf(t, s, id, 2)[0].Image.Data) != id {
				t.Errorf("format %d: %s is not whole", format, id)
			}
		}
		if shrinks, err := s.exists(`SELECT 1 FROM pragma_auto_vacuum WHERE auto_vacuum = 1`); !shrinks {
			t.Errorf("format %d: the file will not shrink by itself: %v", format, err)
		}
	}
}

func TestMigrationGivesABindingItsHeadOnlyWhereThatIsCertain(t *testing.T) {
	s := openOld(t, 2, `INSERT INTO sessions VALUES ('old', '', '', '', '', 'the-head', 0, 0, 0, 4, 0, '{"bindings":{
			"level":{"sessionId":"a","cursor":4}, "behind":{"sessionId":"b","cursor":2},
			"sent":{"cursor":4,"sent":{"at":1,"through":4,"prompt":"p"}}, "unanswered":{"cursor":4,"unanswered":"p"}}}');
		INSERT INTO cli_sessions VALUES ('level', 'a', 'old', '', '', 0, '{}', '[]'), ('level', 'left', 'old', '', '', 0, '{}', '[]')`)
	session, err := s.ByID("old")
	must(t, err)
	for backend, want := range map[string]string{"level": "the-head", "behind": "", "sent": "", "unanswered": ""} {
		if binding := session.Bindings[backend]; binding.Head != want || binding.Cursor == 0 {
			t.Errorf("%s: got %+v", backend, binding)
		}
	}
	if due := dueAt(t, s, time.Now().Add(idleGrace), "level"); due != "left" {
		t.Errorf("%q is due for removal", due)
	}
}
