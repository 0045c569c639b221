package pinch

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/config"
	"example.com/pinch/plugin"
)

// FuzzTurnText gives one text to each parser of a turn: as its message, its model and its session key.
func FuzzTurnText(f *testing.F) {
	for _, seed := range []string{"/new york is big", "/think high go", "/MODEL a/b", "agent:main:", "x/--flag", "/reset soft", "/t\u00a0low", "```json\n{}\n```"} {
		f.Add(seed)
	}
	cfg, err := config.Parse([]byte(`{agents:{defaults:{cliBackends:{x:{command:"x"}}}}}`), config.Source{StateDir: f.TempDir()})
	if err != nil {
		f.Fatal(err)
	}
	engine, err := New(cfg, Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = engine.Close() })
	f.Fuzz(func(t *testing.T, text string) {
		r := &run{setup: engine.setup.Load(), agent: cfg.Agents[0]}
		if found, err := r.setup.resolve(r.agent, text); err == nil && strings.HasPrefix(found.model, "-") {
			t.Errorf("the model %q would be read as a flag", found.model)
		}
		if !strings.Contains(text, unfence(text)) {
			t.Errorf("unfence made up %q", unfence(text))
		}
		if usableID(text) && !filepath.IsLocal(text) {
			t.Errorf("the id %q names a path", text)
		}
		if turn, err := checkTurn(Turn{Message: "hi", SessionKey: text}, r.agent); err == nil && (turn.SessionKey == "" || strings.Contains(turn.SessionKey, "\x00")) {
			t.Errorf("the key became %q", turn.SessionKey)
		}
		if r.turn, err = checkTurn(Turn{Message: text}, r.agent); err != nil {
			return
		}
		command := r.parseCommand()
		if !strings.HasPrefix(strings.TrimSpace(text), "/") && (command != nil || plugin.TextOf(r.turn.Messages[0].Parts) != text) {
			t.Errorf("a message was changed, or taken for %+v", command)
		}
	})
}

func FuzzRedact(f *testing.F) {
	f.Add("bad key ", `a"b/c+d`, 3)
	f.Fuzz(func(t *testing.T, before, tail string, cut int) {
		const start = "sk-marked"
		secret := start + tail
		if strings.Contains(before+tail, "sk-") {
			return
		}
		for _, text := range []string{before + secret + before, before + secret[:len(start)+int(uint(cut)%uint(len(tail)+1))]} {
			if got := redact(text, []string{secret, "short"}); strings.Contains(got, start) {
				t.Errorf("%q became %q", text, got)
			}
		}
	})
}
