//go:build e2e

package e2e

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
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

func TestCodexThreadGoesAfterARevertThatNoTurnFollowed(t *testing.T) {
	eachCodexRelease(t, func(t *testing.T, w *world, server *modeltest.Server) {
		// This Codex refuses any history once it has reverted a thread.
		wrapper := w.write("codex-wrapper", `#!/usr/bin/env bash
exec codex "$@" < <(while read -r line; do
	[[ $line == *thread/revert* ]] && reverted=yes
	[[ $reverted ]] && line=${line/'"items":['/'"items":[0,'}
	printf '%s\n' "$line"
done)`)
		w.must(os.Chmod(wrapper, 0o700))
		w.set("agents.defaults.cliBackends.codex-cli.command", wrapper)
		w.set("gateway.live.spares", 0)
		server.Always(modeltest.Text("fine"))
		codex := startLiveCodex(w)
		history := []plugin.Message{codexSays(plugin.User, "doomed-text"), codexSays(plugin.Assistant, "fine")}
		codex.run(pinch.Turn{Messages: history[:1]})
		codex.run(pinch.Turn{Messages: append(history, codexSays(plugin.User, "a typo"))})
		history = append(history, codexSays(plugin.User, "mended"), codexSays(plugin.Assistant, "from elsewhere"), codexSays(plugin.User, "more"))
		result := codex.run(pinch.Turn{Messages: history})
		w.must(codex.Close())
		if rollouts := filesUnder(filepath.Join(w.home, ".codex/sessions")); len(rollouts) != 3 {
			t.Fatalf("want a thread, its revert and a new thread, got %q after %+v", rollouts, result.Attempts)
		}

		w.pinch("sessions", "delete", "--yes", result.SessionID).expect(0)
		if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 {
			t.Errorf("the text is still in %q", held)
		}
	})
}

func TestCodexDatabasesAreRewrittenForAnErasureAndNotForARetiredThread(t *testing.T) {
	w, _ := newCodexWorld(t)
	w.ask("doomed-text", "--session-key", "doomed")
	db, err := sql.Open("sqlite", filepath.Join(w.state, "pinch.db")+"?_pragma=busy_timeout(60000)")
	w.must(err)
	defer db.Close()
	_, err = db.Exec(`UPDATE cli_sessions SET retired = 1, remove_after = 0`)
	w.must(err)
	rewritesDue := func() int {
		notes, err := filepath.Glob(filepath.Join(w.state, "backends/codex-cli/rewrite-due-*"))
		w.must(err)
		return len(notes)
	}

	// Any use of the store starts a sweep.
	engine := w.engine(pinch.Options{})
	_, err = engine.Sessions(pinch.SessionFilter{})
	w.must(err)
	w.await("the sweep", func() bool {
		var due int
		w.must(db.QueryRow(`SELECT count(*) FROM cli_sessions WHERE remove_after = 0`).Scan(&due))
		return due == 0
	})
	if rollouts := filesUnder(filepath.Join(w.home, ".codex/sessions")); len(rollouts) > 0 || rewritesDue() != 1 {
		t.Fatalf("want no thread and one rewrite due, got %q and %d", rollouts, rewritesDue())
	}

	w.must(engine.DeleteSession(t.Context(), "", "doomed"))
	if held := codexFilesHolding(w, "doomed-text"); len(held) > 0 || rewritesDue() > 0 {
		t.Errorf("the text is still in %q, with %d rewrites due", held, rewritesDue())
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
