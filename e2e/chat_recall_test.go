//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

const upKey = "\x1b[A"

func TestChatForgetsADeletedSession(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	oldHistory := w.write(filepath.Join(w.state, "chat-history"), "from an earlier release\n")
	w.ask("stored plum")
	w.ask(" private")
	u := w.sitAt("chat")
	u.press("", chatPrompt)
	u.press("typed pear\r", modeltest.DefaultText, chatPrompt)
	u.press("/status\r", "Tokens:", chatPrompt)
	u.press(strings.Repeat(upKey, 4), "/status", "typed pear", "stored plum", "from an earlier release")
	u.press("\x15\r", chatPrompt)
	if strings.Contains(u.stdout.String(), "private") {
		t.Error("a line that starts with a space was recalled")
	}

	w.pinch("sessions", "delete", "main", "--yes").expect(0)
	u.press(upKey+"afresh\r", modeltest.DefaultText, chatPrompt)
	if sent := api.Last().Prompt(); sent != "afresh" {
		t.Errorf("Up still recalls a line: the message was %q", sent)
	}
	u.press("\x04")
	u.wait().expect(0)
	for _, path := range filesUnder(w.state) {
		if data, _ := os.ReadFile(path); path == oldHistory || bytes.Contains(data, []byte("typed pear")) {
			t.Errorf("%s still holds deleted text", path)
		}
	}
}

func TestChatTakesALongLineAndRefusesAGarbledOne(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	u := w.sitAt("chat")
	u.press("", chatPrompt)
	u.press(windows1252+"\r", "not UTF-8", chatPrompt)
	long := strings.Repeat("0123456é ", 600) + "end"
	u.press(long+"\r", modeltest.DefaultText, chatPrompt)
	if sent := api.Last().Prompt(); api.Count() != 1 || sent != long {
		t.Errorf("call %d had %d bytes, want one call of %d", api.Count(), len(sent), len(long))
	}
	u.press("\x04")
	u.wait().expect(0)
}

func TestChatDoesNotSendALineThatTheTerminalCut(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	p, keyboard := w.startOnTerminal(w.command("env", "TERM=dumb", repoPath("bin", "pinch"), "chat"))
	u := &typist{process: p, keyboard: keyboard}
	u.press("", "Ctrl-D leaves", "> ")
	u.press(strings.Repeat("x", 5000)+"\r", "so it was not sent", "> ")
	u.press("\x04")
	if got := u.wait().expect(0); api.Count() != 0 {
		t.Errorf("%s", got)
	}
}
