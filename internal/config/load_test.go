package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, dir, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(text), sourceIn(dir, "pinch.json5"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "sk-secret") {
		t.Errorf("got %v, want a *config.Error with %q and no secret", err, text)
	}
}

func TestNoFileIsNeededAndNoneIsMade(t *testing.T) {
	home := t.TempDir()
	cfg, err := config.Load(config.Source{Environ: []string{"HOME=" + home}})
	if err != nil || cfg.Path != home+"/.pinch/pinch.json5" {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("Load made %v", made)
	}
}

func TestMisnamedFileIsNotPassedOver(t *testing.T) {
	source := config.Source{StateDir: t.TempDir()}
	write(t, source.StateDir+"/pinch.json", "{}", 0o600)
	_, err := config.Load(source)
	wantError(t, err, "rename it to pinch.json5")
	_, err = config.Set(source, nil)
	wantError(t, err, "rename it to pinch.json5")

	write(t, source.StateDir+"/pinch.json5", "{}", 0o600)
	if _, err := config.Load(source); err != nil {
		t.Errorf("beside the real one: %v", err)
	}
}

func TestWhichFileIsRead(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"flag", "variable", "state/pinch.json5", "other/pinch.json5"} {
		write(t, filepath.Join(dir, name), fmt.Sprintf("{agents:{defaults:{model:%q}}}", name), 0o600)
	}
	home := []string{"HOME=" + dir, "PINCH_HOME=~/state"}
	named := append(slices.Clone(home), "PINCH_CONFIG=~/variable")
	for want, source := range map[string]config.Source{
		"flag":              {Path: "~/flag", Environ: named},
		"variable":          {Environ: named},
		"state/pinch.json5": {Environ: home},
		"other/pinch.json5": {StateDir: dir + "/other", Environ: home},
	} {
		if cfg, err := config.Load(source); err != nil || cfg.Agents[0].Primary != want {
			t.Errorf("%+v did not read %s: %v", source, want, err)
		}
	}
	for want, source := range map[string]config.Source{
		"correct --config":     {Path: "~/none", Environ: home},
		"correct PINCH_CONFIG": {Environ: append(slices.Clone(home), "PINCH_CONFIG=~/none")},
		"not a regular file":   {Path: dir, Environ: home},
		"HOME is not set":      {},
	} {
		_, err := config.Load(source)
		wantError(t, err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for name, save := range map[string]func(string) string{
		"BOM":    func(text string) string { return "\uFEFF" + text },
		"CRLF":   func(text string) string { return strings.ReplaceAll(text, "\n", " \r\n\r\n") },
		"CR":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"UTF-16": utf16,
	} {
		dir := t.TempDir()
		write(t, dir+"/state/.env", save("# mine\nNAME = Zoë$1\n"), 0o600)
		write(t, dir+"/c", save("// mine\n{agents:{list:[{id:'a',name:'${NAME}'}]}}\n"), 0o600)
		if cfg, err := config.Load(sourceIn(dir, "c")); err != nil || cfg.Agents[0].Name != "Zoë$1" {
			t.Errorf("%s: got %+v, %v", name, cfg, err)
		}
	}
}

func TestBadDotEnvNamesTheLineAndNotTheSecret(t *testing.T) {
	for _, bad := range []string{"sk-secret", "KEY='sk-secret", "KEY"} {
		dir := t.TempDir()
		write(t, dir+"/state/.env", "A=\"two\nlines\"\n"+bad+"\nB=sk-secret\n", 0o600)
		_, err := config.Parse(nil, sourceIn(dir, "c"))
		wantError(t, err, ".env:3:1: expected NAME=value")
	}
}

func TestLimits(t *testing.T) {
	dir := t.TempDir()
	_, err := config.Parse([]byte(strings.Repeat(" ", 2<<20+1)), sourceIn(dir, "c"))
	wantError(t, err, "the limit is 2097152 bytes")

	for i := range 11 {
		write(t, fmt.Sprint(dir, "/deep", i), fmt.Sprintf("{$include:'deep%d'}", i+1), 0o600)
		write(t, fmt.Sprint(dir, "/wide", i), fmt.Sprintf("{$include:['wide%d','wide%[1]d']}", i+1), 0o600)
	}
	write(t, dir+"/deep11", "{}", 0o600)
	write(t, dir+"/wide11", "{}", 0o600)
	if _, err = config.Load(sourceIn(dir, "deep1")); err != nil {
		t.Error(err)
	}
	_, err = config.Load(sourceIn(dir, "deep0"))
	wantError(t, err, "more than 10 files deep")
	_, err = config.Load(sourceIn(dir, "wide1"))
	wantError(t, err, "more than 256 files")

	outside := filepath.Join(t.TempDir(), "outside")
	write(t, outside, "{}", 0o600)
	if err := os.Symlink(outside, dir+"/link"); err != nil {
		t.Fatal(err)
	}
	_, err = config.Parse([]byte("{$include:'link'}"), sourceIn(dir, "c"))
	wantError(t, err, "must stay inside")
}

func TestLookUps(t *testing.T) {
	cfg := parse(t, t.TempDir(), `{
		browser: { enabled: true, headless: false, name: " " },
		agents: { list: [{ id: "a" }, { id: "b", default: true }] },
		tools: { deny: ["all"], byProvider: { p: { deny: ["p"] }, "q/m": { deny: ["qm"] } } },
	}`)
	for id, want := range map[string]string{"": "b", "A": "a", "main": ""} {
		if agent, ok := cfg.Agent(id); agent.ID != want || ok != (want != "") {
			t.Errorf("Agent(%q) = %q, %t", id, agent.ID, ok)
		}
	}
	for path, want := range map[string]bool{"browser": true, "browser.enabled": true, "browser.headless": false, "browser.name": false, "x.y": false} {
		if cfg.Skills.Truthy(path) != want {
			t.Errorf("Truthy(%q) is not %t", path, want)
		}
	}
	for ref, want := range map[string]string{"p/x": "all p", "q/m": "all qm", "q/other": "all"} {
		var denied []string
		for _, filter := range cfg.Agents[0].Tools.For(ref).Filters {
			denied = append(denied, filter.Deny...)
		}
		if got := strings.Join(denied, " "); got != want {
			t.Errorf("For(%q) denies %q, want %q", ref, got, want)
		}
	}
	wantError(t, cfg.Errorf([]string{"agents", "list", "1", "model"}, "bad"), ":3:33: agents.list[1].model: bad")
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := config.Schema().Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"openclaw", "cli-backends-page", "restrictions"} {
		for _, file := range archives(t)["testdata/"+name+".txtar"].Files {
			if strings.HasSuffix(file.Name, ".json5") {
				value, _ := parse(t, t.TempDir(), string(file.Data)).Get()
				if err := schema.Validate(value); err != nil {
					t.Errorf("%s: %v", file.Name, err)
				}
			}
		}
	}
	for _, text := range []string{
		`{"gateway":{"port":70000}}`, `{"tools":{"exec":{"ask":"no"}}}`, `{"agents":{"defaults":{"model":1}}}`,
		`{"agents":{"defaults":{"cliBackends":{"a":{"reliability":{"retries":1}}}}}}`,
	} {
		var value any
		if err := plugin.DecodeJSON([]byte(text), &value); err != nil || schema.Validate(value) == nil {
			t.Errorf("the schema accepts %s (%v)", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, archive := range archives(f) {
		for _, file := range archive.Files {
			f.Add(file.Data)
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		cfg, err := config.Parse(text, sourceIn(dir, "c"))
		if err != nil {
			if _, ok := errors.AsType[*config.Error](err); !ok {
				t.Fatalf("got a %T", err)
			}
			return
		}
		for _, agent := range cfg.Agents {
			if !filepath.IsAbs(agent.Workspace) || strings.ContainsAny(agent.ID, "./") || agent.Timeout < 0 {
				t.Fatalf("bad agent: %+v", agent)
			}
		}
		for _, path := range cfg.Ignored {
			keys, err := config.SplitKey(path)
			if _, ok := cfg.Get(keys...); err != nil || !ok && !strings.HasPrefix(path, "env") {
				t.Fatalf("the path %s leads nowhere: %v", path, err)
			}
		}
	})
}

func FuzzSplitKey(f *testing.F) {
	for _, path := range []string{`a.b[0].c`, `a["x.y"].b`, `a[x/y-1.5]`, `a..b`, `a[`, `a.`} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		keys, err := config.SplitKey(path)
		if err != nil {
			return
		}
		written := new(config.Config).Errorf(keys, "").Key
		if again, err := config.SplitKey(written); err != nil || !slices.Equal(again, keys) {
			t.Fatalf("%q was written as %s and read as %q: %v", keys, written, again, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text, source := archives(b)["testdata/openclaw.txtar"].Files[1].Data, sourceIn(b.TempDir(), "c")
	for b.Loop() {
		if _, err := config.Parse(text, source); err != nil {
			b.Fatal(err)
		}
	}
}

func TestABackendsVariablesTellNoneFromUndeclared(t *testing.T) {
	bundled := plugin.CLIConfig{Variables: []string{"BUNDLED_*"}}
	for setting, want := range map[string][]string{
		``:                               nil,
		`variables: []`:                  {},
		`variables: ["ACME_*", "TOKEN"]`: {"ACME_*", "TOKEN"},
	} {
		backend := parse(t, t.TempDir(), `{agents: {defaults: {cliBackends: {x: {command: "x", `+setting+`}}}}}`).CLIBackends["x"]
		if got := (plugin.CLIConfig{}).Merge(backend.CLIConfig).Variables; !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %#v, want %#v", setting, got, want)
		}
		if want == nil {
			want = bundled.Variables
		}
		if got := bundled.Merge(backend.CLIConfig).Variables; !reflect.DeepEqual(got, want) {
			t.Errorf("%q over a plugin's gave %#v, want %#v", setting, got, want)
		}
	}
}
