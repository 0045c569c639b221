package pinch_test

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A client keeps its own history and resends it.
type client struct {
	w    *world
	turn pinch.Turn
}

func (w *world) claudeClient() *client {
	w.options.KeepAlive = true
	return &client{w, pinch.Turn{Plain: true, Model: claude, Tools: []plugin.ToolSpec{{Name: "look", Schema: jsontext.Value(`{"type":"object"}`)}}}}
}

func (c *client) fork() *client {
	forked := *c
	forked.turn.Messages = slices.Clone(c.turn.Messages)
	return &forked
}

func (c *client) send(parts ...plugin.Part) *pinch.Result {
	c.w.t.Helper()
	c.turn.Messages = append(c.turn.Messages, plugin.Message{Role: plugin.User, Parts: parts})
	result := c.w.answer(c.turn)
	reply := plugin.TextMessage(plugin.Assistant, result.Text)
	for _, call := range result.ToolCalls {
		reply.Parts = append(reply.Parts, plugin.Part{Call: &call})
	}
	c.turn.Messages = append(c.turn.Messages, reply)
	return result
}

func (c *client) say(text string) *pinch.Result { return c.send(plugin.Part{Text: text}) }

func resultPart(call plugin.ToolCall, text string) plugin.Part {
	return plugin.Part{Result: &plugin.ToolResult{CallID: call.ID, Parts: []plugin.Part{{Text: text}}}}
}

func (w *world) pidOf(result *pinch.Result) int {
	w.t.Helper()
	for _, process := range w.engine().LiveProcesses() {
		if process.SessionID == result.SessionID {
			return process.PID
		}
	}
	w.t.Fatal("the session has no live process")
	return 0
}

func TestAResentHistoryIsMatchedToItsProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	pid := w.pidOf(c.say("opening"))
	twin := c.fork()
	equal(t, "process", w.pidOf(c.say("second")), pid)

	c.turn.Model = api
	c.say("by-the-api")
	c.turn.Model = claude
	result := c.say("third")
	equal(t, "after another model", fmt.Sprint(contextOf(result).How, w.pidOf(result)), fmt.Sprint("caught-up", pid))
	seen(t, w.claude, 1, "opening", "second", "by-the-api", "third")

	equal(t, "a fork's session", twin.say("edited").SessionID, result.SessionID)
	seen(t, w.claude, 0, "second", "third")

	stranger := c.fork()
	stranger.turn.Account = "another"
	equal(t, "another account", contextOf(stranger.say("fourth")).How, "reseeded")
}

func TestAFailedPromptDoesNotReachAnEditedHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	c.say("opening")
	failing := c.fork().turn
	failing.Messages = append(failing.Messages, plugin.TextMessage(plugin.User, "withdrawn"))
	w.claude.Enqueue(modeltest.Status(400))
	w.fail(failing)
	c.say("instead")
	seen(t, w.claude, 0, "withdrawn")
	seen(t, w.claude, 1, "opening", "instead")
}

func TestAFailedCatchUpDoesNotReachAnotherBranch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	c.say("opening")
	branch := func(text string) pinch.Turn {
		turn := c.fork().turn
		turn.Messages = append(turn.Messages,
			plugin.TextMessage(plugin.User, text), plugin.TextMessage(plugin.Assistant, "noted"), plugin.TextMessage(plugin.User, "go on"))
		return turn
	}
	w.claude.Enqueue(modeltest.Status(400))
	w.fail(branch("first-branch"))
	w.answer(branch("second-branch"))
	seen(t, w.claude, 0, "first-branch")
	seen(t, w.claude, 1, "opening", "second-branch", "go on")
}

func TestAResetHoldsForAClientThatResendsItsHistory(t *testing.T) {
	t.Parallel()
	for _, reset := range []func(*client){
		func(c *client) { c.say("/new") },
		func(c *client) { c.w.must(c.w.engine().ResetSession(t.Context(), "", "chat")) },
	} {
		w := newWorld(t)
		c := &client{w, pinch.Turn{Model: api, SessionKey: "chat", Messages: []plugin.Message{
			plugin.TextMessage(plugin.User, "brought-along"), plugin.TextMessage(plugin.Assistant, "noted"),
		}}}
		c.say("old-turn")
		seen(t, w.api, 1, "brought-along")
		reset(c)
		equal(t, "context", contextOf(c.say("new-turn")).How, "new")
		c.say("another")
		seen(t, w.api, 0, "brought-along", "old-turn")
		seen(t, w.api, 1, "new-turn")
	}
}

