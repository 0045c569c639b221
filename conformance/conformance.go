// Package conformance checks that a CLI backend keeps pinch's promises. Call
// [Run] from a test in your plugin's package.
//
// It runs the real program through the library, against a [modeltest] server,
// and asserts on what reached the model. The program gets a scratch HOME and
// no variable of yours but PATH, so it needs no login. Whatever else it calls
// by itself is not stopped: run the test without a network.
package conformance

import (
	"strings"
	"testing"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// A Backend is the CLI under test. Its functions may be called concurrently.
type Backend struct {
	// Plugins register the backend and all that it needs.
	Plugins []plugin.Plugin
	// Model is a ref, such as "my-cli/some-model".
	Model string
	// Config is the backend's entry in agents.defaults.cliBackends. Optional.
	Config plugin.CLIConfig

	// Connect sets the CLI up in an empty home folder to call the model server
	// at url, which is [modeltest.Server.URL]. It returns the NAME=VALUE
	// variables that the CLI needs.
	Connect func(home, url string) ([]string, error)
	// LoseSessions deletes the CLI's own record of its conversations, which
	// is in the home folder or in stateDir, the plugin's [plugin.Launch.StateDir].
	LoseSessions func(home, stateDir string) error
	// Shell returns a reply that calls the CLI's shell tool.
	Shell func(command string) modeltest.Reply
}

func (b Backend) id() string {
	id, _, _ := strings.Cut(b.Model, "/")
	return id
}

// Run runs every check as a parallel subtest, twice: under "one-shot" with a
// process for each turn, as in `pinch agent`, and under "live" with processes
// kept, as in the gateway.
func Run(t *testing.T, backend Backend) {
	t.Helper()
	if backend.Model == "" || backend.Connect == nil || backend.LoseSessions == nil || backend.Shell == nil {
		t.Fatal("conformance: a Backend needs Model, Connect, LoseSessions and Shell")
	}
	for mode, live := range map[string]bool{"one-shot": false, "live": true} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			for _, c := range checks() {
				t.Run(c.name, func(t *testing.T) {
					t.Parallel()
					c.run(newTrial(t, backend, live))
				})
			}
		})
	}
}

type check struct {
	name string
	run  func(*trial)
}

func checks() []check {
	all := []check{
		{"answer", checkAnswer},
		{"stream", checkStream},
		{"system-prompt", checkSystemPrompt},
		{"image", checkImage},
		{"inert-text", checkInertText},
		{"resume", checkResume},
		{"restart", checkRestart},
		{"lost-session", checkLostSession},
		{"catch-up", checkCatchUp},
		{"seeded-history", checkSeededHistory},
		{"caught-up-history", checkCaughtUpHistory},
		{"history-as-text", checkHistoryAsText},
		{"cancel", checkCancel},
		{"bridge-tool", checkBridgeTool},
		{"client-tool", checkClientTool},
		{"failover-to", checkFailoverTo},
	}
	all = append(all, failoverChecks()...)
	return append(all, policyChecks()...)
}
