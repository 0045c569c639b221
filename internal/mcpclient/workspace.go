package mcpclient

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	workspaceFile     = ".mcp.json"
	maxWorkspaceBytes = 2 << 20
)

// A workspaceServer is an entry of .mcp.json, as the AI CLIs write it.
type workspaceServer struct {
	Type     string            `json:"type"`
	Command  string            `json:"command"`
	Args     []string          `json:"args"`
	Env      map[string]string `json:"env"`
	Dir      string            `json:"cwd"`
	URL      string            `json:"url"`
	Headers  map[string]string `json:"headers"`
	Disabled bool              `json:"disabled"`
}

// withWorkspaceServers adds the workspace's servers under the configured ones,
// which it returns even with an error.
func withWorkspaceServers(configured map[string]config.MCPServer, workspace string, env plugin.Env) (map[string]config.MCPServer, error) {
	if workspace == "" {
		return configured, nil
	}
	path := filepath.Join(workspace, workspaceFile)
	text, err := textfile.Read(path, maxWorkspaceBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return configured, nil
	}
	if err != nil {
		return configured, err
	}
	servers, err := parseWorkspaceServers(text, env)
	if err != nil {
		return configured, fmt.Errorf("%s: %w", path, err)
	}
	maps.Copy(servers, configured)
	return servers, nil
}

func parseWorkspaceServers(text string, env plugin.Env) (map[string]config.MCPServer, error) {
	var file struct {
		Servers map[string]workspaceServer `json:"mcpServers"`
	}
	servers := map[string]config.MCPServer{}
	if strings.TrimSpace(text) == "" {
		return servers, nil
	}
	// The decoder's own message may quote a value, which may be a key.
	if err := plugin.DecodeJSON([]byte(text), &file); err != nil {
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
			return nil, fmt.Errorf("the value at %q has the wrong type", wrong.JSONPointer)
		}
		line := 1
		if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			line += strings.Count(text[:min(len(text), int(broken.ByteOffset))], "\n")
		}
		return nil, fmt.Errorf("line %d is not valid JSON", line)
	}
	for name, entry := range file.Servers {
		if !entry.Disabled {
			servers[name] = entry.resolve(env)
		}
	}
	return servers, nil
}

func (w workspaceServer) resolve(env plugin.Env) config.MCPServer {
	s := config.MCPServer{Transport: "streamable-http", Env: map[string]string{}, Headers: map[string]string{}}
	fill := func(text string) string {
		filled, err := expand(text, env)
		if err != nil {
			s.Unusable = err
		}
		return filled
	}
	s.Command, s.Dir, s.URL = fill(w.Command), fill(w.Dir), fill(w.URL)
	for _, arg := range w.Args {
		s.Args = append(s.Args, fill(arg))
	}
	for name, value := range w.Env {
		s.Env[name] = fill(value)
	}
	for name, value := range w.Headers {
		s.Headers[name] = fill(value)
	}
	switch {
	case w.Command != "":
		s.Transport = "stdio"
	case w.URL == "":
		s.Unusable = errors.New("give it a command or a url in " + workspaceFile)
	case w.Type == "sse":
		s.Transport = "sse"
	}
	return s
}

// expand fills in ${NAME} and ${NAME:-default}. A bare $NAME is left for a shell.
func expand(text string, env plugin.Env) (string, error) {
	var filled strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		reference, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return filled.String() + text, nil
		}
		name, fallback, hasFallback := strings.Cut(reference, ":-")
		value, set := env[name]
		if !set && !hasFallback {
			return "", fmt.Errorf("the variable %q is not set", name)
		}
		if value == "" {
			value = fallback
		}
		filled.WriteString(before + value)
		text = after
	}
}
