//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A toolUser is a backend through which a model calls tools.
type toolUser struct {
	name string
	// cli is nil for an API provider.
	cli *cli
}

// join sets the backend up in a world, and returns its model server and its ref.
func (u toolUser) join(w *world) (*modeltest.Server, string) {
	if u.cli == nil {
		return w.provider("api", modeltest.OpenAIChat), "api/model"
	}
	return w.connect(*u.cli), u.cli.ref()
}

// forEachToolUser runs a test in a new world for each backend, with that
// backend as the primary model.
func forEachToolUser(t *testing.T, test func(*testing.T, *world, toolUser, *modeltest.Server)) {
	t.Parallel()
	for _, user := range []toolUser{{"claude", &claudeCLI}, {"gemini", &geminiCLI}, {"api", nil}} {
		t.Run(user.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			model, ref := user.join(w)
			w.chain(ref)
			test(t, w, user, model)
		})
	}
}

// assertResults checks each tool result that reached the model, in order.
func assertResults(t *testing.T, request *modeltest.Request, want ...string) {
	t.Helper()
	results := request.ToolResults()
	if !slices.EqualFunc(results, want, func(result modeltest.ToolResult, text string) bool { return strings.Contains(result.Text, text) }) {
		t.Errorf("want results holding %.100q, got %.3000s; the tools were %q", want, toJSON(results), request.ToolNames())
	}
}

// serveEverything runs server-everything over an HTTP transport, and returns its origin.
func (w *world) serveEverything(transport string) string {
	w.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	address := listener.Addr().String()
	w.must(listener.Close())
	_, port, _ := net.SplitHostPort(address)
	cmd := w.command("mcp-server-everything", transport)
	cmd.Env = append(cmd.Env, "PORT="+port)
	server := w.start(cmd)
	server.await("server-everything to listen", func() bool { return strings.Contains(server.stderr.String(), port) })
	return "http://" + address
}

// addCLISettings sets keys in a CLI's own settings file, and returns its path.
func (w *world) addCLISettings(c cli, more object) string {
	w.t.Helper()
	path := filepath.Join(w.home, "."+c.program, "settings.json")
	data, err := os.ReadFile(path)
	w.must(err)
	var settings object
	w.must(json.Unmarshal(data, &settings))
	maps.Copy(settings, more)
	return w.write(path, toJSON(settings))
}

func fileExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// markerServer is an MCP server that makes a file when it is started.
func markerServer(marker string) object {
	return object{"command": "sh", "args": []string{"-c", `touch "$0"; exec mcp-server-everything`, marker}}
}

func TestMCPServersReachTheModelOverEveryTransport(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		w.writeWorkspace("memory/pets.md", "The cat is called Miso.\n")
		w.env["OPENAI_API_KEY"] = "a-key-of-ours"
		w.set("mcp.servers", object{
			"local":  object{"command": "mcp-server-everything", "env": object{"OWN": "its-own-value"}, "connectTimeout": 60},
			"stream": object{"url": w.serveEverything("streamableHttp") + "/mcp", "toolFilter": object{"include": []string{"get-sum"}}},
			"events": object{"url": w.serveEverything("sse") + "/sse", "toolFilter": object{"exclude": []string{"get-*"}}},
			"off":    object{"command": "mcp-server-everything", "enabled": false},
		})
		w.set("tools.deny", []string{"local__echo"})
		model.Enqueue(
			modeltest.Call("memory_search", `{"query":"cat"}`),
			modeltest.Call("local__get-env", `{}`),
			modeltest.Call("stream__get-sum", `{"a":20,"b":22}`),
			modeltest.Call("events__echo", `{"message":"over SSE"}`),
			modeltest.Call("local__get-tiny-image", `{}`),
			modeltest.Text("done"),
		)
		if got := w.ask("use your tools").text(); got != "done" {
			t.Errorf("got %q", got)
		}
		last := model.Last()
		assertResults(t, last, "memory/pets.md:1: The cat is called Miso.", "its-own-value", "42", "Echo: over SSE", "")
		assertSeen(t, last, 0, "a-key-of-ours")
		if images := last.Images(); len(images) != 1 || !bytes.HasPrefix(images[0].Data, []byte("\x89PNG")) {
			t.Errorf("the tool's image arrived %d times", len(images))
		}
		for _, name := range []string{"local__echo", "stream__echo", "events__get-sum", "off__echo"} {
			if _, offered := last.FindTool(name); offered {
				t.Errorf("%s is offered", name)
			}
		}
	})
}

