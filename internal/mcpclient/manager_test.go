package mcpclient

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func addTool(server *mcp.Server, name string, run func(context.Context, *mcp.CallToolRequest) string) {
	server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
		func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx, request)}}}, nil
		})
}

func addEcho(server *mcp.Server) {
	addTool(server, "echo", func(_ context.Context, request *mcp.CallToolRequest) string { return string(request.Params.Arguments) })
}

func testServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	addEcho(server)
	addTool(server, "slow", func(ctx context.Context, _ *mcp.CallToolRequest) string { <-ctx.Done(); return "" })
	return server
}

// A machine runs stdio servers in memory. A command's name says how it behaves.
type machine struct {
	mu      sync.Mutex
	started []*process
	mended  bool
}

type process struct {
	net.Conn
	far    net.Conn
	server *mcp.Server
	env    plugin.Env
	dir    string
	closed chan struct{}
}

func (p *process) PID() int { return 2 }

func (p *process) Close() error {
	close(p.closed)
	return p.Conn.Close()
}

func (m *machine) spawn(command string, _ []string, env plugin.Env, dir string) (Child, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if command == "missing" {
		return nil, errors.New("missing is not on PATH")
	}
	near, far := net.Pipe()
	p := &process{Conn: near, far: far, server: testServer(), env: env, dir: dir, closed: make(chan struct{})}
	m.started = append(m.started, p)
	switch {
	case command == "works" || m.mended:
		_, err := p.server.Connect(context.Background(), &mcp.IOTransport{Reader: far, Writer: far}, nil)
		return p, err
	case command == "exits":
		return p, far.Close()
	case command == "babbles":
		go func() { _, _ = io.Copy(io.Discard, far) }()
		go func() { _, _ = fmt.Fprintln(far, "using key", env["KEY"]) }()
	}
	return p, nil
}

func (m *machine) expect(t *testing.T, started, running int) {
	t.Helper()
	synctest.Wait()
	alive := 0
	for _, p := range m.started {
		select {
		case <-p.closed:
		default:
			alive++
		}
	}
	if len(m.started) != started || alive != running {
		t.Errorf("%d started and %d running, want %d and %d", len(m.started), alive, started, running)
	}
}

// withMachine runs a test on a fake clock, and checks that Close leaves nothing.
func withMachine(t *testing.T, test func(*testing.T, *machine, *Manager)) {
	synctest.Test(t, func(t *testing.T) {
		machine := &machine{}
		manager := NewManager(machine.spawn)
		test(t, machine, manager)
		manager.Close()
		machine.expect(t, len(machine.started), 0)
	})
}

func commands(names ...string) config.MCP {
	cfg := config.MCP{Servers: map[string]config.MCPServer{}}
	for _, name := range names {
		cfg.Servers[name] = config.MCPServer{
			Command: strings.TrimRight(name, "0123456789"), Env: map[string]string{"KEY": "s3cret"},
			ConnectTimeout: 5 * time.Second, Timeout: 7 * time.Second,
		}
	}
	return cfg
}

// turn connects to every server, as a turn does that calls a tool of each.
func turn(t *testing.T, m *Manager, session string, cfg config.MCP) *Lease {
	lease := m.Probe(t.Context(), session, cfg, "", nil)
	lease.Release()
	return lease
}

func names(lease *Lease) string {
	var names []string
	for _, tool := range lease.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func call(t *testing.T, lease *Lease, name, args string) string {
	t.Helper()
	i := slices.IndexFunc(lease.Tools, func(tool plugin.Tool) bool { return tool.Name == name })
	if i < 0 {
		t.Fatalf("no %s among %q; notices %q", name, names(lease), lease.Notices)
	}
	parts, err := lease.Tools[i].Run(t.Context(), plugin.Grant{}, jsontext.Value(args))
	if err != nil {
		return "error: " + err.Error()
	}
	return plugin.TextOf(parts)
}

func TestNoServersCostNothing(t *testing.T) {
	m := NewManager(nil)
	defer m.Close()
	if allocations := testing.AllocsPerRun(10, func() { turn(t, m, "s", config.MCP{}) }); allocations > 3 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestBrokenServersAreNamedAndCostOneTimeoutOnce(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		cfg := commands("works", "hangs1", "hangs2", "exits", "missing", "babbles")
		cfg.Servers["unset"] = config.MCPServer{Unusable: errors.New("TOKEN is not set")}
		check := func(session string, wantWait time.Duration) {
			t.Helper()
			start := time.Now()
			lease := turn(t, m, session, cfg)
			if waited := time.Since(start); waited != wantWait || names(lease) != "works__echo works__slow" {
				t.Errorf("waited %v for %q, want %v", waited, names(lease), wantWait)
			}
			want := [][2]string{
				{"babbles", "other than MCP"}, {"exits", "exited"}, {"hangs1", "within 5s"}, {"hangs2", "within 5s"},
				{"missing", "not on PATH"}, {"unset", "TOKEN is not set"},
			}
			if !slices.EqualFunc(lease.Notices, want, func(notice string, want [2]string) bool {
				return strings.Contains(notice, want[0]) && strings.Contains(notice, want[1]) && !strings.Contains(notice, "s3cret")
			}) {
				t.Errorf("notices %q", lease.Notices)
			}
		}
		check("first", 5*time.Second)
		machine.expect(t, 5, 1)
		check("first", 0)
		check("second", 0)
		time.Sleep(retryAfter)
		check("first", retryPatience)

		time.Sleep(2 * retryAfter)
		machine.mu.Lock()
		machine.mended = true
		machine.mu.Unlock()
		if lease := turn(t, m, "first", cfg); !strings.Contains(names(lease), "hangs1__echo") || len(lease.Notices) != 2 {
			t.Errorf("once mended: %q, %q", names(lease), lease.Notices)
		}
	})
}

