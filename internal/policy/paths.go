package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const (
	maxPathBytes = 4096
	// maxGlobEntries bounds the search for links that lead a glob outside.
	maxGlobEntries = 500_000
	globChars      = "*?[{("
)

func (p *Policy) readMiss(use plugin.ToolUse, env plugin.Env) error {
	if len(use.Paths) == 0 {
		return errors.New("the tool does not say what it reads")
	}
	workspace, dir := within(p.workspace), absolute(p.workspace, use.Dir)
	for _, path := range use.Paths {
		for _, reading := range readings(path, env["HOME"]) {
			if len(path) > maxPathBytes || isOpaque(reading) || !workspace.holds(absolute(dir, reading)) || !workspace.holdsGlob(dir, reading) {
				return fmt.Errorf("%.200q may lie outside the workspace", path)
			}
		}
	}
	return nil
}

// readings returns what the CLIs may take a path to mean: some trim it, some
// decode percent signs.
func readings(path, home string) []string {
	all := []string{path, strings.TrimSpace(path)}
	if decoded, err := url.PathUnescape(all[1]); err == nil {
		all = append(all, decoded)
	}
	for i, reading := range all {
		if home != "" && (reading == "~" || strings.HasPrefix(reading, "~/")) {
			all[i] = home + reading[1:]
		}
	}
	return slices.Compact(all)
}

// isOpaque reports whether a CLI could expand a path in a way that we do not follow.
func isOpaque(path string) bool {
	return strings.HasPrefix(path, "~") || strings.HasPrefix(path, "file:") || strings.HasPrefix(path, "@/") || strings.ContainsAny(path, "\\\x00")
}

// absolute joins without cleaning, which would misread ".." after a link.
func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// realPath resolves the links in as much of an absolute path as exists.
func realPath(path string) string {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		if resolved, err := filepath.EvalSymlinks(path[:end]); err == nil {
			return filepath.Join(resolved, path[end:])
		}
	}
	return filepath.Clean(path)
}

// A tree is a folder's real path, with a final slash.
type tree string

func within(dir string) tree { return tree(strings.TrimSuffix(realPath(dir), "/") + "/") }

// holds reports whether a path stays inside, whether ".." is applied before
// links are followed, as Node does, or after, as the kernel does.
func (t tree) holds(path string) bool {
	return strings.HasPrefix(realPath(path)+"/", string(t)) && strings.HasPrefix(realPath(filepath.Clean(path))+"/", string(t))
}

// holdsGlob reports whether all that a path could match as a glob is inside.
func (t tree) holdsGlob(dir, path string) bool {
	first := strings.IndexAny(path, globChars)
	if first < 0 {
		return true
	}
	start := strings.LastIndexByte(path[:first], '/') + 1
	base, glob := absolute(dir, path[:start]), path[start:]
	if mayClimb(glob) || !t.holds(base) {
		return false
	}
	search := linkSearch{tree: t, seen: map[string]bool{}, last: glob[strings.LastIndexByte(glob, '/')+1:]}
	search.deep = strings.Contains(glob, "/") || strings.Contains(glob, "**")
	return !search.escapes(realPath(base))
}

// mayClimb reports whether a glob could spell ".." or an absolute path, as in
// {.,x}. or {/etc,x}. Wildcards cannot: no folder lists "..".
func mayClimb(glob string) bool {
	signs := []string{"..", "[."}
	if strings.Contains(glob, "{") {
		// An alternative that is empty, starts like an absolute path, or leaves
		// a lone dot or a slash for the next one to build on.
		signs = append(signs, strings.Fields("{} {, ,, ,} {/ ,/ {~ ,~ ., .} /, /} /.{ {.{ ,.{")...)
	}
	// Web frameworks have folders called [...name].
	glob = "/" + strings.ReplaceAll(glob, "[...", "[x")
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(glob, sign) })
}

// A linkSearch looks for a link by which a glob could leave the tree. It errs
// towards yes, since each CLI has its own dialect of globs.
type linkSearch struct {
	tree    tree
	last    string
	deep    bool
	seen    map[string]bool
	entries int
}

func (s *linkSearch) escapes(dir string) bool {
	if s.seen[dir] {
		return false
	}
	s.seen[dir] = true
	entries, _ := os.ReadDir(dir) // What we cannot list, the CLI cannot either.
	s.entries += len(entries)
	if s.entries > maxGlobEntries {
		return true
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.Type()&fs.ModeSymlink == 0 {
			return s.deep && entry.IsDir() && s.escapes(filepath.Join(dir, entry.Name()))
		}
		target := realPath(filepath.Join(dir, entry.Name()))
		info, err := os.Stat(target)
		enters := s.deep && err == nil && info.IsDir()
		if s.tree.holds(target) {
			return enters && s.escapes(target)
		}
		return enters || s.mayName(entry.Name())
	})
}

func (s *linkSearch) mayName(name string) bool {
	matched, _ := filepath.Match(strings.ToLower(s.last), strings.ToLower(name))
	return matched || strings.ContainsAny(s.last, "[{}()")
}
