// Package prompt builds an agent's system prompt.
package prompt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/textfile"
)

// The preamble names no date, model or backend: a prompt that changed would
// restart live processes and spoil the providers' caches.
const preamble = `You are a personal assistant running in pinch. Answer the user directly. ` +
	`Use only the tools that you are offered, and never claim an action that you did not take. ` +
	`Earlier turns of this conversation may have been answered by another model; treat them as your own.`

// maxFileBytes bounds what one file can cost a turn before it is cut to size.
const maxFileBytes = 8 << 20

// A Workspace holds an agent's instruction files, as one turn sends them.
type Workspace struct {
	// Notices name each file that was cut or left out.
	Notices []string

	dir      string
	sections []string
}

// System returns the system prompt: a preamble, the skill catalog if there is
// one, and the workspace files.
func (w *Workspace) System(skillCatalog string) string {
	sections := []string{preamble}
	if skillCatalog != "" {
		sections = append(sections, skillCatalog)
	}
	if len(w.sections) > 0 {
		sections = append(sections, "# Workspace files\n\nThe user keeps these in "+w.dir+". Follow them.")
	}
	return strings.Join(append(sections, w.sections...), "\n\n")
}

// ReadWorkspace reads an agent's instruction files. It fails for one that is not
// UTF-8, since a model should neither get it garbled nor act without it.
func ReadWorkspace(agent config.Agent) (*Workspace, error) {
	w := &Workspace{dir: agent.Workspace}
	names, err := workspaceFiles(agent.Workspace)
	if err != nil {
		w.Notices = []string{"the workspace files are left out of the system prompt: " + err.Error()}
		return w, nil
	}
	room := agent.BootstrapTotalMaxChars
	for _, name := range names {
		text, err := textfile.Read(filepath.Join(agent.Workspace, name), maxFileBytes)
		if errors.Is(err, textfile.ErrNotUTF8) {
			return nil, err
		} else if err != nil {
			w.Notices = append(w.Notices, fmt.Sprintf("%s is left out of the system prompt: %v", name, err))
			continue
		}
		text = strings.TrimSpace(textfile.UnixLines(text))
		if text == "" {
			continue
		}
		limit, key := agent.BootstrapMaxChars, "bootstrapMaxChars"
		if room < limit {
			limit, key = room, "bootstrapTotalMaxChars"
		}
		size := utf8.RuneCountInString(text)
		if size > limit {
			text = cutMiddle(text, limit)
			w.Notices = append(w.Notices, fmt.Sprintf("%s is cut from %d to %d characters in the system prompt: shorten it or raise agents.defaults.%s",
				name, size, limit, key))
		}
		room -= min(size, limit)
		w.sections = append(w.sections, "## "+name+"\n\n"+text)
	}
	return w, nil
}

// workspaceFiles returns the names that exist, in prompt order.
func workspaceFiles(workspace string) ([]string, error) {
	entries, err := os.ReadDir(workspace)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, usual := range []string{"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "TOOLS.md", "BOOTSTRAP.md", "MEMORY.md", "HEARTBEAT.md"} {
		if name := textfile.Spelling(entries, usual); name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

// cutMiddle keeps limit characters, three quarters of them from the start.
func cutMiddle(text string, limit int) string {
	head, tail := history.HeadAndTail(text, limit)
	return strings.TrimSpace(fmt.Sprintf("%s\n[truncated: %d characters left out]\n%s", head, utf8.RuneCountInString(text)-limit, tail))
}
