//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func assertErased(w *world, text string) {
	w.t.Helper()
	if held := codexFilesHolding(w, text); len(held) > 0 {
		w.t.Errorf("the text is still in %q", held)
	}
}

func TestDeletingFromAnotherShellFindsTheCLIsCopy(t *testing.T) {
	t.Parallel()
	for variable, c := range map[string]cli{"CLAUDE_CONFIG_DIR": claudeCLI, "CODEX_HOME": codexCLI} {
		t.Run(c.program, func(t *testing.T) {
			w := newWorld(t)
			w.connect(c)
			w.chain(c.ref())
			w.env[variable] = filepath.Join(w.home, "work")
			w.must(os.Rename(filepath.Join(w.home, "."+c.program), w.env[variable]))
			w.ask("doomed-text")
			delete(w.env, variable)
			w.pinch("sessions", "delete", "main", "--yes").expect(0)
			assertErased(w, "doomed-text")
		})
	}
}

func TestDeletingUnderAnotherConfigSaysWhatRemains(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.connect(codexCLI)
	w.chain("echo-cli/demo")
	work := w.write("work.json5", `{agents: {defaults: {model: "work/gpt-5.5", cliBackends: {work: {command: "codex", liveSession: "codex-app-server"}}}}}`)
	w.ask("doomed-text", "--config", work)
	w.ask("hello", "--session-key", "unrelated")
	w.pinch("sessions", "delete", "main", "--yes").expect(1, "a copy remains in work")
	w.pinch("sessions", "delete", "unrelated", "--yes").expect(0)
	w.pinch("sessions", "list", "--config", work).expect(0)
	assertErased(w, "doomed-text")
}

func TestResetAndDeleteSayWhatTheyLeave(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain("echo-cli/demo")
	w.ask("/model echo-cli/pinned")
	w.ask("earlier-text")
	w.pinch("sessions", "reset").expect(0, "/model echo-cli/pinned pins it again")
	w.pinch("sessions", "delete", "main", "--yes").expect(0, "main still has 1 transcript")

	_, advice, found := strings.Cut(w.pinch("sessions", "delete", "main", "--yes").stderr, "pinch sessions delete ")
	if !found {
		t.Fatal("a second delete does not name the transcript")
	}
	w.pinch("sessions", "delete", strings.Fields(advice)[0], "--yes").expect(0)
	assertErased(w, "earlier-text")
}

func TestAnotherKeyInACLIsOwnSettingsIsNoticed(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, geminiCLI} {
		t.Run(c.program, func(t *testing.T) {
			w := newWorld(t)
			server := w.connect(c)
			w.chain(c.ref())
			delete(w.env, "GEMINI_API_KEY")
			useKey := func(key, unrelated string) {
				env := object{"ANTHROPIC_BASE_URL": server.URL, "ANTHROPIC_API_KEY": key, "UNRELATED": unrelated}
				w.write(".claude/settings.json", toJSON(object{"env": env}))
				w.write(".gemini/.env", "UNRELATED="+unrelated+"\nGEMINI_API_KEY="+key+"\n")
			}
			useKey("first-key", "a")
			w.ask("private-question")
			useKey("first-key", "b")
			assertSameAccount(w, server)
			useKey("other-key", "b")
			assertNewAccount(w, server, "other-key")
		})
	}
}

func TestAskingForAVersionLeavesTheOwnersFilesAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []cli{claudeCLI, codexCLI, geminiCLI} {
		t.Run(c.program, func(t *testing.T) {
			w := newWorld(t)
			w.connect(c)
			w.chain(c.ref())
			// Like a version manager's shim, it finds the CLI through HOME. It lets nothing else run.
			w.write("chosen", c.program)
			shim := w.write("bin/shim", "#!/bin/sh\n[ \"$1\" = --version ] || { echo past-the-version >&2; exit 1; }\nexec \"$(cat \"$HOME/chosen\")\" \"$@\"\n")
			w.set("agents.defaults.cliBackends."+c.backend+".command", shim)
			ownersFiles := func() []string {
				paths, _ := filepath.Glob(filepath.Join(w.home, "."+c.program+"*"))
				within, _ := filepath.Glob(filepath.Join(w.home, "."+c.program, "*"))
				return append(paths, within...)
			}
			before := ownersFiles()
			w.pinch("agent", "--message", "hello").expect(1, "past-the-version")
			if after := ownersFiles(); !slices.Equal(before, after) {
				t.Errorf("%q became %q", before, after)
			}
		})
	}
}
