package pinch_test

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// tool registers the tool "act", which returns what run does.
func (w *world) tool(run func() string) {
	w.options.Plugins = append(w.options.Plugins, func(r plugin.Registry) {
		r.RegisterTool(plugin.Tool{
			ToolSpec: plugin.ToolSpec{Name: "act", Schema: jsontext.Value(`{"type":"object"}`)},
			Run: func(context.Context, plugin.Grant, jsontext.Value) ([]plugin.Part, error) {
				return []plugin.Part{{Text: run()}}, nil
			},
		})
	})
}

// countingTool registers the tool "act", and returns how often it has run.
func (w *world) countingTool() *atomic.Int32 {
	var runs atomic.Int32
	w.tool(func() string { return fmt.Sprint("acted-", runs.Add(1)) })
	return &runs
}

// actsUnlessDone is a model that calls "act" unless it is shown that it has, and else gives a reply.
func actsUnlessDone(then func(*modeltest.Request) modeltest.Reply) func(*modeltest.Request) modeltest.Reply {
	return func(request *modeltest.Request) modeltest.Reply {
		if request.Count("acted-") == 0 {
			return modeltest.Call("act", "{}")
		}
		return then(request)
	}
}

func saysDone(*modeltest.Request) modeltest.Reply { return modeltest.Text("done") }

// actsEachTurn is a model that calls "act" once for each message.
func actsEachTurn(r *modeltest.Request) modeltest.Reply {
	if strings.Contains(fmt.Sprintf("%+v", r.Messages[len(r.Messages)-1]), "acted-") {
		return modeltest.Text("done")
	}
	return modeltest.Call("act", "{}")
}

func (w *world) agentClient(model string) *client {
	c := w.claudeClient()
	c.turn.Plain, c.turn.Model = false, model
	return c
}

func (w *world) serverOf(model string) *modeltest.Server {
	if model == claude {
		return w.claude
	}
	return w.api
}

func (w *world) storedTexts(session string) string {
	w.t.Helper()
	transcript, err := w.engine().Transcript("", session, 0)
	w.must(err)
	var texts []string
	for _, entry := range transcript.Entries {
		for _, part := range entry.Parts {
			if part.Result != nil {
				part.Text = plugin.TextOf(part.Result.Parts)
			}
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, ", ")
}

func TestAResentHistoryKeepsTheToolsThatItsClientNeverSaw(t *testing.T) {
	t.Parallel()
	for _, models := range [][2]string{{api, api}, {api, claude}, {claude, api}} {
		w := newWorld(t)
		runs := w.countingTool()
		for _, server := range []*modeltest.Server{w.api, w.claude} {
			server.Handle(actsUnlessDone(func(request *modeltest.Request) modeltest.Reply {
				if request.Count("looked") == 0 {
					return modeltest.Call("look", "{}")
				}
				return modeltest.Text("done")
			}))
		}
		c := w.agentClient(models[0])
		call := c.say("start").ToolCalls[0]
		c.turn.Model = models[1]
		branch := c.fork()
		equal(t, "answer", c.send(resultPart(call, "looked")).Text, "done")
		// The stored session has moved on, so this one starts another.
		equal(t, "answer", branch.send(resultPart(call, "looked again")).Text, "done")
		branch.say("and later")
		seen(t, w.serverOf(models[1]), 1, "acted-1")
		equal(t, "runs", runs.Load(), 1)
	}
}

func TestOnlyTheFailedRequestIsRepeated(t *testing.T) {
	t.Parallel()
	for _, noReset := range []bool{false, true} {
		w := newWorld(t)
		long := strings.Repeat("long-result ", 2000)
		w.tool(func() string { return long })
		w.api.Enqueue(
			modeltest.Reply{Thinking: "hm", Chunks: []string{"Let me look."}}.Then(modeltest.Call("act", `{"n":1}`)),
			modeltest.Call("act", `{"n":2}`), modeltest.Status(529), modeltest.Text("Done."))
		resets := 0
		result := w.answer(pinch.Turn{Message: "do it", Model: api, Fallbacks: []string{claude}, NoReset: noReset, OnEvent: func(event pinch.Event) {
			if event.Kind == pinch.Reset {
				resets++
			}
		}})
		equal(t, "answer and resets", fmt.Sprint(result.Text, resets), "Let me look.\n\nDone.0")
		requests := w.api.Requests()
		equal(t, "the repeated request", string(requests[3].Body), string(requests[2].Body))
		seen(t, w.api, 2, long)
	}
}

func TestAFallbackGetsResultsWhole(t *testing.T) {
	t.Parallel()
	for _, chain := range [][]string{{api, claude}, {claude, api}} {
		for _, noReset := range []bool{false, true} {
			w := newWorld(t)
			long, runs := strings.Repeat("long-result ", 2000), 0
			w.tool(func() string {
				runs++
				return long
			})
			w.serverOf(chain[0]).Enqueue(modeltest.Text("Let me look.").Then(modeltest.Call("act", `{"on":"file"}`)), modeltest.Status(400))
			w.serverOf(chain[1]).Enqueue(modeltest.Text("Done."))
			turn := turnOf("do it", chain...)
			turn.NoReset = noReset
			equal(t, "answer", w.answer(turn).Text, map[bool]string{false: "Done.", true: "Let me look.\n\nDone."}[noReset])
			seen(t, w.serverOf(chain[1]), 1, "do it", `{"on":"file"}`, long)
			equal(t, "runs", runs, 1)
		}
	}
}

func TestResultsThatDoNotFitAreShortenedAndThatIsSaid(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.tool(func() string { return "first-line " + strings.Repeat("long-result ", 20_000) + " last-line" })
	w.set("models.providers.api.models", []object{{"id": "small", "contextWindow": 32_000}})
	w.claude.Enqueue(modeltest.Call("act", "{}"), modeltest.Status(400))
	contains(t, notices(w.ask("do it", claude, "api/small")), "long tool results were shortened")
	seen(t, w.api, 1, "do it", "first-line", "last-line")
	if size := len(w.api.Last().Body); size > 4*32_000 {
		t.Errorf("the request has %d bytes", size)
	}
}

func TestACallIsStoredBeforeItRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var duringTheCall string
	w.tool(func() string {
		duringTheCall = w.storedTexts("main")
		return "acted"
	})
	w.api.Enqueue(modeltest.Call("act", "{}"), modeltest.Text("done"))
	w.ask("do it", api)
	equal(t, "during the call", duringTheCall, "do it, unknown; the tool may or may not have finished")
	equal(t, "afterwards", w.storedTexts("main"), "do it, acted, done")
}

