package pinch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func TestEchoHoldsASessionAcrossProcesses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	contains(t, w.ask("hi", "echo-cli/demo").Text, "not a model", "turn 1", "\nhi")
	w.stop()
	contains(t, w.ask("again", "echo-cli/demo").Text, "turn 2", "\nagain")
}

func TestASessionOutlivesItsSystemPromptWhereTheCLICanChangeIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.KeepAlive = true
	pid := w.pidOf(w.ask("turn-one", claude))
	w.write(".pinch/workspace/AGENTS.md", "New rules.")
	second := w.ask("turn-two", claude)
	equal(t, "context", contextOf(second), pinch.Context{How: "resumed"})
	equal(t, "process", w.pidOf(second), pid)
	seen(t, w.claude, 1, "New rules.", "turn-one", "turn-two")
}

func TestARegenerateInANamedSessionKeepsItsProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.claudeClient()
	c.turn.SessionKey = "chat"
	c.say("turn-one")
	w.claude.Enqueue(modeltest.Text("first-try"), modeltest.Text("second-try"))
	pid := w.pidOf(c.say("turn-two"))
	c.turn.Messages = c.turn.Messages[:2]
	again := c.say("turn-two")
	equal(t, "context", contextOf(again), pinch.Context{How: "revised"})
	equal(t, "process", w.pidOf(again), pid)
	equal(t, "the turn after", contextOf(c.say("turn-three")).How, "resumed")
	seen(t, w.claude, 1, "turn-one", "turn-two", "second-try", "turn-three")
	seen(t, w.claude, 0, "first-try")
}

func TestWhatEndsACLISession(t *testing.T) {
	t.Parallel()
	for reason, change := range map[string]func(w *world){
		"transcript-missing": func(w *world) { w.must(os.RemoveAll(filepath.Join(w.home, ".claude"))) },
		"system-prompt":      func(w *world) { w.write(".pinch/workspace/AGENTS.md", "New rules.") },
		"message-policy":     func(w *world) { w.set("tools.exec.security", "allowlist") },
		"cwd":                func(w *world) { w.set("agents.defaults.workspace", filepath.Join(w.home, "other")) },
		"mcp":                func(w *world) { w.set("mcp.servers.down", object{"command": "missing"}) },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.options.KeepAlive = true
			if reason == "system-prompt" {
				// Claude can change only a prompt that replaces its own.
				w.set("agents.defaults.cliBackends.claude-cli.systemPromptMode", "append")
			}
			first := w.ask("turn-one", claude)
			change(w)
			second := w.ask("turn-two", claude)
			equal(t, "context", contextOf(second), pinch.Context{How: "reseeded", Reason: reason})
			equal(t, "same CLI session", second.CLISessionID == first.CLISessionID, false)
			contains(t, notices(second), "reason="+reason)
			equal(t, "the turn after", contextOf(w.ask("turn-three", claude)).How, "resumed")
			seen(t, w.claude, 1, "turn-one", "turn-two", "turn-three")
		})
	}
}

// A CLI that is running writes on in a new file, which then lacks the start.
func TestATranscriptDeletedInMidTurnIsNotResumed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask("turn-one", claude)
	w.claude.Handle(func(*modeltest.Request) modeltest.Reply {
		_ = os.RemoveAll(filepath.Join(w.home, ".claude"))
		return modeltest.Text("fine")
	})
	w.ask("turn-two", claude)
	equal(t, "reason", contextOf(w.ask("turn-three", claude)).Reason, "transcript-missing")
	seen(t, w.claude, 1, "turn-one", "turn-two")
}

func TestARefusedResumeIsRetriedFresh(t *testing.T) {
	t.Parallel()
	for _, words := range []string{"Error: session not found", "E42"} {
		w := newWorld(t)
		w.script("x", `[ "$1" = resume ] && { echo '`+words+`' >&2; exit 1; }; echo "$3"`, object{
			"sessionArg": "-s", "resumeArgs": []string{"resume", "{sessionId}"}, "reseedFromRawTranscriptWhenUncompacted": true,
		})
		w.ask("turn-one", "x")
		result := w.ask("turn-two", "x")
		equal(t, "context", contextOf(result), pinch.Context{How: "reseeded", Reason: "session-expired"})
		contains(t, result.Text, "<conversation_history>\nUser: turn-one\n\nAssistant: turn-one\n</conversation_history>", "turn-two")
	}
}