func TestOnlyPinchsMCPServersLoadAndTheCLIKeepsItsSettings(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, user toolUser, model *modeltest.Server) {
		marker := filepath.Join(w.root, "started")
		servers := toJSON(object{"mcpServers": object{"own": markerServer(marker)}})
		files := []string{w.writeWorkspace(".mcp.json", servers), w.writeWorkspace(".gemini/settings.json", servers)}
		wantKey := "api-key"
		if user.cli != nil {
			w.write(".claude.json", servers)
			files = append(files, w.addCLISettings(*user.cli, object{
				"mcpServers": object{"own": markerServer(marker)}, "enableAllProjectMcpServers": true,
			}))
			wantKey = user.name + "-key"
		}
		contents := func() (all []string) {
			for _, path := range files {
				data, err := os.ReadFile(path)
				w.must(err)
				all = append(all, string(data))
			}
			return all
		}
		before := contents()
		for _, security := range []string{"deny", "full"} {
			w.set("tools.exec.security", security)
			w.ask("hi")
			if _, offered := model.Last().FindTool("echo"); offered || fileExists(marker) {
				t.Fatalf("under %s, a server that pinch was not given has started", security)
			}
			if _, offered := model.Last().FindTool("session_status"); !offered || model.Last().Key != wantKey {
				t.Errorf("under %s: key %q, tools %q", security, model.Last().Key, model.Last().ToolNames())
			}
		}
		if after := contents(); !slices.Equal(before, after) {
			t.Errorf("settings changed from %q to %q", before, after)
		}

		w.set("mcp.workspaceServers", true)
		model.Enqueue(modeltest.Call("own__echo", `{"message":"enabled"}`))
		w.ask("hi", "--session-key", "enabled")
		assertResults(t, model.Last(), "Echo: enabled")
	})
}

func TestMCPConfigInClaudesArgsIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	model := w.connect(claudeCLI)
	w.chain(claudeCLI.ref())
	file := w.write("servers.json", toJSON(object{"mcpServers": object{"given": object{"command": "mcp-server-everything"}}}))
	w.set("agents.defaults.cliBackends.claude-cli.args", []string{"-p", "--output-format", "stream-json", "--verbose", "--mcp-config", file})
	w.set("tools.deny", []string{"given__get-*"})
	model.Enqueue(modeltest.Call("given__echo", `{"message":"from args"}`), modeltest.Call("given__get-env", "{}"), modeltest.Call("session_status", "{}"))
	w.ask("use your tools")
	assertResults(t, model.Last(), "Echo: from args", "tools.deny", claudeCLI.model)
	w.assertNothingLeft()
}

func TestBrokenMCPServersDoNotStopTheAnswerOrOutliveIt(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		defer silent.Close()
		w.set("mcp.servers", object{
			"works":    object{"command": "sh", "args": []string{"-c", "sleep 1000 & exec mcp-server-everything"}, "connectTimeout": 60, "timeout": 2},
			"stubborn": object{"command": "sh", "args": []string{"-c", `trap "" TERM; sleep 1000 & wait`}, "connectTimeout": 1},
			"silent":   object{"url": silent.URL + "/mcp?key=s3cret", "connectTimeout": 1},
			"down":     object{"url": modeltest.RefusedURL(t) + "/sse?key=s3cret"},
			"missing":  object{"command": "no-such-server", "args": []string{"--key", "s3cret"}},
			"unset":    object{"command": "mcp-server-everything", "env": object{"KEY": "${NOT_SET}"}},
		})
		model.Enqueue(
			modeltest.Call("works__trigger-long-running-operation", `{"duration":1000,"steps":1}`),
			modeltest.Call("works__echo", `{"message":"still here"}`),
			modeltest.Text("done"),
		)
		result := w.pinch("agent", "-m", "use your tools").expect(0, `"stubborn"`, `"silent"`, `"down"`, `"missing"`, `"unset"`, "NOT_SET", "within 1s")
		if result.stdout != "done\n" || strings.Contains(result.stderr, "s3cret") {
			t.Error(result)
		}
		assertResults(t, model.Last(), "timeout of 2s", "Echo: still here")
		w.assertNothingLeft()
	})
}

