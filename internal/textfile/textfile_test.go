package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadFrom(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "café \uFFFD": "café \uFFFD", "\uFEFFcafé": "café", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é",
	} {
		if got, err := ReadFrom(strings.NewReader(saved), "f", 99); got != want || err != nil {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
	for _, saved := range []string{"\xe9", "caf\xc3", "\uFEFFcaf\xe9", "h\x00i\x00", "\xff\xfe\x00\x00h\x00\x00\x00"} {
		if got, err := ReadFrom(strings.NewReader(saved), "f", 99); got != "" || !errors.Is(err, ErrNotUTF8) {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func TestReplaceLeavesOnePrivateFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(os.WriteFile(path, []byte("old"), 0o644), Replace(path, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	text, _ := Read(path, 99)
	entries, _ := os.ReadDir(filepath.Dir(path))
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || text != "new" || len(entries) != 1 {
		t.Errorf("got %q in %v (%v), among %v", text, info, err, entries)
	}
}
