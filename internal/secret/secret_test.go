package secret

import (
	"strings"
	"testing"
)

func TestByName(t *testing.T) {
	for name, want := range map[string]Likelihood{
		"OPENAI_API_KEY": Likely, "github_token": Likely, "apiKey": Likely, "DB_PASSWORD": Likely,
		"MAX_THINKING_TOKENS": Possible, "AWS_ACCESS_KEY_ID": Possible, "Authorization": Possible,
		"HOME": Unlikely, "": Unlikely,
	} {
		if got := ByName(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("bad key ", `a"b/c+d`, 3)
	f.Fuzz(func(t *testing.T, before, tail string, cut int) {
		const start = "sk-marked"
		secret := start + tail
		if strings.Contains(before+tail, "sk-") {
			return
		}
		for _, text := range []string{before + secret + before, before + secret[:len(start)+int(uint(cut)%uint(len(tail)+1))]} {
			if got := Redact(text, []string{secret, "short"}); strings.Contains(got, start) {
				t.Errorf("%q became %q", text, got)
			}
		}
	})
}
