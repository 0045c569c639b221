package pinch_test

import (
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

func TestClaudeTakesOverWithTheConversation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api, claude)
	w.api.Enqueue(modeltest.Text("answer-one"), modeltest.RateLimit(30*time.Second))
	w.ask("turn-one")
	result := w.ask("turn-two")
	equal(t, "who answered", fmt.Sprint(result.Ref(), " ", result.FallbackUsed, " ", result.Attempts[0].Reason), claude+" true rate_limit")
	seen(t, w.claude, 1, "turn-one", "answer-one", "turn-two")
}

func TestARecoveredCLIIsSentOnlyWhatItMissed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Text("answer-5"), modeltest.Text("answer-6"))
	first := w.ask("turn-4", claude)
	w.claude.Enqueue(modeltest.Status(429))
	w.ask("turn-5", claude, api)
	seen(t, w.api, 1, "turn-4", "turn-5")
	w.ask("turn-6", claude, api)
	equal(t, "requests while cooling", w.claude.Count(), 2)

	result := w.ask("turn-7", claude)
	equal(t, "session", result.CLISessionID, first.CLISessionID)
	equal(t, "context", contextOf(result).How, "caught-up")
	seen(t, w.claude, 1, "turn-4", "turn-5", "answer-5", "turn-6", "answer-6", "turn-7")
}

func TestAResentFailedPromptIsNotDoubled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask("turn-one", claude)
	w.claude.Enqueue(modeltest.Status(400))
	w.fail(turnOf("turn-two", claude))
	w.ask("turn-two", claude)
	seen(t, w.claude, 1, "turn-one", "turn-two")
}

func TestCooldowns(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault       modeltest.Reply
		length      time.Duration
		otherModels bool
	}{
		"a rate limit follows Retry-After":  {modeltest.RateLimit(time.Hour), time.Hour, false},
		"a passing 529":                     {modeltest.Status(529), 5 * time.Second, false},
		"a dead key is not hidden for long": {modeltest.Status(401), time.Minute, true},
		"no credit":                         {modeltest.NoCredit(), 5 * time.Minute, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.api.Enqueue(tc.fault)
			before := time.Now()
			until := w.ask("one", api, "echo-cli").Attempts[0].CoolsUntil
			if until.Before(before.Add(tc.length-time.Second)) || until.After(time.Now().Add(tc.length)) {
				t.Errorf("cools for %s, want %s", until.Sub(before), tc.length)
			}
			w.stop()
			skipped := w.ask("two", api, "echo-cli").Attempts[0]
			equal(t, "another process", fmt.Sprint(skipped.Outcome, w.api.Count(), skipped.Hint != ""), "skipped1 true")
			equal(t, "another model skipped", w.ask("three", "api/other", "echo-cli").FallbackUsed, tc.otherModels)
			w.set("models.providers.api.apiKey", "another-key")
			equal(t, "with a new key", w.ask("four", api, "echo-cli").Ref(), api)
		})
	}
}

func TestADeadKeyIsNotTriedAgainForItsNextModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Always(modeltest.Status(401))
	equal(t, "outcome", w.ask("one", api, "api/other", "echo-cli").Attempts[1].Outcome, pinch.Skipped)
	equal(t, "requests", w.api.Count(), 1)
}

func TestThePrimaryReturnsAfterItsCooldown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api, "echo-cli")
	w.api.Enqueue(modeltest.RateLimit(time.Hour))
	w.ask("one")
	w.endCooldowns()
	equal(t, "attempts", len(w.ask("two").Attempts), 1)
}

func TestWhenAllAreCoolingTheSoonestIsTried(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("api/a", "api/b")
	w.api.Enqueue(modeltest.RateLimit(2*time.Hour), modeltest.RateLimit(time.Hour))
	_, err := w.run(turnOf("one"))
	contains(t, err.Error(), "no model answered", "api/a failed (rate_limit)", "api/b failed (rate_limit)", "hint: ")
	equal(t, "who answered", w.ask("two").Ref(), "api/b")
	equal(t, "requests", w.api.Count(), 3)
}

func TestOnlyTheLastCandidateRetriesAndOnlyPassingFaults(t *testing.T) {
	t.Parallel()
	for _, model := range []string{api, claude} {
		w := newWorld(t)
		server := map[string]*modeltest.Server{api: w.api, claude: w.claude}[model]
		server.Enqueue(modeltest.Status(529))
		// A fallback that is not installed is no alternative.
		result := w.ask("turn-one", model, "codex-cli")
		contains(t, result.Ref()+notices(result), model, "try")
		seen(t, server, 1, "turn-one")

		for _, lasting := range []modeltest.Reply{modeltest.Status(401), modeltest.RateLimit(time.Minute)} {
			server.Reset()
			server.Enqueue(lasting)
			w.fail(turnOf("two", model))
			equal(t, "requests", server.Count(), 1)
		}
	}
}

func TestAFallbackThatCannotTakeTheRequestIsNoAlternative(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.models", []object{{"id": "blind", "input": []string{"text"}}})
	w.api.Enqueue(modeltest.Status(529))
	equal(t, "who answered", w.answer(pinch.Turn{Images: []plugin.Image{png(8)}, Model: api, Fallbacks: []string{"api/blind"}}).Ref(), api)
}

