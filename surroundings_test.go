package pinch_test

import (
	"testing"

	"example.com/pinch"
)

func TestOnlyAVariableThatCanChangeATurnTellsEnginesApart(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		variable string
		prepare  func(*world)
		matters  bool
	}{
		"a stray token":    {"GITHUB_TOKEN", func(*world) {}, false},
		"a stray key":      {"STRIPE_API_KEY", func(*world) {}, false},
		"a provider's key": {"OPENAI_API_KEY", func(*world) {}, true},
		"a CLI's login":    {"CLAUDE_CODE_OAUTH_TOKEN", func(*world) {}, true},
		"a cloud's key":    {"AWS_SECRET_ACCESS_KEY", func(*world) {}, true},
		"commands may run": {"GITHUB_TOKEN", func(w *world) { w.set("tools.exec.security", "allowlist") }, true},
		"an unknown CLI":   {"GITHUB_TOKEN", func(w *world) { w.script("x", "true", nil) }, true},
		"Codex names it": {"MY_KEY", func(w *world) {
			w.write(".codex/config.toml", "[model_providers.mine]\nenv_key = 'MY_KEY'\n")
		}, true},
		"a skill requires it": {"GITHUB_TOKEN", func(w *world) {
			w.write(".agents/skills/gh/SKILL.md", "---\nname: gh\ndescription: d\nmetadata: {openclaw: {requires: {env: [GITHUB_TOKEN]}}}\n---\n")
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			tc.prepare(w)
			other := pinch.SurroundingsOf(w.engine().Config())
			other.Variables[tc.variable] = "another"
			equal(t, "declined", w.engine().Unlike(other) != "", tc.matters)
		})
	}
}
