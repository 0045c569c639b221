package mcpclient

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAServerStartsWhenItsToolIsCalled(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		acquire := func(session string) *Lease { return m.Acquire(t.Context(), session, commands("works"), "", nil) }
		var questions sync.WaitGroup
		m.Probe(t.Context(), "warming", commands("works"), "", nil).Release()
		for i := range 70 {
			questions.Go(func() {
				lease := acquire(fmt.Sprint(i))
				if lease.Release(); names(lease) != "works__echo works__slow" {
					t.Errorf("the tools are %q", names(lease))
				}
			})
		}
		questions.Wait()
		machine.expect(t, 1, 1)

		caller := acquire("caller")
		if got := call(t, caller, "works__echo", `{"a":1}`); got != `{"a":1}` {
			t.Error(got)
		}
		caller.Release()
		addTool(machine.started[1].server, "private", func(context.Context, *mcp.CallToolRequest) string { return "" })
		time.Sleep(time.Second)
		if own, other := names(acquire("caller")), names(acquire("other")); !strings.Contains(own, "private") || strings.Contains(other, "private") {
			t.Errorf("the session has %q, and another %q", own, other)
		}
		machine.expect(t, 2, 2)

		time.Sleep(listLife)
		acquire("an hour later").Release()
		machine.expect(t, 3, 3)
	})
}

func TestSessionsWaitForTheFirstToListTheTools(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		var questions sync.WaitGroup
		for i := range 10 {
			questions.Go(func() {
				lease := m.Acquire(t.Context(), fmt.Sprint(i), commands("hangs"), "", nil)
				if lease.Release(); len(lease.Notices) != 1 {
					t.Errorf("notices %q", lease.Notices)
				}
			})
			time.Sleep(time.Millisecond)
		}
		questions.Wait()
		machine.expect(t, 1, 0)
	})
}

func TestARememberedServerThatNoLongerStartsIsNamed(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		machine.mended = true
		turn(t, m, "first", commands("exits"))
		machine.mended = false
		lease := m.Acquire(t.Context(), "second", commands("exits"), "", nil)
		if got := call(t, lease, "exits__echo", "{}"); !strings.Contains(got, `"exits" is unavailable`) {
			t.Error(got)
		}
		lease.Release()
		if next := m.Acquire(t.Context(), "third", commands("exits"), "", nil); len(next.Tools) != 0 || len(next.Notices) != 1 {
			t.Errorf("tools %q, notices %q", names(next), next.Notices)
		}
	})
}

func TestOnlyTheLatestOneOffsKeepTheirServers(t *testing.T) {
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		cfg := commands("works1", "works2")
		turn(t, m, "conversation", cfg)
		for i := range 70 {
			time.Sleep(time.Second)
			lease := m.Probe(t.Context(), fmt.Sprint(i), cfg, "", nil)
			lease.OneOff = true
			lease.Release()
		}
		turn(t, m, "conversation", cfg)
		turn(t, m, "69", cfg)
		machine.expect(t, 2*71, 2*(1+maxIdleOneOffs))
		if listed := m.Processes(); len(listed) != 2*(1+maxIdleOneOffs) || listed[0].Name != "works1" {
			t.Errorf("listed %v", listed)
		}
	})
}
