package pinch_test

import (
	"context"
	"io"
	"testing"

	"example.com/pinch/plugin"
)

const plantedBug = "a planted bug"

type panickingSession struct{}

func (panickingSession) Turn(context.Context, plugin.Prompt, plugin.Host) (plugin.Reply, error) {
	panic(plantedBug)
}

// fragileSessions panics when it is asked about a session.
type fragileSessions struct{ plugin.SessionFiles }

func TestAPanicBetweenTurnsLeavesNoProcess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.Plugins = append(w.options.Plugins, func(registry plugin.Registry) {
		registry.RegisterCLIBackend(plugin.CLIBackend{ID: "x", Sessions: fragileSessions{}})
	})
	w.liveScript("")
	pid := w.pidOf(w.ask("one", "x"))
	if _, err := w.run(turnOf("two", "x")); err == nil {
		t.Error("the turn succeeded")
	}
	equal(t, "the process is alive", alive(pid), false)
}

func TestAPanicInACLIPluginFailsOnlyItsAttempt(t *testing.T) {
	bug := func() { panic(plantedBug) }
	for name, backend := range map[string]plugin.CLIBackend{
		"Prepare":          {Prepare: func(*plugin.Launch) error { bug(); return nil }},
		"Escape":           {Escape: func(string, bool) string { bug(); return "" }},
		"RetrySign":        {RetrySign: func(string) *plugin.Failure { bug(); return nil }},
		"MCP mode":         {Defaults: plugin.CLIConfig{BundleMCP: new(true), BundleMCPMode: "panics"}},
		"dialect":          {Defaults: plugin.CLIConfig{JSONLDialect: "panics"}},
		"dialect's sign":   {Defaults: plugin.CLIConfig{JSONLDialect: "sign-panics"}},
		"protocol":         {Defaults: plugin.CLIConfig{LiveSession: "panics"}},
		"protocol's turns": {Defaults: plugin.CLIConfig{LiveSession: "turn-panics"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			backend.ID, backend.Defaults.Command = "buggy", "/bin/sh"
			backend.Defaults.Args = []string{"-c", "while echo waiting >&2; do command -p sleep 0.1; done"}
			w.options.Plugins = append(w.options.Plugins, func(registry plugin.Registry) {
				registry.RegisterCLIBackend(backend)
				registry.RegisterMCPMode("panics", func(*plugin.Launch) error { bug(); return nil })
				registry.RegisterDialect("panics", func(plugin.Child, plugin.Host) (plugin.Reply, error) { panic(plantedBug) })
				registry.RegisterDialect("sign-panics", func(child plugin.Child, _ plugin.Host) (plugin.Reply, error) {
					child.(plugin.RetryWatcher).WatchRetries(func(string) *plugin.Failure { bug(); return nil })
					child.Wait()
					return plugin.Reply{}, io.EOF
				})
				registry.RegisterLiveProtocol("panics", func(context.Context, plugin.Child, *plugin.Launch) (plugin.LiveSession, error) {
					panic(plantedBug)
				})
				registry.RegisterLiveProtocol("turn-panics", func(context.Context, plugin.Child, *plugin.Launch) (plugin.LiveSession, error) {
					return panickingSession{}, nil
				})
			})
			result := w.ask("hi", "buggy", api)
			equal(t, "fallback used", result.FallbackUsed, true)
			contains(t, result.Attempts[0].Error, plantedBug)
		})
	}
}
