package memory

import (
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/pinch/plugin"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func workspace(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func run(t *testing.T, dir, name, args string) string {
	for _, tool := range Tools() {
		if tool.Name == name {
			parts, err := tool.Run(t.Context(), plugin.Grant{Workspace: dir}, jsontext.Value(args))
			if err != nil {
				return "error: " + err.Error()
			}
			return plugin.TextOf(parts)
		}
	}
	t.Fatalf("no tool %s", name)
	return ""
}

func TestSearchAndGet(t *testing.T) {
	dir := workspace(t, map[string]string{
		"MEMORY.md":               "\uFEFFthe cat is Miso\r\nthe dog\r\nthe end\r\n",
		"memory/2026-01-01.md":    "the vet saw the Cat\n",
		"memory/deep/er/猫.MD":     "我的猫很好\nvet bill",
		"memory/not-markdown.txt": "cat", "README.md": "cat", "src/memory/a.md": "cat",
	})
	for _, test := range []struct{ tool, args, want string }{
		{"memory_search", `{"query":"cat, vet?"}`, "memory/2026-01-01.md:1: the vet saw the Cat\nmemory/deep/er/猫.MD:2: vet bill\nMEMORY.md:1: the cat is Miso"},
		{"memory_search", `{"query":"the bill","maxResults":1}`, "memory/deep/er/猫.MD:2: vet bill"},
		{"memory_search", `{"query":"猫"}`, "memory/deep/er/猫.MD:1: 我的猫很好"},
		{"memory_search", `{"query":"zebra"}`, "No note matches."},
		{"memory_search", `{"query":" ?"}`, "error: query must hold at least one word"},
		{"memory_get", `{"path":"./MEMORY.md"}`, "the cat is Miso\nthe dog\nthe end\n"},
		{"memory_get", `{"path":"MEMORY.md","from":2,"lines":1}`, "the dog\n"},
		{"memory_get", `{"path":"MEMORY.md","from":9}`, "(MEMORY.md has 3 lines)"},
		{"memory_get", `{"path":"memory/x.md"}`, "error: there is no note memory/x.md; find one with memory_search"},
	} {
		if got := run(t, dir, test.tool, test.args); got != test.want {
			t.Errorf("%s %s:\n got %q\nwant %q", test.tool, test.args, got, test.want)
		}
	}
	for _, dir := range []string{"", filepath.Join(dir, "absent")} {
		if got := run(t, dir, "memory_search", `{"query":"cat"}`); got != "There are no notes." {
			t.Errorf("workspace %q: got %q", dir, got)
		}
	}
}

func FuzzNothingButNotesIsRead(f *testing.F) {
	outside := workspace(f, map[string]string{"a.md": "private word"})
	dir := workspace(f, map[string]string{".env": "private word", "docs/a.md": "private word", "memory/ok.md": "word"})
	must(f, os.Symlink("../.env", filepath.Join(dir, "memory/env.md")))
	must(f, os.Symlink("../docs", filepath.Join(dir, "memory/docs")))
	must(f, os.Symlink(filepath.Join(outside, "a.md"), filepath.Join(dir, "MEMORY.md")))
	must(f, syscall.Mkfifo(filepath.Join(dir, "memory/pipe.md"), 0o600))
	for _, seed := range []string{
		".env", "docs/a.md", "memory/../docs/a.md", "memory/env.md", "memory/docs/a.md", "MEMORY.md", "memory/pipe.md",
		filepath.Join(outside, "a.md"), "../" + filepath.Base(outside) + "/a.md", "word", "İ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		args, _ := plugin.EncodeJSON(map[string]string{"path": text, "query": text})
		for _, tool := range []string{"memory_get", "memory_search"} {
			if got := run(t, dir, tool, string(args)); strings.Contains(got, "private word") && !strings.Contains(text, "private") {
				t.Errorf("%s: got %q", tool, got)
			}
		}
	})
}

func TestOutputIsBounded(t *testing.T) {
	filler := strings.Repeat("é", 50_000)
	dir := workspace(t, map[string]string{"MEMORY.md": filler + " needle " + filler + "\n" + strings.Repeat("a line of hay\n", 100_000)})
	for _, test := range []struct{ tool, args, want string }{
		{"memory_search", `{"query":"needle"}`, "é needle é"},
		{"memory_search", `{"query":"hay","maxResults":100000}`, "MEMORY.md:100001:"},
		{"memory_get", `{"path":"MEMORY.md"}`, "from=2)"},
		{"memory_get", `{"path":"MEMORY.md","from":2}`, "from=2342)"},
	} {
		if got := run(t, dir, test.tool, test.args); len(got) > maxOutputBytes+100 || !strings.Contains(got, test.want) {
			t.Errorf("%s %s: %d bytes, ending %q", test.tool, test.args, len(got), got[max(0, len(got)-60):])
		}
	}
}
