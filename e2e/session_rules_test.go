//go:build e2e

package e2e

import (
	"database/sql"
	"encoding/json/jsontext"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// age makes every session seem to have been last used that much earlier.
func (w *world) age(by time.Duration) {
	w.t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(w.home, ".pinch", "pinch.db")+"?_pragma=busy_timeout(10000)")
	w.must(err)
	defer db.Close()
	_, err = db.Exec(`UPDATE sessions SET updated_at = updated_at - ?`, by.Milliseconds())
	w.must(err)
}

func TestClaudeCannotReadAnotherUsersSession(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("tools.sessions.visibility", "all")
	g := w.startGateway()
	say := func(user, text string) {
		body := toJSON(object{"model": "pinch", "user": user, "messages": []object{{"role": "user", "content": text}}})
		if reply := g.send("/v1/chat/completions", body); reply.status != http.StatusOK {
			t.Fatalf("got %d: %s", reply.status, reply.body)
		}
	}
	say("ann", "private-words")
	model.Enqueue(modeltest.Call("sessions_history", `{"sessionKey":"openai-user:ann"}`))
	say("bob", "look around")
	assertSeen(t, model.Last(), 1, "no such session")
	assertSeen(t, model.Last(), 0, "private-words")
}

func TestAPinKeepsAResetSessionFromClaude(t *testing.T) {
	t.Parallel()
	w, cloud := claudeWorld(t)
	local := w.provider("local", modeltest.OpenAIChat)
	w.set("session.reset", object{"mode": "idle", "idleMinutes": 5})
	w.ask("/model local/model")
	w.ask("old-words")
	w.age(time.Hour)
	w.ask("new-words")
	assertSeen(t, local.Last(), 1, "new-words")
	assertSeen(t, local.Last(), 0, "old-words")
	if cloud.Count() > 0 {
		t.Error("the primary was asked")
	}
}

func TestNoResetComesBetweenClaudesCallAndItsResult(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("session.reset", object{"mode": "idle", "idleMinutes": 5})
	engine := w.engine(pinch.Options{KeepAlive: true})
	turn := pinch.Turn{Message: "opening", Tools: []plugin.ToolSpec{{Name: "look", Schema: jsontext.Value(`{"type":"object"}`)}}}
	model.Enqueue(modeltest.Call("look", "{}"))
	first, err := engine.Run(t.Context(), turn)
	w.must(err)
	w.age(time.Hour)

	result := &plugin.ToolResult{CallID: first.ToolCalls[0].ID, Parts: []plugin.Part{{Text: "what-it-saw"}}}
	turn.Message, turn.SessionKey = "", "main"
	turn.Messages = []plugin.Message{{Role: plugin.User, Parts: []plugin.Part{{Result: result}}}}
	_, err = engine.Run(t.Context(), turn)
	w.must(err)
	assertSeen(t, model.Last(), 1, "opening")
	assertResults(t, model.Last(), "what-it-saw")
}

func TestAnExpiredConversationLeavesNoCopyInItsCLI(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		w.connect(c)
		w.chain(c.ref())
		w.set("gateway.live.spares", 0)
		g := w.startGateway()
		if got := readChat(g.send("/v1/chat/completions", chatOf("auto", false, []string{"old-words"}))); got.err != nil {
			t.Fatal(got.err)
		}
		copies := func() []string { return tracesUnder(w.root, "old-words", "old-words") }
		w.await("the CLI's copy", func() bool { return strings.Contains(strings.Join(copies(), " "), ".jsonl") })
		w.age(8 * 24 * time.Hour)
		w.await("every copy to go", func() bool { return len(copies()) == 0 })
	})
}
