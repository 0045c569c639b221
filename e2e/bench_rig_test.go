//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// compare times the floor and pinch in turns, so that both meet the same load,
// and reports each median and their ratio.
func compare(b *testing.B, floor, withPinch func() time.Duration) {
	b.Helper()
	sides := [2]func() time.Duration{floor, withPinch}
	var times [2][]time.Duration
	// The first runs fill caches and make files.
	floor()
	withPinch()
	for round := 0; b.Loop(); round++ {
		for _, side := range []int{round % 2, 1 - round%2} {
			times[side] = append(times[side], sides[side]())
		}
	}
	bare, ours := medianMs(times[0]), medianMs(times[1])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bare, "bare-ms")
	b.ReportMetric(ours, "pinch-ms")
	b.ReportMetric(ours/bare, "pinch/bare")
}

func medianMs(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() * 1000 / 2
}

// trivialMCPServer serves one tool over HTTP until the test ends, and returns its URL.
func trivialMCPServer(t testing.TB) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "trivial", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ping"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	listener := httptest.NewServer(mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
	t.Cleanup(listener.Close)
	return listener.URL
}

// bareClaude is Claude Code driven directly: its tools off, a one-line system
// prompt and one MCP server. Write [bareClaudeLine] to its stdin for each turn.
func (w *world) bareClaude(mcpURL string) *exec.Cmd {
	cmd := w.command("claude", "--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
		"--include-partial-messages", "--setting-sources", "user", "--model", claudeCLI.model,
		"--tools", "", "--system-prompt", "You are a helpful assistant.",
		"--strict-mcp-config", "--mcp-config", toJSON(object{"mcpServers": object{"trivial": object{"type": "http", "url": mcpURL}}}))
	w.must(os.MkdirAll(w.workspace, 0o700))
	cmd.Dir = w.workspace
	return cmd
}

func bareClaudeLine(message string) string {
	return toJSON(object{"type": "user", "message": object{"role": "user", "content": message}}) + "\n"
}

// peakMB returns the most memory that the running process has held, without
// its children, or zero once it has ended.
func (p *process) peakMB() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6
}
