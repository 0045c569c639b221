//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// shows fails the test unless stdout holds each text.
func (o outcome) shows(texts ...string) outcome {
	o.t.Helper()
	o.t.Logf("%q\n%s%s", o.args[1:], o.stderr, o.stdout)
	for _, text := range texts {
		if !strings.Contains(o.stdout, text) {
			o.t.Errorf("want %q on stdout", text)
		}
	}
	return o
}

func TestNewUserSetsUp(t *testing.T) {
	w := newWorld(t)
	login := []string{"models", "auth", "login", "--provider", "anthropic", "--method", "cli", "--set-default"}
	w.pinch("init").expect(0, "not logged in").shows("claude auth login")
	w.pinch("doctor").expect(1).shows("fail  not logged in", "fix: run `claude auth login`")
	w.pinch(login...).expect(1, "claude auth login")

	model := modeltest.Start(t)
	w.subscribeClaude(model.URL, "owner")
	w.pinch("doctor").expect(0).shows("logged in (subscription)", ", version 2.", "0 failures, 0 warnings")
	w.pinch("models", "status").expect(0).shows("ready", "logged in (subscription)")
	if model.Count() != 0 {
		t.Error("a check called the model")
	}
	w.pinch("doctor", "--probe").expect(0).shows("answered a real turn")
	if model.Count() != 1 || len(model.Last().ToolNames()) > 0 {
		t.Errorf("the probe made %d calls, want one without tools", model.Count())
	}
	if sessions := w.pinch("sessions", "list").expect(0).stdout; sessions != "" {
		t.Errorf("the probe left a session:\n%s", sessions)
	}

	w.pinch(login...).expect(0).shows("logged in (subscription)")
	if got := w.ask("hi", "--model", "anthropic/"+claudeCLI.model).Meta.Agent.Provider; got != claudeCLI.backend {
		t.Errorf("%s answered", got)
	}
	for _, path := range filesUnder(w.state) {
		data, _ := os.ReadFile(path)
		if strings.Contains(string(data), "owner-token") {
			t.Errorf("%s holds the CLI's token", path)
		}
		if filepath.Base(path) == "pinch.json5" && !strings.Contains(string(data), "// Tried in order") {
			t.Errorf("the config lost its comments:\n%s", data)
		}
	}
	w.pinch("usage").expect(0).shows(claudeCLI.ref())
}

func TestImportContinuesOnAnotherModel(t *testing.T) {
	w := newWorld(t)
	w.connect(claudeCLI).Always(modeltest.Text("Noted: the door is teal."))
	other := w.provider("other", modeltest.Anthropic)
	w.start(w.command("claude", "-p", "Remember my door's colour.")).wait().expect(0)

	next := strings.Fields(w.pinch("sessions", "import").expect(0).shows("pinch chat --session-key import-").stdout)
	chat := w.pinchCommand(append(next[1:], "--model", "other/model")...)
	chat.Stdin = strings.NewReader("Which colour was it?\n")
	w.start(chat).wait().expect(0).shows(modeltest.DefaultText)
	assertSeen(t, other.Last(), 1, "Remember my door's colour.", "Noted: the door is teal.", "Which colour was it?")
	w.pinch("sessions", "show", next[len(next)-1]).expect(0).shows("the door is teal", "other/model")
}

func TestUnitPassesSystemdVerify(t *testing.T) {
	w := newWorld(t)
	w.env["PINCH_HOME"] = filepath.Join(w.home, `100% "my" $state\`)
	w.env["PATH"] = filepath.Dir(w.write("fake bin/systemctl", "#!/bin/sh\n")) + ":" + w.env["PATH"]
	w.env["XDG_RUNTIME_DIR"] = w.tmp
	program := filepath.Join(w.home, "fake bin", "100% $pinch")
	w.start(w.command("cp", repoPath("bin", "pinch"), program)).wait().expect(0)
	w.start(w.command(program, "gateway", "install", "--config", w.write(`a "b" %h.json5`, "{}"))).wait().expect(0).shows("Installed")

	unit := filepath.Join(w.home, ".config/systemd/user/pinch-gateway.service")
	if verified := w.start(w.command("systemd-analyze", "--user", "verify", unit)).wait().expect(0); strings.Contains(verified.stderr, "pinch") {
		t.Errorf("systemd objects: %s", verified)
	}
	// It does look for the program, so it read that path as we meant it.
	w.must(os.Remove(program))
	w.start(w.command("systemd-analyze", "--user", "verify", unit)).wait().expect(1, program)
}
