package skills

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

type home struct {
	testing.TB
	dir   string
	cfg   *config.Config
	agent config.Agent
}

func newHome(t testing.TB) *home {
	dir := t.TempDir()
	return &home{t, dir, &config.Config{
		Path: dir + "/.openclaw/openclaw.json", StateDir: dir + "/state", Env: plugin.Env{"HOME": dir, "PATH": dir + "/bin"},
		Skills: config.Skills{ExtraDirs: []string{dir + "/extra"}, Truthy: func(path string) bool { return path == "is.on" }},
	}, config.Agent{Workspace: dir + "/work"}}
}

func (h *home) write(name, text string) {
	h.Helper()
	path := filepath.Join(h.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		h.Fatal(err)
	}
}

func (h *home) link(name, target string) {
	h.Helper()
	if err := os.Symlink(filepath.Join(h.dir, target), filepath.Join(h.dir, name)); err != nil {
		h.Fatal(err)
	}
}

func (h *home) skill(name, more string) {
	h.write("work/skills/"+name+"/SKILL.md", "---\ndescription: Does things.\n"+more+"\n---\nRun {baseDir}/go.\n")
}

func (h *home) load() *Set { return Load(h.cfg, h.agent) }

func (h *home) expect(want ...string) *Set {
	h.Helper()
	set := h.load()
	var got []string
	for _, skill := range set.Plugin() {
		got = append(got, skill.Name)
	}
	if !slices.Equal(got, want) {
		h.Errorf("got %q, want %q; problems %q", got, want, set.Problems)
	}
	return set
}

func TestNoSkills(t *testing.T) {
	set := newHome(t).expect()
	if !set.Empty() || set.Catalog() != "" || set.Fingerprint() != "" || set.Problems != nil {
		t.Errorf("got %+v", set)
	}
}

func TestHigherLocationsWin(t *testing.T) {
	h := newHome(t)
	for _, root := range []string{"extra", ".openclaw/skills", "state/skills", ".agents/skills", "work/.agents/skills", "work/skills"} {
		h.write(root+"/a/SKILL.md", "---\ndescription: from "+root+"\n---\n")
		if got := h.expect("a").Catalog(); !strings.HasSuffix(got, "\n- a: from "+root) {
			t.Errorf("got %q, want %s", got, root)
		}
	}
}

func TestSearchDepthAndLinks(t *testing.T) {
	h := newHome(t)
	for _, name := range []string{"1/2/3/4/5/six", "1/2/3/4/5/6/seven", "outer", "outer/inner", ".git/a", "node_modules/b"} {
		h.skill(name, "")
	}
	h.write("elsewhere/skill.md", "---\ndescription: d\n---")
	h.link("work/skills/linked", "elsewhere")
	h.link("work/skills/circle", "work/skills")
	h.link("work/skills/dangling", "nothing")
	if set := h.expect("linked", "outer", "six"); set.Problems != nil {
		t.Error(set.Problems)
	}
}

func TestABrokenSkillIsNamedAndTheRestLoad(t *testing.T) {
	h := newHome(t)
	h.write("work/skills/bare/SKILL.md", "Just text.")
	h.skill("good", "")
	h.skill("huge", strings.Repeat("#", maxFileBytes))
	h.skill("meta", `metadata: {"openclaw": {"requires": `)
	h.write("work/skills/open/SKILL.md", "---\ndescription: d\n")
	h.write("work/skills/silent/SKILL.md", "---\nname: silent\n---\n")
	h.skill("unset", "")
	h.cfg.Skills.Entries = map[string]config.SkillEntry{"unset": {Unusable: errors.New("KEY is not set")}}
	problems := h.expect("good").Problems
	for _, want := range [][2]string{
		{"bare", "must start with front matter"}, {"huge", "too large"}, {"meta", "metadata"}, {"open", "no closing"}, {"silent", "description"}, {"unset", "KEY"},
	} {
		if !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, "/"+want[0]) && strings.Contains(p, want[1]) }) {
			t.Errorf("no %q in %q", want, problems)
		}
	}
}

func TestSkillsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"---\rname: a\rdescription: Two words\r---\r":                                "a: Two words",
		"\ufeff---\r\nname: a\r\ndescription: Two words\r\n---\r\n":                  "a: Two words",
		"\n\n--- \nName: a\n\nDescription: Use when: asked\n---":                     "a: Use when: asked",
		"---\ndescription: >\n  Use when:\n\n  asked\nname: 'a: b'\n---\n---\n":      "a: b: Use when: asked",
		"---\ndescription: [beta] \"Quoted\" text\n  goes on\nhint: [a] [b]\n---\n":  `folder: [beta] "Quoted" text goes on`,
		"---\n# note\n  name: 12\n  description: \"a\\nb\"\n  metadata: text\n---\n": "12: a b",
		"---\ndescription: Picks track #12 in C#\n---\n":                             "folder: Picks track #12 in C#",
		"---\n\"name\": a # short\n\"description\": 'b' # why\n---\n":                "a: b",
		"---\ndescription: d\nmetadata:\n  about: see: elsewhere\n---\n":             "folder: d",
	} {
		h := newHome(t)
		h.write("work/skills/folder/SKILL.md", text)
		if set := h.load(); !strings.HasSuffix(set.Catalog(), "\n- "+want) {
			t.Errorf("%q: got %q, %q", text, set.Catalog(), set.Problems)
		}
	}
}

func TestGating(t *testing.T) {
	for more, want := range map[string]bool{
		`metadata: {"openclaw":{"requires":{"bins":["here"],"anyBins":["gone","here"],"env":["HOME","GIVEN"],"config":["is.on"]}}}`: true,
		`metadata: {"openclaw":{"requires":{"env":["KEY"]},"primaryEnv":"KEY"}}`:                                                    true,
		`metadata: {"openclaw":{"always":true,"requires":{"bins":["gone"]}}}`:                                                       true,
		"metadata:\n  openclaw:\n    os: " + runtime.GOOS:                                                                           true,
		"metadata:\n  {\n    \"openclaw\": { \"requires\": { \"bins\": [\"gone\",], }, },\n  }":                                     false,
		"metadata: {\n\t// JSON5\n\topenclaw:{requires:{bins:['gone']}}\n}":                                                         false,
		"metadata: {\nopenclaw: {requires: {bins: ['gone']}}\n}":                                                                    false,
		`metadata: '{"clawdbot":{"requires":{"anyBins":["gone"]}}}'`:                                                                false,
		"metadata:\n  openclaw:\n    requires:\n      env:\n      - KEY":                                                            false,
		`metadata: {"openclaw":{"requires":{"config":["is.off"]}}}`:                                                                 false,
		`metadata: {"openclaw":{"always":true,"os":["win32"]}}`:                                                                     false,
		`metadata: {"openclaw":{"skillKey":"off"}}`:                                                                                 false,
		"disable-model-invocation: True":                                                                                            false,
	} {
		h := newHome(t)
		h.write("bin/here", "")
		h.cfg.Skills.Entries = map[string]config.SkillEntry{"off": {Disabled: true}, "a": {Env: map[string]string{"GIVEN": "1"}}}
		if strings.Contains(more, "primaryEnv") {
			h.cfg.Skills.Entries["a"] = config.SkillEntry{APIKey: config.Literal("k")}
		}
		h.skill("a", more)
		if set := h.load(); set.Empty() == want || set.Problems != nil {
			t.Errorf("%s: loaded is %v; problems %q", more, !set.Empty(), set.Problems)
		}
	}
}

func TestSelectionAndFingerprint(t *testing.T) {
	h := newHome(t)
	h.skill("a", "")
	h.skill("b", "")
	both := h.expect("a", "b").Fingerprint()
	h.agent.Skills = []string{"a"}
	one := h.expect("a").Fingerprint()
	h.skill("b", "# changed")
	same := h.load().Fingerprint()
	h.skill("a", "# changed")
	if changed := h.load().Fingerprint(); both == one || one != same || changed == one {
		t.Errorf("got %s, %s, %s, %s", both, one, same, changed)
	}
	h.agent.Skills = []string{}
	h.expect()
}

func TestPluginNamesAreSafeAndDistinct(t *testing.T) {
	h := newHome(t)
	for i, name := range []string{"../My Skill", "my-skill", "..", "天气"} {
		h.skill(fmt.Sprint(i), "name: "+name)
	}
	h.expect("skill", "my-skill", "my-skill-2", "skill-2")
}

