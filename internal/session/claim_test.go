package session

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/internal/request"
	"example.com/pinch/plugin"
)

// expectLog checks a session's messages. One at a fork is written as "seq<text", with the seq that it follows.
func (w *world) expectLog(sessionID, want string) {
	w.t.Helper()
	var texts []string
	for _, message := range w.stored(sessionID) {
		text := wordsOf(message.Message)
		if message.Follows > 0 {
			text = fmt.Sprint(message.Follows, "<", text)
		}
		texts = append(texts, text)
	}
	if got := strings.Join(texts, " "); got != want {
		w.t.Errorf("the log is\n%s, want\n%s", got, want)
	}
}

func TestEditsAndRegeneratesAreForksOfOneLog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.answer(chat("one"), "OK")
	w.answer(chat("one", "OK", "two"), "OK")
	w.answer(chat("one", "OK", "two"), "again", toolRun("ran"))
	w.answer(chat("one", "OK", "edited"), "OK")
	w.answer(chat("one", "OK", "edited"), "fine")
	w.answer(chat("one", "OK", "two", "OK", "three"), "back")
	w.answer(chat("ONE", "OK", "two", "OK", "three", "back", "four"), "end")
	w.expectLog(id, "one OK two OK 3<ran+again 2<edited OK 6<fine 4<three back four end")
}

func TestTheSecondRequestFindsAFirstThatHadANote(t *testing.T) {
	t.Parallel()
	inParts := chat("hi")
	inParts.Messages[0].Parts = []plugin.Part{{Text: "<before/>"}, {Text: "hi"}, {Text: "<after/>"}}
	for _, first := range []*request.Request{chat("hi\n\n<reminder/>"), chat("[12:00] hi"), inParts} {
		w := newWorld(t)
		id := w.answer(first, "OK")
		w.answer(chat("history lesson"), "OK")
		if got := w.answer(chat("hi", "OK", "go on"), "OK"); got != id {
			t.Errorf("%q was not found", wordsOf(first.Messages[0]))
		}
	}
}

func TestUnrelatedConversationsStayApart(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("A long answer. ", 40)
	as := func(edit func(*request.Request)) *request.Request {
		req := chat("question", long, "more")
		edit(req)
		return req
	}
	for name, req := range map[string]*request.Request{
		"the same short answer": chat("another question", "You're welcome.", "more"),
		"the same pleasantries": chat("something else", "Another answer.", "thanks", "You're welcome.", "more"),
		"the same opening":      chat("question"),
		"the same examples":     chat("example", long+"!", "second case"),
		"another account":       as(func(req *request.Request) { req.Account = "other" }),
		"another user":          as(func(req *request.Request) { req.User = "other" }),
		"another agent":         as(func(req *request.Request) { req.Agent.ID = "other" }),
		"a plain call":          as(func(req *request.Request) { req.Plain = true }),
	} {
		w := newWorld(t)
		w.answer(chat("question"), long)
		ids := []string{w.answer(chat("question", long, "thanks"), "You're welcome."), w.answer(chat("example", long+"!", "first case"), "yes")}
		if slices.Contains(ids, w.answer(req, "reply")) {
			t.Errorf("%s joined two conversations", name)
		}
	}
}

func TestConversationsWithOneAnswerForEverythingKeepToTheirOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	histories, ids := make([][]string, 8), make([]string, 8)
	for step := range 6 {
		for i := range histories {
			question := fmt.Sprintf("question %d of chat %d.", step, i)
			id := w.answer(chat(append(slices.Clone(histories[i]), question+" <reminder/>")...), "OK")
			if step > 0 && id != ids[i] {
				t.Fatalf("%s went to another session", question)
			}
			histories[i], ids[i] = append(histories[i], question, "OK"), id
		}
	}
}

func TestAHistoryThatWasBroughtAlongIsRegeneratedInPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.answer(chat("old", "noted", "new"), "first")
	w.answer(chat("old", "noted", "new"), "second")
	w.expectLog(id, "old noted new first 3<second")
}

func TestAnInexactMatchHandsOverTheBindingAsItWas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.answer(chat("one"), "a")
	w.answer(chat("one", "a", "two"), "b")
	w.answer(chat("two", "b", "three"), "c")
	edit := w.open(chat("two", "b", "edited"))
	binding := edit.Session().Bindings["cli"]
	edit.Close()
	heads := w.open(chat("two", "b", "three", "c", "four")).Past().Heads
	if binding.SessionID != "own" || binding.Cursor != 4 || binding.Head != heads[3] {
		t.Errorf("got %+v, want the client's fourth message and %s", binding, heads[3])
	}
}

func TestABusySessionLendsItsToolRunsToANewOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.answer(chat("one"), "done", toolRun("ran-1"))
	w.answer(chat("one", "done", "two"), "done", toolRun("ran-2"))
	busy := w.open(chat("one", "done", "two", "done", "three"))
	id := w.answer(chat("two", "done", "other"), "reply")
	if id == busy.OwnerID() {
		t.Fatal("two turns hold one session")
	}
	w.expectLog(id, "two ran-2+done other reply")
}

func TestAFailedTurnGoesOnFromItsToolsAfterTheWindowHasMoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.answer(chat("one"), "a")
	w.answer(chat("one", "a", "two"), "b")
	id := w.failAfter(chat("one", "a", "two", "b", "act"), toolRun("ran"))
	// Another branch must not take the session from the retry that is to come.
	w.expectLog(w.answer(chat("one", "a", "aside"), "c"), "one a aside c")
	w.answer(chat("two", "b", "act"), "done")
	w.expectLog(id, "one a two b act ran+done")
}

func TestARetriedRegenerateRunsNoToolAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.answer(chat("one"), "a")
	req := chat("one", "a", "act")
	w.answer(req, "first")
	id := w.failAfter(req, toolRun("ran"))
	w.answer(req, "lost")
	req.Retry = true
	w.answer(req, "done")
	w.expectLog(id, "one a act first 3<ran+done")
}

func TestToolRunsComeBackUnderTheClientsCallIDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	call := func(id string) plugin.Message {
		return plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{{Call: &plugin.ToolCall{ID: id, Name: "look"}}}}
	}
	id := w.finish(w.open(chat("start")), call("toolu_0123456789"), toolRun("ran"))
	result := plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: "call1"}}}}
	next := w.open(&request.Request{Messages: []plugin.Message{user("start"), call("call1"), result}})
	if parts := w.shown(next)[1].Parts; next.OwnerID() != id || len(parts) != 2 || parts[0].Call.ID != "run" || parts[1].Call.ID != "call1" {
		t.Errorf("got %+v", parts)
	}
}
