//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// These tests leave pinch out. If one fails, the fault is in the rig or in a
// newly pinned CLI.

func TestModelServerSuitsEachBareCLI(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		cli  cli
		args string
	}{
		{claudeCLI, "--print --allowedTools=Bash"},
		{geminiCLI, "--skip-trust --approval-mode=yolo"},
		{codexCLI, "exec --skip-git-repo-check -c analytics.enabled=false -c approval_policy=never"},
	} {
		t.Run(row.cli.program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.env["GEMINI_CLI_NO_RELAUNCH"] = "1"
			server := w.connect(row.cli)
			call := row.cli.shell("seq 41 43")
			call.Thinking = "I will count."
			server.Enqueue(call, modeltest.Text("All ", "counted."))

			cmd := w.command(row.cli.program, append(strings.Fields(row.args), "--model", row.cli.model)...)
			cmd.Stdin = strings.NewReader("count for me")
			if out := w.start(cmd).wait().expect(0); !strings.Contains(out.stdout, "All counted.") {
				t.Errorf("no answer: %s", out)
			}
			last := server.Last()
			assertSeen(t, last, 1, "count for me", "41\n42\n43")
			if last.Model != row.cli.model || last.Key != row.cli.program+"-key" || last.System == "" || server.Count() != 2 {
				t.Errorf("call %d had model %q, key %q and %d bytes of system text", server.Count(), last.Model, last.Key, len(last.System))
			}
		})
	}
}

func TestBareClaudeReadsASubscriptionLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := modeltest.Start(t)
	w.subscribeClaude(server.URL, "owner")
	server.Always(modeltest.SubscriptionLimit(time.Now().Add(time.Hour)))

	out := w.start(w.command("claude", "--print", "--model", claudeCLI.model, "hi")).wait().expect(1)
	if !strings.Contains(out.stdout, "limit · resets") || server.Last().Key != "owner-token" {
		t.Errorf("the key was %q, and %s", server.Last().Key, out)
	}
}
