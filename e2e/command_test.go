//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/modeltest"
)

func TestTerminalShowsAWithdrawnAnswerAndThenClaudes(t *testing.T) {
	w := newWorld(t)
	w.provider("api", modeltest.OpenAIChat).Always(modeltest.Text("half an answer").Then(modeltest.Cut()))
	gate := make(chan struct{})
	reply := modeltest.Text("The start\x1b[2J", " and the end.")
	reply.Gate = gate
	w.connect(claudeCLI).Enqueue(reply)
	w.chain("api/model", claudeCLI.ref())

	p, _ := w.startOnTerminal(w.pinchCommand("agent", "-m", "hi"))
	p.await("the first chunk", func() bool { return strings.Contains(p.stdout.String(), "The start") })
	close(gate)
	screen := p.wait().expect(0).stdout
	rest, found := screen, false
	for _, want := range []string{"half an answer", "withdrawn", `The start\u001b[2J and the end.`, "answered by claude-cli"} {
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("no %q in its place in %q", want, screen)
		}
	}
}

func TestCtrlCAtAQuestionRunsNothing(t *testing.T) {
	w := newWorld(t)
	w.connect(claudeCLI).Enqueue(claudeCLI.shell("touch ran"))
	w.set("tools.exec.mode", "ask")

	p, keyboard := w.startOnTerminal(w.pinchCommand("agent", "-m", "hi", "--model", claudeCLI.ref()))
	p.await("the question", func() bool { return strings.Contains(p.stdout.String(), "[y/N]") })
	fmt.Fprint(keyboard, "\x03")
	if screen := p.wait().expect(130).stdout; !strings.Contains(screen, "| touch ran") {
		t.Errorf("the command was not shown: %q", screen)
	}
	if made := filesUnder(w.workspace); len(made) > 0 {
		t.Errorf("the command ran: %v", made)
	}
	w.assertNothingLeft()
}

func TestOpenClawFileRunsClaude(t *testing.T) {
	w := newWorld(t)
	server := w.connect(claudeCLI)
	w.write(".openclaw/workspace/AGENTS.md", "Always mention herons.")
	path := w.write(".openclaw/openclaw.json", `{
		"channels": { "telegram": { "botToken": "${NOT_SET}" } },
		"agents": {
			"defaults": {
				"model": "anthropic/claude-sonnet-4-6",
				"models": { "anthropic/claude-sonnet-4-6": { "agentRuntime": { "id": "claude-cli" } } },
				"workspace": "~/.openclaw/workspace"
			},
			"entries": { "home": {} }
		},
		"tools": {
			"profile": "coding",
			"byProvider": { "anthropic": { "deny": ["sessions_list"] }, "google": { "deny": ["session_status"] } }
		}
	}`)
	w.pinch("config", "validate", "--config", path).expect(0, "channels")
	w.ask("hi", "--config", path)

	request := server.Last()
	assertSeen(t, request, 1, "Always mention herons.")
	tools := request.ToolNames()
	if !slices.Contains(tools, "mcp__openclaw__session_status") || slices.Contains(tools, "mcp__openclaw__sessions_list") {
		t.Errorf("tools.byProvider left %v", tools)
	}
}
