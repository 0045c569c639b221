package answer

import (
	"strings"
	"testing"
)

func FuzzUnfenceOnlyRemoves(f *testing.F) {
	f.Add("```json\n{}\n```")
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.Contains(text, unfence(text)) {
			t.Errorf("unfence made up %q", unfence(text))
		}
	})
}
