// Package acptest plays the part of an ACP agent, for tests of the plugins that
// talk to one.
package acptest

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"example.com/pinch/plugin"
)

// A Playback is an agent that follows a script, and a host that writes down
// what happens. In the script it prints a line that starts with "< ", and waits
// for a message of ours at one that starts with "> ". Then it exits.
type Playback struct {
	script []string
	wrote  chan struct{}
	// ended closes with the test. The client may still write after that.
	ended <-chan struct{}
	// Deltas counts the bytes of streamed text.
	Deltas int
	// Session is the id that SessionOpened gave.
	Session string

	mu sync.Mutex
	// Sent holds our messages, Events what was emitted, and Asked the permits.
	Sent   []string
	Events []string
	Asked  []plugin.ToolUse
}

// ReadLine implements [plugin.Child].
func (p *Playback) ReadLine() ([]byte, error) {
	for len(p.script) > 0 {
		line := p.script[0]
		p.script = p.script[1:]
		if output, ok := strings.CutPrefix(line, "< "); ok {
			return []byte(output), nil
		}
		select {
		case <-p.wrote:
		case <-p.ended:
			return nil, io.EOF
		}
	}
	return nil, io.EOF
}

// Write implements [plugin.Child].
func (p *Playback) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Sent = append(p.Sent, string(data))
	p.wrote <- struct{}{}
	return len(data), nil
}

// CountAsDelta implements [plugin.Child].
func (p *Playback) CountAsDelta(payload int) { p.Deltas += payload }

// Wait implements [plugin.Child].
func (p *Playback) Wait() plugin.Exit { return plugin.Exit{Code: 1, Stderr: "unknown option --acp"} }

// Emit implements [plugin.Host].
func (p *Playback) Emit(e plugin.Event) {
	text := map[plugin.EventKind]string{
		plugin.StepStarted: "(", plugin.StepEnded: ")", plugin.ThinkingDelta: "~", plugin.ThinkingEnd: "~.",
	}[e.Kind] + e.Text
	switch e.Kind {
	case plugin.SessionOpened:
		p.Session = e.Text
		return
	case plugin.ToolCalled:
		text = "call " + e.Call.Name
	case plugin.Retrying:
		text = fmt.Sprint("retry:", e.Failure.Reason, ":", e.Failure.RetryAfter)
	case plugin.ToolFinished:
		text = "=" + plugin.TextOf(e.Result.Parts)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Events = append(p.Events, text)
}

// Permit implements [plugin.Host].
func (p *Playback) Permit(use plugin.ToolUse) plugin.Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Asked = append(p.Asked, use)
	return plugin.Verdict{Allowed: use.Kind == plugin.ReadTool}
}

// Play opens a session with an agent that follows script, and runs one turn.
func Play(t *testing.T, open plugin.LiveProtocol, script []string, launch plugin.Launch, prompt plugin.Prompt) (*Playback, plugin.Reply, error) {
	p := &Playback{script: script, wrote: make(chan struct{}, 100), ended: t.Context().Done()}
	launch.Dir, launch.Env = t.TempDir(), plugin.Env{"TOKEN": "secret"}
	launch.MCP = &plugin.MCPServer{Name: "openclaw", URL: "http://127.0.0.1/mcp", TokenVariable: "TOKEN"}
	session, err := open(t.Context(), p, &launch)
	if err != nil {
		return p, plugin.Reply{}, err
	}
	reply, err := session.Turn(t.Context(), prompt, p)
	return p, reply, err
}
