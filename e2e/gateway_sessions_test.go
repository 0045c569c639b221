//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// claudeWorld has Claude Code as its chain, and a model that numbers its answers.
func claudeWorld(t *testing.T) (*world, *modeltest.Server) {
	t.Helper()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	model.Handle(func(*modeltest.Request) modeltest.Reply {
		return modeltest.Text(fmt.Sprintf("answer-%d.", model.Count()))
	})
	w.chain(claudeCLI.ref())
	w.set("gateway.live.spares", 0)
	return w, model
}

// A thread is a client of Chat Completions that resends its history.
type thread struct {
	g        *runningGateway
	messages []object
	// request holds the other fields of the body.
	request object
}

func (g *runningGateway) thread() *thread { return &thread{g: g, request: object{"model": "auto"}} }

// fork returns a thread with the first n messages.
func (c *thread) fork(n int) *thread {
	fork := c.g.thread()
	fork.messages = slices.Clone(c.messages[:n])
	return fork
}

func (c *thread) say(text string) { c.add(object{"role": "user", "content": text}) }

// add sends a message, and returns the answer's.
func (c *thread) add(message object) object {
	c.g.w.t.Helper()
	c.messages = append(c.messages, message)
	c.request["messages"] = c.messages
	var completion struct {
		Choices []struct {
			Message object `json:"message"`
		} `json:"choices"`
	}
	c.g.fetch(&completion, "/v1/chat/completions", toJSON(c.request))
	c.messages = append(c.messages, completion.Choices[0].Message)
	return completion.Choices[0].Message
}

// assertSent checks that the last model call held this thread, and nothing of the others.
func (c *thread) assertSent(model *modeltest.Server, others ...*thread) {
	c.g.w.t.Helper()
	counts := map[string]int{}
	for _, other := range others {
		for _, message := range other.messages {
			counts[message["content"].(string)] = 0
		}
	}
	for _, message := range c.messages[:len(c.messages)-1] {
		counts[message["content"].(string)] = 1
	}
	for text, n := range counts {
		assertSeen(c.g.w.t, model.Last(), n, text)
	}
}

func TestGatewayUsesOneProcessForTwentyTurns(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	resent := g.thread()
	for name, say := range map[string]func(string){
		"resent": resent.say,
		"header": func(text string) {
			g.fetch(new(object), "/v1/responses", toJSON(object{"model": "pinch", "input": text}), "X-Pinch-Session", "named")
		},
		"user": func(text string) {
			g.fetch(new(object), "/v1/chat/completions", toJSON(object{"model": "openclaw", "user": "ada", "messages": []object{{"role": "user", "content": text}}}))
		},
		"command": func(text string) { w.ask(text) },
	} {
		before, first := g.livePIDs("idle"), []int(nil)
		var said []string
		for i := range 20 {
			said = append(said, fmt.Sprintf("%s-%d.", name, i))
			if say(said[i]); i == 0 {
				first = g.livePIDs("idle")
			}
		}
		if now := g.livePIDs("idle"); len(first) != len(before)+1 || !slices.Equal(now, first) {
			t.Errorf("%s: the processes were %v before, %v after one turn and %v after twenty", name, before, first, now)
		}
		assertSeen(t, model.Last(), 1, said...)
		assertSeen(t, model.Last(), 19, "answer-")
		assertSeen(t, model.Last(), 0, "<conversation_history>")
	}
	if log := g.stderr.String(); strings.Contains(log, "answer-") || strings.Contains(log, "resent-") || strings.Contains(log, g.token) {
		t.Errorf("the log holds a message or the token:\n%s", log)
	}
}

func TestGatewayGivesEachResentHistoryExactlyItsOwn(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	original, twin := g.thread(), g.thread()
	// Even the first answers are the same, so nothing tells the two apart yet.
	model.Enqueue(modeltest.Text("Welcome."), modeltest.Text("Welcome."))
	original.say("Good morning.")
	twin.say("Good morning.")
	original.say("I keep bees.")
	twin.say("I keep goats.")
	twin.assertSent(model, original)
	original.say("Name my animals.")
	original.assertSent(model, twin)

	regenerated := original.fork(4)
	regenerated.say("Name my animals.")
	regenerated.assertSent(model, original, twin)
	edited := original.fork(6)
	edited.messages[2] = object{"role": "user", "content": "I keep eels."}
	edited.say("And now?")
	edited.assertSent(model, original, twin, regenerated)

	all := []*thread{original, twin, regenerated, edited}
	for i, c := range all {
		c.say(fmt.Sprintf("Farewell %d.", i))
		c.assertSent(model, all...)
	}
	if idle := g.livePIDs("idle"); len(idle) != 2 {
		t.Errorf("the processes are %v, want one for the twin and one for the original with its forks", idle)
	}
}

