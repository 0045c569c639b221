package pinch

import (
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
		table := engine.table.Load()
		if ref, err := table.Resolve(cfg.Agents[0], text); err == nil && strings.HasPrefix(ref.Model, "-") {
			t.Errorf("the model %q would be read as a flag", ref.Model)
		}
		if req, err := (Turn{Message: "hi", SessionKey: text}).request(table); err == nil && (req.SessionKey == "" || strings.Contains(req.SessionKey, "\x00")) {
			t.Errorf("the key became %q", req.SessionKey)
		}
		req, err := Turn{Message: text}.request(table)
		if err != nil {
			return
		}
		command := parseCommand(table, req)
		if !strings.HasPrefix(strings.TrimSpace(text), "/") && (command.name != "" || plugin.TextOf(req.Input().Parts) != text) {
			t.Errorf("a message was changed, or taken for %+v", command)
		}
	})
}
