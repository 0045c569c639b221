package config_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

var update = flag.Bool("update", false, "rewrite the .golden files")

// TestGolden loads each .json5 file of each archive in testdata. The archive's
// .golden file has the error, or what differs from an empty configuration.
func TestGolden(t *testing.T) {
	for path, archive := range archives(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := t.TempDir()
			if err := txtar.Write(archive, dir); err != nil {
				t.Fatal(err)
			}
			var got strings.Builder
			for _, file := range archive.Files {
				if strings.HasSuffix(file.Name, ".json5") {
					fmt.Fprintf(&got, "== %s\n%s\n", file.Name, outcome(t, dir, file.Name))
				}
			}
			compare(t, strings.TrimSuffix(path, "txtar")+"golden", strings.ReplaceAll(got.String(), dir, "DIR"))
		})
	}
}

func TestDefaults(t *testing.T) {
	cfg, err := config.Parse(nil, config.Source{Environ: []string{"HOME=/nonexistent"}})
	if err != nil {
		t.Fatal(err)
	}
	compare(t, "testdata/defaults.golden", strings.Join(flatten(t, "", reflect.ValueOf(*cfg)), "\n")+"\n")
}

func archives(t testing.TB) map[string]*txtar.Archive {
	paths, err := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no archives in testdata:", err)
	}
	all := map[string]*txtar.Archive{}
	for _, path := range paths {
		if all[path], err = txtar.ParseFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func sourceIn(dir, name string) config.Source {
	return config.Source{
		Path:    filepath.Join(dir, name),
		Environ: []string{"HOME=/home/me", "PINCH_HOME=" + filepath.Join(dir, "state"), "FROM_PROCESS=process"},
	}
}

func outcome(t *testing.T, dir, name string) string {
	cfg, err := config.Load(sourceIn(dir, name))
	if err != nil {
		return err.Error()
	}
	empty, err := config.Parse(nil, sourceIn(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	for len(empty.Agents) < len(cfg.Agents) {
		empty.Agents = append(empty.Agents, empty.Agents[0])
	}
	got, defaults := flatten(t, "", reflect.ValueOf(*cfg)), flatten(t, "", reflect.ValueOf(*empty))
	lines := slices.DeleteFunc(slices.Clone(got), func(line string) bool { return slices.Contains(defaults, line) })
	for _, line := range defaults {
		key, _, _ := strings.Cut(line, " = ")
		if !slices.ContainsFunc(got, func(line string) bool { return strings.HasPrefix(line, key+" = ") }) {
			lines = append(lines, key+" is zero")
		}
	}
	return strings.Join(lines, "\n")
}

// flatten lists what is not zero in a value, a line each.
func flatten(t *testing.T, path string, v reflect.Value) (lines []string) {
	if v.IsZero() || v.Kind() == reflect.Func {
		return nil
	}
	switch value := v.Interface().(type) {
	case config.Secret:
		secret, err := value.Value(t.Context())
		return []string{fmt.Sprintf("%s = secret %q, failed: %t", path, secret, err != nil)}
	case []string:
		return []string{fmt.Sprintf("%s = %q", path, value)}
	case plugin.Env:
		return nil
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				lines = append(lines, flatten(t, strings.TrimPrefix(path+"."+field.Name, "."), value)...)
			}
		}
	case reflect.Map, reflect.Slice:
		for key, value := range v.Seq2() {
			lines = append(lines, flatten(t, fmt.Sprintf("%s[%v]", path, key), value)...)
		}
		slices.Sort(lines)
	default:
		lines = []string{fmt.Sprintf("%s = %v", path, reflect.Indirect(v))}
	}
	return lines
}

func compare(t *testing.T, path, got string) {
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("%s", diff.Diff(path, want, "got", []byte(got)))
	}
}
