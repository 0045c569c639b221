package policy

import (
	"encoding/json/jsontext"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/pinch/internal/config"
)

func TestABrokenFileIsAnErrorAndIsLeftAlone(t *testing.T) {
	h := newHome(t)
	for text, want := range map[string]string{
		"":                                          "line 1 is not valid JSON",
		"{\n\"defaults\": {},\n}":                   "is not valid JSON",
		`{"version":2}`:                             "version is 2",
		`{"defaults":{"security":"denied"}}`:        `defaults.security is "denied"`,
		`{"agents":{"x":{"ask":"yes"}}}`:            `agents["x"].ask is "yes"`,
		"{\n\"agents\":{\"x\":{\"ask\":true}}}":     `line 2: the value at "/agents/x/ask"`,
		`{"defaults":{"ask":"always","ask":"off"}}`: "duplicate",
	} {
		path := h.write("approvals.json", text)
		_, err := Load(config.Agent{ID: "main"}, []string{path})
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
		_, err = Add(t.Context(), path, Entry{Agent: "main", Pattern: "git"})
		if after, _ := os.ReadFile(path); err == nil || string(after) != text {
			t.Errorf("%s: Add gave %v and left %s", text, err, after)
		}
	}
	for _, entry := range []string{`{}`, `{"pattern":"git","argPattern":"("}`} {
		path := h.write("approvals.json", `{"agents":{"main":{"allowlist":[`+entry+`]}}}`)
		if _, err := Load(config.Agent{ID: "main"}, []string{path}); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}

func TestEditsKeepWhatPinchDoesNotUse(t *testing.T) {
	h := newHome(t)
	const before = `{"version":1,"defaults":{"ask":"always","askFallback":"deny"},"agents":{"main":{"allowlist":[` +
		`{"pattern":"rg","id":"7","lastUsedAt":17371500000000000001}],"autoAllowSkills":true}},"socket":{"path":"~/s"}}`
	path := h.path("link.json")
	h.must(os.Symlink(h.write("approvals.json", before), path))
	entry := Entry{Agent: "main", Pattern: "git", ArgPattern: "^status$"}
	for _, want := range []bool{true, false} {
		if added, err := Add(t.Context(), path, entry); added != want || err != nil {
			t.Fatalf("Add: %v, %v", added, err)
		}
	}
	if got, err := List(path, "main"); !slices.Equal(got, []Entry{{"main", "rg", ""}, entry}) {
		t.Errorf("List: %v, %v", got, err)
	}
	for _, want := range []bool{true, false} {
		if removed, err := Remove(t.Context(), path, Entry{Agent: "main", Pattern: "git"}); removed != want || err != nil {
			t.Fatalf("Remove: %v, %v", removed, err)
		}
	}
	data, err := os.ReadFile(h.path("approvals.json"))
	after := jsontext.Value(data)
	if err != nil || after.Compact() != nil || string(after) != before {
		t.Errorf("got %s, %v", after, err)
	}
	if info, err := os.Stat(h.path("approvals.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestConcurrentAddsLoseNothing(t *testing.T) {
	path := newHome(t).path("state/exec-approvals.json")
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			if _, err := Add(t.Context(), path, Entry{Agent: EveryAgent, Pattern: fmt.Sprint("tool", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if entries, err := List(path, "anyone"); len(entries) != 12 {
		t.Errorf("got %v, %v", entries, err)
	}
}

func FuzzApprovals(f *testing.F) {
	f.Add(`{"version":1,"defaults":{"security":"allowlist"},"agents":{"*":{"allowlist":[{"pattern":"/bin/*"},"ls",null]},"a":null}}`)
	f.Add("{\n\"Version\": \"1\"}")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseApprovals(text); err == nil && file.Version != 1 {
			t.Errorf("version %d was accepted", file.Version)
		}
	})
}
