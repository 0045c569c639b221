//go:build e2e

package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/modeltest"
)

// stallLimit is the timeoutSeconds of these tests. A CLI on a busy machine needs some of it between two steps.
const stallLimit = 4 * time.Second

// serveTool configures the tool desk__work, which is given its argument n.
func (w *world) serveTool(run func(n int) mcp.Content) {
	type arguments struct {
		N int `json:"n"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "desk"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "work"}, func(_ context.Context, _ *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{run(args.N)}}, nil, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	w.t.Cleanup(web.Close)
	w.set("mcp.servers.desk.url", web.URL+"/mcp")
}

func callWork(n int) modeltest.Reply { return modeltest.Call("desk__work", toJSON(object{"n": n})) }

// withFallback makes a CLI the primary, and an API that always answers its fallback.
func (w *world) withFallback(c cli) (model, fallback *modeltest.Server) {
	model, fallback = w.connect(c), w.provider("api", modeltest.OpenAIChat)
	w.chain(c.ref(), "api/model")
	w.set("gateway.live.spares", 0)
	return model, fallback
}

func (w *world) limitStalls(c cli) {
	w.set("models.providers."+c.backend+".timeoutSeconds", int(stallLimit.Seconds()))
}

// signalCLI signals the processes of this world's CLI: for Codex, the one behind its launcher.
func (w *world) signalCLI(c cli, signal syscall.Signal) {
	marks := map[string]string{"claude": "--output-format", "gemini": "--acp", "codex": "bin/codex app-server"}
	for pid, argv := range w.processes() {
		if strings.Contains(argv, marks[c.program]) && (c.program != "codex" || strings.Contains(argv, "/vendor/")) {
			_ = syscall.Kill(pid, signal) // It may have just gone.
		}
	}
}

// assertFellBack checks that the first attempt failed with some words, and that the fallback answered.
func assertFellBack(t *testing.T, attempts []pinch.Attempt, words string) {
	t.Helper()
	if len(attempts) != 2 || !strings.Contains(attempts[0].Error, words) || attempts[1].Provider != "api" {
		t.Errorf("want %q and then the fallback, got %+v", words, attempts)
	}
}

func TestACLIsModelMayNotStallButItsToolsMayBeSlow(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, fallback := w.withFallback(c)
		w.limitStalls(c)
		w.serveTool(func(int) mcp.Content {
			time.Sleep(stallLimit + time.Second)
			return &mcp.TextContent{Text: "slow-result"}
		})
		call := callWork(1)
		// Gemini's API sends a call whole, so there a slow one is silence.
		if c.program != "gemini" {
			call = modeltest.CallInPieces("desk__work", `{`, `"n"`, `:`, ` `, `1`, `}`)
			call.Delay = stallLimit / 4
		}
		model.Enqueue(call, modeltest.Hang())
		assertFellBack(t, w.ask("work", "--timeout", "60").Meta.Trace.Attempts, "stall timeout")
		assertSeen(t, model.Last(), 1, "slow-result")
		assertSeen(t, fallback.Last(), 1, "slow-result")
	})
}

func TestACLIFrozenDuringAToolOfOursIsGivenUp(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, fallback := w.withFallback(c)
		w.limitStalls(c)
		w.serveTool(func(int) mcp.Content {
			time.Sleep(200 * time.Millisecond) // For the CLI to announce the call.
			w.signalCLI(c, syscall.SIGSTOP)
			return &mcp.TextContent{Text: "the-result"}
		})
		model.Enqueue(callWork(1).Then(callWork(2)))
		assertFellBack(t, w.ask("work", "--timeout", "40").Meta.Trace.Attempts, "frozen")
		if fallback.Last().Count("the-result") == 0 {
			t.Errorf("the fallback saw %s", toJSON(fallback.Last().Messages))
		}
	})
}

func TestACLIFrozenDuringItsOwnToolIsGivenUp(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, _ := w.withFallback(c)
		w.limitStalls(c)
		w.set("tools.exec.security", "full")
		model.Enqueue(c.shell("sleep 5; touch started; sleep 100"))
		p := w.start(w.pinchCommand("agent", "--json", "--message", "work", "--timeout", "60"))
		p.await("the command to outlast the limit", func() bool { return fileExists(filepath.Join(w.workspace, "started")) })
		w.signalCLI(c, syscall.SIGSTOP)
		assertFellBack(t, p.wait().expect(0).report().Meta.Trace.Attempts, "frozen")
	})
}

func TestACLIFrozenWhileParkedIsGivenUp(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, fallback := w.withFallback(c)
		w.limitStalls(c)
		u := &messagesClient{g: w.startGateway(), model: "auto"}
		u.offer("read", "Reads.")
		model.Enqueue(modeltest.Call("read", `{"n":1}`))
		u.send(textBlock("Read it."))
		time.Sleep(stallLimit + time.Second)
		if parked := u.g.livePIDs("parked"); len(u.calls) != 1 || len(parked) != 1 {
			t.Fatalf("the calls are %v, and the parked processes %v", u.calls, parked)
		}
		w.signalCLI(c, syscall.SIGSTOP)
		u.send(resultBlock(u.calls[0], textBlock("the-page")))
		assertSeen(t, fallback.Last(), 1, "Read it.", "the-page")
	})
}

func TestAQuestionIsWithdrawnWhenItsCLIIsKilled(t *testing.T) {
	eachRealCLI(t, func(t *testing.T, w *world, c cli) {
		model, _ := w.withFallback(c)
		w.set("tools.exec", object{"security": "full", "ask": "always"})
		model.Enqueue(c.shell("touch made"))
		w.startGateway()
		client, err := gatewayapi.Find(w.state)
		w.must(err)
		withdrawn := make(chan bool, 1)
		result, err := client.Run(t.Context(), pinch.Turn{Message: "work", Approve: func(ctx context.Context, _ pinch.Approval) bool {
			w.signalCLI(c, syscall.SIGKILL)
			select {
			case <-ctx.Done():
			case <-time.After(10 * time.Second):
			}
			withdrawn <- ctx.Err() != nil
			return false
		}})
		w.must(err)
		byFallback := slices.ContainsFunc(result.Attempts, func(a pinch.Attempt) bool { return a.Provider == "api" })
		if len(result.Attempts) < 2 || !byFallback || !<-withdrawn {
			t.Errorf("the question stood, or the fallback was not tried: %+v", result.Attempts)
		}
	})
}
