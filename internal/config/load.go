package config

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// maxFileBytes bounds the config file, each file that it includes, and .env.
const maxFileBytes = 2 << 20

// A Source says where a configuration comes from. The public Source describes the fields.
type Source struct {
	Path     string
	StateDir string
	Environ  []string
}

// Load reads a configuration. It writes nothing and starts nothing, and any
// error is an [*Error].
func Load(source Source) (*Config, error) {
	l, err := newLoader(source)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(l.Path, maxFileBytes)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && l.namedBy != "":
		return nil, &Error{File: l.Path, Problem: "no such file; create it, or correct " + l.namedBy}
	case missing:
		if err := l.misnamed(); err != nil {
			return nil, err
		}
	case err != nil:
		return nil, asError(err)
	}
	return l.load(text)
}

// misnamed refuses a config that was saved under a name close to the default
// one. If it were passed over, turns would go to a model that its owner did not choose.
func (l *loader) misnamed() error {
	if _, err := os.Stat(l.Path); err == nil || l.namedBy != "" {
		return nil
	}
	for _, name := range []string{"pinch.json", "pinch.jsonc", "pinch.json5.txt", "config.json5"} {
		other := filepath.Join(l.StateDir, name)
		if _, err := os.Stat(other); err == nil {
			return &Error{File: other, Problem: "pinch does not read a config of this name; rename it to " + filepath.Base(l.Path)}
		}
	}
	return nil
}

// Parse is [Load] with text in place of the config file's content.
func Parse(text []byte, source Source) (*Config, error) {
	l, err := newLoader(source)
	if err != nil {
		return nil, err
	}
	decoded, err := textfile.ReadFrom(strings.NewReader(string(text)), l.Path, maxFileBytes)
	if err != nil {
		return nil, asError(err)
	}
	return l.load(decoded)
}

// Agent returns the agent with an id, in any letter case. The empty id is the
// default agent's.
func (c *Config) Agent(id string) (Agent, bool) {
	for _, agent := range c.Agents {
		if id == "" || strings.EqualFold(agent.ID, id) {
			return agent, true
		}
	}
	return Agent{}, false
}

// A loader fills in one Config. It keeps the first fault and carries on, so
// that its steps need not check for one.
type loader struct {
	*Config
	// namedBy is what chose Path, unless it is the default.
	namedBy string
	// scope is the part being decoded, if there is one.
	scope    *part
	secrets  secretsFile
	includes int
	err      *Error
}

func newLoader(source Source) (*loader, error) {
	l := &loader{Config: &Config{Env: plugin.Env{}}}
	for _, entry := range source.Environ {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			l.Env[name] = value
		}
	}
	stateDir := cmp.Or(source.StateDir, l.Env["PINCH_HOME"], "~/.pinch")
	path := cmp.Or(source.Path, l.Env["PINCH_CONFIG"], filepath.Join(stateDir, "pinch.json5"))
	if source.Path != "" {
		l.namedBy = "--config"
	} else if l.Env["PINCH_CONFIG"] != "" {
		l.namedBy = "PINCH_CONFIG"
	}
	var stateErr, pathErr error
	l.StateDir, stateErr = filepath.Abs(l.expandHome(origin{}, stateDir))
	l.Path, pathErr = filepath.Abs(l.expandHome(origin{}, path))
	if err := cmp.Or(stateErr, pathErr); err != nil {
		return nil, asError(err)
	}
	if l.err != nil {
		return nil, &Error{Problem: "HOME is not set; set it, or name a state folder in PINCH_HOME"}
	}
	l.Files = []string{l.Path}
	return l, nil
}

func (l *loader) fail(err *Error) { l.err = cmp.Or(l.err, err) }

func (l *loader) load(text string) (*Config, error) {
	if json5.IsBlank(text) {
		text = "{}"
	}
	root, err := json5.Parse(l.Path, text)
	if err != nil {
		return nil, asError(err)
	}
	l.root = l.resolveIncludes(origin{value: root}, []string{l.Path})
	l.readDotEnv()
	l.readEnvBlock(origin{l.root.Get("env"), "env"})
	var f file
	l.decodeInto(origin{value: l.root}, &f)
	if l.err == nil {
		l.build(&f)
	}
	if l.err != nil {
		return nil, l.err
	}
	slices.Sort(l.SecretVariables)
	l.SecretVariables = slices.Compact(l.SecretVariables)
	return l.Config, nil
}

func (l *loader) expandHome(at origin, path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	if l.Env["HOME"] == "" {
		l.fail(at.errorf("HOME is not set, so ~ means nothing; write the whole path"))
	}
	return filepath.Join(l.Env["HOME"], path[1:])
}

// absolute reads a path as relative to the config file, so that it means the
// same wherever pinch is started. An empty one stays empty.
func (l *loader) absolute(at origin, path string) string {
	path = l.expandHome(at, path)
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(l.Path), path)
}
