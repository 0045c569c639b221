package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/internal/config"
)

func FuzzDotEnv(f *testing.F) {
	for _, seed := range []string{"A=b$c\r\nexport B='x\ny' # z", "A=\"open", "\xff\xfeA\x00=\x00", "=", "A: b\\"} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(filepath.Join(dir, ".env"), text, 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse(nil, config.Source{StateDir: dir})
		if err != nil {
			if !errors.As(err, new(*config.Error)) {
				t.Fatalf("got a %T", err)
			}
			return
		}
		for name, value := range cfg.Env {
			if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
				t.Fatalf("no child could be started with %q set to %q", name, value)
			}
		}
		cfg.SecretValues()
	})
}

func TestSecretValuesAreCredentialsAndNotSettings(t *testing.T) {
	dir := t.TempDir()
	cfg, err := config.Parse([]byte(`{agents:{defaults:{cliBackends:{x:{
		command: "x", args: ["--api-key", "${PLAIN}", "--token=inline", "--mode", "setting"], systemPromptFileConfigKey: "setting",
		env: {A_TOKEN: "Bearer literal", REGION: "setting"},
	}}}}}`), config.Source{StateDir: dir, Environ: []string{"PLAIN=flagged", "KEY_FILE=" + dir, "PROXY=http://me:pass@host/?v=setting", "EDITOR=setting"}})
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Compact(slices.Sorted(slices.Values(cfg.SecretValues())))
	if want := []string{"Bearer literal", "flagged", "inline", "literal", "me", "me:pass", "pass"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
