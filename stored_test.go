package pinch_test

import (
	"database/sql"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

var newStore = flag.String("new-store", "", "write a sample store of the current format to this `file`")

// TestWriteSampleStore keeps the recipe working. Run it with -new-store when the
// format changes, and keep the older files.
func TestWriteSampleStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api)
	w.set("models.providers.down", object{"api": modeltest.OpenAIChat, "baseUrl": modeltest.RefusedURL(t)})
	w.set("agents.defaults.compaction", object{"keepRecentTokens": 1, "recentTurnsPreserve": 1})
	say := func(turn pinch.Turn, replies ...modeltest.Reply) {
		w.api.Enqueue(replies...)
		w.answer(turn)
	}
	say(pinch.Turn{Message: "before the reset"}, modeltest.Text("noted"))
	say(pinch.Turn{Message: "/new"})
	say(pinch.Turn{Message: "what is this? 日本語", Images: []plugin.Image{png(16)}},
		modeltest.Call("memory_search", `{"query":"picture"}`), modeltest.Reply{Thinking: "it is small", Chunks: []string{"a picture"}})
	say(pinch.Turn{Message: "and you?", Model: "down/model", Fallbacks: []string{claude}})
	say(pinch.Turn{Message: "/think high"})
	for _, message := range []string{"the word is plum", "go on", "and on"} {
		say(pinch.Turn{Message: message + strings.Repeat(" so", 100), SessionKey: "long"}, modeltest.Text("yes"))
	}
	say(pinch.Turn{Message: "/compact", SessionKey: "long"}, modeltest.Text("They chose plum."))
	say(pinch.Turn{Messages: []plugin.Message{plugin.TextMessage(plugin.User, "resent")}, Model: claude})
	w.stop()
	w.sql(`UPDATE cli_sessions SET place = replace(place, ?, '/nonexistent')`, w.home)
	w.sql(`VACUUM`)

	store := w.read(".pinch/pinch.db")
	if strings.Contains(store, w.home) {
		t.Error("the store holds a path of this machine")
	}
	if *newStore != "" {
		w.must(os.WriteFile(*newStore, []byte(store), 0o644))
	}
	assertSampleStore(t, store)
}

func TestStoresOfEveryFormatOpenWhole(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/store-*.db")
	formats, _ := filepath.Glob("internal/store/migrations/*.sql")
	equal(t, "sample stores, one for each format", len(paths), len(formats))
	for _, path := range paths {
		store, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		assertSampleStore(t, string(store))
	}
}

func assertSampleStore(t *testing.T, store string) {
	w := newWorld(t)
	w.chain(api)
	path := w.write(".pinch/pinch.db", store)
	sessions, err := w.engine().Sessions(pinch.SessionFilter{Ended: true})
	w.must(err)
	if len(sessions) != 4 {
		t.Fatalf("got %+v", sessions)
	}
	transcripts := map[string]string{}
	for _, session := range sessions {
		transcript, err := w.engine().Transcript("", session.ID, 0)
		w.must(err)
		equal(t, "messages", len(transcript.Entries), session.Messages)
		text, err := plugin.EncodeJSON(transcript)
		w.must(err)
		if !session.Ended.IsZero() {
			session.Key += ", reset"
		}
		transcripts[session.Key] = string(text)
	}
	contains(t, transcripts["main, reset"], "before the reset", "noted")
	contains(t, transcripts["main"], "what is this? 日本語", "iVBORw0KGgoAAAAAAAAAAA==", "memory_search", `"query":"picture"`, "it is small", "a picture",
		`"thinking":"high"`, `"cliSessions":{"claude-cli":"`, `"reason":"network"`, `"how":"reseeded"`)
	contains(t, transcripts["long"], `"summary":"They chose plum."`, "the word is plum", "and on")
	contains(t, transcripts[""], "resent", modeltest.DefaultText)

	totals, err := w.engine().Usage(time.Time{})
	w.must(err)
	var turns, failovers int
	for _, total := range totals {
		turns, failovers = turns+total.Turns, failovers+total.Failovers
	}
	equal(t, "turns and failovers in the ledger", [2]int{turns, failovers}, [2]int{8, 1})

	// A cooldown is found by a digest of its provider's address, which was a passing one.
	db, err := sql.Open("sqlite", path)
	w.must(err)
	var reason string
	w.must(errors.Join(db.QueryRow("SELECT reason FROM cooldowns").Scan(&reason), db.Close()))
	equal(t, "cooldown", reason, "network")

	result := w.ask("once more", claude)
	equal(t, "why the binding was dropped", contextOf(result).Reason != "", true)
	seen(t, w.claude, 1, "what is this? 日本語", "a picture", "and you?", "once more")
	seen(t, w.claude, 0, "before the reset")
	w.answer(pinch.Turn{Message: "which word?", SessionKey: "long"})
	seen(t, w.api, 1, "They chose plum.")
}
