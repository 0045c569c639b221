package plugin

import (
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Env is a set of environment variables.
type Env map[string]string

// List returns the variables as sorted NAME=VALUE strings.
func (e Env) List() []string {
	list := make([]string, 0, len(e))
	for name, value := range e {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// A Launch is a child process about to start. A plugin's hooks may change
// Config, Args and Env; the engine then builds the argv from Config.
type Launch struct {
	// Config is this launch's own copy. Setting LiveSession picks the protocol;
	// "" or "none" runs the CLI once, on a prompt that it gets as Input says.
	Config CLIConfig
	// Args start the argv: Config's args, or its resumeArgs with the id filled in.
	Args []string
	Env  Env

	// Dir is the working directory.
	Dir string
	// TempDir is private to this child, and is removed when it has ended.
	TempDir string
	// StateDir is private to this backend, and is kept.
	StateDir string

	// Model has been through modelAliases. It may be empty.
	Model        string
	SystemPrompt string
	// Schema is the JSON Schema of each answer, if there is one and the backend takes it.
	Schema   jsontext.Value
	Thinking ThinkingLevel
	// ContextTokens is the model's context budget, or zero if unknown.
	ContextTokens int
	// SessionID is the session to resume, or the id chosen for a new one, or empty.
	SessionID string
	Resume    bool

	Policy Policy
	// Plain says that the CLI serves as a bare model: none of its own tools, and
	// none of its owner's instructions or memory.
	Plain bool
	// MCP is the bridge. It is nil without bundleMcp.
	MCP *MCPServer
	// Skills are set only for a backend with [CLIBackend.LoadsSkills].
	Skills []Skill
	// Stay says that the process may be kept for more turns.
	Stay bool
	// Images says that the first prompt has images.
	Images bool
	// Prompt is the first prompt, or nil if the process must wait for one. Prepare takes
	// out of it whatever it has written into the session.
	Prompt *Prompt
	// Version is the CLI's release, such as "2.1.0". It is empty unless the backend has an OldestVersion.
	Version string
	// Abilities are what the backend has said of this launch.
	Abilities SessionAbilities
}

// ReplacesSystemPrompt reports whether SystemPrompt should take the place of
// the CLI's own, which is only worth its size while the CLI's tools are on.
func (l *Launch) ReplacesSystemPrompt() bool {
	if mode := l.Config.SystemPromptMode; mode != "" && !l.Plain {
		return mode == "replace"
	}
	return !l.Policy.NativeTools()
}

// WriteFile writes a private file in TempDir and returns its path.
func (l *Launch) WriteFile(name string, data []byte) (string, error) {
	path := filepath.Join(l.TempDir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, data, 0o600)
}

// An MCPServer is the loopback bridge that serves a child its tools, those of
// the configured MCP servers included.
type MCPServer struct {
	Name string
	URL  string
	// TokenVariable names the variable in Launch.Env that holds the bearer
	// token, so that it need not be written to a file or to argv.
	TokenVariable string
	// NoTools says that the bridge has no tool to offer this child.
	NoTools bool
}

// A Skill is a folder with a SKILL.md.
type Skill struct {
	// Name is safe as a file name.
	Name        string
	Description string
	// Body is the text after the front matter.
	Body string
	Dir  string
}

// CutFlag removes each "name value" and "name=value" from args, for any of the
// names, and returns the values.
func CutFlag(args []string, names ...string) (rest, values []string) {
	rest = make([]string, 0, len(args))
	for i := 0; i < len(args); i++ {
		name, value, inline := strings.Cut(args[i], "=")
		switch {
		case !slices.Contains(names, name):
			rest = append(rest, args[i])
		case inline:
			values = append(values, value)
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			i++
			values = append(values, args[i])
		}
	}
	return rest, values
}

// CutSwitch removes flags that take no value from args.
func CutSwitch(args []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(names, name)
	})
}
