//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/plugin"
)

const bareSystemPrompt = "You are a helpful assistant."

// A bareCLI is the floor: a CLI driven directly, with its tools off, a one-line
// system prompt and one trivial MCP server.
type bareCLI struct {
	w      *world
	cli    cli
	mcpURL string
}

func (w *world) bare(c cli) bareCLI {
	server := mcp.NewServer(&mcp.Implementation{Name: "trivial", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ping"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
	w.t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	w.must(os.MkdirAll(w.workspace, 0o700))
	return bareCLI{w, c, listener.URL}
}

func (b bareCLI) command(live bool) *exec.Cmd {
	w := b.w
	var cmd *exec.Cmd
	switch b.cli.program {
	case "claude":
		cmd = w.command("claude", "--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
			"--include-partial-messages", "--setting-sources", "user", "--model", b.cli.model, "--tools", "", "--system-prompt", bareSystemPrompt,
			"--strict-mcp-config", "--mcp-config", toJSON(object{"mcpServers": object{"trivial": object{"type": "http", "url": b.mcpURL}}}))
	case "gemini":
		cmd = b.gemini(live)
	default:
		args := []string{"exec", "--json", "--skip-git-repo-check"}
		if live {
			args = []string{"app-server"}
		}
		for _, setting := range []string{
			"model=" + b.cli.model, "analytics.enabled=false", "approval_policy=never", "web_search=disabled", "mcp_servers.trivial.url=" + b.mcpURL,
			"model_instructions_file=" + w.write("bare/system.md", bareSystemPrompt), "features.shell_tool=false", "features.view_image=false",
			"features.multi_agent=false", "features.goals=false", "features.apps=false", "features.plugins=false", "features.shell_snapshot=false",
		} {
			args = append(args, "-c", setting)
		}
		cmd = w.command("codex", args...)
	}
	cmd.Dir = w.workspace
	return cmd
}

// gemini also gets the two variables that make it start faster, as pinch's does.
func (b bareCLI) gemini(live bool) *exec.Cmd {
	w := b.w
	w.write("bare/.gemini/settings.json", toJSON(object{
		"security":   object{"auth": object{"selectedType": "gemini-api-key"}},
		"mcpServers": object{"trivial": object{"httpUrl": b.mcpURL, "trust": true}},
	}))
	policy := w.write("bare/policy.toml", "[[rule]]\ntoolName=\"*\"\ndecision=\"deny\"\npriority=900\n"+
		"[[rule]]\ntoolName=\"*\"\nmcpName=\"trivial\"\ndecision=\"allow\"\npriority=950\n")
	mode := "--output-format=stream-json"
	if live {
		mode = "--acp"
	}
	cmd := w.command("gemini", "--skip-trust", "--model", b.cli.model, "--admin-policy", policy, mode)
	cmd.Env = append(cmd.Env, "GEMINI_CLI_HOME="+filepath.Join(w.home, "bare"), "GEMINI_SYSTEM_MD="+w.write("bare/system.md", bareSystemPrompt),
		"GEMINI_CLI_NO_RELAUNCH=1", "NODE_COMPILE_CACHE="+filepath.Join(w.home, "bare", "cache"))
	return cmd
}

func claudeLine(message string) string {
	return toJSON(object{"type": "user", "message": object{"role": "user", "content": message}}) + "\n"
}

// cold returns a function that times a turn from spawn to exit.
func (b bareCLI) cold(message string) func() time.Duration {
	if b.cli.program == "claude" {
		message = claudeLine(message)
	}
	return func() time.Duration {
		cmd := b.command(false)
		cmd.Stdin = strings.NewReader(message)
		return b.w.start(cmd).answeredIn()
	}
}

// live starts a process, and returns a function that times one more turn on it.
func (b bareCLI) live() func(message string) time.Duration {
	cmd := b.command(true)
	stdin, err := cmd.StdinPipe()
	b.w.must(err)
	stdout, childStdout, err := os.Pipe()
	b.w.must(err)
	cmd.Stdout = childStdout
	b.w.start(cmd)
	b.w.must(childStdout.Close())
	b.w.t.Cleanup(func() { _ = stdin.Close() })
	peer := &barePeer{t: b.w.t, stdin: stdin, stdout: bufio.NewReader(stdout)}

	text := func(message string) []object { return []object{{"type": "text", "text": message}} }
	var turn func(message string)
	switch b.cli.program {
	case "claude":
		turn = func(message string) { peer.exchange(claudeLine(message), `"type":"result"`) }
	case "gemini":
		peer.call("initialize", object{"protocolVersion": 1, "clientCapabilities": object{}}, `"agentCapabilities"`)
		session := peer.call("session/new", object{"cwd": b.w.workspace, "mcpServers": []any{}}, `"result":{"sessionId"`)["sessionId"]
		turn = func(message string) {
			peer.call("session/prompt", object{"sessionId": session, "prompt": text(message)}, `"end_turn"`)
		}
	default:
		peer.call("initialize", object{"clientInfo": object{"name": "bench", "version": "1"}}, `"result"`)
		fmt.Fprintln(stdin, `{"method":"initialized"}`)
		thread := peer.call("thread/start", object{"cwd": b.w.workspace, "sandbox": "read-only"}, `"result":{"thread"`)["thread"].(object)["id"]
		turn = func(message string) {
			peer.call("turn/start", object{"threadId": thread, "input": text(message)}, `"turn/completed"`)
		}
	}
	return func(message string) time.Duration { return timed(func() { turn(message) })() }
}

type barePeer struct {
	t      testing.TB
	stdin  io.Writer
	stdout *bufio.Reader
	calls  int
}

// exchange writes a line, and returns the first that holds a text.
func (p *barePeer) exchange(line, until string) string {
	_, err := io.WriteString(p.stdin, line)
	for line = ""; err == nil && !strings.Contains(line, until); {
		line, err = p.stdout.ReadString('\n')
	}
	if err != nil {
		p.t.Fatalf("the bare CLI never printed %s: %v", until, err)
	}
	return line
}

func (p *barePeer) call(method string, params object, until string) object {
	p.calls++
	var response struct {
		Result object `json:"result"`
	}
	_ = plugin.DecodeJSON([]byte(p.exchange(toJSON(object{"jsonrpc": "2.0", "id": p.calls, "method": method, "params": params})+"\n", until)), &response)
	return response.Result
}
