package openai

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"example.com/pinch/plugin"
)

func TestCodexDatabasesAreRewrittenOnlyForAnErasureAndAfterAFailedTry(t *testing.T) {
	home := filepath.Join(t.TempDir(), "a ?#%20 home")
	path := filepath.Join(home, "state_5.sqlite")
	plain := filepath.Join(t.TempDir(), "state_5.sqlite")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := sql.Open("sqlite", plain)
	must(err)
	_, err = db.Exec(`PRAGMA journal_mode=WAL; PRAGMA secure_delete=OFF; CREATE TABLE threads(title);
		INSERT INTO threads VALUES ('kept-text'), ('deleted-text'); DELETE FROM threads WHERE rowid = 2`)
	must(err)
	must(db.Close())
	must(os.Mkdir(home, 0o700))
	must(os.Rename(plain, path))
	holds := func(text string) bool {
		data, err := os.ReadFile(path)
		must(err)
		return bytes.Contains(data, []byte(text))
	}

	program := plugin.Program{StateDir: t.TempDir()}
	must(noteRewriteDue(program.StateDir, home))
	must(removeCodexThreads(t.Context(), program, []plugin.SessionRef{{ID: "gone", Retired: true}}))
	if !holds("deleted-text") {
		t.Fatal("a retired thread had the database rewritten")
	}
	erased := []plugin.SessionRef{{ID: "gone"}}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if removeCodexThreads(cancelled, program, erased) == nil || !holds("deleted-text") {
		t.Fatal("the first try should fail, and leave the text")
	}
	must(removeCodexThreads(t.Context(), program, erased))
	if holds("deleted-text") || !holds("kept-text") {
		t.Error("want only the kept row in the file")
	}
	if left, _ := os.ReadDir(program.StateDir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
