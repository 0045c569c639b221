// Package memory lets a model search and read an agent's notes: MEMORY.md and
// the Markdown files under memory/ in its workspace, and nothing else there.
package memory

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	mainFile = "MEMORY.md"
	folder   = "memory"

	maxFileBytes   = 8 << 20
	maxOutputBytes = 32 << 10
)

// Tools returns memory_search and memory_get. Their descriptions are sent with
// every request, so they are short.
func Tools() []plugin.Tool {
	return []plugin.Tool{
		{
			Name:        "memory_search",
			Description: "Search your notes (MEMORY.md, memory/) by keywords.",
			Schema:      jsontext.Value(`{"type":"object","properties":{"query":{"type":"string"},"maxResults":{"type":"integer"}},"required":["query"]}`),
			Run:         inWorkspace(search),
		},
		{
			Name:        "memory_get",
			Description: "Read a note, or some of its lines.",
			Schema:      jsontext.Value(`{"type":"object","properties":{"path":{"type":"string"},"from":{"type":"integer"},"lines":{"type":"integer"}},"required":["path"]}`),
			Run:         inWorkspace(get),
		},
	}
}

// inWorkspace makes a tool of a function that sees only the grant's workspace.
func inWorkspace[Args any](run func(context.Context, *os.Root, Args) (string, error)) func(context.Context, plugin.Grant, jsontext.Value) ([]plugin.Part, error) {
	return func(ctx context.Context, grant plugin.Grant, raw jsontext.Value) ([]plugin.Part, error) {
		var args Args
		if err := plugin.DecodeJSON(raw, &args); err != nil {
			return nil, fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
		}
		root, err := os.OpenRoot(grant.Workspace)
		if grant.Workspace == "" || errors.Is(err, fs.ErrNotExist) {
			return []plugin.Part{{Text: "There are no notes."}}, nil
		}
		if err != nil {
			return nil, err
		}
		defer root.Close()
		text, err := run(ctx, root, args)
		if err != nil {
			return nil, err
		}
		return []plugin.Part{{Text: text}}, nil
	}
}

// isNote takes a clean, relative path. Letter case is ignored, as it is by the
// file systems on which many notes were written.
func isNote(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	if !nested {
		return strings.EqualFold(name, mainFile)
	}
	return strings.EqualFold(top, folder) && strings.EqualFold(path.Ext(name), ".md")
}

// readNote refuses symbolic links, through which a note could be any other
// file of the workspace.
func readNote(root *os.Root, name string) (string, error) {
	for step := name; step != "."; step = path.Dir(step) {
		info, err := root.Lstat(step)
		if err != nil {
			return "", err
		}
		if !info.IsDir() && !info.Mode().IsRegular() {
			return "", fmt.Errorf("%s is a link or a special file, which is not read", step)
		}
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := textfile.ReadFrom(file, name, maxFileBytes)
	return textfile.UnixLines(text), err
}

type getArgs struct {
	Path  string `json:"path"`
	From  int    `json:"from"`
	Lines int    `json:"lines"`
}

func get(_ context.Context, root *os.Root, args getArgs) (string, error) {
	name := path.Clean(args.Path)
	if !isNote(name) {
		return "", errors.New("path must be MEMORY.md or a .md file under memory/")
	}
	text, err := readNote(root, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no note %s; find one with memory_search", name)
	}
	if err != nil {
		return "", err
	}
	var out strings.Builder
	from, number := max(1, args.From), 0
	for line := range strings.Lines(text) {
		number++
		if number < from {
			continue
		}
		if args.Lines > 0 && number-from >= args.Lines {
			break
		}
		if out.Len()+len(line) > maxOutputBytes {
			if out.Len() == 0 {
				out.WriteString(strings.ToValidUTF8(line[:maxOutputBytes], "") + "\n")
				number++
			}
			fmt.Fprintf(&out, "(truncated; go on with from=%d)", number)
			break
		}
		out.WriteString(line)
	}
	if out.Len() == 0 {
		return fmt.Sprintf("(%s has %d lines)", name, number), nil
	}
	return out.String(), nil
}
