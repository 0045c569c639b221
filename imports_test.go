package pinch_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// eachSource visits the Go files that are not tests.
func eachSource(t *testing.T, visit func(path, dir string)) {
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || path == "e2e" || entry.Name()[0] == '_'):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			visit(path, filepath.ToSlash(filepath.Dir(path))+"/")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func within(dir string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(dir, prefix) {
			return true
		}
	}
	return false
}

func TestImportsPointOneWay(t *testing.T) {
	eachSource(t, func(path, dir string) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			target, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`)+"/", "example.com/pinch/")
			var wrong bool
			switch {
			case !ours || within(dir, "cmd/", "internal/cmd/", "examples/", "conformance/", "e2e/"):
			case target == "internal/jsonbody/":
				wrong = !within(dir, "plugin/", "internal/wire/")
			case dir == "plugin/" || dir == "internal/jsonbody/":
				wrong = true
			case target == "plugins/google/geminiapi/" || target == "plugins/acp/" && dir == "plugins/google/":
			case within(dir, "plugins/", "internal/wire/"):
				wrong = !within(target, "plugin/", "internal/wire/") && dir != "plugins/"
			case within(dir, "command/", "gateway/"):
				wrong = within(target, "plugins/", "internal/store/", "internal/clirun/")
			default:
				wrong = within(target, "plugins/", "internal/wire/", "command/", "gateway/")
			}
			if wrong {
				t.Errorf("%s imports %s", path, spec.Path.Value)
			}
		}
	})
}

func TestTheCoreNamesNoVendor(t *testing.T) {
	vendor := regexp.MustCompile(`(?i)claude|anthropic|gemini|openai|codex`)
	eachSource(t, func(path, dir string) {
		if dir != "./" && !within(dir, "plugin/", "internal/") || within(dir, "internal/wire/", "internal/fakecli/") {
			return
		}
		source, err := os.ReadFile(path)
		if name := vendor.Find(source); err != nil || name != nil {
			t.Errorf("%s names %s (%v)", path, name, err)
		}
	})
}
