package anthropic

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch/plugin"
)

// sessionFolders are the folders of Claude's, besides projects, whose entries
// have a session's id in their names.
const sessionFolders = "file-history tasks todos session-env image-cache uploads debug telemetry"

// removeSessions erases sessions in which every prompt came from pinch. They
// share the program's environment, so each folder is listed only once.
func removeSessions(ctx context.Context, program plugin.Program, sessions []plugin.SessionRef) error {
	doomed := removal{env: program.Env, ids: map[string]bool{}, projects: map[string]bool{}}
	var unreadable error
	for _, ref := range sessions {
		if err := ctx.Err(); err != nil {
			return err
		}
		unreadable = errors.Join(unreadable, doomed.add(ref))
	}
	// A transcript says what else is its session's, so it goes last.
	if err := removeAll(doomed.sideFiles()); err != nil {
		return errors.Join(unreadable, err)
	}
	return errors.Join(unreadable, removeAll(doomed.transcripts()))
}

// A removal is a set of sessions to erase.
type removal struct {
	env plugin.Env
	ids map[string]bool
	// projects holds the [projectName] of each of their directories.
	projects map[string]bool
	// slugs name their plan files.
	slugs []string
}

// add takes a session in, unless the user has had a hand in it. That counts
// before a compaction and on a rewound branch too.
func (r *removal) add(ref plugin.SessionRef) error {
	if !isSessionID(ref.ID) {
		return nil
	}
	var slug string
	foreign := false
	err := eachRow(ref, func(row *row) bool {
		slug, foreign = cmp.Or(row.Slug, slug), row.isUsersOwn()
		return !foreign
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if foreign {
		return nil
	}
	r.ids[ref.ID], r.projects[projectName(ref.Dir)] = true, true
	if slug != "" {
		r.slugs = append(r.slugs, slug)
	}
	return nil
}

func (r *removal) transcripts() (paths []string) {
	for _, project := range entriesOf(projectsDir(r.env), func(string) bool { return true }) {
		paths = append(paths, entriesOf(project, r.namesSession)...)
	}
	return paths
}

func (r *removal) sideFiles() (paths []string) {
	home := configDir(r.env)
	for folder := range strings.FieldsSeq(sessionFolders) {
		paths = append(paths, entriesOf(filepath.Join(home, folder), r.namesSession)...)
	}
	paths = append(paths, entriesOf(filepath.Join(home, "plans"), r.namesPlan)...)
	for project := range r.projects {
		// Without this variable, Claude's temporary files went with its process.
		if tmp := r.env["CLAUDE_CODE_TMPDIR"]; tmp != "" {
			paths = append(paths, entriesOf(filepath.Join(tmp, "claude-"+strconv.Itoa(os.Getuid()), project), r.namesSession)...)
		}
		paths = append(paths, r.mcpLogs(project)...)
	}
	return paths
}

// namesSession matches names such as ID, ID.jsonl, ID-agent-X.json and events.ID.json.
func (r *removal) namesSession(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return r.ids[part[:min(len(part), sessionIDLength)]] })
}

func (r *removal) namesPlan(name string) bool {
	slug, _, _ := strings.Cut(strings.TrimSuffix(name, ".md"), "-agent-")
	return slices.Contains(r.slugs, slug)
}

// mcpLogs finds the logs, one for each process and server, that quote tools' errors.
func (r *removal) mcpLogs(project string) (paths []string) {
	cache := cmp.Or(r.env["XDG_CACHE_HOME"], filepath.Join(r.env["HOME"], ".cache"))
	if runtime.GOOS == "darwin" {
		cache = filepath.Join(r.env["HOME"], "Library", "Caches")
	}
	isLogFolder := func(name string) bool { return strings.HasPrefix(name, "mcp-logs-") }
	for _, folder := range entriesOf(filepath.Join(cache, "claude-cli-nodejs", project), isLogFolder) {
		paths = append(paths, entriesOf(folder, func(name string) bool { return r.ids[sessionOfLog(filepath.Join(folder, name))] })...)
	}
	return paths
}

func sessionOfLog(path string) string {
	file, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	var first struct {
		SessionID string `json:"sessionId"`
	}
	// A file that is no such log names no session.
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	_ = plugin.DecodeJSON(line, &first)
	return first.SessionID
}

// entriesOf returns the paths of some entries of a folder, which need not exist.
func entriesOf(folder string, wanted func(name string) bool) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if wanted(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

func removeAll(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
