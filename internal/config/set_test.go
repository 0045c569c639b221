package config_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"example.com/pinch/internal/config"
)

func set(source config.Source, path, value string) error {
	keys, err := config.SplitKey(path)
	if err == nil {
		_, err = config.Set(source, nil, config.Edit{Keys: keys, Value: config.Typed(value)})
	}
	return err
}

func TestSet(t *testing.T) {
	for _, c := range []struct{ before, key, value, after, problem string }{
		{"\uFEFF// mine\r\n{ gateway: { port: 1 /* old */ } }\r\n", "gateway.port", "2", "\uFEFF// mine\r\n{ gateway: { port: 2 /* old */ } }\r\n", ""},
		{"// only a note", "gateway.port", "2", "// only a note\n{\n  gateway: {\n    port: 2,\n  },\n}\n", ""},
		{`{gateway:{auth:{token:""}}}`, "gateway.auth.token", "0x10", `{gateway:{auth:{token:"0x10"}}}`, ""},
		{`{mcp:{servers:{s:{command:"x",args:[]}}}}`, "mcp.servers.s.args[0]", "{a}", `{mcp:{servers:{s:{command:"x",args:["{a}"]}}}}`, ""},
		{`{tools:{deny:[]}}`, "tools.deny", `['a'] // why`, `{tools:{deny:['a']}}`, ""},
		{
			`{agents:{defaults:{model:"a/b"}}}`, "agents.defaults.model.fallbacks", `["c/d"]`,
			"{agents:{defaults:{model:{\n  primary: \"a/b\",\n  fallbacks: [\"c/d\"],\n}}}}", "",
		},
		{`{gateway:{port:"bad"}}`, "gateway.port", "2", `{gateway:{port:2}}`, ""},
		{`{$include:"part", mcp:{}}`, "session", "{}", `{$include:"part", mcp:{}, session: {}}`, ""},
		{`{}`, "gateway.port", "high", "", "must be a number"},
		{`{}`, "tools.dney", `["a"]`, "", "did you mean deny?"},
		{`{}`, "tools.deny", `["a"`, "", "expected ',' or ']'"},
		{`{}`, "a..b", "1", "", "is not a key path"},
		{`{`, "gateway.port", "2", "", ":1:2: expected a key"},
		{`{$include:"part"}`, "tools.deny", "[]", "", "part:1:1: tools.deny: belongs in this included file"},
		{`{$include:"part", tools:{deny:["b"]}}`, "tools.deny[0]", "c", "", "belongs in this included file"},
		{`{$include:"part", tools:{deny:["b"]}}`, "tools.deny", "[]", "", "belongs in this included file"},
	} {
		dir := t.TempDir()
		write(t, dir+"/c", c.before, 0o644)
		write(t, dir+"/part", `{tools:{deny:["a"]}}`, 0o644)
		err := set(sourceIn(dir, "c"), c.key, c.value)
		if c.problem != "" {
			wantError(t, err, c.problem)
			c.after = c.before
		} else if info, _ := os.Stat(dir + "/c"); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s in %q: %v, mode %v", c.key, c.before, err, info.Mode())
		}
		if after, _ := os.ReadFile(dir + "/c"); string(after) != c.after {
			t.Errorf("%s in %q\n got %q\nwant %q", c.key, c.before, after, c.after)
		}
		if files, _ := os.ReadDir(dir); len(files) != 2 {
			t.Errorf("left behind: %v", files)
		}
	}
}

func TestConcurrentEditsThroughALinkAllLand(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/dotfiles/c", "{}", 0o600)
	if err := os.Symlink("dotfiles/c", dir+"/c"); err != nil {
		t.Fatal(err)
	}
	var editors sync.WaitGroup
	for i := range 8 {
		editors.Go(func() {
			if err := set(sourceIn(dir, "c"), fmt.Sprint("env.V", i), "set"); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	if text, _ := os.ReadFile(dir + "/dotfiles/c"); strings.Count(string(text), `"set"`) != 8 {
		t.Errorf("got %s", text)
	}
}