func TestACancelledTurnDoesNotWaitOrBlameTheServer(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		m.Acquire(ctx, "s", commands("hangs"), "", nil).Release()
		m.Drop("s")
		machine.expect(t, 1, 0)
		if time.Since(start) != time.Second || len(m.failures) != 0 {
			t.Errorf("waited %v; failures %v", time.Since(start), m.failures)
		}
	})
}

func TestConnectionsAreReusedBySessionAndReaped(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		cfg := commands("works")
		turn(t, m, "for ever", cfg)
		cfg.SessionIdleTTL = time.Minute
		turn(t, m, "a", cfg)
		turn(t, m, "b", cfg)
		time.Sleep(59 * time.Second)
		long := m.Acquire(t.Context(), "a", cfg, "", nil)
		machine.expect(t, 3, 3)
		time.Sleep(time.Hour)
		machine.expect(t, 3, 2)
		long.Release()
		long.Release()
		time.Sleep(time.Minute)
		machine.expect(t, 3, 1)
		m.Drop("for ever")
		machine.expect(t, 3, 0)
	})
}

func TestAChangedConfigReconnectsAndSparesTheRunningTurn(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		running := m.Acquire(t.Context(), "s", commands("works"), "", nil)
		rotated := commands("works")
		rotated.Servers["works"].Env["KEY"] = "new"
		if next := turn(t, m, "s", rotated); next.Fingerprint != running.Fingerprint {
			t.Error("a new key changed the fingerprint")
		}
		if got := call(t, running, "works__echo", `{"a":1}`); got != `{"a":1}` {
			t.Error(got)
		}
		running.Release()
		machine.expect(t, 2, 1)
		if other := turn(t, m, "s", commands("missing")); other.Fingerprint == running.Fingerprint || other.Fingerprint == "" {
			t.Errorf("other servers have the fingerprint %q", other.Fingerprint)
		}
		machine.expect(t, 2, 0)
	})
}

func TestADeadServerIsRestarted(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		turn(t, m, "s", commands("works"))
		machine.started[0].far.Close()
		machine.expect(t, 1, 0)

		lease := m.Probe(t.Context(), "s", commands("works"), "", nil)
		defer lease.Release()
		time.AfterFunc(time.Second, func() { machine.started[1].far.Close() })
		if got := call(t, lease, "works__slow", "{}"); !strings.Contains(got, "exited") {
			t.Errorf("dying in a call: %s", got)
		}
		if got := call(t, lease, "works__echo", "{}"); got != "{}" {
			t.Errorf("the next call: %s", got)
		}
		machine.expect(t, 3, 1)
	})
}

func TestACallTimesOutAndTheServerStays(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		lease := m.Acquire(t.Context(), "s", commands("works"), "", nil)
		defer lease.Release()
		if got := call(t, lease, "works__slow", "{}"); !strings.Contains(got, "timeout of 7s") {
			t.Error(got)
		}
		machine.started[0].server.RemoveTools("echo")
		if got := call(t, lease, "works__echo", "{}"); !strings.Contains(got, "unknown tool") {
			t.Error(got)
		}
		time.Sleep(time.Minute)
		machine.expect(t, 1, 1)
		if got := names(turn(t, m, "s", commands("works"))); got != "works__slow" {
			t.Errorf("after the list changed: %s", got)
		}
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		var leases []*Lease
		for i := range maxConnections + 1 {
			leases = append(leases, m.Probe(t.Context(), fmt.Sprint(i), commands("works"), "", nil))
		}
		if notices := leases[maxConnections].Notices; len(notices) != 1 || !strings.Contains(notices[0], "limit of 256") {
			t.Errorf("notices %q", notices)
		}
		for _, lease := range leases {
			lease.Release()
			time.Sleep(time.Second)
		}
		turn(t, m, fmt.Sprint(maxConnections-1), commands("works"))
		machine.expect(t, maxConnections, maxIdle)
	})
}

func TestFilterEnvironmentAndFolder(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		cfg := config.MCP{Servers: map[string]config.MCPServer{
			"s": {Command: "works", Env: map[string]string{"OWN": "1"}, Include: []string{"*o*"}, Exclude: []string{"sl*"}},
		}}
		lease := m.Acquire(t.Context(), "s", cfg, "/space", plugin.Env{"PATH": "/bin", "OPENAI_API_KEY": "k", "NODE_OPTIONS": "x"})
		defer lease.Release()
		if p := machine.started[0]; names(lease) != "s__echo" || p.dir != "/space" || !maps.Equal(p.env, plugin.Env{"PATH": "/bin", "OWN": "1"}) {
			t.Errorf("tools %q in %s with %v", names(lease), p.dir, p.env)
		}
	})
}
