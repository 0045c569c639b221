package pinch_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

func summarising(request *modeltest.Request) modeltest.Reply {
	if strings.Contains(request.System, "You write the summary") {
		return modeltest.Text("THE-SUMMARY")
	}
	return modeltest.Text("fine")
}

func (w *world) talk(turns, size int, model string) {
	for i := range turns {
		w.ask(fmt.Sprintf("turn-%d %s", i, strings.Repeat("x", size)), model)
	}
}

func TestNearTheWindowOldTurnsAreSummarised(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.contextWindow", 4000)
	w.api.Handle(summarising)
	w.talk(6, 1800, api)
	seen(t, w.api, 1, "turn-0 ")

	result := w.ask("turn-6 "+strings.Repeat("x", 1800), api)
	equal(t, "context", contextOf(result), pinch.Context{How: "replayed", Summary: true})
	seen(t, w.api, 1, "THE-SUMMARY", "turn-5 ", "turn-6 ")
	seen(t, w.api, 0, "turn-0 ")
	transcript, err := w.engine().Transcript("", "main", 0)
	w.must(err)
	equal(t, "messages kept", len(transcript.Entries), 14)
}

func TestASmallFallbacksSummaryDoesNotBindLargerModels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.models", []object{{"id": "small", "contextTokens": 4000}})
	w.set("agents.defaults.cliBackends.claude-cli.ownsNativeCompaction", false)
	w.api.Handle(summarising)
	w.talk(6, 2400, claude)
	equal(t, "the small model", contextOf(w.ask("next", "api/small")), pinch.Context{How: "replayed", Summary: true})

	equal(t, "a large API", contextOf(w.ask("next", api)), pinch.Context{How: "replayed"})
	seen(t, w.api, 1, "turn-0 ")
	equal(t, "a large CLI", contextOf(w.ask("next", claude)), pinch.Context{How: "caught-up"})

	w.set("models.providers.api.models", []object{{"id": "medium", "contextTokens": 100_000}})
	w.api.Enqueue(modeltest.Overflow())
	equal(t, "one that needs it after all", contextOf(w.ask("next", "api/medium")), pinch.Context{How: "replayed", Summary: true})

	w.answer(turnOf("/compact", api))
	equal(t, "after a person asked", contextOf(w.ask("next", api)), pinch.Context{How: "replayed", Summary: true})
}

func TestACLIThatDoesNotOwnCompactionIsReseededFromTheSummary(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("agents.defaults.cliBackends.claude-cli.ownsNativeCompaction", false)
	w.set("agents.defaults.cliBackends.claude-cli.reseedFromRawTranscriptWhenUncompacted", false)
	w.chain(claude)
	w.claude.Handle(summarising)
	w.talk(4, 1, claude)
	contains(t, w.ask("/compact keep the names").Text, "Summarised the first 4 messages")
	seen(t, w.claude, 1, "turn-0 ", "keep the names")

	equal(t, "context", contextOf(w.ask("next")), pinch.Context{How: "reseeded", Reason: "compacted", Summary: true})
	seen(t, w.claude, 1, "THE-SUMMARY", "turn-2 ", "turn-3 ")
	seen(t, w.claude, 0, "turn-1 ")
}

func TestACLIThatOwnsCompactionIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(claude)
	w.talk(3, 1, claude)
	contains(t, w.ask("/compact").Text, "nothing was changed")
	equal(t, "context", contextOf(w.ask("next")), pinch.Context{How: "resumed"})
	equal(t, "requests", w.claude.Count(), 4)
}

func TestAFailedSummaryLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api)
	w.talk(4, 1, api)
	for _, reply := range []modeltest.Reply{modeltest.Status(400), {Chunks: []string{"cut sho"}, Length: true}} {
		w.api.Enqueue(reply)
		if _, err := w.run(turnOf("/compact")); err == nil {
			t.Error("/compact succeeded")
		}
		w.ask("next")
		seen(t, w.api, 1, "turn-0 ")
	}
}

func TestAnOverflowCompactsOnceAndThenAdvances(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Handle(summarising)
	w.talk(4, 1, api)
	w.api.Enqueue(modeltest.Overflow())
	equal(t, "after one compaction", w.ask("next", api, claude).Ref(), api)
	seen(t, w.api, 1, "THE-SUMMARY")

	w.api.Enqueue(modeltest.Overflow(), modeltest.Text("THE-SUMMARY"), modeltest.Overflow())
	equal(t, "if it still overflows", w.ask("more", api, claude).Ref(), claude)
}

func TestAFailedClaudesOwnTurnsReachTheFallback(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.ask("turn-one", claude).CLISessionID
	// The owner has gone on with the session in Claude Code itself.
	w.addRow(id, "", "said-outside")

	w.ask("turn-two", api)
	w.claude.Enqueue(modeltest.Status(429))
	equal(t, "context", contextOf(w.ask("turn-three", claude, api)).How, "prelude")
	seen(t, w.api, 1, "turn-one", "said-outside", "turn-two", "turn-three")
	equal(t, "while it cools", contextOf(w.ask("turn-four", claude, api)).How, "prelude")
	seen(t, w.api, 1, "turn-one", "said-outside", "turn-two", "turn-three", "turn-four")
}

