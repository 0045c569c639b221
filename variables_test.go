package pinch_test

import (
	"testing"
)

func TestOnlyAVariableThatCanChangeATurnTellsEnginesApart(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		variable string
		prepare  func(*world)
		matters  bool
	}{
		"a stray token":            {"GITHUB_TOKEN", func(*world) {}, false},
		"a stray key":              {"STRIPE_API_KEY", func(*world) {}, false},
		"a provider's key":         {"OPENAI_API_KEY", func(*world) {}, true},
		"a CLI's login":            {"CLAUDE_CODE_OAUTH_TOKEN", func(*world) {}, true},
		"a cloud's key":            {"AWS_SECRET_ACCESS_KEY", func(*world) {}, true},
		"commands may run":         {"GITHUB_TOKEN", func(w *world) { w.set("tools.exec.security", "allowlist") }, true},
		"an unknown CLI":           {"GITHUB_TOKEN", func(w *world) { w.script("x", "true", nil) }, true},
		"an unknown CLI's setting": {"X_ENDPOINT", func(w *world) { w.script("x", "true", nil) }, true},
		"a terminal's own":         {"TMUX_PANE", func(w *world) { w.script("x", "true", nil) }, false},
		"a CLI declares it":        {"ACME_HOME", func(w *world) { w.script("x", "true", object{"variables": []string{"ACME_*"}}) }, true},
		"a CLI declares others":    {"X_TOKEN", func(w *world) { w.script("x", "true", object{"variables": []string{"ACME_*"}}) }, false},
		"a login not named so":     {"CLOUD_ML_REGION", func(*world) {}, true},
		"the gateway's own token":  {"PINCH_GATEWAY_TOKEN", func(w *world) { w.set("tools.exec.security", "full") }, false},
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
			equal(t, "depends on it", w.engine().DependsOn(tc.variable), tc.matters)
		})
	}
}