func TestWithheldHistoryIsNeverSilent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `echo "$1"`, nil)
	w.ask("turn-one", api)
	result := w.ask("turn-two", "x")
	equal(t, "prompt", result.Text, "turn-two")
	equal(t, "context", contextOf(result), pinch.Context{How: "withheld", Withheld: true})
	contains(t, notices(result), "reseedFromRawTranscriptWhenUncompacted")
}

func TestAFailedAttemptDoesNotWarnOfHistoryThatTheWinnerGot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", "exit 1", nil)
	w.ask("turn-one", api)
	result := w.ask("turn-two", "x", api)
	equal(t, "notices", notices(result), "")
	equal(t, "the failed attempt's context", result.Attempts[0].Context.How, "withheld")
}

func TestTheCapScalesWithAKnownWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i := range 10 {
		w.ask(fmt.Sprintf("turn-%d %s", i, strings.Repeat("я", 3000)), api)
	}
	equal(t, "Claude", contextOf(w.ask("next", claude)), pinch.Context{How: "reseeded"})
	seen(t, w.claude, 1, "turn-0 ", "turn-9 ")

	result := w.ask("next", "echo-cli")
	equal(t, "echo", contextOf(result), pinch.Context{How: "reseeded", Truncated: true})
	contains(t, result.Text+notices(result), "turn-9 ", "are left out", "does not fit")
	if size := len([]rune(result.Text)); size < 11_000 || size > 12_288+400 {
		t.Errorf("the prompt has %d characters", size)
	}
}

func TestResetEndsBindingsAndKeepsTheTranscript(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"/new", " /RESET ", "/new " + claude} {
		w := newWorld(t)
		w.options.KeepAlive = true
		w.set("gateway.live.spares", 0)
		old := w.ask("old-turn", claude)
		w.ask(command)
		equal(t, "live processes", len(w.engine().LiveProcesses()), 0)
		equal(t, "context", contextOf(w.ask("new-turn", claude)), pinch.Context{How: "new"})
		seen(t, w.claude, 0, "old-turn")
		kept, err := w.engine().Transcript("", old.SessionID, 0)
		w.must(err)
		equal(t, "kept", kept.Entries[0].Parts[0].Text, "old-turn")
	}
}

func TestChatCommands(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(claude, api)
	for _, text := range []string{"/new york is big", "/init", "/status of the nation", "/model this for me", "/think about it", "/reset my password"} {
		equal(t, text, w.ask(text).Provider, "claude-cli")
		seen(t, w.claude, 1, text)
	}
	w.ask("/think low")
	w.ask("hi")
	equal(t, "the session's level", w.claude.Last().Effort, "low")
	w.ask("/think max just this once")
	equal(t, "the turn's level", w.claude.Last().Effort, "max")
	seen(t, w.claude, 0, "/think max")
	contains(t, w.ask("/status").Text, "Model: "+claude, "Fallback: "+api, "Thinking: low", "security deny")

	w.ask("/model " + api)
	equal(t, "pinned", w.ask("hi").Ref(), api)
	w.ask("/model default")
	equal(t, "unpinned", w.ask("hi").Ref(), claude)
	w.ask("/reset soft")
	equal(t, "after a soft reset", contextOf(w.ask("hi")).How, "reseeded")
}

func TestStopEndsTheRunningTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.claude.Enqueue(modeltest.Hang())
	engine, done := w.engine(), make(chan error)
	go func() {
		_, err := engine.Run(context.Background(), turnOf("hi", claude, api))
		done <- err
	}()
	w.must(w.claude.Await(t.Context(), 1))
	equal(t, "reply", w.ask("/stop").Text, "Stopped.")
	equal(t, "error", <-done, pinch.ErrStopped)
	equal(t, "the next turn", w.ask("hi", claude).Text, modeltest.DefaultText)
}

func TestStopTakesTheLongFormOfAKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	turn := pinch.Turn{Message: "hi", Model: api, SessionKey: "agent:main:chat"}
	turn.OnEvent = func(pinch.Event) { w.engine().Stop("", turn.SessionKey) }
	_, err := w.run(turn)
	equal(t, "error", err, pinch.ErrStopped)
}

