//go:build e2e

package e2e

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func (w *world) claudeTranscript(id string) string {
	w.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(w.home, claudeCLI.sessions, "*", id+".jsonl"))
	if len(paths) != 1 {
		w.t.Fatalf("the transcripts of %s are %q", id, paths)
	}
	return paths[0]
}

// tracesUnder lists the files in a tree that hold a text, or have an id in their path.
func tracesUnder(dir, text, id string) (traces []string) {
	for _, path := range filesUnder(dir) {
		data, _ := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) || strings.Contains(path, id) {
			traces = append(traces, strings.TrimPrefix(path, dir))
		}
	}
	return traces
}

func (w *world) smallPicture() []byte {
	w.t.Helper()
	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 24, 16))))
	return picture.Bytes()
}

func TestDeletingASessionErasesClaudesCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	w.set("tools.exec.security", "full")
	w.set("gateway.live.spares", 0)
	w.env["CLAUDE_CODE_TMPDIR"], w.env["CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING"] = w.tmp, "1"
	note := w.writeWorkspace("note.txt", "zebra")
	gateway := w.startGateway()
	kept := gateway.turn(pinch.Turn{SessionKey: "kept", Message: "another question"})

	// Claude keeps each of these in a place of its own.
	model.Enqueue(
		claudeCLI.shell("yes zebra | head -c 200000"),
		modeltest.Call("Agent", `{"description":"zebra","prompt":"zebra","subagent_type":"general-purpose"}`), modeltest.Text("zebra"),
		modeltest.Call("TaskCreate", `{"subject":"zebra","description":"zebra"}`),
		nativeRead(claudeCLI, note), nativeWrite(claudeCLI, note),
		modeltest.Call("memory_get", `{"path":"memory/zebra.md"}`),
		modeltest.Call("EnterPlanMode", `{}`), modeltest.Text("zebra"),
	)
	picture := plugin.Image{MediaType: "image/png", Data: w.smallPicture()}
	id := gateway.turn(pinch.Turn{SessionKey: "doomed", Message: "zebra", Images: []plugin.Image{picture}}).CLISessionID
	plan := regexp.MustCompile(`/\S+/plans/[\w-]+\.md`).FindString(model.Last().Text())
	model.Enqueue(modeltest.Call("Write", toJSON(object{"file_path": plan, "content": "zebra"})))
	gateway.turn(pinch.Turn{SessionKey: "doomed", Message: "write it down"})
	w.await("the tool's error in Claude's log", func() bool { return len(tracesUnder(filepath.Join(w.home, ".cache"), "zebra", id)) > 0 })
	before := strings.Join(tracesUnder(w.root, "zebra", id), "\n")
	for _, place := range []string{"/subagents/", "/tool-results/", "/tasks/", "/file-history/", "/plans/", "/tmp/claude-"} {
		if !strings.Contains(before, place) {
			t.Errorf("Claude kept nothing in %s, so the test has gone stale; it kept:\n%s", place, before)
		}
	}

	w.pinch("sessions", "delete", "--yes", "doomed").expect(0)
	if traces := tracesUnder(w.root, "zebra", id); len(traces) > 0 {
		t.Errorf("these are left: %q", traces)
	}
	for _, commandLine := range w.processes() {
		if strings.Contains(commandLine, id) {
			t.Errorf("its Claude still runs: %s", commandLine)
		}
	}
	w.claudeTranscript(kept.CLISessionID)
}

func TestDeletingSparesTheUsersOwnClaudeSessions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	gateway := w.startGateway()
	shared := gateway.turn(pinch.Turn{SessionKey: "shared", Message: "through pinch"}).CLISessionID
	w.start(w.command("claude", "-p", "--resume", shared, "by hand")).wait().expect(0)
	const own = "11111111-1111-4111-8111-111111111111"
	w.start(w.command("claude", "-p", "--session-id", own, "by hand")).wait().expect(0)
	w.pinch("sessions", "import", own, "--session-key", "imported").expect(0)
	gateway.turn(pinch.Turn{SessionKey: "imported", Message: "through pinch"})

	for key, id := range map[string]string{"shared": shared, "imported": own} {
		w.pinch("sessions", "delete", "--yes", key).expect(0)
		w.start(w.command("claude", "-p", "--resume", id, "once more")).wait().expect(0)
		assertSeen(t, model.Last(), 1, "by hand", "once more")
	}
}

func TestClaudeIsReseededWhenItsTranscriptLosesATurn(t *testing.T) {
	t.Parallel()
	// A power cut leaves the file as it was when one of these had not yet been written.
	for _, lost := range []string{"second question", "second answer"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.connect(claudeCLI)
			w.chain(claudeCLI.ref())
			engine := w.engine(pinch.Options{})
			ask := func(message, how string, replies ...modeltest.Reply) *pinch.Result {
				model.Enqueue(replies...)
				result, err := engine.Run(t.Context(), pinch.Turn{Message: message})
				w.must(err)
				if got := result.Attempts[len(result.Attempts)-1].Context.How; got != how {
					t.Errorf("the turn for %q was %s, want %s", message, got, how)
				}
				return result
			}
			status := modeltest.Call("session_status", "{}")
			// A turn whose last response is empty is whole too.
			ask("first question", "new", modeltest.Text("first answer").Then(status), modeltest.Text(), modeltest.Text())
			path := w.claudeTranscript(ask("second question", "resumed", modeltest.Text("Let me look.").Then(status), modeltest.Text("second answer")).CLISessionID)

			data, err := os.ReadFile(path)
			w.must(err)
			w.must(os.Truncate(path, int64(bytes.Index(data, []byte(lost)))))
			ask("third question", "reseeded")
			assertSeen(t, model.Last(), 1, "first question", "first answer", "second question", "second answer", "third question")
		})
	}
}

func TestImportKeepsClaudesToolResultsWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	picture := w.write("picture.png", string(w.smallPicture()))
	model := w.connect(claudeCLI)
	model.Enqueue(claudeCLI.shell("seq 1 3000"), nativeRead(claudeCLI, picture))
	other := w.provider("other", modeltest.Anthropic)
	w.start(w.command("claude", "-p", "--permission-mode", "bypassPermissions", "Count, then look.")).wait().expect(0)

	w.pinch("sessions", "import", "--session-key", "imported").expect(0)
	w.ask("What did you see?", "--session-key", "imported", "--model", "other/model")
	assertSeen(t, other.Last(), 1, "\n1499\n1500\n", "\n2999\n3000")

	w.ask("And you?", "--session-key", "imported", "--model", claudeCLI.ref())
	if images := model.Last().Images(); len(images) != 1 {
		t.Errorf("the model got %d images, want the tool's", len(images))
	}
}