// transcriptOf returns the path, within the home, of a transcript of the stand-in for Claude.
func (w *world) transcriptOf(sessionID string) string {
	paths, _ := fs.Glob(os.DirFS(w.home), ".claude/projects/*/"+sessionID+".jsonl")
	equal(w.t, "transcripts of "+sessionID, len(paths), 1)
	return paths[0]
}

// addRow appends a user's row to a transcript of the stand-in for Claude, as Claude Code itself would.
func (w *world) addRow(sessionID, fields, text string) {
	w.stop()
	path := w.transcriptOf(sessionID)
	rows := w.read(path)
	last := rows[strings.LastIndex(rows, `"uuid":"`)+8:][:36]
	w.write(path, rows+`{`+fields+`"parentUuid":"`+last+`","uuid":"u","type":"user","timestamp":"2020-01-01T00:00:00Z",`+
		`"message":{"role":"user","content":"`+text+`"}}`+"\n")
}

func TestAPreludeDoesNotHideWhatClaudeWasNeverSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.claude-cli.contextTokens", 1000)
	w.talk(4, 6000, api)
	result := w.ask("next", claude)
	equal(t, "Claude's history was cut", contextOf(result).Truncated, true)
	w.addRow(w.ask("more", claude).CLISessionID, `"isCompactSummary":true,`, "a summary of the end")

	w.claude.Enqueue(modeltest.Status(429))
	equal(t, "context", contextOf(w.ask("last", claude, api)), pinch.Context{How: "replayed"})
	seen(t, w.api, 1, "turn-0 ", "turn-3 ")
}

func TestAPreludeCarriesImagesOrReportsTheirLoss(t *testing.T) {
	t.Parallel()
	for next, lost := range map[string]bool{api: false, "x": true} {
		w := newWorld(t)
		w.script("x", "echo ok", object{"reseedFromRawTranscriptWhenUncompacted": true})
		id := w.ask("one", claude).CLISessionID
		w.addRow(id, "", "PICTURE")
		path := filepath.Join(".claude", "projects", "fake", id+".jsonl")
		w.write(path, strings.Replace(w.read(path), `"PICTURE"`, `[{"type":"image","source":{"media_type":"image/png","data":"cA=="}}]`, 1))

		w.claude.Enqueue(modeltest.Status(429))
		got := contextOf(w.ask("two", claude, next))
		equal(t, "how", got.How, "prelude")
		if equal(t, "truncated", got.Truncated, lost); !lost {
			equal(t, "images", len(w.api.Last().Images()), 1)
		}
	}
}

func TestAPreludeDoesNotReachBehindAChangeOfKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `printf %s "$1" >"$HOME/got"; echo ok`, object{"reseedFromRawTranscriptWhenUncompacted": true, "env": object{"X_KEY": "old"}})
	w.api.Handle(summarising)
	w.set("agents.defaults.compaction", object{"model": api})
	id := w.ask("private-turn", claude).CLISessionID
	w.ask("two", "x")
	w.set("agents.defaults.cliBackends.x.env.X_KEY", "new")
	w.ask("three", "x")
	w.ask("four", "x")
	w.answer(turnOf("/compact", "x"))
	w.addRow(id, "", "said-outside")

	w.claude.Enqueue(modeltest.Status(429))
	w.ask("five", claude, "x")
	contains(t, w.read("got"), "THE-SUMMARY", "four")
	equal(t, "leaked", strings.Contains(w.read("got"), "private-turn"), false)
}

func TestASmallFallbackAnswersAtOnceAndItsSummaryGrows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const small = "api/small"
	w.set("models.providers.api.models", []object{{"id": "model", "contextWindow": 1_000_000}, {"id": "small", "contextWindow": 32_000}})
	for i := range 30 {
		w.ask(fmt.Sprintf("turn-%d %s", i, strings.Repeat("x", 40_000)), api)
	}
	summarised := func() int {
		transcript, err := w.engine().Transcript("", "main", 1)
		w.must(err)
		return transcript.SummarySeq
	}
	w.api.Reset()
	w.api.Handle(summarising)
	w.api.Enqueue(modeltest.RateLimit(time.Hour))
	contains(t, notices(w.ask("now", api, small)), "oldest part was left out (5", "/compact")
	equal(t, "requests", w.api.Count(), 2)
	seen(t, w.api, 1, "turn-29 ", "now")

	w.ask("and now", api, small)
	equal(t, "requests with one step of the summary", w.api.Count(), 4)
	seen(t, w.api, 1, "THE-SUMMARY", "turn-29 ")
	equal(t, "summarised", summarised(), 2)

	w.api.Enqueue(modeltest.Text("THE-SUMMARY"), modeltest.Text("THE-SUMMARY"), modeltest.Status(400))
	if _, err := w.run(turnOf("/compact", small)); err == nil {
		t.Error("/compact succeeded")
	}
	equal(t, "summarised after a failure", summarised(), 6)
}

func TestATurnWaitsForFewStepsOfASmallSummaryWriter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.models", []object{{"id": "model", "contextWindow": 200_000}, {"id": "small", "contextWindow": 32_000}})
	w.set("agents.defaults.compaction.model", "api/small")
	w.api.Handle(summarising)
	for i := range 22 {
		before := w.api.Count()
		w.ask(fmt.Sprintf("turn-%d %s", i, strings.Repeat("x", 40_000)), api)
		if n := w.api.Count() - before; n > 4 {
			t.Errorf("turn %d waited for %d summary calls", i, n-1)
		}
	}
}
