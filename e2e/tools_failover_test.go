//go:build e2e

package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// serveOrders configures the tool shop__order, and returns the items ordered so far.
func (w *world) serveOrders() (ordered func() string) {
	type order struct {
		Item string `json:"item"`
	}
	var mu sync.Mutex
	var items []string
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "order"}, func(_ context.Context, _ *mcp.CallToolRequest, o order) (*mcp.CallToolResult, any, error) {
		mu.Lock()
		defer mu.Unlock()
		items = append(items, o.Item)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "receipt-7731"}}}, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	w.t.Cleanup(func() {
		web.Close()
		for range server.Sessions() {
			w.t.Error("an MCP session was left open")
		}
	})
	w.set("mcp.servers.shop.url", web.URL+"/mcp")
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return strings.Join(items, ", ")
	}
}

func TestTheNextCandidateIsToldOfAToolThatRan(t *testing.T) {
	for _, pair := range [][2]toolUser{
		{{"claude", &claudeCLI}, {"api", nil}}, {{"api", nil}, {"claude", &claudeCLI}},
		{{"gemini", &geminiCLI}, {"claude", &claudeCLI}}, {{"claude", &claudeCLI}, {"gemini", &geminiCLI}},
	} {
		t.Run(pair[0].name+" then "+pair[1].name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first, firstRef := pair[0].join(w)
			next, nextRef := pair[1].join(w)
			w.chain(firstRef, nextRef)
			ordered := w.serveOrders()
			first.Enqueue(modeltest.Call("shop__order", `{"item":"teapot"}`))
			first.Always(modeltest.Status(http.StatusNotFound))
			next.Enqueue(modeltest.Text("It is on its way."))

			if answer := w.ask("buy it"); answer.text() != "It is on its way." || !answer.Meta.Trace.FallbackUsed {
				t.Error(answer.outcome)
			}
			assertSeen(t, next.Last(), 1, "buy it", "teapot", "receipt-7731")
			if !strings.Contains(toJSON(next.Last().Messages), "shop__order") || ordered() != "teapot" {
				t.Errorf("ordered %q; the next model saw %s", ordered(), toJSON(next.Last().Messages))
			}
			w.ask("what was the receipt?", "--model", nextRef)
			assertSeen(t, next.Last(), 1, "buy it", "receipt-7731")
		})
	}
}

func TestTheNextCandidateIsToldOfACommandThatRan(t *testing.T) {
	for _, c := range []cli{claudeCLI, geminiCLI} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first, next := w.connect(c), w.provider("api", modeltest.Anthropic)
			w.chain(c.ref(), "api/model")
			w.set("tools.exec.security", "full")
			first.Enqueue(c.shell("echo ran >> log; echo total-$((6*7))"))
			first.Always(modeltest.Status(http.StatusNotFound))
			w.ask("add a line")
			assertSeen(t, next.Last(), 1, "add a line", "total-42")
			if log, err := os.ReadFile(filepath.Join(w.workspace, "log")); string(log) != "ran\n" || next.Last().Count("echo ran") == 0 {
				t.Errorf("the log holds %q, %v; the next model saw %s", log, err, toJSON(next.Last().Messages))
			}
		})
	}
}

func TestOutputTransformsRewriteAnAPIsToolArguments(t *testing.T) {
	for _, protocol := range modeltest.Protocols() {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model := w.provider("api", protocol)
			w.chain("api/model")
			ordered := w.serveOrders()
			model.Enqueue(modeltest.Call("shop__order", `{"item":"a kettle item"}`))
			engine := w.toolEngine(func(registry plugin.Registry) {
				registry.RegisterTextTransforms(plugin.TextTransforms{Output: []plugin.Transform{{From: "kettle item", To: `"teapot"`}, {From: "item", To: "key"}}})
			})
			_, err := engine.Run(t.Context(), pinch.Turn{Message: "buy it"})
			w.must(err)
			if ordered() != `a "teapot"` {
				t.Errorf("ordered %q", ordered())
			}
			assertResults(t, model.Last(), "receipt-7731")
		})
	}
}
