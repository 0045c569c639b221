//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// codexFilesHolding lists the files of the world that hold a text.
func codexFilesHolding(w *world, text string) []string {
	return slices.DeleteFunc(filesUnder(w.root), func(path string) bool {
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			return true
		}
		data, _ := os.ReadFile(path) // A running Codex may have removed it.
		return !bytes.Contains(data, []byte(text))
	})
}

// codexRollout returns the file of the only thread in the user's Codex home.
func codexRollout(w *world) string {
	w.t.Helper()
	rollouts := filesUnder(filepath.Join(w.home, ".codex/sessions"))
	if len(rollouts) != 1 {
		w.t.Fatalf("want one rollout, got %q", rollouts)
	}
	return rollouts[0]
}

// codexExec runs the user's own `codex exec`.
func codexExec(w *world, args ...string) {
	w.t.Helper()
	args = append([]string{"exec", "--skip-git-repo-check", "-m", codexCLI.model, "-c", "analytics.enabled=false", "-c", "features.plugins=false"}, args...)
	w.start(w.command("codex", args...)).wait().expect(0)
}

func TestCodexThreadsGoWithTheirSession(t *testing.T) {
	t.Parallel()
	for _, home := range []string{"own", "linked"} {
		t.Run(home, func(t *testing.T) {
			w, server := newCodexWorld(t)
			w.set("tools.exec", object{"security": "full", "ask": "off"})
			codexExec(w, "the-users-own-text")
			if home == "linked" {
				w.write(".codex/rules/default.rules", "")
			}
			gateway := w.startGateway()
			say := func(key, message string) {
				gateway.turn(pinch.Turn{SessionKey: key, Message: message})
			}
			say("kept", "kept-text")
			others := gateway.livePIDs("idle")

			// The first turn fails, so only its event names the thread.
			server.Enqueue(modeltest.Reply{Fault: &modeltest.Fault{Status: 400, Message: "doomed-text in an error"}})
			w.pinch("agent", "--session-key", "doomed", "--message", "doomed-text that fails").expect(1)
			server.Enqueue(codexCLI.shell("echo doomed-text in a command"), modeltest.Text("doomed-text in an answer"))
			say("doomed", "doomed-text in a prompt")
			say("doomed", strings.Repeat("doomed-text at length ", 2000))
			if held := codexFilesHolding(w, "doomed-text"); !strings.Contains(strings.Join(held, " "), "rollout-") {
				t.Fatalf("the text is only in %q", held)
			}

			w.pinch("sessions", "delete", "--yes", "doomed").expect(0)
			if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 {
				t.Errorf("the text is still in %q", held)
			}
			gateway.await("the idle Codex to go", func() bool { return slices.Equal(gateway.livePIDs("idle"), others) })

			say("kept", "again")
			assertSeen(t, server.Last(), 1, "kept-text")
			if held := codexFilesHolding(w, "the-users-own-text"); !strings.Contains(strings.Join(held, " "), "rollout-") {
				t.Errorf("the user's thread is only in %q", held)
			}
		})
	}
}

func TestCodexThreadOfAPlainCallGoesWithItsSession(t *testing.T) {
	w, _ := newCodexWorld(t)
	engine := w.engine(pinch.Options{})
	liveCodex{engine, w}.run(pinch.Turn{Plain: true, SessionKey: "doomed", Message: "doomed-text"})
	w.must(engine.Close())
	if held := codexFilesHolding(w, "doomed-text"); !strings.Contains(strings.Join(held, " "), "/plain-") {
		t.Fatalf("the text is only in %q", held)
	}
	w.pinch("sessions", "delete", "--yes", "doomed").expect(0)
	if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 {
		t.Errorf("the text is still in %q", held)
	}
}

func TestCodexThreadThatTheUserWorkedInStays(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"resume", "fork"} {
		t.Run(how, func(t *testing.T) {
			w, server := newCodexWorld(t)
			w.ask("first-question", "--session-key", "shared")
			name := strings.TrimSuffix(codexRollout(w), ".jsonl")
			thread := name[len(name)-36:]
			codexExec(w, how, thread, "the-users-question")

			if deleted := w.pinch("sessions", "delete", "--yes", "shared").expect(0); strings.Contains(deleted.stderr, "copy") {
				t.Errorf("want no complaint, but %s", deleted)
			}
			codexExec(w, "resume", "--last", "--all", "the-users-next")
			assertSeen(t, server.Last(), 1, "first-question", "the-users-question", "the-users-next")
		})
	}
}

func TestCodexThreadThatLostAnAnswerIsNotResumed(t *testing.T) {
	w, server := newCodexWorld(t)
	w.ask("first-question")
	rollout := codexRollout(w)
	before, err := os.Stat(rollout)
	w.must(err)
	server.Enqueue(modeltest.Text("second-answer"))
	w.ask("second-question")
	// This is what a power cut can leave.
	w.must(os.Truncate(rollout, before.Size()))

	if got := w.ask("third-question"); got.lastAttempt().Context.Reason != "transcript-missing" {
		t.Errorf("want a new thread, but %s", got.outcome)
	}
	assertSeen(t, server.Last(), 1, "first-question", "second-question", "second-answer", "third-question")
}