func TestGatewayAppliesChangedSettingsAndKeepsTheConversation(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	c := w.startGateway().thread()
	c.messages = []object{{"role": "system", "content": "Speak as a pilot."}}
	c.say("First.")

	c.request["model"] = "claude-cli/claude-opus-4-8"
	c.say("Second.")
	if c.assertSent(model); model.Last().Model != "claude-opus-4-8" {
		t.Errorf("the model is %s", model.Last().Model)
	}
	c.request["reasoning_effort"] = "low"
	c.say("Third.")
	if c.assertSent(model); model.Last().Effort != "low" {
		t.Errorf("the effort is %q", model.Last().Effort)
	}
	before := c.fork(1)
	c.messages[0] = object{"role": "system", "content": "Speak as a baker."}
	c.say("Fourth.")
	if c.assertSent(model, before); !strings.Contains(model.Last().System, "Speak as a baker.") {
		t.Errorf("the system prompt is %q", model.Last().System)
	}
}

func TestGatewayRunsAClientsToolLoopInOneProcess(t *testing.T) {
	t.Parallel()
	const rounds = 50
	w, model := claudeWorld(t)
	model.Handle(func(*modeltest.Request) modeltest.Reply { return modeltest.Call("next", "{}") })
	g := w.startGateway()
	c := g.thread()
	c.request["tools"] = []object{{"type": "function", "function": object{"name": "next"}}}
	answer := c.add(object{"role": "user", "content": "Read every page."})
	var pages []string
	turnPage := func() {
		pages = append(pages, fmt.Sprintf("page-%d.", len(pages)))
		call := answer["tool_calls"].([]any)[0].(object)
		answer = c.add(object{"role": "tool", "tool_call_id": call["id"], "content": pages[len(pages)-1]})
	}
	parked := g.livePIDs("parked")
	for range rounds {
		turnPage()
	}
	assertSeen(t, model.Last(), 1, pages...)
	if now := g.livePIDs("parked", "idle"); len(parked) != 1 || !slices.Equal(now, parked) || len(model.Last().ToolResults()) != rounds {
		t.Fatalf("the processes were %v and are %v, with %d tool results", parked, now, len(model.Last().ToolResults()))
	}

	// With its process gone, the turn is rebuilt from the request.
	w.must(syscall.Kill(parked[0], syscall.SIGKILL))
	model.Always(modeltest.Text("That was all."))
	if turnPage(); answer["content"] != "That was all." {
		t.Errorf("got %v", answer)
	}
	assertSeen(t, model.Last(), 1, append(pages, "Read every page.")...)
}

func TestGatewayKeepsTheConversationWhenItsProcessGoes(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("gateway.live.maxProcesses", 2)
	g := w.startGateway()
	resent := g.thread()
	var said []string
	both := func(after string) {
		t.Helper()
		said = append(said, "After "+after+".")
		result := g.turn(pinch.Turn{Message: said[len(said)-1]})
		assertSeen(t, model.Last(), 1, said...)
		assertSeen(t, model.Last(), len(said)-1, "answer-")
		if how := result.Attempts[0].Context.How; len(said) > 1 && how != "resumed" {
			t.Errorf("after %s the context was %s", after, how)
		}
		resent.g = g
		resent.say("Resent after " + after + ".")
		resent.assertSent(model)
	}
	both("the start")

	evicted := g.livePIDs("idle")
	for _, stranger := range []*thread{g.thread(), g.thread()} {
		stranger.say("A stranger.")
		stranger.say("One who stays.")
	}
	g.turn(pinch.Turn{SessionKey: "other", Message: "A stranger with a session."})
	w.await("the eviction", func() bool { now := w.processes(); return now[evicted[0]] == "" && now[evicted[1]] == "" })
	both("an eviction")

	said = append(said, "In another process.")
	w.ask(said[len(said)-1], "--local")
	both("a local turn")

	w.set("gateway.live.idleMinutes", 0.001)
	g.awaitLog("config reloaded", 1)
	both("a reload")
	w.await("the idle exit", func() bool { return len(w.processes()) == 1 })
	w.set("gateway.live.idleMinutes", 10)
	g.awaitLog("config reloaded", 2)
	both("an idle exit")

	g.signal(syscall.SIGKILL)
	g.wait()
	w.assertNoProcesses()
	g = w.startGateway()
	both("a kill")

	g.signal(syscall.SIGTERM)
	g.wait().expect(0)
	w.assertNothingLeft()
}

