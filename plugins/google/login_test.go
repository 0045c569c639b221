package google

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func TestOnlyTheKeyInUseCounts(t *testing.T) {
	for _, c := range []struct {
		own, home string
		env       plugin.Env
		want      string
	}{
		{own: "GEMINI_API_KEY=old\r\nexport GEMINI_API_KEY = \"new\" # note\r\n# GEMINI_API_KEY=off\nMY_GEMINI_API_KEY=other", want: "new"},
		{own: "\ufeffGEMINI_API_KEY=key # caf\xe9", home: "GEMINI_API_KEY=unused", want: "key"},
		{home: "GEMINI_API_KEY='key'", want: "key"},
		{own: "GEMINI_API_KEY=unused", env: plugin.Env{"GEMINI_API_KEY": "key"}},
		{own: "GEMINI_API_KEY=unused", env: plugin.Env{"GOOGLE_GENAI_USE_GCA": "true"}},
		{own: "GEMINI_API_KEY=unused\nGOOGLE_API_KEY=key", env: plugin.Env{"GOOGLE_GENAI_USE_VERTEXAI": "true"}, want: "key"},
	} {
		env := plugin.Env{"HOME": t.TempDir()}
		maps.Copy(env, c.env)
		write(t, filepath.Join(env["HOME"], ".env"), c.home)
		if c.own != "" {
			write(t, filepath.Join(env["HOME"], ".gemini/.env"), c.own)
		}
		if got := strings.Join(keysInSettings(env), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
