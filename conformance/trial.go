package conformance

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// patience bounds a turn. It is far above an honest one on a busy machine, and
// below the time for which the known CLIs go on retrying.
const patience = 90 * time.Second

// otherModel shares conversations with the CLI. It is an API that lives in the test.
const otherModel = "conformance/other"

type object = map[string]any

// A trial is one check's own home, model server and engine. The engine starts
// with the first turn; until then the settings may be changed.
type trial struct {
	*testing.T
	backend Backend
	live    bool
	server  *modeltest.Server

	root, home, state, workspace string

	// The settings.
	url   string
	exec  object
	tools []plugin.Tool
	// hidesTakesHistory keeps that ability of the backend from the engine.
	hidesTakesHistory bool

	// takesHistory is what the engine was last told.
	takesHistory atomic.Bool

	// What otherModel does next, and the text that it was last sent.
	otherSays  string
	otherFails bool
	otherSaw   string

	environ []string
	engine  *pinch.Engine
}

func newTrial(test *testing.T, backend Backend, live bool) *trial {
	t := &trial{T: test, backend: backend, live: live, server: modeltest.Start(test), exec: object{}, otherSays: "The other model answers."}
	// Not TempDir: the test's name would be in every path, and so in prompts.
	root, err := os.MkdirTemp("", "c")
	t.must(err)
	t.root, t.url = root, t.server.URL
	t.home, t.state, t.workspace = filepath.Join(root, "home"), filepath.Join(root, "state"), filepath.Join(root, "workspace")
	t.Cleanup(func() {
		t.stop()
		t.must(os.RemoveAll(root))
	})
	for _, dir := range []string{t.home, t.state, t.workspace, filepath.Join(root, "tmp")} {
		t.must(os.Mkdir(dir, 0o700))
	}
	return t
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) write(dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	t.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (t *trial) start() {
	t.Helper()
	if t.environ == nil {
		variables, err := t.backend.Connect(t.home, t.url)
		t.must(err)
		t.environ = append([]string{
			"HOME=" + t.home, "TMPDIR=" + filepath.Join(t.root, "tmp"), "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8",
		}, variables...)
	}
	text, err := plugin.EncodeJSON(object{
		"agents": object{"defaults": object{
			"workspace": t.workspace, "model": object{"primary": t.backend.Model}, "cliBackends": object{t.backend.id(): t.backend.Config},
		}},
		"models": object{"providers": object{"conformance": object{"api": "conformance", "baseUrl": t.server.URL, "apiKey": "unused"}}},
		"tools":  object{"exec": t.exec},
	})
	t.must(err)
	cfg, err := config.Parse(text, config.Source{StateDir: t.state, Environ: t.environ})
	t.must(err)
	t.engine, err = pinch.New(cfg, pinch.Options{Plugins: []plugin.Plugin{t.register}, KeepAlive: t.live})
	t.must(err)
}

// stop closes the engine. The next turn starts another on the same folders.
func (t *trial) stop() {
	t.Helper()
	if engine := t.engine; engine != nil {
		t.engine = nil
		t.must(engine.Close())
	}
}

func (t *trial) register(registry plugin.Registry) {
	for _, register := range t.backend.Plugins {
		register(watchedRegistry{registry, t})
	}
	registry.RegisterAPI("conformance", t.answerAsOther)
	for _, tool := range t.tools {
		registry.RegisterTool(tool)
	}
}

func (t *trial) answerAsOther(_ context.Context, _ plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
	if t.otherFails {
		return plugin.Reply{}, &plugin.Failure{Reason: plugin.RateLimit, Message: "told to fail"}
	}
	t.otherSaw = plugin.TextOf(request.System)
	for _, message := range request.Messages {
		t.otherSaw += "\n" + plugin.TextOf(message.Parts)
	}
	emit(plugin.Event{Kind: plugin.TextDelta, Text: t.otherSays})
	return plugin.Reply{}, nil
}

func (t *trial) try(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
	t.Helper()
	if t.engine == nil {
		t.start()
	}
	turn.Timeout = patience
	return t.engine.Run(ctx, turn)
}

// run fails the check unless the turn is answered.
func (t *trial) run(turn pinch.Turn) *pinch.Result {
	t.Helper()
	result, err := t.try(t.Context(), turn)
	t.must(err)
	return result
}

// exchange sends the CLI a message, and checks that the scripted answer comes back.
func (t *trial) exchange(message, answer string) *pinch.Result {
	t.Helper()
	t.server.Enqueue(modeltest.Text(answer))
	result := t.run(pinch.Turn{Message: message})
	t.wantText(result, answer)
	return result
}

func (t *trial) wantText(result *pinch.Result, want string) {
	t.Helper()
	if result.Text != want {
		t.Errorf("the answer is %q, want %q", result.Text, want)
	}
}

// wantContext checks how the earlier conversation is said to have reached the CLI.
func (t *trial) wantContext(result *pinch.Result, how string) {
	t.Helper()
	if got := result.Attempts[len(result.Attempts)-1].Context; got.How != how {
		t.Errorf("the context is %+v, want %s", got, how)
	}
}

// wantSeenOnce checks that the newest model call holds each text exactly once.
func (t *trial) wantSeenOnce(texts ...string) {
	t.Helper()
	last := t.server.Last()
	for _, text := range texts {
		if got := last.Count(text); got != 1 {
			t.Errorf("the model saw %q %d times, want once; the messages were:\n%.2000v", text, got, last.Messages)
		}
	}
}

// wantNeverSeen checks that no request at all holds a text.
func (t *trial) wantNeverSeen(text string) {
	t.Helper()
	for _, request := range t.server.Traffic() {
		if strings.Contains(string(request.Body), text) {
			t.Errorf("%q reached the model; the messages were:\n%.2000v", text, request.Messages)
			return
		}
	}
}
