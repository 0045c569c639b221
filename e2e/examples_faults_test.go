//go:build e2e

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func eachExample(t *testing.T, test func(t *testing.T, e example, w *world, server *modeltest.Server)) {
	for _, e := range examples() {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			w, server := e.start(t)
			test(t, e, w, server)
		})
	}
}

func TestExampleConfigsFailOverAtTheFirstRetry(t *testing.T) {
	eachExample(t, func(t *testing.T, e example, w *world, server *modeltest.Server) {
		server.Always(modeltest.Status(429))
		got := w.ask("a-question", "--model", e.ref, "--fallback", "echo-cli/spare")
		if first := got.Meta.Trace.Attempts[0]; first.Reason != plugin.RateLimit || !strings.Contains(got.text(), "a-question") {
			t.Errorf("want a rate limit and then the fallback's answer, but %s", got.outcome)
		}
		// pi's API client sends a request three times before pi hears of it.
		if server.Count() > 3 {
			t.Errorf("the CLI was left to make %d calls", server.Count())
		}
	})
}

func TestExampleConfigsRetryAsTheLastCandidate(t *testing.T) {
	eachExample(t, func(t *testing.T, e example, w *world, server *modeltest.Server) {
		limited := modeltest.Status(429)
		server.Enqueue(limited, limited, limited, billed("whole ", "answer"))
		got := w.ask("a-question", "--model", e.ref)
		if got.text() != "whole answer" || got.Meta.Agent.Usage != bill || len(got.Meta.Trace.Attempts) != 1 {
			t.Errorf("want one attempt with the whole answer for %+v, but %s", bill, got.outcome)
		}
		got.outcome.expect(0, "is retrying (rate_limit)")
		assertSeen(t, server.Last(), 1, "a-question")
	})
}

func TestExampleConfigsDoNotJoinACutStreamToItsRetry(t *testing.T) {
	eachExample(t, func(t *testing.T, e example, w *world, server *modeltest.Server) {
		server.Enqueue(modeltest.Text("broken-half ").Then(modeltest.Cut()), billed("whole ", "answer"))
		got := w.ask("a-question", "--model", e.ref)
		want := "whole answer"
		if e.name == "qwen" {
			// Qwen Code shows the model its first half, and asks for the rest.
			if server.Last().Count("broken-half") > 0 {
				want = "broken-half whole answer"
			}
		}
		if got.text() != want || got.Meta.Agent.Usage != bill {
			t.Errorf("want %q for %+v, but %s", want, bill, got.outcome)
		}
	})
}

func TestExampleConfigsAttachAnImageOrRefuseIt(t *testing.T) {
	eachExample(t, func(t *testing.T, e example, w *world, server *modeltest.Server) {
		image := repoPath("docs", "dashboard.png")
		if e.name == "qwen" {
			w.pinch("agent", "--message", "a-question", "--image", image).expect(1, "takes no images")
			return
		}
		w.ask("a-question", "--model", e.ref, "--image", image)
		if images := server.Last().Images(); len(images) != 1 {
			t.Errorf("the model got %d images with %s", len(images), server.Last().Prompt())
		}
	})
}

func TestExamplePiIsUnderstoodWithoutKeysForItsFaults(t *testing.T) {
	t.Parallel()
	w, server := exampleNamed("pi").start(t)
	delete(w.env, "PINCH_CONFIG")
	w.set("agents.defaults.cliBackends.pi", object{
		"command": "pi", "args": []string{"--mode", "json", "--offline", "--no-tools", "--model", "local/m1"},
		"input": "stdin", "output": "jsonl",
		"outputPaths": object{
			"text": "assistantMessageEvent.delta", "textIsDelta": true, "textWhen": object{"assistantMessageEvent.type": "text_delta"},
			"input": "message.usage.input", "output": "message.usage.output", "cacheRead": "message.usage.cacheRead",
		},
	})
	server.Enqueue(modeltest.Text("broken-half ").Then(modeltest.Cut()), billed("whole ", "answer"), modeltest.Status(401))
	if got := w.ask("a-question", "--model", "pi"); got.text() != "whole answer" || got.Meta.Agent.Usage != bill {
		t.Errorf("want the whole answer for %+v, but %s", bill, got.outcome)
	}
	got := w.pinch("agent", "--json", "--model", "pi", "--message", "hello").expect(1).report()
	if got.lastAttempt().Reason != plugin.Auth {
		t.Errorf("want an auth failure, but %s", got.outcome)
	}
}

// pi repeats the whole message so far in each event, so this would pass the limit on output.
func TestExamplePiThinksAndAnswersAtLength(t *testing.T) {
	t.Parallel()
	pi := exampleNamed("pi")
	w, server := pi.start(t)
	reply := modeltest.Text(slices.Repeat([]string{"twenty characters.  "}, 500)...)
	reply.Thinking = strings.Repeat("hmm ", 5000)
	server.Enqueue(reply)
	if got := w.ask("a-question", "--model", pi.ref).text(); got != strings.Join(reply.Chunks, "") {
		t.Errorf("got %d bytes: %.100s", len(got), got)
	}
}

func TestExamplePiCatchesUpAfterAFailover(t *testing.T) {
	t.Parallel()
	pi := exampleNamed("pi")
	w, server := pi.start(t)
	config, err := os.ReadFile(w.env["PINCH_CONFIG"])
	w.must(err)
	delete(w.env, "PINCH_CONFIG")
	w.set("$include", w.write(".pinch/pi.json5", string(config)))
	spare := w.provider("spare", modeltest.OpenAIChat)
	server.Enqueue(modeltest.Text("first-answer"), modeltest.Text("broken-half ").Then(modeltest.Cut()))
	spare.Enqueue(modeltest.Text("second-answer"))

	w.ask("first-question", "--model", pi.ref)
	if got := w.ask("second-question", "--model", pi.ref, "--fallback", "spare/model"); got.text() != "second-answer" {
		t.Errorf("want the fallback's answer alone, but %s", got.outcome)
	}
	w.ask("third-question", "--model", pi.ref)
	assertSeen(t, server.Last(), 1, "first-question", "first-answer", "second-question", "second-answer", "third-question")
	assertSeen(t, server.Last(), 0, "broken-half")
}

func TestExampleQwenReportsThatItStartsAgain(t *testing.T) {
	t.Parallel()
	qwen := exampleNamed("qwen")
	w, server := qwen.start(t)
	server.Enqueue(modeltest.Reply{}, modeltest.Text("whole answer"))
	got := w.ask("a-question", "--model", qwen.ref)
	if got.text() != "whole answer" || len(got.Meta.Trace.Attempts) != 1 {
		t.Errorf("want one attempt with the whole answer, but %s", got.outcome)
	}
	got.outcome.expect(0, "is retrying")
}
