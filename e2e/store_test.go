//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

func TestAClientThatRewritesItsHistoryIsStoredOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	g := w.startGateway()

	// The client keeps its last two turns, and adds a reminder to the newest message alone.
	var kept []string
	ask := func(question string) {
		t.Helper()
		kept = kept[max(0, len(kept)-4):]
		model.Enqueue(modeltest.Text(fmt.Sprint("private-answer-", model.Count()+1)))
		got := readChat(g.send("/v1/chat/completions", chatOf(claudeCLI.ref(), false, append(slices.Clone(kept), question+" <reminder/>"))))
		w.must(got.err)
		assertSeen(t, model.Last(), 1, append(slices.Clone(kept), question, "<reminder/>")...)
		kept = append(kept, question, got.text)
	}
	for i := range 4 {
		ask(fmt.Sprint("private-question-", i+1))
	}
	assertSeen(t, model.Last(), 0, "private-question-1")
	kept = kept[:len(kept)-2]
	ask("private-question-4")
	assertSeen(t, model.Last(), 0, "private-answer-4")

	var sessions []pinch.SessionInfo
	w.pinch("sessions", "list", "--json").expect(0).decode(&sessions)
	if len(sessions) != 1 {
		t.Fatalf("got %+v", sessions)
	}
	id := sessions[0].ID
	var transcript pinch.Transcript
	w.pinch("sessions", "show", id, "--json").expect(0).decode(&transcript)
	if entries := transcript.Entries; len(entries) != 9 || entries[8].Follows != 7 {
		t.Errorf("got %s", toJSON(entries))
	}
	if shown := w.pinch("sessions", "show", id).expect(0).stdout; !strings.Contains(shown, "(a fork, in place of 1 message above)") {
		t.Errorf("got %s", shown)
	}
	b := w.openDashboard()
	b.visit("Sessions")
	b.click("tbody a")
	b.see(".message .fork", "A fork, in place of 1 message above")

	w.pinch("sessions", "delete", id, "--yes").expect(0)
	assertErased(w, "private-")
}