func TestAnAnswerThatWasNotStoredIsNotSentBackToItsAuthor(t *testing.T) {
	t.Parallel()
	for _, next := range []string{claude, api} {
		w := newWorld(t)
		c := w.claudeClient()
		c.say("opening")
		w.sql(`CREATE TRIGGER full BEFORE INSERT ON messages BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)

		w.claude.Enqueue(modeltest.Text("unstored-answer"))
		c.turn.Messages = append(c.turn.Messages, plugin.TextMessage(plugin.User, "second"))
		result, err := w.run(c.turn)
		if !errors.Is(err, pinch.ErrNotStored) {
			t.Fatalf("got %v", err)
		}
		c.turn.Messages = append(c.turn.Messages, plugin.TextMessage(plugin.Assistant, result.Text))
		w.sql(`DROP TRIGGER full`)
		c.turn.Model = next
		c.say("third")
		c.turn.Model = claude
		c.say("fourth")
		seen(t, w.claude, 1, "opening", "second", "unstored-answer", "third", "fourth")
	}
}

func TestALongToolLoopStaysInOneProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	w.claude.Always(modeltest.Call("look", `{"n":1}`).Then(modeltest.Call("look", `{"n":2}`)))
	result := c.say("start")
	pid := w.pidOf(result)
	var given []string
	for i := range 50 {
		equal(t, "calls", fmt.Sprintf("%s %s %s %d", result.Stop, result.ToolCalls[0].Args, result.ToolCalls[1].Args, result.Usage.Input), `tool_use {"n":1} {"n":2} 10`)
		if i == 49 {
			w.claude.Always(modeltest.Text("done"))
		}
		given = append(given, fmt.Sprintf("<a%d>", i), fmt.Sprintf("<b%d>", i))
		result = c.send(resultPart(result.ToolCalls[1], given[2*i+1]), resultPart(result.ToolCalls[0], given[2*i]))
	}
	equal(t, "the end", fmt.Sprint(result.Text, w.pidOf(result)), fmt.Sprint("done", pid))
	var got []string
	for _, r := range w.claude.Last().ToolResults() {
		got = append(got, r.Text)
	}
	equal(t, "results in the calls' order", strings.Join(got, ""), strings.Join(given, ""))
}

func TestTextThatComesWithAToolResultIsTransformed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.cliBackends.claude-cli.textTransforms.input", []object{{"from": "red basket", "to": "blue basket"}})
	c := w.claudeClient()
	w.claude.Enqueue(modeltest.Call("look", `{}`))
	call := c.say("opening").ToolCalls[0]
	equal(t, "context", contextOf(c.send(resultPart(call, "seen"), plugin.Part{Text: "the red basket"})).How, "revised")
	seen(t, w.claude, 1, "the blue basket")
}

func TestAParkedTurnIsRebuiltIfItsProcessHasGone(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*world, *pinch.Result){
		"restart": func(w *world, _ *pinch.Result) { w.stop() },
		"killed":  func(w *world, r *pinch.Result) { w.must(syscall.Kill(w.pidOf(r), syscall.SIGKILL)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := w.claudeClient()
			w.claude.Enqueue(modeltest.Call("look", `{"at":"sky"}`))
			parked := c.say("start")
			lose(w, parked)
			equal(t, "context", contextOf(c.send(resultPart(parked.ToolCalls[0], "it-is-blue"))), pinch.Context{How: "reseeded", Reason: "orphaned-tool-use"})
			seen(t, w.claude, 1, "start", `{"at":"sky"}`, "it-is-blue")
		})
	}
}

func TestALiveProcessIsReplacedWhenOutOfDate(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(w *world, pid int){
		"killed":   func(w *world, pid int) { w.must(syscall.Kill(pid, syscall.SIGKILL)) },
		"thinking": func(w *world, _ int) { w.ask("/think high") },
		"evicted": func(w *world, _ int) {
			w.set("gateway.live.maxProcesses", 1)
			w.answer(pinch.Turn{Message: "other", Model: claude, SessionKey: "other"})
		},
		"another process took a turn": func(w *world, _ int) {
			other := w.newEngine()
			defer other.Close()
			_, err := other.Run(t.Context(), turnOf("meanwhile", claude))
			w.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.options.KeepAlive = true
			pid := w.pidOf(w.ask("turn-one", claude))
			change(w, pid)
			result := w.ask("turn-two", claude)
			equal(t, "context and process", fmt.Sprint(contextOf(result).How, w.pidOf(result) == pid), "resumedfalse")
			seen(t, w.claude, 1, "turn-one", "turn-two")
		})
	}
}

func TestACLIIsHeldToTheCallersContract(t *testing.T) {
	t.Parallel()
	schema := plugin.Params{Format: &plugin.OutputFormat{Schema: jsontext.Value(`{"type":"object","required":["n"]}`)}}
	for name, tc := range map[string]struct {
		params plugin.Params
		reply  modeltest.Reply
		// want is empty for a failure.
		want string
	}{
		"a fenced answer":  {schema, modeltest.Text("```json\n{\"n\":1}\n```"), `{"n":1}`},
		"the wrong shape":  {schema, modeltest.Text(`{"m":1}`), ""},
		"not JSON":         {schema, modeltest.Text("Sure!"), ""},
		"no required call": {plugin.Params{ToolChoice: plugin.ToolChoice{Name: "look"}}, modeltest.Text("No."), ""},
		"a stop sequence":  {plugin.Params{Stop: []string{"END"}}, modeltest.Text("one END two"), "one "},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			turn := w.claudeClient().turn
			turn.Message, turn.Params, turn.NoReset = "hi", tc.params, true
			turn.Params.Temperature = new(0.5)
			w.claude.Always(tc.reply)
			if tc.want == "" {
				equal(t, "reason", w.fail(turn).Reason, plugin.Format)
				return
			}
			result := w.answer(turn)
			equal(t, "text and ignored", fmt.Sprint(result.Text, result.Ignored), tc.want+"[temperature]")
		})
	}
}
