package skills

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/textfile"
)

const (
	maxDepth     = 6
	maxFileBytes = 256_000
	// maxFolders keeps a link to some large tree from slowing every turn.
	maxFolders = 10_000
)

// locations returns the folders that hold skills, highest first.
func locations(cfg *config.Config, agent config.Agent) []string {
	var roots []string
	add := func(base, rest string) {
		if base != "" {
			roots = append(roots, filepath.Join(base, rest))
		}
	}
	add(agent.Workspace, "skills")
	add(agent.Workspace, ".agents/skills")
	add(cfg.Env["HOME"], ".agents/skills")
	add(cfg.StateDir, "skills")
	if filepath.Base(cfg.Path) == "openclaw.json" {
		add(filepath.Dir(cfg.Path), "skills")
	}
	return append(roots, cfg.Skills.ExtraDirs...)
}

type finder struct {
	found  []skill
	report func(path string, err error)
	// seen holds the folders searched, so that links cannot lead in circles.
	seen map[folderID]bool
}

type folderID struct{ device, inode any }

func (f *finder) search(dir string, depth int) {
	entries, err := f.enter(dir)
	if err != nil {
		f.report(dir, err)
		return
	}
	if name := textfile.Spelling(entries, "SKILL.md"); name != "" {
		f.load(dir, name)
		if depth > 0 {
			return
		}
	}
	if depth == maxDepth {
		return
	}
	for _, entry := range entries {
		name := entry.Name()
		if entry.Type()&(fs.ModeDir|fs.ModeSymlink) != 0 && !strings.HasPrefix(name, ".") && name != "node_modules" {
			f.search(filepath.Join(dir, name), depth+1)
		}
	}
}

// enter lists a folder, unless it is missing or has been searched.
func (f *finder) enter(dir string) ([]fs.DirEntry, error) {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	id := folderID{stat.Dev, stat.Ino}
	if !info.IsDir() || f.seen[id] || len(f.seen) > maxFolders {
		return nil, nil
	}
	if f.seen == nil {
		f.seen = map[folderID]bool{}
	}
	f.seen[id] = true
	if len(f.seen) > maxFolders {
		return nil, errors.New("the search for skills stops here, after 10,000 folders")
	}
	return os.ReadDir(dir)
}

func (f *finder) load(dir, name string) {
	path := filepath.Join(dir, name)
	text, err := textfile.Read(path, maxFileBytes)
	if errors.Is(err, textfile.ErrNotUTF8) {
		// Its front matter cannot be read, so it goes by its folder's name.
		f.found = append(f.found, skill{frontMatter: frontMatter{name: filepath.Base(dir)}, dir: dir, notText: err})
		return
	} else if err != nil {
		f.report(dir, err)
		return
	}
	text = textfile.UnixLines(text)
	front, err := parseFrontMatter(text, filepath.Base(dir))
	if err != nil {
		f.report(path, err)
		return
	}
	f.found = append(f.found, skill{frontMatter: front, dir: dir, text: text})
}
