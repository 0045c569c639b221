package pinch_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func TestARetryGoesOnFromTheToolsThatRan(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		for _, session := range []string{"", "named"} {
			w := newWorld(t)
			runs, server := w.countingTool(), w.serverOf(model)
			server.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.RateLimit(time.Hour) }))
			turn := pinch.Turn{Model: model, SessionKey: session, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "do it")}}
			w.fail(turn)
			w.stop()
			w.fail(turn)
			server.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.Text("done") }))
			result := w.answer(turn)
			seen(t, server, 1, "do it", "acted-1")
			equal(t, "runs", runs.Load(), 1)
			equal(t, "stored", w.storedTexts(result.SessionID), "do it, acted-1, done")
		}
	}
}

func TestTheSameMessageLaterIsANewTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.api.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.Status(400) }))
	turn := pinch.Turn{Model: api, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "do it")}}
	w.fail(turn)
	w.age(2 * time.Hour)
	w.fail(turn)
	equal(t, "runs", runs.Load(), 2)
}

func TestANamedSessionTellsARetryFromANewTurn(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		w := newWorld(t)
		server := w.serverOf(model)
		server.Handle(func(*modeltest.Request) modeltest.Reply { return modeltest.Text(fmt.Sprint("answer-", server.Count())) })
		c := w.agentClient(model)
		c.turn.SessionKey = "main"
		c.say("one")
		c.fork().say("two")
		c.say("two")
		seen(t, server, 1, "one", "answer-1", "two")
		seen(t, server, 0, "answer-2")
		c.say("two")
		equal(t, "with its history", w.storedTexts("main"), "one, answer-1, two, answer-3, two, answer-4")

		alone := pinch.Turn{Message: "yes", Model: model, SessionKey: "alone"}
		w.answer(alone)
		w.answer(alone)
		alone.Retry = true
		w.answer(alone)
		equal(t, "without", w.storedTexts("alone"), "yes, answer-5, yes, answer-7")

		server.Enqueue(modeltest.Status(400))
		w.fail(alone)
		equal(t, "after a retry that failed", w.storedTexts("alone"), "yes, answer-5, yes, answer-7")
	}
}

func TestARegenerateRunsNoToolAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	c := w.agentClient(api)
	c.turn.SessionKey = "main"
	w.api.Enqueue(modeltest.Text("hello"))
	c.say("hi")
	w.api.Handle(actsUnlessDone(func(*modeltest.Request) modeltest.Reply { return modeltest.Text("done") }))
	c.fork().say("do it")
	w.api.Enqueue(modeltest.Call("act", `{"another":true}`))
	c.say("do it")
	equal(t, "runs", runs.Load(), 2)
	equal(t, "stored", w.storedTexts("main"), "hi, hello, do it, acted-1, acted-2, done")
}

func TestARetryOfARepeatedMessageLeavesTheFirstInPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.api.Handle(actsEachTurn)
	turn := pinch.Turn{Message: "next", Model: api, SessionKey: "s"}
	w.answer(turn)
	w.api.Enqueue(modeltest.RateLimit(time.Hour))
	w.fail(turn)
	turn.Retry = true
	w.answer(turn)
	equal(t, "runs", runs.Load(), 2)
	equal(t, "stored", w.storedTexts("s"), "next, acted-1, done, next, acted-2, done")
}

func TestADailyRequestWithAFixedHistoryIsANewTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("session.reset", object{"mode": "idle", "idleMinutes": 5})
	runs := w.countingTool()
	w.api.Handle(actsEachTurn)
	turn := pinch.Turn{Model: api, SessionKey: "s", Messages: []plugin.Message{plugin.TextMessage(plugin.User, "example"), plugin.TextMessage(plugin.Assistant, "example answer"), plugin.TextMessage(plugin.User, "run the daily job")}}
	for range 3 {
		w.answer(turn)
		w.age(24 * time.Hour)
	}
	equal(t, "runs", runs.Load(), 3)
}

func TestTheSameWordsUnderAnotherSystemPromptAreNoRetry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.api.Enqueue(modeltest.Call("act", `{"customer":"alice"}`), modeltest.Status(400))
	turn := pinch.Turn{Model: api, System: []plugin.Part{{Text: "Customer: alice"}}, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "send the invoice")}}
	w.fail(turn)
	w.api.Handle(actsEachTurn)
	turn.System = []plugin.Part{{Text: "Customer: bob"}}
	w.answer(turn)
	seen(t, w.api, 0, "alice")
	equal(t, "runs", runs.Load(), 2)
}

func TestARetryAfterALostAnswerRunsNoToolAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.api.Handle(actsUnlessDone(saysDone))
	turn := pinch.Turn{Model: api, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "hi"), plugin.TextMessage(plugin.Assistant, "hello"), plugin.TextMessage(plugin.User, "do it")}}
	w.answer(turn)
	turn.Retry = true
	w.answer(turn)
	equal(t, "runs", runs.Load(), 1)
	turn.Retry = false
	w.answer(turn)
	equal(t, "runs once the request is sent on purpose", runs.Load(), 2)
}
