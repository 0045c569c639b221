package cli

import (
	"path/filepath"
	"testing"
)

func FuzzAUsableIDIsNoFlagOrPath(f *testing.F) {
	for _, seed := range []string{"ses_1", "--yolo", "../x", "a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, id string) {
		if usableID(id) && (!filepath.IsLocal(id) || id[0] == '-') {
			t.Errorf("the id %q is taken", id)
		}
	})
}
