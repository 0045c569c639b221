//go:build e2e

// Package e2e runs the built pinch, with the real CLIs, against the model
// server of package modeltest. Run it with `make e2e`, or `make e2e RUN=regexp`.
//
// A test makes a [world], connects CLIs and providers to model servers, runs
// pinch, and asserts on what reached the model. Tests with AsRoot in their name
// run as root and all others unprivileged.
package e2e

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/fakecli"
	"example.com/pinch/modeltest"
)

// patience bounds every wait. It is far above any honest one on a busy machine.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	fakecli.Main()
	if err := checkRig(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
	code := m.Run()
	printTable(os.Stdout)
	os.Exit(code)
}

func checkRig() error {
	if repoPath() == "" {
		return errors.New("these tests start AI CLIs, so they run only under scripts/isolate; use `make e2e`")
	}
	for _, program := range []string{"node", "claude", "gemini", "codex", "qwen", "opencode", "pi", "mcp-server-everything"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing; install Node.js, delete e2e/node_modules and run `make e2e`", program)
		}
	}
	return nil
}

// repoPath returns a path within the repository.
func repoPath(elem ...string) string {
	return filepath.Join(append([]string{os.Getenv("PINCH_ISOLATED")}, elem...)...)
}

type object = map[string]any

// A world is one user's machine: folders and an environment that no other test
// shares. It starts with no config, and with every CLI installed but logged out.
// Its test fails if a process of the world outlives it.
type world struct {
	t    testing.TB
	root string
	home string
	// state is PINCH_HOME, and workspace the default one within it.
	state     string
	workspace string
	tmp       string
	// env is the whole environment of each command that is started later.
	env    map[string]string
	config object
}

func newWorld(t testing.TB) *world {
	t.Helper()
	if asRoot := strings.Contains(t.Name(), "AsRoot"); asRoot != (os.Geteuid() == 0) {
		t.Fatal("a test runs as root if and only if it has AsRoot in its name; use `make e2e`")
	}
	// Not t.TempDir: the test's name would be in every path, and so in prompts.
	root, err := os.MkdirTemp("", "w")
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, root: root, home: filepath.Join(root, "home"), tmp: filepath.Join(root, "tmp"), config: object{}}
	w.state = filepath.Join(w.home, ".pinch")
	w.workspace = filepath.Join(w.state, "workspace")
	w.env = map[string]string{"HOME": w.home, "PINCH_HOME": w.state, "TMPDIR": w.tmp, "PATH": os.Getenv("PATH"), "LANG": "C.UTF-8"}
	w.must(errors.Join(os.Mkdir(w.home, 0o700), os.Mkdir(w.tmp, 0o700)))
	t.Cleanup(func() {
		w.assertNoProcesses()
		if err := os.RemoveAll(root); err != nil {
			t.Error(err)
		}
	})
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(w.env)) {
		environ = append(environ, name+"="+w.env[name])
	}
	return environ
}

// write makes a file and its folders, and returns its path. A relative path is
// within HOME, where commands run. Text that starts with #! is executable.
func (w *world) write(path, text string) string {
	w.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.home, path)
	}
	w.must(writeFile(path, text))
	return path
}

func (w *world) writeWorkspace(name, text string) string {
	w.t.Helper()
	return w.write(filepath.Join(w.workspace, name), text)
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if strings.HasPrefix(text, "#!") {
		// A parallel test's fork would inherit our open file and make it busy.
		cat := exec.Command("sh", "-c", `cat >"$0" && chmod 700 "$0"`, path)
		cat.Stdin = strings.NewReader(text)
		return cat.Run()
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// writeConfig replaces the config file, and returns its path. It does not mix
// with [world.set].
func (w *world) writeConfig(text string) string {
	w.t.Helper()
	return w.write(filepath.Join(w.state, "pinch.json5"), text)
}

// set puts a value at a dotted key path of the config file.
func (w *world) set(path string, value any) {
	w.t.Helper()
	w.setLater(path, value)
	w.writeConfig(toJSON(w.config))
}

// setLater is [world.set] that leaves the file for the next call of that to write.
func (w *world) setLater(path string, value any) {
	keys := strings.Split(path, ".")
	parent := w.config
	for _, key := range keys[:len(keys)-1] {
		if parent[key] == nil {
			parent[key] = object{}
		}
		parent = parent[key].(object)
	}
	parent[keys[len(keys)-1]] = value
}

// chain sets the default agent's models.
func (w *world) chain(primary string, fallbacks ...string) {
	w.t.Helper()
	w.set("agents.defaults.model", object{"primary": primary, "fallbacks": fallbacks})
}

// provider defines an API provider with a model server of its own. Its model
// is id+"/model" and its key id+"-key".
func (w *world) provider(id string, protocol modeltest.Protocol) *modeltest.Server {
	w.t.Helper()
	server := modeltest.Start(w.t)
	w.providerAt(id, protocol, server.URL)
	return server
}

// providerAt is [world.provider] for a given server, or for [modeltest.RefusedURL].
func (w *world) providerAt(id string, protocol modeltest.Protocol, url string) {
	w.t.Helper()
	w.set("models.providers."+id, object{
		"api": protocol, "baseUrl": url + protocol.BasePath(), "apiKey": id + "-key",
		"models": []object{{"id": "model"}},
	})
}

// processes returns the command line, by pid, of each process whose environment
// or arguments name this world.
func (w *world) processes() map[int]string {
	found := map[int]string{}
	entries, err := os.ReadDir("/proc")
	w.must(err)
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process that has just gone, or is a zombie, reads as empty.
		environ, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "environ"))
		argv, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline"))
		if bytes.Contains(slices.Concat(environ, argv), []byte(w.root+"/")) {
			found[pid] = strings.ReplaceAll(string(argv), "\x00", " ")
		}
	}
	return found
}

// assertNoProcesses allows a moment for a signal that is already sent to act.
func (w *world) assertNoProcesses() {
	w.t.Helper()
	if !eventually(5*time.Second, func() bool { return len(w.processes()) == 0 }) {
		w.t.Errorf("processes are left: %v", w.processes())
	}
}

// assertNothingLeft checks that no process of the world runs and that no
// temporary file remains.
func (w *world) assertNothingLeft() {
	w.t.Helper()
	w.assertNoProcesses()
	for _, dir := range []string{w.tmp, filepath.Join(w.state, "run")} {
		if left := filesUnder(dir); len(left) > 0 {
			w.t.Errorf("temporary files are left: %q", left)
		}
	}
}

// filesUnder lists all but the folders in a tree, which need not exist.
func filesUnder(dir string) []string {
	var files []string
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// await fails the test unless done comes true.
func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	if !eventually(patience, done) {
		w.t.Fatalf("gave up waiting for %s", what)
	}
}

func eventually(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func toJSON(value any) string {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.Multiline(false))
	if err != nil {
		panic(err)
	}
	return string(data)
}

// assertSeen checks that the model was sent each text exactly n times.
func assertSeen(t testing.TB, request *modeltest.Request, n int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got := request.Count(text); got != n {
			t.Errorf("the model saw %.200q %d times, want %d; the messages were:\n%.4000s", text, got, n, toJSON(request.Messages))
		}
	}
}