func TestGatewayResumesEachCLIAfterARestart(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model := w.connect(c)
		w.chain(c.ref())
		g := w.startGateway()
		w.await("the spares", func() bool { return len(g.livePIDs("spare")) == 2 })
		spares := g.livePIDs("spare")
		if model.Count() > 0 {
			t.Error("a spare called the model")
		}
		g.turn(pinch.Turn{Message: "Before the night."})
		g.turn(pinch.Turn{Message: "Still before."})
		if idle := g.livePIDs("idle"); len(idle) != 1 || !slices.Contains(spares, idle[0]) {
			t.Errorf("the session has the processes %v, and the spares were %v", idle, spares)
		}
		g.signal(syscall.SIGTERM)
		g.wait().expect(0)
		w.assertNothingLeft()

		result := w.startGateway().turn(pinch.Turn{Message: "In the morning."})
		assertSeen(t, model.Last(), 1, "Before the night.", "Still before.", "In the morning.")
		if how := result.Attempts[0].Context.How; how != "resumed" && how != "reseeded" {
			t.Errorf("the context was %q", how)
		}
	})
}

func TestGatewayToolsWorkOnTheTenthTurnAndAfterAReload(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	var first []int
	for i := range 10 {
		model.Enqueue(modeltest.Call("session_status", "{}"))
		g.turn(pinch.Turn{SessionKey: "harbour", Message: "Which session is this?"})
		if results := model.Last().ToolResults(); len(results) != i+1 || results[i].IsError || !strings.Contains(results[i].Text, "harbour") {
			t.Fatalf("turn %d had the results %+v", i+1, results)
		}
		if i == 0 {
			first = g.livePIDs("idle")
			g.signal(syscall.SIGHUP)
			g.awaitLog("config reloaded", 1)
		}
	}
	if now := g.livePIDs("idle"); !slices.Equal(now, first) {
		t.Errorf("the processes were %v, and are %v", first, now)
	}
}

func TestGatewayPlainCallHasNothingOfTheAgentOrTheCLI(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	w.writeWorkspace("AGENTS.md", "The agent's own orders.")
	w.write(".claude/CLAUDE.md", "The owner's own orders.")
	secret := w.write("secret.txt", "The owner's own secret.")
	w.startGateway().thread().say("/status and @" + secret)
	last := model.Last()
	assertSeen(t, last, 0, "agent's own orders", "owner's own orders", "owner's own secret", "software engineering")
	if assertSeen(t, last, 1, "/status and @"+secret); len(last.Tools) > 0 {
		t.Errorf("the model was offered %q", last.ToolNames())
	}
}

func TestGatewayDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	gate := make(chan struct{})
	model.Enqueue(modeltest.Reply{Chunks: []string{"Nearly ", "done."}, Gate: gate}, modeltest.Hang())
	g := w.startGateway()
	const body = `{"model":"auto","messages":[{"role":"user","content":"hi"}]}`
	var clients sync.WaitGroup
	var stuck httpReply
	agent := w.start(w.pinchCommand("agent", "-m", "Take your time."))
	g.awaitCalls(model, 1)
	clients.Go(func() { stuck = g.send("/v1/chat/completions", body) })
	g.awaitCalls(model, 2)

	g.signal(syscall.SIGTERM)
	g.awaitLog("stopping", 1)
	if late := g.send("/v1/chat/completions", body); late.status != 503 || late.header.Get("Retry-After") == "" || g.send("/healthz", "").status != 503 {
		t.Errorf("a request during the drain got %+v", late)
	}
	close(gate)
	if out := agent.wait().expect(0); out.stdout != "Nearly done.\n" {
		t.Error(out)
	}
	g.signal(syscall.SIGTERM)
	g.wait().expect(0)
	if clients.Wait(); stuck.status != 503 {
		t.Errorf("the turn that a second signal ended got %+v", stuck)
	}
	w.assertNothingLeft()
}
