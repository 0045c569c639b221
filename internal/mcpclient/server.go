package mcpclient

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

const (
	defaultConnectTimeout = 30 * time.Second
	defaultCallTimeout    = time.Minute

	// inherited are the only variables of ours that a stdio server sees.
	inherited = "HOME LANG LC_ALL LOGNAME PATH SHELL TERM TMPDIR TZ USER"
)

// A server is everything needed to connect to one.
type server struct {
	name string
	// identity differs whenever a connection would.
	identity       string
	connectTimeout time.Duration

	command string
	args    []string
	env     plugin.Env
	dir     string

	url     string
	sse     bool
	headers map[string]string
}

func newServer(name string, cfg config.MCPServer, workspace string, env plugin.Env) *server {
	s := &server{name: name, connectTimeout: cmp.Or(cfg.ConnectTimeout, defaultConnectTimeout)}
	if cfg.Command == "" {
		s.url, s.sse, s.headers = cfg.URL, cfg.Transport == "sse", cfg.Headers
	} else {
		s.command, s.args, s.env, s.dir = cfg.Command, cfg.Args, plugin.Env{}, cfg.Dir
		if !filepath.IsAbs(s.dir) {
			s.dir = filepath.Join(workspace, s.dir)
		}
		for variable := range strings.FieldsSeq(inherited) {
			if value, ok := env[variable]; ok {
				s.env[variable] = value
			}
		}
		maps.Copy(s.env, cfg.Env)
	}
	s.identity = hash(fmt.Sprintf("%#v", *s))
	return s
}

// fingerprint leaves out env, headers and timeouts: a new key or a longer wait
// is no reason for a CLI to lose its session.
func fingerprint(servers map[string]config.MCPServer) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s := servers[name]
		fmt.Fprintf(&text, "%q %q %q %q %q %q %q %q\n", name, s.Command, s.Args, s.Dir, s.URL, s.Transport, s.Include, s.Exclude)
	}
	return hash(text.String())
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
