package pinch_test

import (
	"strings"
	"testing"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// installClaude writes a stand-in that says its version, and logs how it is called.
func (w *world) installClaude(version string) {
	w.script("claude-cli", `
		if [ "$1" = --version ]; then echo asked >>"$HOME/calls"; echo `+version+`; exit; fi
		echo prompted >>"$HOME/calls"; read -r _; echo '{"type":"result","result":"ok","session_id":"s"}'`, nil)
}

func (w *world) calls() string { return strings.Join(strings.Fields(w.read("calls")), " ") }

func TestAVersionIsAskedOnceForEachBinary(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installClaude("2.1.245")
	for range 2 {
		attempt := w.ask("hi", claude, api).Attempts[0]
		equal(t, "reason", attempt.Reason, plugin.Unavailable)
		contains(t, attempt.Error+attempt.Hint, "2.1.245", "update")
		w.stop()
	}
	equal(t, "calls to the old release", w.calls(), "asked")

	w.installClaude("12.0.0")
	for range 2 {
		equal(t, "who answered", w.ask("hi", claude, api).Ref(), claude)
		w.stop()
	}
	equal(t, "calls after the update", w.calls(), "asked asked prompted prompted")
}

func TestAReleaseThatGivesNoVersionGetsNoPrompt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installClaude("unknown")
	equal(t, "reason", w.fail(turnOf("hi", claude)).Reason, plugin.Unavailable)
	equal(t, "calls", w.calls(), "asked")
}

func TestADryRunAsksNoVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.installClaude("12.0.0")
	_, err := w.engine().Plan(t.Context(), pinch.Turn{Message: "hi", Model: claude})
	w.must(err)
	equal(t, "calls", w.calls(), "")
}
