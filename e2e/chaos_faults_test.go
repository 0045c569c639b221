//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const roomyDisk = "size=1g"

// An outage counts its starts and ends, so it is odd while it lasts.
type outage struct{ atomic.Int64 }

func (o *outage) during(work func()) {
	o.Add(1)
	defer o.Add(1)
	work()
}

// watch returns a function that reports whether there has been one since.
func (o *outage) watch() func() bool {
	before := o.Load()
	return func() bool { return before%2 == 1 || o.Load() != before }
}

// sabotage does some harm every few turns, until the last has started. The
// faults are dealt like cards, so that even a short run meets each.
func (c *chaos) sabotage(random *rand.Rand, last int64, killGateway bool) {
	pass := func(turns int) {
		next := min(c.started.Load()+int64(turns), last)
		c.await("the next turns", func() bool { return c.started.Load() >= next })
	}
	pause := func(pid int) {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	withChild := func(harm func(pid int)) func() {
		return func() {
			if children := c.children(0); len(children) > 0 {
				// The newest are the likeliest to be in mid-turn.
				harm(children[len(children)-1-random.IntN(min(3, len(children)))])
			}
		}
	}
	faults := map[string]func(){
		"kill a child":          withChild(func(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }),
		"kill every child":      c.killChildren,
		"pause a child":         withChild(pause),
		"stop a child for good": withChild(func(pid int) { _ = syscall.Kill(pid, syscall.SIGSTOP) }),
		"pause the gateway":     func() { pause(c.gateway.cmd.Process.Pid) },
		"kill the commands":     c.killCommands,
		"delete transcripts":    c.deleteTranscripts,
		"reload":                func() { c.publishConfig(2); c.gateway.signal(syscall.SIGHUP) },
		"change the config":     func() { c.publishConfig(2) },
		"fill the disk":         func() { c.withFullDisk(random.IntN(16)<<12, func() { pass(3) }) },
	}
	if killGateway {
		faults["kill the gateway"] = c.killGateway
	}
	deck := slices.Sorted(maps.Keys(faults))
	for {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, name := range deck {
			if pass(1 + random.IntN(8)); c.started.Load() >= last {
				return
			}
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			faults[name]()
			c.count("fault: " + name)
			// A cooldown outlasts hundreds of these turns, which would all spare the CLIs.
			if c.detours.Load() >= 3 {
				faults["reload"]()
			}
		}
	}
}

// children lists, oldest first, the processes that one pinch of this world has
// started, or with zero those of any and their descendants.
func (c *chaos) children(parent int) (pids []int) {
	for pid := range c.processes() {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if strings.Contains(string(environ), "PINCH_CHILD=") && (parent == 0 || strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", parent))) {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func (c *chaos) killChildren() {
	for _, pid := range c.children(0) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

func (c *chaos) killCommands() {
	for process := range c.commands.Range {
		_ = process.(*os.Process).Kill()
	}
}

func (c *chaos) killGateway() {
	c.restarting.Lock()
	defer c.restarting.Unlock()
	c.gatewayDown.during(func() {
		c.gateway.signal(syscall.SIGKILL)
		c.gateway.wait()
		c.gateway = c.startGateway()
	})
}

func (c *chaos) deleteTranscripts() {
	for _, program := range c.clis {
		// It fails if a CLI writes there meanwhile, which is as good a fault.
		_ = program.loseSessions(c.home, filepath.Join(c.state, "backends", program.backend))
	}
}

// withFullDisk shrinks the state folder's disk to what it holds and a little room.
func (c *chaos) withFullDisk(room int, work func()) {
	resize := func(size string) error { return syscall.Mount("state", c.state, "tmpfs", syscall.MS_REMOUNT, size) }
	c.diskFull.during(func() {
		c.await("the disk to shrink", func() bool {
			var disk syscall.Statfs_t
			c.must(syscall.Statfs(c.state, &disk))
			return resize(fmt.Sprint("size=", int(disk.Blocks-disk.Bfree)*int(disk.Bsize)+room)) == nil
		})
		work()
		c.must(resize(roomyDisk))
	})
}
