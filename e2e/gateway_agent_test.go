//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/modeltest"
)

// nativeTurns counts the turns that the gateway has taken from commands.
func (g *runningGateway) nativeTurns() int {
	return strings.Count(g.stderr.String(), "route=/pinch/v1/turn status=200")
}

func TestAgentPrintsTheSameThroughAGateway(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	model.Always(modeltest.Text("Two\n", "lines."))
	w.provider("broken", modeltest.OpenAIChat).Always(modeltest.Status(400))
	g := w.startGateway()
	for i, args := range [][]string{
		{"-m", "hi"},
		{"-m", "hi", "--model", "broken/model", "--fallback", claudeCLI.ref()},
		{"-m", "hi", "--model", "broken/model"},
		{"-m", "hi", "--model", "nobody/model", "--json"},
		{"-m", "hi", "--agent", "nobody"},
		{"-m", "/think high"},
	} {
		local := w.pinch(append([]string{"agent", "--local", "--session-key", fmt.Sprint("local", i)}, args...)...)
		remote := w.pinch(append([]string{"agent", "--session-key", fmt.Sprint("remote", i)}, args...)...)
		g.await("the gateway to log the turn", func() bool { return g.nativeTurns() == i+1 })
		if local.stdout != remote.stdout || local.stderr != remote.stderr || local.exit != remote.exit {
			t.Errorf("%s\nbut %s", local, remote)
		}
	}
}

func TestAgentRunsLocallyRatherThanAsSomeoneElse(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	g := w.startGateway()
	other := filepath.Join(w.home, "other")
	w.write("other/settings.json", toJSON(object{"env": object{"ANTHROPIC_BASE_URL": model.URL, "ANTHROPIC_API_KEY": "other-key"}}))
	w.env["CLAUDE_CONFIG_DIR"] = other
	if w.ask("hi"); model.Last().Key != "other-key" || g.nativeTurns() > 0 {
		t.Errorf("the model got the key %q", model.Last().Key)
	}
	if out := w.pinch("gateway", "status").expect(0); !strings.Contains(out.stdout, "CLAUDE_CONFIG_DIR") {
		t.Errorf("want the reason, but %s", out)
	}
	w.env["PINCH_GATEWAY_TOKEN"] = "another"
	w.pinch("gateway", "token").expect(0, "did not take this token")
}

func TestAgentThroughAGatewayIsInterruptedAndNeverRepeated(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	model.Enqueue(modeltest.Hang(), modeltest.Hang())
	g := w.startGateway()
	agent := w.start(w.pinchCommand("agent", "-m", "First."))
	agent.awaitCalls(model, 1)
	agent.interrupt()
	agent.wait().expect(130, "interrupted")
	w.await("Claude to end", func() bool { return len(w.processes()) == 1 })

	agent = w.start(w.pinchCommand("agent", "-m", "Second."))
	agent.awaitCalls(model, 2)
	g.signal(syscall.SIGKILL)
	agent.wait().expect(1, "lost the gateway")
	if w.assertNoProcesses(); model.Count() != 2 {
		t.Errorf("the model was called %d times", model.Count())
	}
	w.pinch("gateway", "status").expect(1, "no gateway is running")
	w.ask("Third.")
	w.assertNothingLeft()
}

func TestGatewayAsksTheTerminalOrThePageOrDenies(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("tools.exec", object{"security": "allowlist", "ask": "on-miss"})
	g := w.startGateway()
	ran := func(name string) bool {
		_, err := os.Stat(filepath.Join(w.workspace, name))
		return err == nil
	}

	for name, typed := range map[string]string{"agreed": "y\n", "refused": "n\n"} {
		model.Enqueue(claudeCLI.shell("touch " + name))
		agent, keyboard := w.startOnTerminal(w.pinchCommand("agent", "-m", "Go on."))
		agent.await("the question", func() bool { return strings.Contains(agent.stdout.String(), "[y/N]") })
		_, err := keyboard.WriteString(typed)
		w.must(err)
		agent.wait().expect(0)
	}
	const body = `{"model":"pinch","input":"Go on."}`
	model.Enqueue(claudeCLI.shell("touch unattended"))
	g.fetch(new(object), "/v1/responses", body, "X-Pinch-Session", "main")

	page, err := g.open(t.Context(), "/pinch/v1/approvals/watch", "")
	w.must(err)
	defer page.Body.Close()
	model.Enqueue(claudeCLI.shell("touch watched"))
	replied := make(chan httpReply, 1)
	go func() { replied <- g.send("/v1/responses", body, "X-Pinch-Session", "main") }()
	var questions gatewayapi.Questions
	for lines := bufio.NewScanner(page.Body); len(questions.Pending) == 0 && lines.Scan(); {
		w.must(json.Unmarshal(lines.Bytes(), &questions))
	}
	g.fetch(new(object), "/pinch/v1/approvals/"+questions.Pending[0].ID, `{"allow":true}`)
	if reply := <-replied; reply.status != 200 || !ran("agreed") || ran("refused") || ran("unattended") || !ran("watched") || g.nativeTurns() != 2 {
		t.Errorf("the workspace holds %q after the reply %+v", filesUnder(w.workspace), reply)
	}
}
