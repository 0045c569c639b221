//go:build e2e

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

// A mishap makes one turn fail. It puts right what it broke before it returns.
type mishap func(w *world, c cli, server *modeltest.Server, args []string) outcome

func TestFailureIsOneClearErrorAndTheSessionSurvives(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		name   string
		mishap mishap
		exit   int
		says   []string
	}{
		{"missing", withoutTheCLI, 1, []string{"(unavailable)", "hint: ", "install"}},
		{"logged-out", loggedOut, 1, []string{"(auth)", "hint: "}},
		{"api-error", withAPIError, 1, []string{"(model_not_found)", "hint: "}},
		{"garbage", withGarbageOutput, 1, []string{"(format)", `{"type":`, "hint: "}},
		{"timeout", pastTheTimeout, 1, []string{"(timeout)", "hint: ", "--timeout"}},
		{"interrupt", withCtrlC, 130, []string{"interrupted"}},
	} {
		t.Run(row.name, func(t *testing.T) {
			eachRealCLI(t, func(t *testing.T, w *world, c cli) {
				server := w.connect(c)
				server.Enqueue(modeltest.Text("I will remember the fruit."))
				w.ask("The password is plum.", "--model", c.ref())

				out := row.mishap(w, c, server, []string{"agent", "--model", c.ref(), "--message", "This one fails."})
				out.expect(row.exit, row.says...)
				t.Log(out.stderr)
				if out.stdout != "" || strings.Count(out.stderr, "\n") > 3 {
					t.Errorf("want one short error and no answer, but %s", out)
				}
				w.assertNothingLeft()

				if got := w.ask("What was the password?", "--model", c.ref()).text(); got != modeltest.DefaultText {
					t.Errorf("the next answer is %q", got)
				}
				assertSeen(t, server.Last(), 1, "The password is plum.", "I will remember the fruit.", "What was the password?")
			})
		})
	}
}

// pinchWith runs pinch with some variables replaced.
func (w *world) pinchWith(args []string, variables ...string) outcome {
	w.t.Helper()
	cmd := w.pinchCommand(args...)
	cmd.Env = append(cmd.Env, variables...)
	return w.start(cmd).wait()
}

func withoutTheCLI(w *world, _ cli, _ *modeltest.Server, args []string) outcome {
	return w.pinchWith(args, "PATH="+filepath.Join(w.root, "nothing"))
}

func loggedOut(w *world, c cli, server *modeltest.Server, args []string) outcome {
	defer w.connectTo(c, server.URL)
	w.write(".claude/settings.json", "{}")
	return w.pinchWith(args, "GEMINI_API_KEY=", "LOOPBACK_KEY=")
}

func withAPIError(w *world, _ cli, server *modeltest.Server, args []string) outcome {
	server.Always(modeltest.Status(http.StatusNotFound))
	defer server.Handle(nil)
	return w.pinch(args...)
}

func withGarbageOutput(w *world, c cli, _ *modeltest.Server, args []string) outcome {
	program := w.write(filepath.Join("broken", c.program), "#!/bin/sh\n[ \"$1\" = --version ] && { echo 99.0.0; exit; }\nprintf '<html>\\033[2J\\377\\n{\"type\":\\n'\n")
	return w.pinchWith(args, "PATH="+filepath.Dir(program))
}

func pastTheTimeout(w *world, _ cli, server *modeltest.Server, args []string) outcome {
	server.Always(modeltest.Hang())
	defer server.Handle(nil)
	return w.pinch(append(args, "--timeout", "3")...)
}

func withCtrlC(w *world, _ cli, server *modeltest.Server, args []string) outcome {
	server.Enqueue(modeltest.Hang())
	p := w.start(w.pinchCommand(args...))
	p.awaitCalls(server, 2)
	p.interrupt()
	return p.wait()
}
