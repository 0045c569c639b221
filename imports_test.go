package pinch_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the top down. A package may import only those of
// lower layers, and its own subpackages. "." is the root.
var layers = [][]string{
	{"cmd", "internal/cmd", "examples", "conformance"},
	{"command"},
	{"gateway"},
	{"internal/gatewayapi", "internal/service"},
	{"."},
	{"config", "internal/chain"},
	{"internal/session", "internal/runner/api", "internal/runner/cli"},
	{"internal/runner", "internal/progress"},
	{"internal/route", "internal/tools"},
	{"internal/request", "internal/store", "internal/clirun", "internal/mcpclient", "internal/policy", "internal/prompt", "internal/skills"},
	{"internal/wire"},
	{"plugins"},
	{"internal/answer", "internal/bridge", "internal/config", "internal/history", "internal/memory", "internal/acptest", "internal/fakecli"},
	{"internal/transform"},
	{"plugin", "internal/proc", "internal/json5"},
	{
		"internal/jsonbody", "internal/lane", "internal/panics", "internal/pool", "internal/secret", "internal/seeds", "internal/spelling",
		"internal/textfile", "modeltest",
	},
}

// forbidden holds the imports that the layers would allow, but that would cross a seam.
var forbidden = []struct {
	from, to, except []string
	why              string
}{
	{
		from: []string{"plugins", "examples"}, to: []string{"internal"},
		why: "a bundled plugin uses nothing that an outside one cannot",
	},
	{
		from: []string{".", "internal", "gateway", "command", "config"}, to: []string{"plugins"}, except: []string{"plugins/google/geminiapi"},
		why: "the program chooses the plugins",
	},
	{
		from: []string{"command", "gateway"},
		to:   []string{"internal/chain", "internal/clirun", "internal/route", "internal/runner", "internal/session", "internal/store"},
		why:  "an interface reaches the engine through the root",
	},
	{
		from: []string{"internal/runner"}, to: []string{"internal/progress"},
		why: "a runner reports only to its host",
	},
	{
		from: []string{"internal/chain"}, to: []string{"internal/runner/api", "internal/runner/cli", "internal/clirun", "internal/wire"},
		why: "CLIs and APIs are one interface to the chain",
	},
}

// eachSource visits the Go files that are not tests.
func eachSource(t *testing.T, visit func(path, pkg string)) {
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "e2e" || entry.Name() == "testdata"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			visit(path, filepath.ToSlash(filepath.Dir(path)))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// within reports whether a package is one of these, or below one.
func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

// placeOf returns the longest entry of layers that a package is within, and its layer.
func placeOf(t *testing.T, pkg string) (tree string, layer int) {
	for i, trees := range layers {
		for _, listed := range trees {
			if within(pkg, listed) && len(listed) > len(tree) {
				tree, layer = listed, i
			}
		}
	}
	if tree == "" {
		t.Fatalf("%s is in no layer; add it here and to docs/architecture.md", pkg)
	}
	return tree, layer
}

func TestImportsPointOneWay(t *testing.T) {
	eachSource(t, func(path, pkg string) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		tree, layer := placeOf(t, pkg)
		for _, spec := range file.Imports {
			rest, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "example.com/pinch")
			if !ours {
				continue
			}
			target := filepath.ToSlash(filepath.Clean("." + rest))
			if targetTree, targetLayer := placeOf(t, target); targetLayer <= layer && targetTree != tree {
				t.Errorf("%s imports %s, which is not below it", path, target)
			}
			for _, rule := range forbidden {
				if within(pkg, rule.from...) && within(target, rule.to...) && !within(target, rule.except...) {
					t.Errorf("%s imports %s, but %s", path, target, rule.why)
				}
			}
		}
	})
}

func TestTheCoreNamesNoVendor(t *testing.T) {
	vendor := regexp.MustCompile(`(?i)claude|anthropic|gemini|openai|codex`)
	eachSource(t, func(path, pkg string) {
		if !within(pkg, ".", "plugin", "internal") || within(pkg, "internal/wire", "internal/fakecli") {
			return
		}
		source, err := os.ReadFile(path)
		if name := vendor.Find(source); err != nil || name != nil {
			t.Errorf("%s names %s (%v)", path, name, err)
		}
	})
}
