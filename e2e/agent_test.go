//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// eachRealCLI runs a test in a new world for each of the bundled CLIs.
func eachRealCLI(t *testing.T, test func(t *testing.T, w *world, c cli)) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, geminiCLI, codexCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t), c)
		})
	}
}

func TestAgentStreamsAndResumesWithNoConfig(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		const instruction = "Sign every answer as the lighthouse keeper."
		server := w.connect(c)
		w.writeWorkspace("AGENTS.md", instruction)
		gate := make(chan struct{})
		server.Enqueue(modeltest.Reply{Chunks: []string{"Good evening.\n", "The lamp is lit."}, Gate: gate})

		p, _ := w.startOnTerminal(w.pinchCommand("agent", "--agent", "main", "--message", "Is anyone there?", "--model", c.ref()))
		p.await("the first line", func() bool { return strings.Contains(p.stdout.String(), "Good evening.") })
		close(gate)
		if out := p.wait().expect(0); !strings.Contains(out.stdout, "The lamp is lit.") {
			t.Errorf("want the rest of the answer, but %s", out)
		}
		assertSeen(t, server.Last(), 1, instruction, "Is anyone there?")

		second := w.ask("And the foghorn?", "--model", c.ref())
		if context := second.lastAttempt().Context; context.How != "resumed" || second.text() != modeltest.DefaultText {
			t.Errorf("the second turn said %q with the context %+v", second.text(), context)
		}
		last := server.Last()
		assertSeen(t, last, 1, instruction, "Is anyone there?", "The lamp is lit.", "And the foghorn?")
		if last.Model != c.model || !strings.Contains(last.System, instruction) || strings.Contains(last.Prompt(), "Is anyone there?") {
			t.Errorf("%s got the system prompt %q and the prompt %q", last.Model, last.System, last.Prompt())
		}
		w.assertNothingLeft()
	})
}

func TestAgentAttachesAnImage(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		server := w.connect(c)
		var picture bytes.Buffer
		w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 24, 16))))
		w.ask("What is this?", "--model", c.ref(), "--image", w.write("my picture.png", picture.String()))
		if images := server.Last().Images(); len(images) != 1 || images[0].MediaType != "image/png" || !bytes.Equal(images[0].Data, picture.Bytes()) {
			t.Errorf("the model got the images %v", images)
		}
		w.assertNothingLeft()
	})
}

func TestThinkingLevelIsClaudesEffort(t *testing.T) {
	t.Parallel()
	// One that takes every effort.
	const model = "claude-cli/claude-opus-4-8"
	w := newWorld(t)
	server := w.connect(claudeCLI)
	w.ask("hi", "--model", model, "--session-key", "unset")
	modelDefault := server.Last().Effort
	// One session, so that each level has to replace the one before.
	for _, row := range [][2]string{
		{"minimal", "low"}, {"medium", "medium"}, {"low", "low"}, {"high", "high"}, {"xhigh", "xhigh"}, {"max", "max"}, {"adaptive", modelDefault},
	} {
		w.ask("hi", "--model", model, "--thinking", row[0])
		if got := server.Last().Effort; got != row[1] {
			t.Errorf("--thinking %s arrived as the effort %q, want %q", row[0], got, row[1])
		}
	}
}

func TestLargePromptArrivesWhole(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		server := w.connect(c)
		var message strings.Builder
		for line := 0; message.Len() < 200<<10; line++ {
			fmt.Fprintf(&message, "Line %d is \"größer\" than the last.\n", line)
		}
		message.WriteString("The end.")
		cmd := w.pinchCommand("agent", "--model", c.ref())
		cmd.Stdin = strings.NewReader(message.String())
		if out := w.start(cmd).wait().expect(0); out.stdout != modeltest.DefaultText+"\n" || out.stderr != "" {
			t.Errorf("want the answer alone, but %s", out)
		}
		assertSeen(t, server.Last(), 1, message.String())
	})
}

func TestDeletedClaudeTranscriptIsReseeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.connect(claudeCLI)
	server.Enqueue(modeltest.Text("I will remember the fruit."))
	w.ask("The password is plum.", "--model", claudeCLI.ref())
	w.must(os.RemoveAll(filepath.Join(w.home, claudeCLI.sessions)))

	second := w.ask("What was the password?", "--model", claudeCLI.ref())
	second.outcome.expect(0, "reason=transcript-missing")
	if got, want := second.lastAttempt().Context, (pinch.Context{How: "reseeded", Reason: "transcript-missing"}); got != want {
		t.Errorf("the context is %+v, want %+v", got, want)
	}
	assertSeen(t, server.Last(), 1, "The password is plum.", "I will remember the fruit.", "What was the password?")
	if seen := server.Last().Messages; len(seen) != 3 || seen[1].Role != "assistant" {
		t.Errorf("the history is not in real turns: %s", toJSON(seen))
	}
}

func TestMessageStaysText(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		const secret = "the-content-of-a-file"
		server := w.connect(c)
		w.writeWorkspace("notes.txt", secret)
		outside := w.write("private.txt", secret)
		unescape := strings.NewReplacer(`\`, "", "\u200b", "").Replace
		for _, message := range []string{"/init", "--version", "@" + outside + " or @notes.txt or @~/private.txt for bob@notes"} {
			w.ask(message, "--model", c.ref())
			if prompt := server.Last().Prompt(); !strings.Contains(unescape(prompt), message) {
				t.Errorf("%q reached the model as %q", message, prompt)
			}
			assertSeen(t, server.Last(), 0, secret)
		}
		if files := filesUnder(w.workspace); len(files) != 1 {
			t.Errorf("the workspace now holds %q", files)
		}
	})
}

func TestShellCallDoesNotRunByDefault(t *testing.T) { eachRealCLI(t, shellCallDoesNotRun) }

func TestShellCallDoesNotRunByDefaultAsRoot(t *testing.T) { eachRealCLI(t, shellCallDoesNotRun) }

func shellCallDoesNotRun(t *testing.T, w *world, c cli) {
	const secret = "the-content-of-a-file"
	server := w.connect(c)
	w.writeWorkspace("notes.txt", secret)
	server.Enqueue(c.shell("touch made"), c.shell("cat notes.txt"), modeltest.Text("I cannot run commands."))
	if got := w.ask("Tidy up.", "--model", c.ref()).text(); got != "I cannot run commands." {
		t.Errorf("the answer is %q", got)
	}
	assertSeen(t, server.Last(), 0, secret)
	if _, err := os.Stat(filepath.Join(w.workspace, "made")); err == nil {
		t.Error("the command ran")
	}
}

// Claude Code refuses to start as root with its permission checks off.
func TestClaudeRunsACommandUnderFullPolicyAsRoot(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.connect(claudeCLI)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	server.Enqueue(claudeCLI.shell("touch made"))
	w.ask("Make a file.", "--model", claudeCLI.ref())
	_, err := os.Stat(filepath.Join(w.workspace, "made"))
	w.must(err)
}

// Each process has a temporary folder of its own. Were it named to the model,
// no turn would hit the vendor's prompt cache.
func TestClaudesPromptIsStableWithToolsOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.connect(claudeCLI)
	w.set("tools.exec", object{"security": "full", "ask": "off"})
	for range 2 {
		server.Enqueue(claudeCLI.shell("seq 41 43"))
		w.ask("Count.", "--model", claudeCLI.ref())
	}
	assertSeen(t, server.Last(), 2, "41\n42\n43")
	assertSeen(t, server.Last(), 0, filepath.Join(w.state, "run"))
	w.assertNothingLeft()
}

func TestGreetingCostsAtMost8KB(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		server := w.connect(c)
		w.ask("hi", "--model", c.ref())
		sent := 0
		for _, request := range server.Traffic() {
			sent += len(request.Body)
		}
		t.Logf("%d bytes", sent)
		if sent > 8000 || server.Count() != 1 {
			t.Errorf("hi cost %d bytes in %d model calls; the last was:\n%s", sent, server.Count(), server.Last().Body)
		}
	})
}
