//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// shellScript runs a script in HOME, in which $0 is the built pinch.
func (w *world) shellScript(script string) outcome {
	w.t.Helper()
	return w.start(w.command("sh", "-c", script, repoPath("bin", "pinch"))).wait()
}

// worldWithCalc has one API model, and a file calc.py in HOME.
func worldWithCalc(t *testing.T) (*world, *modeltest.Server) {
	w := newWorld(t)
	api := w.provider("api", modeltest.OpenAIChat)
	w.chain("api/model")
	w.write("calc.py", "print(6 * 7)\n")
	return w, api
}

func TestPipedTextJoinsTheMessage(t *testing.T) {
	const joined = "explain\n\nprint(6 * 7)\n"
	for _, viaGateway := range []bool{false, true} {
		t.Run(fmt.Sprint("gateway=", viaGateway), func(t *testing.T) {
			t.Parallel()
			w, api := worldWithCalc(t)
			w.write("question", "explain\n")
			w.write("dot.gif", "GIF89a stands in for a picture.")
			if viaGateway {
				w.startGateway()
			}
			for i, tc := range []struct{ script, want string }{
				{`cat calc.py | agent -m explain`, joined},
				{`agent -m explain <calc.py`, joined},
				{`cat calc.py | agent --message-file question`, joined},
				{`cat calc.py | agent -m "/think high explain"`, "explain\n\nprint(6 * 7)"},
				{`{ printf 'print(6'; sleep 4; echo ' * 7)'; } | agent -m explain`, joined},
				{`{ sleep 4; cat calc.py; } | agent -m explain --message-file -`, joined},
				{`echo /new | agent -m explain`, "explain\n\n/new\n"},
				{`agent --message-file /dev/stdin <calc.py`, "print(6 * 7)\n"},
				{`agent -m explain --image /dev/stdin <dot.gif`, "explain"},
				{`agent -m explain </dev/null`, "explain"},
				{`agent -m explain 0>/dev/null`, "explain"},
				{`agent -m explain <&-`, "explain"},
				{`: | agent -m explain`, "explain"},
			} {
				got := w.shellScript(fmt.Sprintf(`agent() { "$0" agent --verbose --session-key k%d "$@"; }; %s`, i, tc.script)).expect(0)
				if strings.Contains(got.stderr, "the gateway took the turn") != viaGateway || strings.Contains(got.stderr, "stdin sent nothing") {
					t.Errorf("%s", got)
				}
				if sent := api.Last().Prompt(); api.Count() != i+1 || sent != tc.want {
					t.Errorf("%s sent %q in call %d, want %q", tc.script, sent, api.Count(), tc.want)
				}
			}
		})
	}
}

func TestPipedTextReachesARealCLI(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	w.shellScript(`echo 'print(6 * 7)' | "$0" agent -m explain`).expect(0)
	assertSeen(t, model.Last(), 1, "explain\n\nprint(6 * 7)")
}

func TestPipedTextThatNeverComesOrComesLate(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			// The model answers only once the test has had its chance to write.
			w.set("agents.defaults.cliBackends.slow.command", w.write("slow", "#!/bin/sh\nuntil [ -e \"$HOME/go\" ]; do sleep 0.1; done\nsleep 1; echo answer\n"))
			w.chain("slow")
			reader, writer, err := os.Pipe()
			w.must(err)
			defer reader.Close()
			defer writer.Close()
			cmd := w.pinchCommand("agent", "-m", "explain")
			cmd.Stdin = reader
			p := w.start(cmd)
			p.await("the notice", func() bool { return strings.Contains(p.stderr.String(), "the message goes without it") })
			exit, words := 0, "--message-file -"
			if late {
				_, err := writer.WriteString("late text")
				w.must(err)
				exit, words = 1, "the model did not see it"
			}
			w.write("go", "")
			if got := p.wait().expect(exit, words); got.stdout != "answer\n" {
				t.Errorf("%s", got)
			}
		})
	}
}

func TestPipedTextIsAwaitedAtAShellPrompt(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	w.env["PINCH"] = repoPath("bin", "pinch")
	p, keyboard := w.startOnTerminal(w.command("bash", "--norc", "-i"))
	u := &typist{process: p, keyboard: keyboard}
	u.press(`{ until [ -e go ]; do sleep 0.1; done; cat calc.py; } | "$PINCH" agent -m explain; exit`+"\r", "waiting for stdin to end")
	w.write("go", "")
	u.wait().expect(0)
	assertSeen(t, api.Last(), 1, "explain\n\nprint(6 * 7)")
}

func TestPipedTextIsRefusedBesideAChatCommand(t *testing.T) {
	t.Parallel()
	w, api := worldWithCalc(t)
	w.set("session.resetTriggers", []string{"start over"})
	w.ask("remember plum")
	for _, command := range []string{"/new", "/NEW api/model", "/reset soft", "/model", "/think", "/status", "/stop", "start over"} {
		w.shellScript(`echo api/model | "$0" agent -m '`+command+`'`).expect(2, "takes no text from stdin")
	}
	w.shellScript(`printf 'one\ntwo\n' | while read -r word; do "$0" agent -m "define $word" </dev/null; done`).expect(0)
	assertSeen(t, api.Last(), 1, "remember plum", "define one", "define two")
	if got := w.shellScript(`: | "$0" agent -m /new`).expect(0); api.Count() != 3 || !strings.Contains(got.stdout, "new session") {
		t.Errorf("after %d calls, %s", api.Count(), got)
	}
}
