//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/modeltest"
)

const privateTurn = `{"model":"pinch","messages":[{"role":"user","content":"Something private."}]}`

func TestGatewayKeepsItsConfigWhileAFileIsEmptyOrGone(t *testing.T) {
	t.Parallel()
	const gone = "no file at all"
	for name, states := range map[string][]string{
		"pinch.json5":  {"", "\uFEFF \r\n", "// Later.\n", `{"agents": {`, gone},
		"agents.json5": {"", "/* Later. */", gone},
		".env":         {"", "# Later.\n", gone},
		"secrets.json": {"", `{"acme": "acme-k`, gone},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			claude, acme := w.connect(claudeCLI), w.provider("acme", modeltest.Anthropic)
			w.write(".pinch/agents.json5", `{defaults: {model: {primary: "acme/model", fallbacks: ["`+claudeCLI.ref()+`"]}}}`)
			w.write(".pinch/.env", "ACME_TEAM=ours\n")
			w.write(".pinch/secrets.json", `{"acme": "acme-key"}`)
			w.set("agents", object{"$include": "agents.json5"})
			w.set("secrets.providers.default", object{"source": "file", "path": "secrets.json"})
			w.set("models.providers.acme.apiKey", object{"source": "file", "id": "/acme"})
			w.set("models.providers.acme.headers", object{"X-Team": "${ACME_TEAM}"})
			w.set("gateway.live.spares", 0)
			g := w.startGateway()
			path := filepath.Join(w.state, name)
			whole, err := os.ReadFile(path)
			w.must(err)

			for i, state := range states {
				if state == gone {
					w.must(os.Remove(path))
				} else {
					w.write(path, state)
				}
				g.awaitLog("the old one stays", i+1)
				if got := g.send("/v1/chat/completions", privateTurn); got.header.Get("X-Pinch-Model") != "acme/model" {
					t.Errorf("with %q, the gateway answered %+v", state, got)
				}
				if shown := w.pinch("gateway", "status").expect(0).stdout; !strings.Contains(shown, "not reloaded: ") || !strings.Contains(shown, name) {
					t.Errorf("with %q, the status is\n%s", state, shown)
				}
				// The gateway may take this turn, if the command needs nothing of the file.
				if out := w.pinch("agent", "-m", "Something private."); out.exit != 0 {
					out.expect(2, name)
				}
				w.pinch("agent", "--local", "-m", "Something private.").expect(2, name)
				w.pinch("chat").expect(2, name)
			}
			if name == "pinch.json5" {
				w.openDashboard().see(".note", "The config was not reloaded", "the file is gone")
			}

			w.write(path, string(whole))
			g.awaitLog("config reloaded", 1)
			if problem := g.status().ConfigError; problem != "" {
				t.Errorf("with the file back, the status says %s", problem)
			}
			w.ask("Something private.")
			if claude.Count() > 0 || acme.Count() <= len(states) {
				t.Errorf("Claude got %d requests, and the configured model %d", claude.Count(), acme.Count())
			}
		})
	}
}

func TestGatewayWithNoConfigNeedsNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	claude := w.connect(claudeCLI)
	g := w.startGateway()
	g.signal(syscall.SIGHUP)
	g.awaitLog("config reloaded", 1)
	w.write(".pinch/pinch.json5", "// Nothing yet.\n")
	g.awaitLog("config reloaded", 2)
	w.ask("First.")
	w.ask("Second.", "--local")
	assertSeen(t, claude.Last(), 1, "First.", "Second.")

	// A config that comes later is kept too, until its owner says that there is to be none.
	w.chain("echo-cli/demo")
	g.awaitLog("config reloaded", 3)
	w.write(".pinch/pinch.json5", "")
	w.pinch("agent", "-m", "Private.").expect(2, "pinch.json5", "restart the gateway")
	w.write(".pinch/pinch.json5", "{}")
	g.awaitLog("config reloaded", 4)
	w.ask("Third.")
	assertSeen(t, claude.Last(), 1, "Third.")
	assertSeen(t, claude.Last(), 0, "Private.")
}

func TestGatewayOutlivesAFallbackThatOnlyAPatternDefines(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.provider("acme", modeltest.Anthropic)
	w.chain("acme/model")
	g := w.startGateway()
	w.set("agents.defaults", object{
		"model":  object{"primary": "acme/model", "fallbacks": []string{"elsewhere/model"}},
		"models": object{"elsewhere/*": object{"agentRuntime": object{"id": "claude-cli"}}},
	})
	g.awaitLog("reloaded", 1)
	if got := g.send("/v1/chat/completions", privateTurn); got.status != 200 {
		t.Errorf("got %+v", got)
	}
}
