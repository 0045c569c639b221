//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// eachWorkload runs a benchmark for each bundled CLI, on a small and a large message.
func eachWorkload(b *testing.B, run func(b *testing.B, w *world, c cli, message, label string)) {
	for _, c := range []cli{claudeCLI, codexCLI, geminiCLI} {
		for _, size := range []string{"hi", "100 KB"} {
			b.Run(c.program+"/"+size, func(b *testing.B) {
				w := newWorld(b)
				w.connect(c).SetRecording(false)
				w.chain(c.ref())
				message := size
				if size != "hi" {
					message = prose(100_000)
				}
				run(b, w, c, message, c.program+", "+size)
			})
		}
	}
}

func (w *world) startAgent(message string, args ...string) *process {
	cmd := w.pinchCommand(append([]string{"agent"}, args...)...)
	cmd.Stdin = strings.NewReader(message)
	return w.start(cmd)
}

func (w *world) libraryTurn(engine *pinch.Engine, message, key string) {
	_, err := engine.Run(w.t.Context(), pinch.Turn{Message: message, SessionKey: key})
	w.must(err)
}

// BenchmarkOneShot starts a new conversation with no process kept, against a cold bare CLI.
func BenchmarkOneShot(b *testing.B) {
	eachWorkload(b, func(b *testing.B, w *world, c cli, message, label string) {
		key, engine := counter(), w.engine(pinch.Options{})
		compare(b, w.bare(c).cold(message),
			side{"One-shot, command (" + label + ")", atMost(1.1), func() time.Duration { return w.startAgent(message, "--session-key", key()).answeredIn() }},
			side{"One-shot, library (" + label + ")", atMost(1.1), timed(func() { w.libraryTurn(engine, message, key()) })},
		)
		reportValue("One-shot, pinch's peak memory ("+label+")", w.startAgent(message, "--session-key", key()).finalPeakMB(), "MB", atMost(25))
	})
}

// An apiClient resends its history to one of the gateway's APIs, and streams the answer.
type apiClient struct {
	gateway  *runningGateway
	path     string
	model    string
	messages []object
}

func apiPaths() []string { return []string{"/v1/chat/completions", "/v1/responses", "/v1/messages"} }

// say times the request alone, not the client's work in writing it.
func (c *apiClient) say(message string) time.Duration {
	c.messages = append(c.messages, object{"role": "user", "content": message})
	request := object{"model": c.model, "stream": true, "messages": c.messages, "max_tokens": 1000}
	if c.path == "/v1/responses" {
		request = object{"model": c.model, "stream": true, "input": c.messages}
	}
	body := toJSON(request)
	start := time.Now()
	reply := c.gateway.send(c.path, body)
	took := time.Since(start)
	if reply.status != http.StatusOK || !strings.Contains(reply.body, modeltest.DefaultText) {
		c.gateway.w.t.Fatalf("%s answered %d: %.500s", c.path, reply.status, reply.body)
	}
	c.messages = append(c.messages, object{"role": "assistant", "content": modeltest.DefaultText})
	return took
}

// BenchmarkNewConversation takes a warm spare, against a cold bare CLI.
func BenchmarkNewConversation(b *testing.B) {
	eachWorkload(b, func(b *testing.B, w *world, c cli, message, label string) {
		goal, paths := atMost(0.25), apiPaths()
		if c.program != "claude" {
			goal, paths = atMost(0.5), paths[:1]
		}
		w.set("gateway.live.maxProcesses", 2)
		key, engine, gateway := counter(), w.engine(pinch.Options{KeepAlive: true}), w.startGateway()
		sides := []side{{"New conversation, library (" + label + ")", goal, timed(func() { w.libraryTurn(engine, message, key()) })}}
		for _, path := range paths {
			sides = append(sides, side{"New conversation, " + path + " (" + label + ")", goal, func() time.Duration {
				return (&apiClient{gateway: gateway, path: path, model: c.ref()}).say(message)
			}})
		}
		compare(b, w.bare(c).cold(message), sides...)
	})
}

// BenchmarkFollowUp says "hi" on a live process, whose conversation began with
// the workload's message, against a live bare CLI.
func BenchmarkFollowUp(b *testing.B) {
	eachWorkload(b, func(b *testing.B, w *world, c cli, message, label string) {
		paths := apiPaths()
		if c.program != "claude" {
			paths = paths[:1]
		}
		w.set("gateway.live.spares", 0)
		engine, gateway, bare := w.engine(pinch.Options{KeepAlive: true}), w.startGateway(), w.bare(c).live()
		bare(message)
		w.libraryTurn(engine, message, "main")
		sides := []side{{"Follow-up, library (" + label + ")", atMost(1.25), timed(func() { w.libraryTurn(engine, "hi", "main") })}}
		for _, path := range paths {
			client := &apiClient{gateway: gateway, path: path, model: c.ref()}
			client.say(path + message)
			sides = append(sides, side{"Follow-up, " + path + " (" + label + ")", atMost(1.25), func() time.Duration { return client.say("hi") }})
		}
		compare(b, func() time.Duration { return bare("hi") }, sides...)
		reportValue("Gateway's peak memory after those ("+label+")", gateway.peakMB(), "MB", atMost(30))
	})
}

// BenchmarkGateway times the command through a running gateway, and a gateway's
// start up to its first healthy reply, against a cold bare claude.
func BenchmarkGateway(b *testing.B) {
	w, other := newWorld(b), newWorld(b)
	server := w.connect(claudeCLI)
	other.connect(claudeCLI)
	w.startGateway()
	compare(b, w.bare(claudeCLI).cold("hi"),
		side{"`pinch agent` through the gateway", atMost(0.15), func() time.Duration { return w.startAgent("hi").answeredIn() }},
		side{"Gateway start", atMost(0.25), func() time.Duration {
			start := time.Now()
			p := other.start(other.pinchCommand("gateway", "run", "--port", "0"))
			for !strings.HasSuffix(p.stdout.String(), "\n") && time.Since(start) < patience {
				time.Sleep(200 * time.Microsecond)
			}
			reply := (&runningGateway{process: p, url: strings.TrimSpace(p.stdout.String())}).send("/healthz", "")
			took := time.Since(start)
			other.must(p.cmd.Process.Signal(syscall.SIGTERM))
			if p.wait(); reply.status != http.StatusOK {
				b.Fatalf("/healthz answered %d: %s", reply.status, reply.body)
			}
			return took
		}},
	)
	w.startAgent("hi", "--session-key", "new").answeredIn()
	reportValue(`Request to the model for "hi"`, float64(len(server.Last().Body))/1000, "KB", atMost(8))
}

// BenchmarkVersion guards the cost of starting at all.
func BenchmarkVersion(b *testing.B) {
	w := newWorld(b)
	compare(b, func() time.Duration { return w.start(w.command(repoPath("bin", "hello"))).wait().expect(0).took },
		side{"`pinch version`, against a Go hello-world", atMost(3), func() time.Duration { return w.pinch("version").expect(0).took }})
}
