package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"mvdan.cc/sh/v3/pattern"

	"example.com/pinch/internal/proc"
	"example.com/pinch/plugin"
)

const (
	globMode = pattern.Filenames | pattern.EntireString | pattern.GlobLeadingDot
	// argTimeout turns an argPattern that backtracks without end into a miss.
	argTimeout = time.Second
)

// A rule is an allowlist entry, ready for matching.
type rule struct {
	// glob is for a program's path if it holds a slash, else for its name.
	glob string
	// args is nil if any arguments will do.
	args *regexp2.Regexp
}

func compileRule(glob, argPattern string) (rule, error) {
	r := rule{glob: strings.TrimSpace(glob)}
	if r.glob == "" {
		return r, errors.New(`an allowlist entry has no "pattern"`)
	}
	if _, err := pattern.Regexp(r.glob, globMode); err != nil {
		return r, fmt.Errorf("pattern %q: %w", glob, err)
	}
	if argPattern == "" {
		return r, nil
	}
	if strings.HasPrefix(argPattern, "sha256:") {
		// OpenClaw's digest of one approved command line is not an expression.
		argPattern = "(?!)"
	}
	var err error
	if r.args, err = regexp2.Compile(argPattern, regexp2.ECMAScript); err != nil {
		return r, fmt.Errorf("argPattern of %q: %w", glob, err)
	}
	r.args.MatchTimeout = argTimeout
	return r, nil
}

// A program is what a command's first word runs.
type program struct {
	// name is empty unless the shell finds the program by name, so that a name
	// pattern never matches a file that the model put somewhere.
	name  string
	paths []string
}

func (p *Policy) commandMiss(use plugin.ToolUse, env plugin.Env) error {
	commands, err := parseCommands(use.Command)
	if err != nil {
		return err
	}
	dir := absolute(p.workspace, use.Dir)
	if !within(p.workspace).holds(dir) {
		return fmt.Errorf("the command would run outside the workspace, in %q", use.Dir)
	}
	// Patterns are written for the workspace: elsewhere, a relative path in an
	// argPattern would mean another file.
	moved := filepath.Clean(dir) != filepath.Clean(p.workspace) && realPath(dir) != realPath(p.workspace)
	rulesFor := map[string][]rule{}
	for _, c := range commands {
		if err := c.builtinMiss(); err != nil {
			return err
		}
		if moved && strings.Contains(c.name, "/") && !filepath.IsAbs(c.name) {
			return notCovered("a program given by a relative path from another folder")
		}
		rules, known := rulesFor[c.name]
		if !known {
			program, err := resolve(c.name, p.workspace, env["PATH"])
			if err != nil {
				return err
			}
			rules = slices.DeleteFunc(slices.Clone(p.allowlist), func(r rule) bool { return !r.matches(program, p.workspace, env["HOME"]) })
			rulesFor[c.name] = rules
		}
		if len(rules) == 0 {
			return fmt.Errorf("%q is not on the allowlist (pinch approvals add)", c.name)
		}
		if !slices.ContainsFunc(rules, func(r rule) bool { return r.args == nil || !moved && r.accepts(c) }) {
			return fmt.Errorf("%q is on the allowlist only with other arguments, written out in full and run in the workspace", c.name)
		}
		moved = moved || c.name == "cd" || c.name == "chdir"
	}
	return nil
}

func resolve(name, dir, searchPath string) (program, error) {
	if strings.Contains(name, "/") {
		if slices.Contains(strings.Split(name, "/"), "..") {
			return program{}, notCovered(`a program path with ".."`)
		}
		// Links are not followed: an earlier command could point them elsewhere.
		return program{paths: []string{filepath.Clean(absolute(dir, name))}}, nil
	}
	for _, entry := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(entry) {
			return program{}, fmt.Errorf("%q could be any file, since PATH holds the relative folder %q", name, entry)
		}
		if path, _, err := proc.Find(name, entry); err == nil {
			return program{name, []string{path, filepath.Join(realPath(entry), name), realPath(path)}}, nil
		}
	}
	if name == "cd" || name == ":" {
		return program{name: name}, nil
	}
	return program{}, fmt.Errorf("%q is not a program on PATH", name)
}

func (r rule) matches(program program, workspace, home string) bool {
	glob := r.glob
	switch {
	case !strings.Contains(glob, "/"):
		return program.name != "" && matchGlob(glob, program.name)
	case strings.HasPrefix(glob, "~/"):
		if home == "" {
			return false
		}
		glob = filepath.Join(pattern.QuoteMeta(home, 0), glob[2:])
	case !filepath.IsAbs(glob) && !strings.HasPrefix(glob, "**"):
		glob = filepath.Join(pattern.QuoteMeta(workspace, 0), glob)
	}
	return slices.ContainsFunc(program.paths, func(path string) bool { return matchGlob(glob, path) })
}

func matchGlob(glob, text string) bool {
	if !strings.ContainsAny(glob, `*?[\`) {
		return glob == text
	}
	expr, err := pattern.Regexp(glob, globMode)
	if err != nil {
		return false
	}
	matched, err := regexp.MatchString(expr, text)
	return matched && err == nil
}

// accepts tests the arguments joined by spaces, as OpenClaw does.
func (r rule) accepts(c command) bool {
	if c.expands {
		return false
	}
	matched, err := r.args.MatchString(strings.Join(c.args, " "))
	return matched && err == nil
}
