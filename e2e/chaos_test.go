//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/pinch/internal/fakecli"
	"example.com/pinch/modeltest"
)

// The defaults are the short run of `make e2e`; `make chaos` sets its own.
var (
	chaosTurns     = flag.Int("chaos.turns", 400, "turns with the stand-in CLI")
	chaosRealTurns = flag.Int("chaos.real", 0, "turns with the real CLIs")
	chaosSessions  = flag.Int("chaos.sessions", 16, "sessions that share the turns")
	chaosSeed      = flag.Uint64("chaos.seed", 1, "chooses the turns and faults, though not how they interleave")
)

// chaosClients is how many turns run at once.
const chaosClients = 4

// TestChaosAsRoot is root only so that it can mount a disk of its own.
func TestChaosAsRoot(t *testing.T) {
	t.Run("stand-in", func(t *testing.T) {
		c := newChaos(t, 3*time.Second)
		self, err := os.Executable()
		c.must(err)
		c.backends[claudeCLI.backend] = object{"command": self, "env": object{fakecli.URLVariable: c.flaky.URL}}
		c.run(*chaosTurns, *chaosSessions, claudeCLI)
	})
	if *chaosRealTurns > 0 {
		t.Run("real", func(t *testing.T) {
			c := newChaos(t, 20*time.Second)
			for _, program := range []cli{claudeCLI, codexCLI, geminiCLI} {
				c.connectTo(program, c.flaky.URL)
				c.backends[program.backend] = object{"env": object{}}
			}
			c.run(*chaosRealTurns, min(*chaosSessions, 20), claudeCLI, claudeCLI, codexCLI, claudeCLI, geminiCLI)
		})
	}
}

// A chaos is a world in which clients hold conversations while things break.
type chaos struct {
	*world
	// flaky serves the CLIs and one API. steady ends every chain, and fails only a hopeless turn.
	flaky, steady *modeltest.Server
	backends      map[string]object
	silence       time.Duration
	clis          []cli
	sessions      []*chaosSession
	// edition is in every credential, so a new config also ends the cooldowns.
	edition int

	// restarting is held while the gateway is replaced.
	restarting sync.RWMutex
	gateway    *runningGateway
	// gatewayDown and diskFull excuse the turns that they overlap.
	gatewayDown, diskFull outage
	// commands holds each running `pinch agent` as an *os.Process.
	commands       sync.Map
	started, calls atomic.Int64
	// detours counts the calls to steady under this edition.
	detours atomic.Int64

	tallying sync.Mutex
	tally    map[string]int
}

func newChaos(t *testing.T, silence time.Duration) *chaos {
	c := &chaos{
		world: newWorld(t), flaky: modeltest.Start(t), steady: modeltest.Start(t),
		backends: map[string]object{}, silence: silence, tally: map[string]int{},
	}
	c.must(os.Mkdir(c.state, 0o700))
	c.must(syscall.Mount("state", c.state, "tmpfs", 0, "mode=700,"+roomyDisk))
	t.Cleanup(func() { c.must(syscall.Unmount(c.state, syscall.MNT_DETACH)) })
	// On another disk, so that it can be edited while that one is full.
	c.env["PINCH_CONFIG"] = filepath.Join(c.home, "pinch.json5")
	for _, server := range []*modeltest.Server{c.flaky, c.steady} {
		server.SetRecording(false)
		server.Handle(func(request *modeltest.Request) modeltest.Reply { return c.reply(request, server == c.steady) })
	}
	return c
}

func (c *chaos) count(what string) {
	c.tallying.Lock()
	defer c.tallying.Unlock()
	c.tally[what]++
}

func (c *chaos) run(turns, sessions int, clis ...cli) {
	began, random := time.Now(), rand.New(rand.NewPCG(*chaosSeed, 0))
	c.clis = clis
	for id := range sessions {
		first := []string{"cli", "api", "cli"}[id%3]
		c.sessions = append(c.sessions, &chaosSession{id: id, agent: clis[id%len(clis)].program + "-" + first, resent: id%4 == 3})
	}
	c.publishConfig(2)
	c.gateway = c.startGateway()

	// One gateway lives through the second half, so that a leak has time to show.
	c.storm(random, turns-turns/4*2, true)
	c.storm(random, turns/4, false)
	before := c.atRest()
	c.storm(random, turns/4, false)
	c.assertFlat(before, c.atRest())

	c.gateway.signal(syscall.SIGTERM)
	c.gateway.wait().expect(0)
	// The next start clears up after the killed commands.
	c.pinch("sessions", "list").expect(0)
	c.assertNothingLeft()
	if left := filesUnder(filepath.Join(c.state, "locks")); len(left) > 0 {
		c.t.Errorf("lock files are left: %q", left)
	}
	c.auditStore()
	for _, program := range clis {
		if c.tally["answered by "+program.backend] == 0 {
			c.t.Errorf("%s never answered, so nothing was shown of it", program.backend)
		}
	}
	c.t.Logf("seed %d: %d turns over %d sessions in %s, %d model calls checked\n%s", *chaosSeed, turns, sessions,
		time.Since(began).Round(time.Second), c.calls.Load(), strings.ReplaceAll(toJSON(c.tally), ",", "\n"))
}

