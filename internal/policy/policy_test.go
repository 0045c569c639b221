package policy

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// A home is a scratch folder with a workspace, and programs on a PATH.
type home struct {
	testing.TB
	dir string
}

func newHome(t testing.TB) home {
	h := home{t, t.TempDir()}
	for _, name := range []string{"bin/touch", "bin/mkdir", "bin/git", "bin/printf", "bin/[", "bin/command", "tools/a/b/rg", "work/touch", "work/sub/run"} {
		h.write(name, "#!/bin/sh\n")
	}
	return h
}

func (h home) path(name string) string { return filepath.Join(h.dir, name) }

func (h home) env() plugin.Env { return plugin.Env{"HOME": h.dir, "PATH": h.path("bin")} }

func (h home) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h home) write(name, text string) string {
	h.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
	h.must(os.WriteFile(h.path(name), []byte(text), 0o700))
	return h.path(name)
}

func (h home) load(tools config.Tools, files ...string) *Policy {
	h.Helper()
	paths := []string{h.path("missing.json")}
	for i, text := range files {
		paths = append(paths, h.write(string(rune('a'+i))+".json", text))
	}
	p, err := Load(config.Agent{ID: "main", Workspace: h.path("work"), Tools: tools}, paths)
	h.must(err)
	return p
}

func (h home) allowing(entries string) *Policy {
	h.Helper()
	return h.load(config.Tools{Security: plugin.Allowlist}, `{"agents":{"main":{"allowlist":[`+entries+`]}}}`)
}

func shell(text string) plugin.ToolUse {
	return plugin.ToolUse{Name: "Shell", Kind: plugin.ExecTool, Command: text}
}

func read(paths ...string) plugin.ToolUse {
	return plugin.ToolUse{Name: "Grep", Kind: plugin.ReadTool, Paths: paths}
}

func TestSecurityAndAsk(t *testing.T) {
	h := newHome(t)
	uses := [...]plugin.ToolUse{
		shell("touch a"), shell("mkdir a"), read("a"), read("/etc/hosts"),
		{Kind: plugin.WriteTool, Paths: []string{"a"}}, {Name: "Task", Kind: plugin.OtherTool},
	}
	for _, c := range []struct {
		security plugin.Security
		ask      plugin.Ask
		want     [len(uses)]Action
	}{
		{"", "", [...]Action{Deny, Deny, Deny, Deny, Deny, Deny}},
		{plugin.Deny, plugin.AskAlways, [...]Action{Deny, Deny, Deny, Deny, Deny, Deny}},
		{plugin.Allowlist, plugin.AskOff, [...]Action{Allow, Deny, Allow, Deny, Deny, Deny}},
		{plugin.Allowlist, plugin.AskOnMiss, [...]Action{Allow, Ask, Allow, Ask, Ask, Ask}},
		{plugin.Allowlist, plugin.AskAlways, [...]Action{Ask, Ask, Allow, Ask, Ask, Ask}},
		{plugin.Full, plugin.AskOff, [...]Action{Allow, Allow, Allow, Allow, Allow, Allow}},
		{plugin.Full, plugin.AskOnMiss, [...]Action{Allow, Allow, Allow, Allow, Allow, Allow}},
		{plugin.Full, plugin.AskAlways, [...]Action{Ask, Ask, Allow, Ask, Ask, Ask}},
	} {
		p := h.load(config.Tools{Security: c.security, Ask: c.ask}, `{"agents":{"*":{"allowlist":["touch"]}}}`)
		for i, use := range uses {
			if got := p.Judge(use, h.env()); got.Action != c.want[i] || (got.Why == "") != (got.Action == Allow) {
				t.Errorf("%s, %s, %+v: got %v, want %v", c.security, c.ask, use, got, c.want[i])
			}
		}
	}
}

func TestTheStricterSettingWins(t *testing.T) {
	h := newHome(t)
	for _, c := range []struct {
		files []string
		want  plugin.Policy
	}{
		{nil, plugin.Policy{Security: "allowlist", Ask: "on-miss"}},
		{[]string{`{"defaults":{"security":"full","ask":"off"}}`}, plugin.Policy{Security: "allowlist", Ask: "on-miss"}},
		{[]string{`{"defaults":{"security":"deny"}}`, `{"defaults":{"security":"full","ask":"always"}}`}, plugin.Policy{Security: "deny", Ask: "always"}},
		{[]string{`{"defaults":{"security":"deny"},"agents":{"main":{"security":"full"},"*":{"ask":"always"}}}`}, plugin.Policy{Security: "allowlist", Ask: "always"}},
		{[]string{`{"agents":{"other":{"security":"deny"},"default":{"ask":"always"}}}`}, plugin.Policy{Security: "allowlist", Ask: "always"}},
		{[]string{"\ufeff\r\n{\"Agents\":{\"Main\":{\"Security\":\"deny\"}}}\r\n"}, plugin.Policy{Security: "deny", Ask: "on-miss"}},
	} {
		if got := h.load(config.Tools{Security: plugin.Allowlist, Ask: plugin.AskOnMiss}, c.files...).Launch(); got != c.want {
			t.Errorf("%s: got %v, want %v", c.files, got, c.want)
		}
	}
}

