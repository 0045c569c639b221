//go:build e2e && openclaw

package e2e

import (
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// An openClaw is a release that scripts/install-openclaw has installed.
type openClaw struct {
	w       *world
	program string
	port    int
}

const openClawToken = "bench-token"

func newOpenClaw(b *testing.B, folder string) (openClaw, *modeltest.Server) {
	w := newWorld(b)
	server := w.connect(claudeCLI)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	o := openClaw{w, openClawIn(folder), listener.Addr().(*net.TCPAddr).Port}
	w.must(listener.Close())
	w.write(".openclaw/openclaw.json", toJSON(object{
		"agents": object{"defaults": object{"model": object{"primary": claudeCLI.ref()}}},
		"gateway": object{
			"mode": "local", "port": o.port, "auth": object{"mode": "token", "token": openClawToken},
			"http": object{"endpoints": object{"chatCompletions": object{"enabled": true}}},
		},
	}))
	return o, server
}

func (o openClaw) command(args ...string) *exec.Cmd {
	return o.w.command(o.program, args...)
}

func (o openClaw) agent(args ...string) time.Duration {
	return o.w.start(o.command(append([]string{"agent", "--agent", "main", "--message", "hi"}, args...)...)).answeredIn()
}

func (o openClaw) startGateway() (*runningGateway, time.Duration) {
	start := time.Now()
	g := &runningGateway{process: o.w.start(o.command("gateway", "run")), url: "http://127.0.0.1:" + strconv.Itoa(o.port), token: openClawToken}
	g.await("OpenClaw's gateway", func() bool { return g.send("/v1/models", "").status == http.StatusOK })
	return g, time.Since(start)
}

// BenchmarkOpenClaw does the main rows' work with each release's defaults.
func BenchmarkOpenClaw(b *testing.B) {
	for _, row := range [][2]string{{"2026.7.1", "openclaw/earlier"}, {"2026.9.6", "openclaw"}} {
		release, folder := row[0], row[1]
		b.Run(release, func(b *testing.B) {
			o, server := newOpenClaw(b, folder)
			name, key, bare := "OpenClaw "+release+": ", counter(), o.w.bare(claudeCLI)
			o.agent("--local")
			reportValue(name+`request to the model for "hi"`, float64(len(server.Last().Body))/1000, "KB", target{})
			server.SetRecording(false)
			compare(b, bare.cold("hi"),
				side{work: name + "one-shot", run: func() time.Duration { return o.agent("--local", "--session-key", key()) }},
				side{work: name + "gateway start", run: func() time.Duration {
					g, took := o.startGateway()
					g.signal(syscall.SIGTERM)
					g.wait()
					return took
				}})

			g, _ := o.startGateway()
			chat := func(session string) {
				reply := g.send(apiPaths()[0], toJSON(object{"model": "openclaw", "user": session, "messages": []object{{"role": "user", "content": "hi"}}}),
					"Content-Type", "application/json")
				if !strings.Contains(reply.body, modeltest.DefaultText) {
					b.Fatalf("answered %d: %s", reply.status, reply.body)
				}
			}
			compare(b, bare.cold("hi"),
				side{work: name + "new conversation", run: timed(func() { chat(key()) })},
				side{work: name + "`agent` through the gateway", run: func() time.Duration { return o.agent() }})
			live := bare.live()
			compare(b, func() time.Duration { return live("hi") }, side{work: name + "follow-up", run: timed(func() { chat("same") })})

			// It may run its gateway in a child of the process that was started.
			peak := 0.0
			for pid, command := range o.w.processes() {
				if !strings.HasPrefix(command, "claude") {
					peak = max(peak, peakMB(pid))
				}
			}
			reportValue(name+"gateway's peak memory", max(peak, g.peakMB()), "MB", target{})
		})
	}
}