func TestEnv(t *testing.T) {
	h := newHome(t)
	h.skill("a", `metadata: {"openclaw":{"primaryEnv":"A_KEY"}}`)
	h.skill("b", `metadata: {"openclaw":{"primaryEnv":"NODE_OPTIONS"}}`)
	h.cfg.Env["SET"] = "mine"
	h.cfg.Skills.Entries = map[string]config.SkillEntry{
		"a":      {APIKey: config.Literal("secret"), Env: map[string]string{"REGION": "eu", "SET": "x", "LD_PRELOAD": "secret", "A=B": "x"}},
		"b":      {APIKey: config.Literal("secret")},
		"absent": {Env: map[string]string{"OTHER": "x"}},
	}
	set := h.load()
	if env, err := set.Env(t.Context()); !maps.Equal(env, plugin.Env{"A_KEY": "secret", "REGION": "eu"}) {
		t.Errorf("got %v, %v", env, err)
	}
	if len(set.Problems) != 3 || strings.Contains(fmt.Sprint(set.Problems), "secret") {
		t.Errorf("problems: %q", set.Problems)
	}
}

func TestCatalogNamesEverySkillWithinItsLimit(t *testing.T) {
	h := newHome(t)
	h.skill("a", "")
	for i := range maxSkills + 1 {
		h.skill(fmt.Sprintf("s%03d", i), "  "+strings.Repeat("é", 500))
	}
	set := h.load()
	catalog := set.Catalog()
	if size := utf8.RuneCountInString(catalog); size > maxCatalogChars || size < maxCatalogChars-maxSkills ||
		strings.Count(catalog, "\n- ") != maxSkills || !strings.Contains(catalog, "- a: Does things.\n") {
		t.Errorf("%d characters: %.500s", size, catalog)
	}
	if len(set.Problems) != 1 || !strings.Contains(set.Problems[0], `2 skills, from "s149" on`) {
		t.Errorf("problems: %q", set.Problems)
	}
}

func TestToolReadsOnlyInsideTheSkill(t *testing.T) {
	h := newHome(t)
	h.skill("a", "")
	for name, text := range map[string]string{"a/docs/more.md": "more", "a/.env": "secret", "a/blob": "\x00", "secret": "secret"} {
		h.write("work/skills/"+name, text)
	}
	h.link("work/skills/a/link", "work/skills/secret")
	dir, tool := h.dir+"/work/skills/a", h.load().Tool()
	for path, want := range map[string]string{
		"": "Run " + dir + "/go.\n", "./docs/more.md": "more", dir + "/docs/more.md": "more",
		"../secret": "", dir + "/../secret": "", h.dir + "/work/skills/secret": "", "link": "", ".env": "", "blob": "", "docs": "", "none": "",
	} {
		parts, err := tool.Run(t.Context(), plugin.Grant{}, fmt.Appendf(nil, `{"name":"a","path":%q}`, path))
		if (err != nil) != (want == "") || !strings.HasSuffix(plugin.TextOf(parts), want) {
			t.Errorf("%q: got %v, %v", path, parts, err)
		}
	}
	for _, args := range []string{`{"name":"b"}`, `{"name":1}`, ``} {
		if parts, err := tool.Run(t.Context(), plugin.Grant{}, []byte(args)); err == nil {
			t.Errorf("%s: got %v", args, parts)
		}
	}
}

func FuzzFrontMatter(f *testing.F) {
	f.Add("---\nname: a\ndescription: Use when: x\nmetadata: {\"openclaw\":{\"os\":[\"linux\"]}}\n---\nbody")
	f.Add("\n---\ndescription: |\n  a\n  b\nmetadata:\n  openclaw: &a\n    requires: *a\n---")
	f.Fuzz(func(t *testing.T, text string) {
		front, err := parseFrontMatter(text, "folder")
		if err == nil && (front.name == "" || front.description == "" || strings.ContainsAny(front.name+front.description, "\r\n")) {
			t.Errorf("got %+v", front)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{0, 15, 150, 1500} {
		h := newHome(b)
		for i := range count {
			h.skill(fmt.Sprint("s", i), fmt.Sprintf("name: s%d\n"+`metadata: {"openclaw":{"requires":{"env":["HOME"]}}}`, i))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				h.load()
			}
		})
	}
}
