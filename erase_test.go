package pinch_test

import (
	"bytes"
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// sql changes the store behind the engine's back.
func (w *world) sql(statement string, args ...any) {
	w.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(w.home, ".pinch", "pinch.db")+"?_pragma=busy_timeout(10000)")
	w.must(err)
	defer db.Close()
	_, err = db.Exec(statement, args...)
	w.must(err)
}

// age makes every session seem to have been last used that much earlier.
func (w *world) age(by time.Duration) {
	w.t.Helper()
	w.sql(`UPDATE sessions SET updated_at = updated_at - ?`, by.Milliseconds())
}

// filesHolding returns the files under HOME that hold a text.
func (w *world) filesHolding(text string) (paths []string) {
	w.must(filepath.WalkDir(w.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			// A file may go while it is being looked for.
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return nil
	}))
	return paths
}

func (w *world) expectErased(text string) {
	w.t.Helper()
	if paths := w.filesHolding(text); len(paths) > 0 {
		w.t.Errorf("%q is still in %v", text, paths)
	}
}

func quotingError(status int, text string) modeltest.Reply {
	reply := modeltest.Status(status)
	reply.Fault.Message = "cannot process " + text
	return reply
}

func TestDeletingLeavesNothingWhileAnotherEngineRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.KeepAlive = true
	w.api.Enqueue(quotingError(429, "private-words"))
	pid := w.pidOf(w.ask("private-words", api, claude))
	// Another session meets the cooldown, whose message quotes the error.
	w.answer(pinch.Turn{Message: "other-words", SessionKey: "other", Model: api, Fallbacks: []string{claude}})
	w.write(".pinch/chat-history", "private-words\n")

	deleter := w.newEngine()
	defer deleter.Close()
	w.must(deleter.DeleteSession(t.Context(), "", "main"))
	w.expectErased("private-words")
	equal(t, "its process is alive", alive(pid), false)

	other := w.answer(pinch.Turn{Message: "more", SessionKey: "other", Model: claude})
	equal(t, "the other session", contextOf(other).How, "resumed")
	w.ask("afresh", claude)
	seen(t, w.claude, 0, "private-words")
}

func TestDeletingErasesAFirstTurnThatFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.claude.Enqueue(quotingError(400, "private-words"))
	w.fail(turnOf("private-words", claude))
	equal(t, "the prompt was kept", len(w.filesHolding("private-words")) > 0, true)
	w.must(w.engine().DeleteSession(t.Context(), "", "main"))
	w.expectErased("private-words")
}

func TestAResentConversationExpiresWithoutAnotherTurn(t *testing.T) {
	t.Parallel()
	const week = 7 * 24 * time.Hour
	w := newWorld(t)
	w.claudeClient().say("old-words")
	w.ask("named-words", claude)
	w.age(2 * time.Hour)
	w.claudeClient().say("recent-words")
	w.stop()
	w.age(week - time.Hour)

	// Any use of the store starts a sweep, and Close lets it finish.
	_, err := w.engine().Sessions(pinch.SessionFilter{})
	w.must(err)
	w.stop()
	w.expectErased("old-words")
	for _, text := range []string{"recent-words", "named-words"} {
		equal(t, "copies of "+text+" (ours and the CLI's)", len(w.filesHolding(text)), 2)
	}
}

func TestExpiryErasesACLIsCopyFromWhereItWasMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	elsewhere := filepath.Join(w.home, "elsewhere")
	w.set("agents.defaults.cliBackends.claude-cli.env.HOME", elsewhere)
	w.claudeClient().say("old-words")
	w.stop()
	contains(t, strings.Join(w.filesHolding("old-words"), " "), elsewhere)

	w.set("agents.defaults.cliBackends.claude-cli.env.HOME", w.home)
	w.age(8 * 24 * time.Hour)
	_, err := w.engine().Sessions(pinch.SessionFilter{})
	w.must(err)
	w.stop()
	w.expectErased("old-words")
}

func TestAnUpgradeErasesSessionsInOurFolderThatNothingRefersTo(t *testing.T) {
	t.Parallel()
	const stray, bound, begun = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222", "33333333-3333-4333-8333-333333333333"
	w := newWorld(t)
	sample, err := os.ReadFile("testdata/store-1.db")
	w.must(err)
	w.write(".pinch/pinch.db", string(sample))
	w.sql(`UPDATE sessions SET state = json_set(state, '$.bindings."google-gemini-cli".sessionId', ?) WHERE key = 'long'`, bound)
	for id, age := range map[string]time.Duration{stray: time.Hour, bound: time.Hour, begun: -time.Hour} {
		folder := filepath.Dir(w.write(".pinch/backends/google-gemini-cli/sessions/"+id+"/text", "words of "+id))
		w.must(os.Chtimes(folder, time.Time{}, time.Now().Add(-age)))
	}
	_, err = w.engine().Sessions(pinch.SessionFilter{})
	w.must(err)
	w.stop()
	w.expectErased("words of " + stray)
	equal(t, "the sessions that are in use", len(w.filesHolding("words of ")), 2)
}

func TestTheCLISessionsThatAWindowLeavesBehindAreRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	slide := func(text string) *pinch.Result {
		// A live process would be cut back, and keep its session.
		w.stop()
		c.turn.Messages = c.turn.Messages[max(0, len(c.turn.Messages)-2):]
		return c.say(text)
	}
	for _, text := range []string{"words-1", "words-2", "words-3", "words-4"} {
		slide(text)
	}
	w.stop()
	w.sql(`UPDATE cli_sessions SET remove_after = remove_after - ?`, (2 * time.Hour).Milliseconds())
	_, err := w.engine().Sessions(pinch.SessionFilter{})
	w.must(err)
	w.stop()
	equal(t, "copies of an old message (ours)", len(w.filesHolding("words-2")), 1)
	equal(t, "copies of the newest (ours and the CLI's)", len(w.filesHolding("words-4")), 2)

	sessionID := slide("words-5").SessionID
	w.must(w.engine().DeleteSession(t.Context(), "", sessionID))
	w.expectErased("words-")
}
