package mcpclient

import (
	"time"

	"example.com/pinch/plugin"
)

// listLife bounds how long a server that nobody starts can have other tools unnoticed.
const listLife = time.Hour

// A toolList is what a stdio server offered when it was last started. It lets a
// session do without a process of its own until it calls a tool.
type toolList struct {
	tools  []plugin.ToolSpec
	listed time.Time
}

// remember needs m.mu. An HTTP server costs no process here, so each session asks it anew.
func (m *Manager) remember(c *connection) {
	if c.server.command == "" {
		return
	}
	if len(m.lists) >= maxConnections {
		clear(m.lists)
	}
	m.lists[c.server.identity] = toolList{c.firstTools, time.Now()}
}

// recall returns the list that a session may use in place of a connection. If there is
// none yet, lister is closed once another session's server has started or failed to.
func (m *Manager) recall(session string, s *server) (list *toolList, lister <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if own := m.current[slot{session, s.name}]; own != nil {
		if own.server.identity == s.identity && !own.ended() {
			return nil, nil
		}
		m.retire(own)
	}
	if s.command == "" || m.failures[s.identity].err != nil {
		return nil, nil
	}
	if list, found := m.lists[s.identity]; found && time.Since(list.listed) < listLife {
		return &list, nil
	}
	for c := range m.open {
		if c.server.identity == s.identity && !c.isReady() {
			return nil, c.ready
		}
	}
	return nil, nil
}