func TestFilters(t *testing.T) {
	h := newHome(t)
	p := h.load(config.Tools{Security: plugin.Full, Filters: []config.ToolFilter{
		{Allow: []string{"group:memory", "group:fs", "Sessions_*", "bundle-mcp", "bash", "task"}},
		{Deny: []string{"memory_get", "mail__send*", "write", "grep"}},
	}})
	for name, want := range map[string]bool{
		"memory_search": true, "sessions_list": true, "mail__list": true, "skill_read": true,
		"memory_get": false, "session_status": false, "Mail__send/all": false, "weather": false,
	} {
		if p.Offers(name) != want {
			t.Errorf("Offers(%q) is %v", name, !want)
		}
	}
	for _, c := range []struct {
		use  plugin.ToolUse
		want Action
	}{
		{shell("mkdir a"), Allow}, {plugin.ToolUse{Kind: plugin.EditTool}, Allow}, {plugin.ToolUse{Name: "Task", Kind: plugin.OtherTool}, Allow},
		{read("a"), Deny}, {plugin.ToolUse{Kind: plugin.WriteTool}, Deny}, {plugin.ToolUse{Kind: plugin.WebFetchTool}, Deny},
		{plugin.ToolUse{Name: "Cron", Kind: plugin.OtherTool}, Deny},
	} {
		if got := p.Judge(c.use, h.env()); got.Action != c.want {
			t.Errorf("%+v: got %v", c.use, got)
		}
	}
	if p.Launch().Unrestricted() || !h.load(config.Tools{Security: plugin.Full}).Launch().Unrestricted() {
		t.Error("only a policy without filters may skip the host")
	}
	if h.load(config.Tools{Security: plugin.Full, Filters: []config.ToolFilter{{Allow: []string{"session_status"}}}}).Launch().NativeTools() {
		t.Error("native tools are on though none is allowed")
	}
}

func TestFingerprintIgnoresOnlyTheAllowlist(t *testing.T) {
	h := newHome(t)
	if h.allowing(`"touch"`).Fingerprint() != h.allowing(`"git"`).Fingerprint() {
		t.Error("the allowlist changed it")
	}
	seen := map[string]bool{}
	for _, tools := range []config.Tools{
		{}, {Security: plugin.Full}, {Ask: plugin.AskAlways},
		{Filters: []config.ToolFilter{{Allow: []string{"a"}}}}, {Filters: []config.ToolFilter{{Deny: []string{"a"}}}},
	} {
		fingerprint := h.load(tools).Fingerprint()
		if seen[fingerprint] {
			t.Errorf("%+v did not change it", tools)
		}
		seen[fingerprint] = true
	}
}

func TestReadsAreFreeOnlyInsideTheWorkspace(t *testing.T) {
	h := newHome(t)
	h.write("private/key", "")
	h.write("work/src/[id].tsx", "")
	h.write("work/venv/a.py", "")
	for link, target := range map[string]string{"work/sub/out": "private", "work/venv/python": "bin/git", "work/deep": "work/src", "alias": "work"} {
		h.must(os.Symlink(h.path(target), h.path(link)))
	}
	p := h.allowing("")
	for want, paths := range map[Action][]string{
		Allow: {
			"", ".", "a", "new/file", "sub/../a", "~/work/a", h.path("work"), h.path("alias/a"), "deep/x", "100%", "*.go", "src/[id].tsx",
			"src/**/*.{ts,tsx}", "venv/**/*.py", "src/{a,b}.{c,d}", "src/[...slug]/page.tsx", "src/(app)/a",
		},
		Deny: {
			"..", "../private/key", "none/../../private", h.path("work2/a"), "/", "~", "~/private", "~root/a", " /etc/hosts", "file:///etc/hosts",
			"%2e%2e/private", "sub/out", "sub/out/key", "sub/out/../private/key", "sub/out/*", "sub/*/key", "**/key", "venv/python", "venv/py*",
			"../*", "/*", h.path("work*"), "src/*/../../..", "{..,a}/private", "src/{.,a}./x", "{/etc,a}", "src/.{a,./../private}", "src/[.-.]./x", "{,a}/etc", "src/[.][.]/[.][.]/x", `\.\./private`,
		},
	} {
		for _, path := range paths {
			if got := p.Judge(read("a", path), h.env()); got.Action != want {
				t.Errorf("%q: got %v, want %v", path, got, want)
			}
		}
	}
	elsewhere := read("key")
	elsewhere.Dir = h.path("private")
	if p.Judge(read(), h.env()).Action != Deny || p.Judge(elsewhere, h.env()).Action != Deny {
		t.Error("a read of nothing, or from another folder, is free")
	}
}
