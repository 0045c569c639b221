package pinch_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"go.uber.org/goleak"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/internal/fakecli"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

func TestMain(m *testing.M) {
	fakecli.Main()
	goleak.VerifyTestMain(stopsClock{m})
}

type stopsClock struct{ *testing.M }

func (m stopsClock) Run() int {
	defer regexp2.StopTimeoutClock()
	return m.M.Run()
}

type object = map[string]any

const (
	claude = "claude-cli/fake"
	api    = "api/model"
)

// A world is a HOME and an environment of its own, with a stand-in for Claude
// Code and an API provider, each on its own model server.
type world struct {
	t           testing.TB
	home        string
	env         []string
	settings    object
	options     pinch.Options
	claude, api *modeltest.Server
	running     *pinch.Engine
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, home: t.TempDir(), settings: object{}, claude: modeltest.Start(t), api: modeltest.Start(t)}
	// Nothing is on PATH, so no CLI of this machine can be found.
	w.env = []string{"HOME=" + w.home, "PATH=" + filepath.Join(w.home, "bin")}
	self, err := os.Executable()
	w.must(err)
	w.backend("claude-cli", object{"command": self, "env": object{fakecli.URLVariable: w.claude.URL}})
	w.provider("api", w.api, modeltest.Anthropic)
	t.Cleanup(w.stop)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// set changes the config, which a running engine reloads.
func (w *world) set(path string, value any) {
	at := w.settings
	keys := strings.Split(path, ".")
	for _, key := range keys[:len(keys)-1] {
		if at[key] == nil {
			at[key] = object{}
		}
		at = at[key].(object)
	}
	at[keys[len(keys)-1]] = value
	if w.running != nil {
		w.must(w.running.Reload(w.config()))
	}
}

func (w *world) backend(id string, settings object) {
	w.set("agents.defaults.cliBackends."+id, settings)
}

func (w *world) provider(id string, server *modeltest.Server, protocol modeltest.Protocol) {
	w.set("models.providers."+id, object{"api": protocol, "baseUrl": server.BaseURL(protocol), "apiKey": id + "-secret-key"})
}

func (w *world) chain(primary string, fallbacks ...string) {
	w.set("agents.defaults.model", object{"primary": primary, "fallbacks": fallbacks})
}

// script defines a backend that is a shell script. Besides the shell's own
// commands it can use `command -p NAME`.
func (w *world) script(id, body string, settings object) {
	if settings == nil {
		settings = object{}
	}
	settings["command"] = w.write("bin/"+id, "")
	w.must(os.Chmod(w.write("bin/"+id, "#!/bin/sh\n"+body+"\n"), 0o700))
	w.backend(id, settings)
}

func (w *world) write(name, text string) string {
	path := filepath.Join(w.home, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	w.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *world) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.home, name))
	return string(data)
}

func (w *world) config() *config.Config {
	text, err := plugin.EncodeJSON(w.settings)
	w.must(err)
	cfg, err := config.Parse(text, config.Source{Environ: w.env})
	w.must(err)
	return cfg
}

func (w *world) newEngine() *pinch.Engine {
	options := w.options
	options.Plugins = append(plugins.Standard(), options.Plugins...)
	engine, err := pinch.New(w.config(), options)
	w.must(err)
	return engine
}

func (w *world) engine() *pinch.Engine {
	if w.running == nil {
		w.running = w.newEngine()
	}
	return w.running
}

// stop closes the engine, as the end of a process would, and checks that it left no file of a child.
func (w *world) stop() {
	if w.running == nil {
		return
	}
	w.must(w.running.Close())
	w.running = nil
	for _, dir := range []string{"run", "locks"} {
		if left, _ := os.ReadDir(filepath.Join(w.home, ".pinch", dir)); len(left) > 0 {
			w.t.Errorf("left in %s: %v", dir, left)
		}
	}
}

func (w *world) run(turn pinch.Turn) (*pinch.Result, error) {
	w.t.Helper()
	var shown strings.Builder
	observer := turn.OnEvent
	turn.OnEvent = func(event pinch.Event) {
		switch event.Kind {
		case pinch.Text:
			shown.WriteString(event.Text)
		case pinch.Reset:
			shown.Reset()
		}
		if observer != nil {
			observer(event)
		}
	}
	result, err := w.engine().Run(context.Background(), turn)
	if err == nil && shown.String() != result.Text {
		w.t.Errorf("streamed %q, but the result is %q", shown.String(), result.Text)
	}
	return result, err
}

func (w *world) answer(turn pinch.Turn) *pinch.Result {
	w.t.Helper()
	result, err := w.run(turn)
	w.must(err)
	return result
}

// ask sends a message to the configured chain, or to the given one.
func (w *world) ask(message string, chain ...string) *pinch.Result {
	w.t.Helper()
	return w.answer(turnOf(message, chain...))
}

func turnOf(message string, chain ...string) pinch.Turn {
	if len(chain) == 0 {
		return pinch.Turn{Message: message}
	}
	return pinch.Turn{Message: message, Model: chain[0], Fallbacks: chain[1:]}
}

// fail returns the last attempt of a turn that nobody may answer.
func (w *world) fail(turn pinch.Turn) pinch.Attempt {
	w.t.Helper()
	result, err := w.run(turn)
	chain, ok := errors.AsType[*pinch.ChainError](err)
	if !ok {
		w.t.Fatalf("got %+v, %v; want a chain error", result, err)
	}
	attempt := chain.Attempts[len(chain.Attempts)-1]
	if attempt.Hint == "" {
		w.t.Errorf("no next step in: %v", err)
	}
	return attempt
}

func contextOf(result *pinch.Result) pinch.Context {
	return result.Attempts[len(result.Attempts)-1].Context
}

func notices(result *pinch.Result) string { return strings.Join(result.Notices, "\n") }

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, cmp.Or(text, "(nothing)"))
		}
	}
}

// seen checks that a server's last request holds each text n times.
func seen(t testing.TB, server *modeltest.Server, n int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got := server.Last().Count(text); got != n {
			t.Errorf("the model saw %q %d times, want %d, in:\n%.3000s", text, got, n, server.Last().Text())
		}
	}
}

func png(size int) plugin.Image {
	data := make([]byte, max(size, 8))
	copy(data, "\x89PNG\r\n\x1a\n")
	return plugin.Image{Data: data}
}
