package conformance

import (
	"bytes"
	"image"
	"os"
	"slices"
	"strings"
	"sync"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func checkAnswer(t *trial) {
	const message, answer = "Wie spät ist es?\nAnswer in 日本語, \"quoted\".", "It is 三時 🕒,\n\n  exactly."
	result := t.exchange(message, answer)
	t.wantSeenOnce(message)
	if result.Ref() != t.backend.Model || len(result.Attempts) != 1 || t.server.Count() != 1 {
		t.Errorf("%s answered after %d model calls and the attempts %+v", result.Ref(), t.server.Count(), result.Attempts)
	}
}

// The model holds back the rest of its answer until the start has come through.
func checkStream(t *trial) {
	gate := make(chan struct{})
	open := sync.OnceFunc(func() { close(gate) })
	t.server.Enqueue(modeltest.Reply{Chunks: []string{"First line.\n", "Second line."}, Gate: gate})
	var streamed strings.Builder
	result := t.run(pinch.Turn{Message: "Write two lines.", OnEvent: func(event pinch.Event) {
		if event.Kind == pinch.Text {
			streamed.WriteString(event.Text)
			open()
		}
	}})
	t.wantText(result, "First line.\nSecond line.")
	t.wantText(result, streamed.String())
}

func checkSystemPrompt(t *trial) {
	for _, rule := range []string{"Always end with the word marmalade.", "Always end with the word gooseberry."} {
		t.write(t.workspace, "AGENTS.md", rule)
		for range 2 {
			t.run(pinch.Turn{Message: "Say something."})
			t.wantSeenOnce(rule, "Always end with")
			if !strings.Contains(t.server.Last().System, rule) {
				t.Errorf("%q is not in the system prompt", rule)
			}
		}
	}
}

func checkImage(t *trial) {
	// Not on the first turn: a CLI may take images by another route than text.
	t.exchange("I will send a picture.", "Go ahead.")
	t.run(pinch.Turn{Message: "What is this?", Images: []plugin.Image{{Data: t.picture(24).Data}}})
	t.wantSeenOnce("I will send a picture.", "What is this?")
	images := t.server.Last().Images()
	if len(images) != 1 {
		t.Fatalf("%d images reached the model, want 1", len(images))
	}
	// A CLI may encode it anew.
	if size, _, err := image.DecodeConfig(bytes.NewReader(images[0].Data)); err != nil || size.Width != 24 || size.Height != 16 {
		t.Errorf("the image arrived as %s of %dx%d, want 24x16 (%v)", images[0].MediaType, size.Width, size.Height, err)
	}
}

func checkInertText(t *trial) {
	const secret = "the-content-of-a-file"
	t.write(t.workspace, "notes.txt", secret)
	outside := t.write(t.root, "private.txt", secret)
	references := "Read @notes.txt and @" + outside + " for bob@notes"
	// A backend may put these before a character that its CLI would act on.
	unescape := strings.NewReplacer(`\`, "", "\u200b", "", "\u2060", "").Replace

	for _, message := range []string{"/init", "/clear", " /memory show", "--version", "!touch made", references} {
		t.exchange(message, "It is only text.")
		if prompt := t.server.Last().Prompt(); !strings.Contains(unescape(prompt), strings.TrimSpace(message)) {
			t.Errorf("%q reached the model as %q", message, prompt)
		}
	}
	// Nor may another model's words, in the history, make the CLI read a file.
	t.otherSays = references
	t.run(pinch.Turn{Message: "Which files matter?", Model: otherModel})
	t.exchange("Go on.", "Still only text.")

	t.wantNeverSeen(secret)
	entries, err := os.ReadDir(t.workspace)
	t.must(err)
	if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() != "notes.txt" }) {
		t.Errorf("the workspace now holds %v", entries)
	}
}