// storm plans some turns, and breaks things until the clients have sent them all.
func (c *chaos) storm(random *rand.Rand, turns int, killGateway bool) {
	var queues [chaosClients][]*chaosTurn
	for range turns {
		session := c.sessions[random.IntN(len(c.sessions))]
		client := session.id / 4 % chaosClients
		queues[client] = append(queues[client], session.plan(random))
	}
	last := c.started.Load() + int64(turns)
	var clients sync.WaitGroup
	defer clients.Wait()
	for _, queue := range queues {
		clients.Go(func() {
			for _, turn := range queue {
				c.take(turn)
			}
		})
	}
	c.sabotage(rand.New(rand.NewPCG(random.Uint64(), 0)), last, killGateway)
	clients.Wait()
	if c.t.Failed() {
		c.t.FailNow()
	}
}

// publishConfig replaces the config file in one step.
func (c *chaos) publishConfig(spares int) {
	c.edition++
	c.detours.Store(0)
	provider := func(server *modeltest.Server, protocol modeltest.Protocol) object {
		return object{"api": protocol, "baseUrl": server.BaseURL(protocol), "headers": object{"X-Edition": fmt.Sprint(c.edition)}}
	}
	var agents []object
	for _, program := range []cli{claudeCLI, codexCLI, geminiCLI} {
		backend := c.backends[program.backend]
		if backend == nil {
			continue
		}
		watchdog := object{"noOutputTimeoutMs": c.silence.Milliseconds()}
		backend["reliability"] = object{"watchdog": object{"fresh": watchdog, "resume": watchdog}}
		backend["env"].(object)["EDITION"] = fmt.Sprint(c.edition)
		agents = append(agents,
			object{"id": program.program + "-cli", "model": object{"primary": program.ref(), "fallbacks": []string{"flaky/model", "steady/model"}}},
			object{"id": program.program + "-api", "model": object{"primary": "flaky/model", "fallbacks": []string{program.ref(), "steady/model"}}})
	}
	protocols := modeltest.Protocols()
	c.replaceConfig(toJSON(object{
		"agents":  object{"defaults": object{"cliBackends": c.backends, "contextTokens": 200_000}, "list": agents},
		"gateway": object{"live": object{"idleMinutes": 0.03, "spares": spares}},
		"models": object{"providers": object{
			"flaky": provider(c.flaky, protocols[c.edition%len(protocols)]), "steady": provider(c.steady, modeltest.OpenAIChat),
		}},
	}))
}

func (c *chaos) replaceConfig(text string) {
	path := c.env["PINCH_CONFIG"]
	c.must(errors.Join(writeFile(path+".new", text), os.Rename(path+".new", path)))
}

// holdings are what a gateway with no turn and no child holds.
type holdings struct{ files, sockets, goroutines, megabytes int }

func (c *chaos) atRest() (h holdings) {
	c.publishConfig(0)
	c.gateway.signal(syscall.SIGHUP)
	c.gateway.await("its children to end", func() bool {
		time.Sleep(100 * time.Millisecond)
		return len(c.gateway.status().Processes) == 0 && len(c.children(c.gateway.cmd.Process.Pid)) == 0
	})
	// A dead member of the pool keeps a pipe until its idle time is over.
	time.Sleep(2 * time.Second)
	dir := fmt.Sprint("/proc/", c.gateway.cmd.Process.Pid)
	for _, descriptor := range filesUnder(dir + "/fd") {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "socket:") {
			h.sockets++
		} else {
			h.files++
		}
	}
	status, err := os.ReadFile(dir + "/status")
	c.must(err)
	h.megabytes, h.goroutines = c.numberAfter(string(status), "RssAnon:")>>10, c.numberAfter(c.gateway.send("/metrics", "").body, "pinch_goroutines ")
	return h
}

func (c *chaos) numberAfter(text, label string) (number int) {
	_, rest, _ := strings.Cut(text, label)
	_, err := fmt.Sscan(rest, &number)
	c.must(err)
	return number
}

func (c *chaos) assertFlat(before, after holdings) {
	c.t.Logf("the gateway at rest, before the last quarter: %+v; after it: %+v", before, after)
	// Each client may leave one idle connection to it, and two from it.
	const idle = 3 * chaosClients
	if after.files > before.files || after.sockets > before.sockets+idle ||
		after.goroutines > before.goroutines+2*idle || after.megabytes > before.megabytes+16 {
		c.t.Error("the gateway has grown")
	}
}
