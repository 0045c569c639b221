package policy

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

func (h home) expect(p *Policy, want Action, commands ...string) {
	h.Helper()
	for _, text := range commands {
		if got := p.Judge(shell(text), h.env()); got.Action != want {
			h.Errorf("%.80q: got %v, want %v", text, got, want)
		}
	}
}

func TestEveryCommandMustMatch(t *testing.T) {
	h := newHome(t)
	p := h.allowing(`{"pattern":"touch"}`)
	h.expect(p, Allow, "touch a", "touch a && touch b; touch c | touch d\ntouch e", `t"ou"'ch' '$(mkdir d)' "a\$b"`, `\touch *.go ~/a {a,b}`,
		"(touch a)", "touch a 2>&1", "touch a 2>/dev/null", "touch a \\\n  b", "touch a#b")
	h.expect(p, Deny, "", "touch b && mkdir c", "touch $(mkdir d)", "touch a > e", "touch a | mkdir b", "touch a\nmkdir b", "(mkdir a)",
		"touch `touch a`", `touch "$(touch a)"`, "touch <(touch a)", "touch $A", "touch ${A:=b}", "touch $((1))", `touch $'\x41'`, "$A a", "touc? a", "{touch,a}",
		"PATH=. touch a", "PATH=.; touch a", "export A=1", "touch() { touch a; }", "for a in b; do touch a; done", "[[ a ]]", "touch a &",
		"touch a >>e", "touch a <e", "touch a &>e", "touch a >&e", "touch a <<<b", "touch a <<E\nb\nE", ">e", "touch a {PATH}>/dev/null",
		"touch 'a", "touch a\rb", "touch a # \\\nmkdir b", "touch \"$\\\n(mkdir a)\"", "touch *(e:mkdir:)",
		"./touch a", h.path("work/touch"), "Touch a", "nowhere", "cd sub && touch a", "touch "+strings.Repeat("a", maxCommandBytes), strings.Repeat("( ", 30_000))
}

func TestPathPatterns(t *testing.T) {
	h := newHome(t)
	h.expect(h.allowing(`"~/bin/*"`), Allow, "touch a", h.path("bin/git"))
	h.expect(h.allowing(`"~/bin/*"`), Deny, "./touch", h.path("bin")+"/../work/touch", "command ./touch")
	h.expect(h.allowing(`"~/tools/**/rg"`), Allow, h.path("tools/a/b/rg"))
	h.expect(h.allowing(`"~/tools/*/rg"`), Deny, h.path("tools/a/b/rg"))
	h.expect(h.allowing(`"./sub/run"`), Allow, "sub/run", "./sub/run")
	h.expect(h.allowing(`"*"`), Deny, "./touch", "eval touch")
	h.expect(h.allowing(`"cd", "touch", "./touch"`), Allow, "cd sub && touch a", "./touch")
	h.expect(h.allowing(`"cd", "touch", "./touch"`), Deny, "cd sub && ./touch")

	h.must(os.Symlink(h.path("tools/a/b/rg"), h.path("bin/rg")))
	h.expect(h.allowing(`"~/tools/**"`), Allow, "rg a")
}

func TestWhereACommandRuns(t *testing.T) {
	h := newHome(t)
	p := h.allowing(`"touch"`)
	for _, searchPath := range []string{".:" + h.path("bin"), ":" + h.path("bin"), ""} {
		if got := p.Judge(shell("touch a"), map[string]string{"PATH": searchPath}); got.Action != Deny {
			t.Errorf("PATH=%s: got %v", searchPath, got)
		}
	}
	for dir, want := range map[string]Action{"sub": Allow, h.path("work"): Allow, "..": Deny, "/": Deny} {
		use := shell("touch a")
		use.Dir = dir
		if got := p.Judge(use, h.env()); got.Action != want {
			t.Errorf("in %s: got %v", dir, got)
		}
	}
}

func TestArgPattern(t *testing.T) {
	h := newHome(t)
	p := h.allowing(`{"pattern":"git","argPattern":"^(status|log (?!.*--output).+)$"}, "cd", {"pattern":"touch","argPattern":"sha256:argv:00"}`)
	h.expect(p, Allow, "git status", `git "sta"tus`, "git log HEAD~1 '*.go'")
	h.expect(p, Deny, "git", "git push", "git status -s", "git 'status\n'", "git log --output=a", `git log --out\put=a`, `git log --out""put=a`,
		"git log --out{put,put}=a", "git log *", "git log ~", "git log $A", "cd sub; git status", "touch sha256:argv:00")
}

func TestBuiltinsCannotReachVariables(t *testing.T) {
	h := newHome(t)
	p := h.allowing(`"printf", "[", "touch"`)
	h.expect(p, Allow, `printf '%s\n' a`, "printf 100%%", "[ -f a ] && touch b")
	h.expect(p, Deny, "printf -v PATH .; touch a", "printf %n PATH", "printf -- %n PATH", "[ -v 'a[$(mkdir b)]' ]", "printf *")
}

// The parser and bash must agree on every text that the allowlist would accept.
func TestBashRunsOnlyTheCommandsThatWereJudged(t *testing.T) {
	h := newHome(t)
	p := h.allowing(`"touch"`)
	pieces := []string{
		" ", " ", "a", "touch ", "mkdir ", ";", "\n", "&&", "|", "#", `\`, " \\\n", `"`, `'`, `""`, "$", "`", "(", ")", "{ ", "}", "!", ">", "2>&1", "=", "\t", "\u00a0",
	}
	random := rand.New(rand.NewPCG(5, 6))
	for ran := 0; ran < 200; {
		text := "touch "
		for range 3 + random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		if p.Judge(shell(text), h.env()).Action != Allow {
			continue
		}
		ran++
		commands, _ := parseCommands(text)
		var judged string
		for _, c := range commands {
			judged += c.name + " " + strings.Join(c.args, " ") + "\n"
		}
		script := `touch() { printf 'touch %s\n' "$*" >&3; }; mkdir() { echo mkdir >&3; }; eval "$0" 3>&1`
		bash := exec.CommandContext(t.Context(), "/bin/bash", "--norc", "-c", script, text)
		bash.Dir, bash.Env = h.path("work"), []string{"PATH=" + h.path("none")}
		out, _ := bash.CombinedOutput()
		exact := !slices.ContainsFunc(commands, func(c command) bool { return c.expands })
		if len(out) == 0 {
			t.Fatalf("%q: bash ran nothing", text)
		}
		for line := range strings.Lines(string(out)) {
			if line == "mkdir\n" || strings.Contains(line, "not found") || exact && !strings.Contains(judged, line) {
				t.Errorf("%q: judged %q, bash ran %q", text, judged, out)
			}
		}
	}
}

func FuzzShell(f *testing.F) {
	for _, seed := range []string{"touch a", "touch a && (touch b | touch 'c') 2>&1", "touch $(mkdir a)", "a=b touch <<E\n$c\nE"} {
		f.Add(seed)
	}
	h := newHome(f)
	p := h.allowing(`"touch"`)
	f.Fuzz(func(t *testing.T, text string) {
		if p.Judge(shell(text), h.env()).Action != Allow {
			return
		}
		if p.Judge(shell(text+" \n\nmkdir a"), h.env()).Action == Allow {
			t.Errorf("%q hides the command after it", text)
		}
		quoted, err := syntax.Quote(text, syntax.LangPOSIX)
		if commands, parseErr := parseCommands("touch " + quoted); err == nil && parseErr == nil && commands[0].args[0] != text {
			t.Errorf("%s is read as %q", quoted, commands[0].args)
		}
	})
}