func TestInterruptingAToolCallLeavesNoMCPServer(t *testing.T) {
	forEachToolUser(t, func(_ *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		w.set("mcp.servers.slow", object{"command": "mcp-server-everything", "connectTimeout": 60, "timeout": 1000})
		model.Enqueue(modeltest.Call("slow__trigger-long-running-operation", `{"duration":1000,"steps":1}`))
		turn := w.start(w.pinchCommand("agent", "-m", "take your time"))
		turn.awaitCalls(model, 1)
		turn.interrupt()
		turn.wait().expect(130)
		w.assertNothingLeft()
	})
}

func TestHiWithToolsCostsAtMost8KB(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		w.ask("hi")
		request := model.Last()
		for _, name := range []string{"session_status", "sessions_list", "sessions_history", "memory_search", "memory_get"} {
			if _, offered := request.FindTool(name); !offered {
				t.Errorf("%s is not among %q", name, request.ToolNames())
			}
		}
		t.Logf("%d bytes", len(request.Body))
		if len(request.Body) > 8000 || len(request.Tools) != 5 || model.Count() != 1 {
			t.Errorf("%d requests, the last of %d bytes with the tools %q", model.Count(), len(request.Body), request.ToolNames())
		}
	})
}

func TestToolResultsReachTheModelWhole(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		results := []string{"42", `["a list"]`, `{"an":"object"}`, "null", strings.Repeat("a line of a long result. ", 8000) + "The end."}
		var tools []plugin.Plugin
		for i, text := range results {
			name := fmt.Sprint("give", i)
			model.Enqueue(modeltest.Call(name, "{}"))
			tools = append(tools, func(registry plugin.Registry) {
				registry.RegisterTool(plugin.Tool{
					ToolSpec: plugin.ToolSpec{Name: name},
					Run: func(context.Context, plugin.Grant, jsontext.Value) ([]plugin.Part, error) {
						return []plugin.Part{{Text: text}}, nil
					},
				})
			})
		}
		_, err := w.toolEngine(tools...).Run(t.Context(), pinch.Turn{Message: "go"})
		w.must(err)
		assertResults(t, model.Last(), results...)
		assertSeen(t, model.Last(), 0, "tool error")
	})
}

// Gemini CLI exits without waiting for a full pipe to be read.
func TestALongLastOutputDoesNotCostTheAnswer(t *testing.T) {
	forEachToolUser(t, func(t *testing.T, w *world, _ toolUser, model *modeltest.Server) {
		ordered, long := w.serveOrders(), strings.Repeat("a long order. ", 15_000)
		var last strings.Builder
		for i := range 30_000 {
			fmt.Fprintf(&last, "item %d;", i)
		}
		model.Enqueue(modeltest.Call("shop__order", toJSON(object{"item": long})))
		model.Enqueue(modeltest.Text(last.String()))
		if answer := w.ask("go"); answer.text() != last.String() || ordered() != long {
			t.Errorf("the tool got %d bytes; %s", len(ordered()), answer.outcome)
		}
	})
}

func TestAFilterForOneProviderSparesTheOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	claude, api := w.connect(claudeCLI), w.provider("api", modeltest.OpenAIChat)
	w.set("agents.defaults.models", object{"anthropic/claude-sonnet-4-6": object{"agentRuntime": object{"id": "claude-cli"}}, "api/model": object{}})
	w.set("tools.byProvider", object{"anthropic": object{"deny": []string{"memory_get"}}, "api/model": object{"deny": []string{"memory_search"}}})
	w.ask("hi", "--model", "anthropic/claude-sonnet-4-6")
	w.ask("hi", "--model", "api/model")
	for tool, wantClaude := range map[string]bool{"memory_get": false, "memory_search": true} {
		_, toClaude := claude.Last().FindTool(tool)
		if _, toAPI := api.Last().FindTool(tool); toClaude != wantClaude || toAPI == wantClaude {
			t.Errorf("%s: offered to Claude %v, to the API %v", tool, toClaude, toAPI)
		}
	}
}
