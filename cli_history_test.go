package pinch_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// A scriptedSession is a live session whose turns a test answers itself.
type scriptedSession func(plugin.Prompt) (plugin.Reply, error)

func (s scriptedSession) Turn(_ context.Context, prompt plugin.Prompt, host plugin.Host) (plugin.Reply, error) {
	reply, err := s(prompt)
	if err == nil {
		reply.SessionID = "its-id"
		host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: prompt.Text})
	}
	return reply, err
}

// liveBackend adds the backend x, which claims to take real turns, and repeats its prompt's text.
func (w *world) liveBackend(session scriptedSession) {
	w.options.KeepAlive = true
	w.options.Plugins = append(w.options.Plugins, func(registry plugin.Registry) {
		registry.RegisterLiveProtocol("scripted", func(context.Context, plugin.Child, *plugin.Launch) (plugin.LiveSession, error) { return session, nil })
		registry.RegisterCLIBackend(plugin.CLIBackend{
			ID: "x", Defaults: plugin.CLIConfig{Command: "/bin/cat", LiveSession: "scripted", ReseedFromRaw: new(true)},
			Abilities: func(plugin.Launch) plugin.SessionAbilities { return plugin.SessionAbilities{TakesHistory: true} },
		})
	})
}

func TestACLIThatRefusesRealTurnsGetsABlockOfText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var refused []int
	w.liveBackend(func(prompt plugin.Prompt) (plugin.Reply, error) {
		if len(prompt.History) > 0 {
			refused = append(refused, len(prompt.History))
			return plugin.Reply{}, plugin.ErrHistoryRefused
		}
		return plugin.Reply{}, nil
	})
	w.ask("turn-one", "x")
	w.ask("turn-two", api)
	result := w.ask("turn-three", "x")
	equal(t, "the catch-up, then a new session", fmt.Sprint(refused), "[2 4]")
	equal(t, "context", contextOf(result), pinch.Context{How: "reseeded", Reason: "history-refused"})
	equal(t, "attempts", len(result.Attempts), 1)
	contains(t, result.Text, "<conversation_history>", "turn-one", "turn-two", "turn-three")
}

func TestAWornOutProcessIsReplacedAndItsSessionResumed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.liveBackend(func(prompt plugin.Prompt) (plugin.Reply, error) {
		return plugin.Reply{WornOut: prompt.Text == "two"}, nil
	})
	pid := w.pidOf(w.ask("one", "x"))
	w.ask("two", "x")
	third := w.ask("three", "x")
	equal(t, "context", contextOf(third).How, "resumed")
	equal(t, "the same process", w.pidOf(third) == pid, false)
}

func TestATurnOutlivesADeadProcessAndADeadSpare(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	deaths := 0
	w.liveBackend(func(prompt plugin.Prompt) (plugin.Reply, error) {
		if strings.Contains(prompt.Text, "two") && deaths < 2 {
			deaths++
			return plugin.Reply{}, &plugin.Failure{Reason: plugin.Unknown, Message: "was killed by a signal"}
		}
		return plugin.Reply{}, nil
	})
	c := &client{w, pinch.Turn{Plain: true, Model: "x"}}
	c.say("one")
	for len(w.engine().LiveProcesses()) < 2 {
		time.Sleep(time.Millisecond)
	}
	equal(t, "attempts", len(c.say("two").Attempts), 3)
}

func TestAnotherCLIWithClaudesProtocolIsSentOnlyPrompts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.script("x", `while read -r line; do case $line in *control_request*) exit 1;; esac; echo '{"type":"result","result":"ok"}'; done`,
		object{"liveSession": "claude-stdio", "reseedFromRawTranscriptWhenUncompacted": true})
	w.options.KeepAlive = true
	c := &client{w, pinch.Turn{Plain: true, Model: "x"}}
	for _, text := range []string{"one", "two"} {
		c.turn.System = []plugin.Part{{Text: "rule " + text}}
		equal(t, "the answer", c.say(text).Text, "ok")
	}
}
