package mcpclient

import (
	"cmp"
	"slices"
	"time"
)

// A Process is a running stdio server.
type Process struct {
	PID     int
	Name    string
	Started time.Time
}

// Processes lists the stdio servers, by name and then by age.
func (m *Manager) Processes() (processes []Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c := range m.open {
		if pid := int(c.wire.pid.Load()); pid != 0 {
			processes = append(processes, Process{PID: pid, Name: c.server.name, Started: c.started})
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Started.Compare(b.Started)) })
	return processes
}

// The methods below need m.mu.

// idle returns the connections that no turn is using, each kind with the latest first.
func (m *Manager) idle() (ofConversations, ofOneOffs []*connection) {
	var idle []*connection
	for c, use := range m.open {
		if use.leases == 0 {
			idle = append(idle, c)
		}
	}
	slices.SortFunc(idle, func(a, b *connection) int { return m.open[b].idleSince.Compare(m.open[a].idleSince) })
	for _, c := range idle {
		if m.open[c].oneOff {
			ofOneOffs = append(ofOneOffs, c)
		} else {
			ofConversations = append(ofConversations, c)
		}
	}
	return ofConversations, ofOneOffs
}

// trimIdle keeps to maxIdle and maxIdleOneOffs.
func (m *Manager) trimIdle() {
	ofConversations, ofOneOffs := m.idle()
	for _, c := range ofConversations[min(maxIdle, len(ofConversations)):] {
		m.end(c)
	}
	room, kept := maxIdle-len(ofConversations), map[string]bool{}
	for i, c := range ofOneOffs {
		session := m.open[c].slot.session
		if i < room && (kept[session] || len(kept) < maxIdleOneOffs) {
			kept[session] = true
		} else {
			m.end(c)
		}
	}
}

// evictOne ends the idle connection that is worth least, and reports whether there was one.
func (m *Manager) evictOne() bool {
	idle := slices.Concat(m.idle())
	if len(idle) > 0 {
		m.end(idle[len(idle)-1])
	}
	return len(idle) > 0
}