func TestInvalidTurnsAreRefusedBeforeAnyModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api)
	w.set("agents.defaults.models", object{api: object{"alias": "Fast"}, "echo-cli/*": object{}})
	for problem, turn := range map[string]pinch.Turn{
		"empty":              {Message: " \n"},
		"32 MiB":             {Message: strings.Repeat("x", pinch.MaxMessageBytes+1)},
		"20 MiB":             {Images: []plugin.Image{png(pinch.MaxImageBytes + 1)}},
		"21 images":          {Images: slicesOf(21, png(8))},
		"convert it to PNG":  {Images: []plugin.Image{{MediaType: "image/png", Data: []byte("text")}}},
		"no agent":           {Message: "hi", Agent: "../x"},
		"unknown model":      {Message: "hi", Model: "nobody/model"},
		"not among":          {Message: "hi", Model: claude},
		"not a model name":   {Message: "hi", Model: "echo-cli/--version"},
		"thinking level":     {Message: "hi", Thinking: "deep"},
		"control characters": {Message: "hi", SessionKey: "a\x00b"},
		"no auth profile":    {Message: "hi", AuthProfile: "other"},
	} {
		_, err := w.run(turn)
		if _, refused := errors.AsType[*pinch.RequestError](err); !refused || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v", problem, err)
		}
	}
	equal(t, "requests", w.api.Count(), 0)
	equal(t, "an alias, at the limit", w.answer(pinch.Turn{Model: "fast", Images: slicesOf(20, png(8)), SessionKey: "../../x"}).Ref(), api)
}

func slicesOf[T any](n int, value T) (values []T) {
	for range n {
		values = append(values, value)
	}
	return values
}

func TestWithNoModelOnlyAnInstalledCLIIsPicked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "OPENAI_API_KEY=paid")
	result := w.ask("hi")
	equal(t, "provider", result.Provider, "claude-cli")
	contains(t, notices(result), "no model is configured")

	w.backend("claude-cli", object{})
	_, err := w.run(turnOf("hi"))
	contains(t, err.Error(), "none of claude, codex, gemini is on PATH")
}

func TestAgentRuntimeServesAnAPIRefThroughItsCLI(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.models", object{"anthropic/*": object{"agentRuntime": object{"id": "claude-cli"}}})
	equal(t, "who answered", w.ask("hi", "anthropic/some-model").Ref(), "claude-cli/some-model")
}

func TestAnUnsetVariableFailsOnlyItsProvider(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.apiKey", "${NOT_SET}")
	result := w.ask("hi", api, claude)
	contains(t, result.Attempts[0].Error, "NOT_SET")
	equal(t, "who answered", result.Ref(), claude)
}

func TestImportContinuesACLIsSessionOnAnotherModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.answer(pinch.Turn{Message: "said-outside", Model: claude, SessionKey: "elsewhere"}).CLISessionID
	info, err := w.engine().ImportSession(t.Context(), pinch.Import{ID: id})
	w.must(err)
	w.answer(pinch.Turn{Message: "go on", Model: api, SessionKey: info.Key})
	seen(t, w.api, 1, "said-outside", modeltest.DefaultText)

	for _, again := range []string{id, "../../../etc/passwd"} {
		if _, err := w.engine().ImportSession(t.Context(), pinch.Import{ID: again}); err == nil {
			t.Errorf("importing %s succeeded", again)
		}
	}
}

func TestSessionsAndUsageCanBeListedAndDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Status(404))
	w.ask("hi", api, claude)
	transcript, err := w.engine().Transcript("", "main", 0)
	w.must(err)
	equal(t, "attempts on record", len(transcript.Turns[0].Attempts), 2)
	w.must(w.engine().DeleteSession(t.Context(), "", "main"))
	sessions, err := w.engine().Sessions(pinch.SessionFilter{Ended: true})
	w.must(err)
	equal(t, "sessions", len(sessions), 0)

	totals, err := w.engine().Usage(time.Now().Add(-time.Hour))
	w.must(err)
	total := totals[0]
	equal(t, "ledger", fmt.Sprint(total.Model, total.Turns, total.Failovers, total.Usage), claude+"1 1 {10 5 0 0}")
}

func TestPlanChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env = append(w.env, "ANTHROPIC_API_KEY=from-the-shell")
	id := w.ask("hi", claude).CLISessionID
	plan, err := w.engine().Plan(t.Context(), turnOf("again", claude, api))
	w.must(err)
	step := plan.Steps[0]
	contains(t, fmt.Sprint(step.Argv, step.RemovedVariables, step.Context.How, plan.Steps[1].Context.How), "--resume "+id, "ANTHROPIC_API_KEY", "resumed", "replayed")
	equal(t, "requests", w.claude.Count()+w.api.Count(), 1)
	equal(t, "the next turn", contextOf(w.ask("again", claude)).How, "resumed")
}
