package session

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
)

// expectShown opens a request, checks the history that a model would be sent, and returns the session's id.
func (w *world) expectShown(req *request.Request, want string) string {
	w.t.Helper()
	conversation := w.open(req)
	defer conversation.Close()
	var texts []string
	for _, message := range w.shown(conversation) {
		texts = append(texts, wordsOf(message))
	}
	if got := strings.Join(texts, "|"); got != want {
		w.t.Errorf("the model is shown\n%s, want\n%s", got, want)
	}
	return conversation.OwnerID()
}

func TestAnExactMatchBeatsNewerLooseOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.answer(chat("restart the server"), "Done.", toolRun("own"))
	w.answer(chat("restart the server", "Done.", "why"), "because")
	for i := range maxRivals + 1 {
		w.answer(chat(fmt.Sprint("restart the server in zone ", i)), "Done.", toolRun("other"))
	}
	if w.expectShown(chat("restart the server", "Done.", "why, exactly"), "restart the server|own+Done.") != own {
		t.Error("the edit left its session")
	}
}

func TestAShortSessionDoesNotPassForALongOne(t *testing.T) {
	t.Parallel()
	for _, note := range []string{"", " <reminder/>"} {
		w := newWorld(t)
		own := w.answer(chat("clean up"+note), "Shall I?")
		w.answer(chat("clean up", "Shall I?", "yes"+note), "Done.", toolRun("own"))
		req := chat("clean up", "Shall I?", "yes", "Done.", "and?")
		w.answer(req, "nothing")
		other := w.answer(chat("mail Bob: yes"), "Done.", toolRun("other"))
		if w.expectShown(req, "clean up|Shall I?|yes|own+Done.") != own {
			t.Errorf("with the note %q, the regenerate left its session", note)
		}
		if w.expectShown(chat("brought", "along", "mail Bob", "Done.", "and?"), "brought|along|mail Bob|Done.") == other {
			t.Error("a history joined a session that lacks its start")
		}
	}
}

func TestChatsThatDifferOnlyAtTheirStartKeepTheirToolRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	kept, shown, ids := map[string][]string{}, map[string][]string{}, map[string]string{}
	for step := range 20 {
		for _, task := range []string{"task A", "task B"} {
			prompt, ran := "continue", fmt.Sprint(task, step)
			if step == 0 {
				prompt = task
			}
			req := chat(append(slices.Clone(kept[task]), prompt+" <reminder/>")...)
			w.expectShown(req, strings.Join(shown[task], "|"))
			id := w.answer(req, "Done.", toolRun(ran))
			if step > 0 && id != ids[task] {
				t.Fatalf("step %d of %s went to another session", step, task)
			}
			ids[task], kept[task], shown[task] = id, append(kept[task], prompt, "Done."), append(shown[task], prompt, ran+"+Done.")
		}
	}
}

func TestARequestThatFitsTwoSessionsJoinsNeither(t *testing.T) {
	t.Parallel()
	for _, note := range []string{"", " <reminder/>"} {
		w := newWorld(t)
		ids := []string{w.answer(chat("hi"+note), "Hello!", toolRun("first")), w.answer(chat("hi"+note), "Hello!")}
		a, b := w.answer(chat("hi", "Hello!", "secret of A"+note), "a"), w.answer(chat("hi", "Hello!", "secret of B"+note), "b")
		if a == b || slices.Contains(append(ids, a, b), w.expectShown(chat("hi", "Hello!", "an edit"), "hi|Hello!")) {
			t.Errorf("with the note %q, two chats share a session", note)
		}
	}
}

func TestALongAnswerAloneJoinsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	refusal := strings.Repeat("I cannot help with that.", 40)
	other := w.answer(chat("one topic"), refusal, toolRun("other"))
	if w.expectShown(chat("wholly different", refusal, "next"), "wholly different|"+refusal) == other {
		t.Error("a canned answer joined two chats")
	}
}

func TestAClientThatRewordsItsAnswersIsStoredOnce(t *testing.T) {
	t.Parallel()
	const turns = 60
	for name, thinksEvery := range map[string]int{"every answer": 1, "some answers": 3} {
		w := newWorld(t)
		var kept []string
		for turn := range turns {
			answer, thought := fmt.Sprint("answer ", turn), ""
			if turn%thinksEvery == 0 {
				thought = "<think>hm</think>"
			}
			if turn%10 == 5 {
				w.answer(chat(append(slices.Clone(kept), "to be edited")...), thought+"dropped")
			}
			kept = append(kept, fmt.Sprint("question ", turn))
			w.answer(chat(kept...), thought+answer)
			kept = append(kept, answer)
		}
		sessions, err := w.List(store.Filter{})
		w.must(err)
		// The first turn stays apart, since any chat could open that way.
		if len(sessions) != 2 || sessions[0].Last+sessions[1].Last > 4*turns {
			t.Errorf("rewording %s left %d sessions, the last of %d messages", name, len(sessions), sessions[0].Last)
		}
	}
}