func TestASilentUpstreamGivesWay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.timeoutSeconds", 1)
	w.set("models.providers.claude-cli.timeoutSeconds", 1)
	w.api.Always(modeltest.Hang())
	w.claude.Always(modeltest.Hang())
	for _, attempt := range w.ask("hi", api, claude, "echo-cli").Attempts[:2] {
		contains(t, attempt.Error, "first-byte timeout")
	}
}

func TestToolsOfAnUnansweredTurnAreRemembered(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.countingTool()
	w.api.Enqueue(modeltest.Call("act", `{}`), modeltest.Status(400))
	w.fail(turnOf("do it", api))
	w.ask("what happened?", api)
	seen(t, w.api, 1, "do it", "acted-1")
}

func TestToolsAndNoFinalTextIsASuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.countingTool()
	w.api.Enqueue(modeltest.Call("act", `{}`), modeltest.Reply{}, modeltest.Text("first").Then(modeltest.Call("act", `{}`)), modeltest.Text("second"))
	equal(t, "attempts", len(w.ask("one", api, claude).Attempts), 1)
	result := w.ask("two", api)
	equal(t, "both texts", result.Text, "first\n\nsecond")
	equal(t, "usage of both requests", result.Usage, plugin.Usage{Input: 20, Output: 10})
}

func TestAChangedKeyGetsNoEarlierHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const key = "agents.defaults.cliBackends.claude-cli.env.ANTHROPIC_API_KEY"
	w.set(key, "first-marked-key")
	w.ask("private-turn", claude)
	w.set(key, "second-marked-key")
	w.claude.Enqueue(modeltest.Call("sessions_history", `{"sessionKey":"main"}`))
	equal(t, "context", contextOf(w.ask("public-turn", claude)), pinch.Context{How: "withheld", Reason: "auth-epoch", Withheld: true})
	seen(t, w.claude, 0, "private-turn")

	w.ask("/reset soft")
	w.claude.Enqueue(modeltest.Call("sessions_history", `{"sessionKey":"main"}`))
	w.ask("later", claude)
	seen(t, w.claude, 0, "private-turn")
	seen(t, w.claude, 2, "public-turn")
	w.stop()
	equal(t, "a key in the store", strings.Contains(w.read(".pinch/pinch.db"), "marked-key"), false)
}

func TestOnlyAnotherAccountEndsALoginsSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	logIn := func(account string) { w.write(".claude.json", `{"oauthAccount":{"accountUuid":"`+account+`"}}`) }
	logIn("a")
	w.ask("one", claude)
	w.must(os.Remove(filepath.Join(w.home, ".claude.json")))
	equal(t, "an unreadable account", contextOf(w.ask("two", claude)).How, "resumed")
	logIn("b")
	equal(t, "another account", contextOf(w.ask("three", claude)).Reason, "auth-epoch")
}

func TestAuthProfiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("auth", object{
		"profiles": object{
			"api:a": object{"provider": "api", "apiKey": "key-a"}, "api:b": object{"provider": "api", "apiKey": "key-b"},
			"work": object{"provider": "claude-cli", "apiKey": "key-work"},
		},
		"order": object{"api": []string{"api:a", "api:b"}},
	})
	w.api.Enqueue(modeltest.Status(401))
	w.ask("one", api)
	equal(t, "the next profile's key", w.api.Last().Key, "key-b")
	w.ask("two", claude)
	result := w.answer(pinch.Turn{Message: "three", Model: claude, AuthProfile: "work"})
	equal(t, "key and reason", w.claude.Last().Key+" "+contextOf(result).Reason, "key-work auth-profile")
}

func TestAModelThatTakesNoImagesIsSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.models", []object{{"id": "model", "input": []string{"text"}}})
	result := w.answer(pinch.Turn{Message: "look", Images: []plugin.Image{png(8)}, Model: api, Fallbacks: []string{claude}})
	equal(t, "outcome", result.Attempts[0].Outcome, pinch.Skipped)
	equal(t, "images", len(w.claude.Last().Images()), 1)

	w.ask("/reset soft")
	w.ask("and now?", claude)
	equal(t, "images in a reseed", len(w.claude.Last().Images()), 1)
}

func TestConsecutiveRequestsShareTheirPrefix(t *testing.T) {
	t.Parallel()
	for _, protocol := range modeltest.Protocols() {
		w := newWorld(t)
		w.countingTool()
		w.provider("api", w.api, protocol)
		w.api.Enqueue(modeltest.Reply{Thinking: "hm", ToolCalls: []modeltest.ToolCall{{Name: "act", Args: `{"b":1,"a":2}`}}})
		for _, message := range []string{"one", "two", "three"} {
			w.ask(message, api)
		}
		requests := w.api.Requests()
		for i, request := range requests[1:] {
			if err := request.Extends(requests[i]); err != nil {
				t.Errorf("%s, request %d: %v", protocol, i+2, err)
			}
		}
	}
}

func TestAnUpstreamsErrorIsOneShortSafeLine(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(quotingError(400, "a\x1b[2J\nb "+strings.Repeat("x", 5000)))
	message := w.fail(turnOf("hi", api)).Error
	contains(t, message, "a [2J b x", "(truncated)")
	equal(t, "it is short", len(message) < 600, true)
}
