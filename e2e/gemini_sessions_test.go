//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

func TestGeminiKeepsNoCopyOfADeletedSession(t *testing.T) {
	jsonArgs := []string{"--output-format", "json"}
	t.Parallel()
	for name, backend := range map[string]object{
		"acp":  {},
		"json": {"liveSession": "none", "args": jsonArgs, "resumeArgs": jsonArgs},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGeminiWorld(t)
			w.set(geminiBackend, backend)
			w.set("gateway.live.spares", 0)
			w.provider("backup", modeltest.OpenAIChat)
			w.chain(geminiCLI.ref(), "backup/model")
			w.writeWorkspace("memory/pets.md", "The cat is called Miso.\n")
			holders := func(text string) []string {
				return slices.DeleteFunc(filesUnder(w.root), func(path string) bool {
					data, _ := os.ReadFile(path)
					return !bytes.Contains(data, []byte(text))
				})
			}
			g := w.startGateway()
			g.turn(pinch.Turn{SessionKey: "kept", Message: "KEPT-TEXT"})
			kept := g.livePIDs("idle")

			// The CLI's first session fails, and is never bound to the conversation.
			w.model.Enqueue(modeltest.Status(400), modeltest.Call("memory_search", `{"query":"DOOMED-TEXT"}`), modeltest.Text("DOOMED-TEXT"))
			for range 2 {
				g.turn(pinch.Turn{SessionKey: "doomed", Message: "DOOMED-TEXT"})
			}
			folders := filepath.Join(w.state, "backends", geminiCLI.backend, "sessions", "*")
			if sessions, _ := filepath.Glob(folders); len(sessions) != 3 {
				t.Fatalf("the CLI's sessions are %q", sessions)
			}

			w.pinch("sessions", "delete", "doomed", "--yes").expect(0)
			if left := holders("DOOMED-TEXT"); len(left) > 0 {
				t.Errorf("the text is still in %q", left)
			}
			if idle := g.livePIDs("idle"); !slices.Equal(idle, kept) || len(w.processes()) != len(kept)+1 {
				t.Errorf("idle are %v, want %v; running: %v", idle, kept, w.processes())
			}
			if result := g.turn(pinch.Turn{SessionKey: "kept", Message: "again"}); result.Attempts[0].Context.How != "resumed" {
				t.Errorf("the other session: %+v", result.Attempts[0])
			}
		})
	}
}

func TestGeminiIsReseededWhenItsRecordLostTheLastTurn(t *testing.T) {
	w := newGeminiWorld(t)
	w.ask("turn-one")
	records, err := filepath.Glob(filepath.Join(w.state, "backends", geminiCLI.backend, "sessions/*/*/chats/*.jsonl"))
	w.must(err)
	before := map[string][]byte{}
	for _, path := range records {
		before[path], err = os.ReadFile(path)
		w.must(err)
	}
	w.model.Enqueue(modeltest.Text("answer-two"))
	if answer := w.ask("turn-two"); answer.lastAttempt().Context.How != "resumed" {
		t.Error(answer.outcome)
	}
	// A power cut takes what the CLI had not synced.
	for path, data := range before {
		w.must(os.WriteFile(path, data, 0o600))
	}
	if answer := w.ask("turn-three"); answer.lastAttempt().Context.How != "reseeded" {
		t.Error(answer.outcome)
	}
	assertSeen(t, w.model.Last(), 1, "turn-one", "turn-two", "answer-two", "turn-three")
}
