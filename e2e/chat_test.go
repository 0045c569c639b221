//go:build e2e

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// A typist uses a command at a terminal.
type typist struct {
	*process
	keyboard *os.File
	// seen is how much of the screen has been matched.
	seen int
}

func (w *world) sitAt(args ...string) *typist {
	p, keyboard := w.startOnTerminal(w.pinchCommand(args...))
	w.t.Cleanup(func() { w.t.Logf("the screen:\n%s", p.stdout.String()) })
	return &typist{process: p, keyboard: keyboard}
}

// press types keys, and then waits for each text to show, in order.
func (u *typist) press(keys string, texts ...string) {
	u.w.t.Helper()
	_, err := u.keyboard.WriteString(keys)
	u.w.must(err)
	for _, text := range texts {
		u.await(text, func() bool { return strings.Contains(u.stdout.String()[u.seen:], text) })
		u.seen += strings.Index(u.stdout.String()[u.seen:], text) + len(text)
	}
}

// chatPrompt follows the switch to bracketed paste, so no other text is taken for it.
const chatPrompt = "\x1b[?2004h> "

func TestChatOnTerminal(t *testing.T) {
	w := newWorld(t)
	model := w.connect(claudeCLI)
	spare := w.provider("spare", modeltest.Anthropic)
	w.chain(claudeCLI.ref(), "spare/model")
	w.set("tools.exec", object{"security": "allowlist", "ask": "on-miss"})
	u := w.sitAt("chat")
	u.press("", "new session main", chatPrompt)

	u.press("discarded\x03helo there\x01\x1b[C\x1b[Cl\r", modeltest.DefaultText, chatPrompt)
	assertSeen(t, model.Last(), 1, "hello there")
	assertSeen(t, model.Last(), 0, "discarded")
	u.press("\x1b[A again\r", modeltest.DefaultText, chatPrompt)
	assertSeen(t, model.Last(), 1, "hello there again")
	u.press("\x1b[200~first line\r\tsecond line\x1b[201~", "[paste 1: 2 lines]")
	u.press("\r", modeltest.DefaultText, chatPrompt)
	assertSeen(t, model.Last(), 1, "first line\n\tsecond line")
	// Only the process that began the session was given its id this way.
	var session pinch.Transcript
	w.pinch("sessions", "show", "--json").expect(0).decode(&session)
	id := session.CLISessions[claudeCLI.backend]
	if running := toJSON(slices.Collect(maps.Values(w.processes()))); id == "" || !strings.Contains(running, "--session-id "+id) || strings.Contains(running, "--resume") {
		t.Errorf("the first process of session %q did not serve all three turns: %s", id, running)
	}

	made := filepath.Join(w.home, "made")
	model.Enqueue(claudeCLI.shell("touch "+made), modeltest.Text("It is made."))
	u.press("make it\r", "touch "+made, "[y/N] ")
	u.press("y\r", "It is made.", chatPrompt)
	if _, err := os.Stat(made); err != nil {
		t.Error(err)
	}

	model.Enqueue(modeltest.Hang())
	calls := model.Count()
	u.press("take your time\r")
	u.awaitCalls(model, calls+1)
	u.press("\x03", "stopped", chatPrompt)
	u.press("still there?\r", modeltest.DefaultText, chatPrompt)

	model.Always(modeltest.Status(429))
	spare.Always(modeltest.Text("The spare \x1b[2Janswers."))
	u.press("and now?\r", "(rate_limit)", `The spare \u001b[2Janswers.`, "answered by spare/model", chatPrompt)
	assertSeen(t, spare.Last(), 1, "hello there again", "still there?")
	u.press("\x04", "\x1b[?2004l")
	u.wait().expect(0)
	w.assertNothingLeft()

	u = w.sitAt("chat", "--model", "spare/model")
	u.press("", "session main, after", chatPrompt)
	u.press("\x1b[A", "and now?")
	u.press("\x15/exit\r")
	u.wait().expect(0)
}

func TestChatRestoresTerminalOnSignal(t *testing.T) {
	w := newWorld(t)
	shell := w.command("sh", "-c", `before=$(stty -g)
sh -c 'echo $$ >pid; exec "$0" chat --model echo-cli' "$0"
echo "ended $?"
[ "$(stty -g)" = "$before" ]`, repoPath("bin", "pinch"))
	p, keyboard := w.startOnTerminal(shell)
	u := &typist{process: p, keyboard: keyboard}
	u.press("", chatPrompt)
	w.start(w.command("sh", "-c", `kill -TERM "$(cat pid)"`)).wait().expect(0)
	u.press("", "\x1b[?2004l", "ended 143")
	u.wait().expect(0)
}

func TestQuestionsOnTerminal(t *testing.T) {
	w := newWorld(t)
	// Logging in for real needs a browser, so this stands in for that one command.
	w.env["PATH"] = filepath.Dir(w.write("bin/claude", `#!/bin/sh
case $2 in
login) printf 'code: '; read -r code; echo "$code" >"$HOME/code" ;;
status) [ -e "$HOME/code" ] && echo '{"loggedIn":true,"authMethod":"claude.ai"}' || echo '{"loggedIn":false}' ;;
*) echo 99.0.0 ;;
esac
`)) + ":" + w.env["PATH"]
	u := w.sitAt("models", "auth", "login", "--provider", "anthropic")
	u.press("", "Run `claude auth login` now? [y/N] ")
	u.press("y\r", "code: ")
	u.press("1234\r", "logged in (subscription)")
	u.wait().expect(0)

	w.env["OPENAI_API_KEY"] = "made-up-key"
	w.write(".openclaw/openclaw.json", "{}")
	u = w.sitAt("init", "--force")
	u.press("", "OpenClaw config", "[y/N] ")
	u.press("\r", "paid by use? [y/N] ")
	u.press("y\r", "claude-cli, then openai/")
	u.wait().expect(0)

	w.ask("hi", "--model", "echo-cli")
	for _, c := range []struct {
		answer string
		exit   int
	}{{"n\r", 1}, {"y\r", 0}} {
		u = w.sitAt("sessions", "delete", "main")
		u.press("", "Delete main (2 messages) for good? [y/N] ")
		u.press(c.answer)
		u.wait().expect(c.exit)
	}
	w.pinch("sessions", "show").expect(2)
}
