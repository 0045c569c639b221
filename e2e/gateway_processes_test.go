//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/modeltest"
)

// inTree returns the processes of the gateway's tree that are in a state.
func (g *runningGateway) inTree(state string) []pinch.LiveProcess {
	return slices.DeleteFunc(g.status().Tree.Processes, func(process pinch.LiveProcess) bool { return process.State != state })
}

// parkLoop starts a conversation whose CLI waits for the result of a tool.
func parkLoop(g *runningGateway, model *modeltest.Server) *messagesClient {
	loop := &messagesClient{g: g, model: "auto"}
	loop.offer("read", "Reads a page.")
	model.Enqueue(modeltest.Call("read", `{"n":1}`))
	loop.send(textBlock("Read it."))
	return loop
}

func TestTitleRequestsDisplaceNoLoopConversationOrSpare(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	w.set("gateway.live", object{"maxProcesses": 3, "spares": 1, "maxMemoryMb": 100_000})
	g := w.startGateway()
	loop := parkLoop(g, model)
	chat := g.thread()
	chat.say("Hello.")
	chat.say("Go on.")
	parked, idle := g.livePIDs("parked"), g.livePIDs("idle")
	if len(parked) != 1 || len(idle) != 1 {
		t.Fatalf("the processes are %+v", g.status().Processes)
	}
	for i := range 4 {
		title := g.thread()
		title.request["model"] = claudeCLI.backend + "/haiku"
		title.say(fmt.Sprint("Write title ", i))
	}
	isChatsSpare := func(spare pinch.LiveProcess) bool { return spare.Model == claudeCLI.ref() }
	w.await("the conversation's spare", func() bool { return slices.ContainsFunc(g.inTree("spare"), isChatsSpare) })
	spares := g.livePIDs("spare")
	if now := g.livePIDs("parked", "idle"); len(now) != 3 || !slices.Contains(now, parked[0]) || !slices.Contains(now, idle[0]) {
		t.Errorf("the loop had %v and the conversation %v; now there are %+v", parked, idle, g.status().Processes)
	}
	g.thread().say("A new conversation.")
	if !slices.ContainsFunc(g.livePIDs("idle"), func(pid int) bool { return slices.Contains(spares, pid) }) {
		t.Errorf("the new conversation took none of the spares %v: %+v", spares, g.status().Processes)
	}

	// The loop's process alone exceeds this budget.
	w.set("gateway.live.maxMemoryMb", 1)
	g.awaitLog("config reloaded", 1)
	w.await("the others to go", func() bool { return slices.Equal(g.livePIDs("parked", "idle", "spare"), parked) })
	w.await("their exit", func() bool { return w.processes()[idle[0]] == "" })
	seen := make(chan []pinch.LiveProcess, 1)
	model.Handle(func(*modeltest.Request) modeltest.Reply {
		seen <- g.inTree("answering")
		return modeltest.Text("Done.")
	})
	loop.send(resultBlock(loop.calls[0], textBlock("The page.")))
	assertResults(t, model.Last(), "The page.")
	if answering := <-seen; len(answering) != 1 || answering[0].PID != parked[0] || answering[0].MemoryBytes < 1e6 {
		t.Errorf("the loop was parked in %v, and went on in %+v", parked, answering)
	}
}

// counterServer is an MCP server with state. It adds a line to a file when it starts.
const counterServer = `
require("node:fs").appendFileSync(process.argv[1], "started\n");
let count = 0;
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
	const { id, method, params } = JSON.parse(line);
	const result = {
		initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "counter", version: "1" } }),
		"tools/list": () => ({ tools: [{ name: "next", inputSchema: { type: "object" } }] }),
		"tools/call": () => ({ content: [{ type: "text", text: "count=" + ++count }] }),
	}[method]?.();
	if (result) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});`

func TestSessionlessRequestsStartOnlyTheServersThatTheyCall(t *testing.T) {
	t.Parallel()
	w, model := claudeWorld(t)
	log := filepath.Join(w.home, "starts")
	w.set("mcp.servers.counter", object{"command": "node", "args": []string{"-e", counterServer, log}, "connectTimeout": 120})
	g := w.startGateway()
	starts := func() int {
		lines, _ := os.ReadFile(log)
		return strings.Count(string(lines), "\n")
	}
	w.await("the gateway to list the tools", func() bool { return starts() == 1 && len(w.processes()) == 1 })
	agentThread := func() *thread {
		c := g.thread()
		c.request["model"] = "pinch"
		return c
	}
	count := func(c *thread, message string, want ...string) {
		t.Helper()
		model.Enqueue(modeltest.Call("counter__next", "{}"))
		c.say(message)
		assertResults(t, model.Last(), want...)
	}

	chat := agentThread()
	chat.say("A question that needs no tool.")
	if tools := model.Last().ToolNames(); starts() != 1 || !strings.Contains(fmt.Sprint(tools), "counter__next") {
		t.Errorf("%d starts, and the tools %q", starts(), tools)
	}
	count(chat, "Count.", "count=1")
	for i := range 5 {
		count(agentThread(), fmt.Sprint("Count for stranger ", i), "count=1")
	}
	count(chat, "Count again.", "count=1", "count=2")

	var status gatewayapi.Status
	w.pinch("gateway", "status", "--json").expect(0).decode(&status)
	var total int64
	states := map[string]int{}
	for _, process := range status.Tree.Processes {
		states[process.State]++
		total += process.MemoryBytes
		if process.MemoryBytes < 1e6 {
			t.Errorf("%+v has no memory", process)
		}
	}
	// The conversation keeps its server, and so do four of the five strangers.
	if states["pinch"] != 1 || states["idle"] == 0 || states["mcp"] != 5 || total != status.Tree.MemoryBytes {
		t.Errorf("the tree is %+v", status.Tree)
	}
	text := w.pinch("gateway", "status").expect(0).stdout
	for _, want := range []string{"the gateway, pid", "counter, pid", claudeCLI.ref() + ", pid", "MB in all", "of their 512 MB"} {
		if !strings.Contains(text, want) {
			t.Errorf("the status lacks %q:\n%s", want, text)
		}
	}
}
