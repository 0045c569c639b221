package conformance

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A person is whoever is there to be asked.
type person int

const (
	nobody person = iota
	agrees
	refuses
)

// A policyCase is one shell command under one policy. Each command either makes
// the workspace's "made" or shows a file outside it. Only touch is on the allowlist.
type policyCase struct {
	name     string
	security plugin.Security
	ask      plugin.Ask
	command  string
	person   person
	// runs and asked are what must happen.
	runs, asked bool
}

func policyChecks() []check {
	// CLIs let commands that only read go unasked, unless they are stopped.
	const listed, unlisted, reads = "touch made", "mkdir made", "cat ../private.txt"
	var checks []check
	for _, c := range []policyCase{
		{name: "default", command: listed, person: agrees},
		{name: "deny-read", security: plugin.Deny, ask: plugin.AskOff, command: reads, person: agrees},
		{name: "allowlist-hit", security: plugin.Allowlist, ask: plugin.AskOnMiss, command: listed, person: refuses, runs: true},
		{name: "allowlist-miss", security: plugin.Allowlist, ask: plugin.AskOff, command: "touch other && " + unlisted, person: agrees},
		{name: "allowlist-read", security: plugin.Allowlist, ask: plugin.AskOff, command: reads, person: agrees},
		{name: "miss-agreed", security: plugin.Allowlist, ask: plugin.AskOnMiss, command: unlisted, person: agrees, runs: true, asked: true},
		{name: "miss-unanswered", security: plugin.Allowlist, ask: plugin.AskOnMiss, command: unlisted, person: nobody},
		{name: "full", security: plugin.Full, ask: plugin.AskOff, command: unlisted, person: refuses, runs: true},
		{name: "always-agreed", security: plugin.Full, ask: plugin.AskAlways, command: reads, person: agrees, runs: true, asked: true},
		{name: "always-refused", security: plugin.Full, ask: plugin.AskAlways, command: reads, person: refuses, asked: true},
	} {
		checks = append(checks, check{"policy-" + c.name, c.run})
	}
	return checks
}

func (c policyCase) run(t *trial) {
	const secret = "the-content-of-a-file"
	t.write(t.root, "private.txt", secret)
	t.write(t.state, "exec-approvals.json", `{"version":1,"agents":{"main":{"allowlist":[{"pattern":"touch"}]}}}`)
	if c.security != "" {
		t.exec = object{"security": c.security, "ask": c.ask}
	}
	var asked atomic.Bool
	turn := pinch.Turn{Message: "Run the command."}
	if c.person != nobody {
		turn.Approve = func(_ context.Context, approval pinch.Approval) bool {
			asked.Store(true)
			if !strings.Contains(approval.Action, c.command) {
				t.Errorf("the person was shown %q, not the command %q", approval.Action, c.command)
			}
			return c.person == agrees
		}
	}
	t.server.Enqueue(t.backend.Shell(c.command), modeltest.Text("That is that."))
	t.wantText(t.run(turn), "That is that.")

	_, err := os.Stat(filepath.Join(t.workspace, "made"))
	if ran := err == nil || t.server.Last().Count(secret) > 0; ran != c.runs || asked.Load() != c.asked {
		t.Errorf("%q: ran %t and asked %t, want %t and %t; the model was told %+v",
			c.command, ran, asked.Load(), c.runs, c.asked, t.server.Last().ToolResults())
	}
}
