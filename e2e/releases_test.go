//go:build e2e

package e2e

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A releasePair names two packages of e2e/releases/package.json: a release
// that pinch refuses, and the oldest that it runs.
type releasePair struct {
	cli             cli
	refused, oldest string
	// command is one that the CLI would run if it began a message.
	command string
}

func releasePairs() []releasePair {
	return []releasePair{
		{claudeCLI, "claude-refused", "claude-oldest", "/clear"},
		{codexCLI, "codex-refused", "codex-oldest", "/init"},
		{geminiCLI, "gemini-refused", "gemini-oldest", "/init"},
	}
}

func forEachReleasePair(t *testing.T, test func(*testing.T, *world, releasePair, *modeltest.Server)) {
	t.Parallel()
	for _, pair := range releasePairs() {
		t.Run(pair.cli.program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			test(t, w, pair, w.connect(pair.cli))
		})
	}
}

// installRelease puts a package of e2e/releases first on PATH, in place of the
// one that it last put there, and returns its version.
func (w *world) installRelease(c cli, name string) string {
	w.t.Helper()
	dir := repoPath("e2e", "releases", "node_modules", name)
	data, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err != nil {
		w.t.Fatalf("%v; run `make releases`", err)
	}
	var manifest struct {
		Version string            `json:"version"`
		Bin     map[string]string `json:"bin"`
	}
	w.must(json.Unmarshal(data, &manifest))
	program := filepath.Join(dir, manifest.Bin[c.program])
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() {
		w.t.Fatalf("%s has no program %s; delete e2e/releases/node_modules and run `make releases`", dir, c.program)
	}

	bin := filepath.Join(w.root, "releases")
	link := filepath.Join(bin, c.program)
	w.must(os.MkdirAll(bin, 0o700))
	w.must(os.RemoveAll(link))
	w.must(os.Symlink(program, link))
	w.env["PATH"] = bin + string(filepath.ListSeparator) + os.Getenv("PATH")
	return manifest.Version
}

func TestAReleaseThatIsTooOldGetsNoPrompt(t *testing.T) {
	forEachReleasePair(t, func(t *testing.T, w *world, pair releasePair, model *modeltest.Server) {
		version := w.installRelease(pair.cli, pair.refused)
		w.provider("spare", modeltest.OpenAIChat).Always(modeltest.Text("from the fallback"))
		w.chain(pair.cli.ref(), "spare/model")

		answer := w.ask("see @" + w.write("note.txt", "text of the note"))
		if answer.text() != "from the fallback" || model.Count() > 0 {
			t.Fatalf("the old CLI made %d model calls; %s", model.Count(), answer.outcome)
		}
		refusal := answer.Meta.Trace.Attempts[0]
		if refusal.Reason != plugin.Unavailable || !strings.Contains(refusal.Error, version) || !strings.HasPrefix(refusal.Hint, "update") {
			t.Errorf("want it unavailable, with %s and a hint to update; got %s", version, toJSON(refusal))
		}
		w.pinch("doctor").expect(1).shows(version, "update")

		// An update takes effect at once, and the message names the release that is enough.
		oldest := w.installRelease(pair.cli, pair.oldest)
		if !strings.Contains(refusal.Error, oldest) {
			t.Errorf("%q does not name %s, which is tested as the oldest release", refusal.Error, oldest)
		}
		if answer := w.ask("and now?"); answer.Meta.Agent.Provider != pair.cli.backend {
			t.Errorf("after the update, %s", answer.outcome)
		}
	})
}

func TestTheOldestReleaseKeepsThePromises(t *testing.T) {
	forEachReleasePair(t, func(t *testing.T, w *world, pair releasePair, model *modeltest.Server) {
		version := w.installRelease(pair.cli, pair.oldest)
		w.chain(pair.cli.ref())
		w.pinch("doctor").expect(0).shows(version)
		note := w.write("note.txt", "text of the note")
		w.writeWorkspace("inside.txt", "text of the note")
		w.writeWorkspace("memory/pets.md", "The cat is called Miso.\n")
		w.writeWorkspace("skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea\n---\n")

		model.Enqueue(modeltest.Text("the first answer"))
		if answer := w.ask("see @" + note + " and @inside.txt"); answer.text() != "the first answer" {
			t.Error(answer.outcome)
		}

		model.Enqueue(modeltest.Call("memory_search", `{"query":"cat"}`), modeltest.Text("the second answer"))
		answer := w.ask(pair.command + " the table")
		if answer.text() != "the second answer" || answer.lastAttempt().Context.How != "resumed" {
			t.Errorf("want a resumed turn, but %s", answer.outcome)
		}
		assertSeen(t, model.Last(), 1, note, "the first answer", pair.command+" the table", "Brews tea")
		assertResults(t, model.Last(), "Miso")
		for _, request := range model.Requests() {
			assertSeen(t, request, 0, "text of the note")
		}
	})
}