func TestNoResetComesBetweenACallAndItsResult(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("session.reset", object{"mode": "idle", "idleMinutes": 5})
	c := w.agentClient(api)
	c.turn.SessionKey = "main"
	w.api.Enqueue(modeltest.Call("look", "{}"))
	first := c.say("opening")
	w.age(time.Hour)
	equal(t, "session", c.send(resultPart(first.ToolCalls[0], "looked")).SessionID, first.SessionID)
	seen(t, w.api, 1, "opening", "looked")
}

func TestResultsThatAClientCannotSeeNeverOverflowItsHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.tool(func() string { return "acted-" + strings.Repeat("long-result ", 4000) })
	w.set("models.providers.api.models", []object{{"id": "model", "contextWindow": 32_000}})
	w.api.Handle(func(r *modeltest.Request) modeltest.Reply {
		if len(r.Body) > 4*40_000 {
			return modeltest.Overflow()
		}
		return actsEachTurn(r)
	})
	c := w.agentClient(api)
	for i := range 4 {
		c.say(fmt.Sprint("read file ", i))
	}
	contains(t, notices(c.say("read another")), "long tool results were shortened")
}

func TestAnAnswerThatComesBackInBlocksKeepsItsTools(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	runs := w.countingTool()
	w.api.Enqueue(modeltest.Text("Let me look.").Then(modeltest.Call("act", "{}")), modeltest.Reply{Thinking: "hm", Chunks: []string{"Done."}})
	turn := pinch.Turn{Model: api, NoReset: true, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "do it")}}
	w.answer(turn)
	w.api.Handle(actsUnlessDone(saysDone))
	blocks := []plugin.Part{{Text: "Let me look."}, {Thinking: &plugin.Thinking{Text: "hm"}}, {Text: "\n\nDone."}}
	turn.Messages = append(turn.Messages, plugin.Message{Role: plugin.Assistant, Parts: blocks}, plugin.TextMessage(plugin.User, "thanks"))
	w.answer(turn)
	equal(t, "runs", runs.Load(), 1)
}

func TestASmallFallbackGetsTheNewestResultsWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.tool(func() string { return "first " + strings.Repeat("long-result ", 1000) })
	w.set("models.providers.api.models", []object{{"id": "model", "contextWindow": 1_000_000}, {"id": "small", "contextWindow": 32_000}})
	for i := range 8 {
		w.ask(fmt.Sprintf("turn-%d %s", i, strings.Repeat("x", 40_000)), api)
	}
	c := w.agentClient(api)
	c.turn.SessionKey = "main"
	w.api.Enqueue(modeltest.Call("act", "{}"), modeltest.Call("look", "{}"))
	call := c.say("go").ToolCalls[0]
	c.turn.Model = "api/small"
	c.send(resultPart(call, "looked"))
	seen(t, w.api, 1000, "long-result")
}

func TestToolRunsStayInAWindowThatSlides(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		w := newWorld(t)
		runs, server := w.countingTool(), w.serverOf(model)
		c := w.agentClient(model)
		for i := range 5 {
			c.turn.Messages = c.turn.Messages[max(0, len(c.turn.Messages)-4):]
			server.Enqueue(modeltest.Call("act", "{}"), modeltest.Text("done"))
			c.say(fmt.Sprint("task ", i))
		}
		seen(t, server, 1, "acted-3", "acted-4", "acted-5")
		seen(t, server, 0, "acted-1", "acted-2")
		equal(t, "runs", runs.Load(), 5)
	}
}
