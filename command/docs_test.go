package command_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"example.com/pinch/command"
)

const repository = ".."

// A page is a Markdown file of the manual.
type page struct {
	path string
	// prose is what lies outside the fenced blocks.
	prose string
	// blocks holds those, by language.
	blocks map[string][]string
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	p := page{path: path, blocks: map[string][]string{}}
	for i, part := range strings.Split(string(text), "\n```") {
		if i%2 == 0 {
			p.prose += part
			continue
		}
		language, body, _ := strings.Cut(part, "\n")
		p.blocks[language] = append(p.blocks[language], body)
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	t.Helper()
	for _, path := range slices.Concat(inRepository(t, "*.md"), inRepository(t, "docs/*.md")) {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func inRepository(t *testing.T, pattern string) []string {
	t.Helper()
	root, err := filepath.Abs(repository)
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob(filepath.Join(root, pattern))
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

// pinchLines returns the arguments of each run of pinch in a shell script.
func pinchLines(t *testing.T, script string) (lines [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		var words []string
		for _, word := range call.Args {
			// A command substitution is left empty here, and visited as a call of its own.
			text, _ := expand.Literal(nil, word)
			words = append(words, text)
		}
		for _, program := range [][]string{{"pinch"}, {"go", "run", "./cmd/pinch"}} {
			if len(words) >= len(program) && slices.Equal(words[:len(program)], program) {
				lines = append(lines, words[len(program):])
			}
		}
	}
	return lines
}

// runPinch runs the command from the repository's root, with no AI CLI or key in reach.
func runPinch(t *testing.T, home string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	path := toolPath(t)
	cmd := exec.CommandContext(t.Context(), filepath.Join(path, "pinch"), args...)
	cmd.Dir, cmd.Env = repository, []string{"HOME=" + home, "PATH=" + path}
	cmd.Stdout, cmd.Stderr = &out, &log
	if err := cmd.Run(); err != nil {
		t.Errorf("pinch %q: %v\n%s%s", args, err, &out, &log)
	}
	return out.String(), log.String()
}

func TestDocsConfigsAreValid(t *testing.T) {
	paths := inRepository(t, "examples/*.json5")
	for _, p := range manual(t) {
		for _, block := range p.blocks["json5"] {
			path := filepath.Join(t.TempDir(), filepath.Base(p.path)+".json5")
			if err := os.WriteFile(path, []byte(block), 0o600); err != nil {
				t.Fatal(err)
			}
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		stdout, stderr := runPinch(t, t.TempDir(), "config", "validate", "--config", path)
		if strings.Contains(strings.ToLower(stdout+stderr), "ignore") {
			t.Errorf("%s has keys that do nothing:\n%s%s", path, stdout, stderr)
		}
	}
}

// parseCommandLine checks a command line as far as is possible without running it.
func parseCommandLine(args []string) error {
	root := command.NewRoot()
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func TestDocsCommandLinesParse(t *testing.T) {
	for _, wrong := range []string{"agnet", "agent --mesage hi", "gateway rnu"} {
		if parseCommandLine(strings.Fields(wrong)) == nil {
			t.Errorf("the check lets pinch %s through", wrong)
		}
	}
	scripts := map[string][]string{}
	for _, p := range manual(t) {
		scripts[p.path] = p.blocks["sh"]
	}
	for commands := command.NewRoot().Commands(); len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		scripts[commands[0].CommandPath()+" --help"] = []string{commands[0].Example}
	}
	for source, list := range scripts {
		for _, args := range pinchLines(t, strings.Join(list, "\n")) {
			if err := parseCommandLine(args); err != nil {
				t.Errorf("%s: pinch %q: %v", source, args, err)
			}
		}
	}
}

func TestDocsReadmeRuns(t *testing.T) {
	blocks := readPage(t, filepath.Join(repository, "README.md")).blocks["sh"]
	home := t.TempDir()
	if stdout, _ := runPinch(t, home, pinchLines(t, blocks[0])[0]...); !regexp.MustCompile(`\bhi\b`).MatchString(stdout) {
		t.Errorf("the first command does not repeat its message: %q", stdout)
	}

	at := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "examples/failover.json5") })
	if at < 0 {
		t.Fatal("the failover example is gone")
	}
	var stdout, stderr string
	for _, args := range pinchLines(t, blocks[at]) {
		stdout, stderr = runPinch(t, home, args...)
	}
	if !strings.Contains(stdout, "The code word is plum.") || !strings.Contains(stdout, "What is the code word?") {
		t.Errorf("the fallback was not sent both turns:\n%s", stdout)
	}
	if !strings.Contains(stderr, "offline/any") {
		t.Errorf("the primary's failure was not reported:\n%s", stderr)
	}
	if transcript, _ := runPinch(t, home, "sessions", "show", "main"); strings.Contains(transcript, "plum") {
		t.Errorf("the example went into the reader's own conversation:\n%s", transcript)
	}
}

// anchors returns the fragments that GitHub makes of a page's headings.
func (p page) anchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestDocsLinksResolve(t *testing.T) {
	relativeLink := regexp.MustCompile(`\]\(([^):]+)\)`)
	for _, p := range manual(t) {
		for _, link := range relativeLink.FindAllStringSubmatch(p.prose, -1) {
			name, anchor, _ := strings.Cut(link[1], "#")
			target := p.path
			if name != "" {
				target = filepath.Join(filepath.Dir(p.path), name)
			}
			if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s links to %s, which is missing", p.path, name)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, which has no such heading", p.path, link[1])
			}
		}
	}
}
