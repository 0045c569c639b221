package pinch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/proc"
)

// Surroundings are what a process would build an engine from, with digests in
// place of secrets. They let it ask whether another's engine can stand in.
type Surroundings struct {
	Config string `json:"config"`
	Path   string `json:"path"`
	// Variables holds a digest of each variable that has a value.
	Variables map[string]string `json:"variables"`
}

// SurroundingsOf describes a config and its environment. It touches no file.
func SurroundingsOf(cfg *config.Config) Surroundings {
	s := Surroundings{Config: cfg.Digest(), Path: cfg.Env["PATH"], Variables: make(map[string]string, len(cfg.Env))}
	for name, value := range cfg.Env {
		if value != "" {
			s.Variables[name] = history.Hash(name, value)
		}
	}
	return s
}

// Unlike says why an engine in other surroundings might use another model, key,
// login or program than this one does. It returns "" if it would not.
func (e *Engine) Unlike(other Surroundings) string {
	s := e.setup.Load()
	own := SurroundingsOf(s.cfg)
	if other.Config != own.Config {
		return "the config differs"
	}
	for _, name := range sortedKeys(own.Variables, other.Variables) {
		if own.Variables[name] != other.Variables[name] && s.dependsOn(name) {
			return "the variable " + name + " differs"
		}
	}
	for _, b := range s.backends {
		if b.cli == nil || own.Path == other.Path {
			continue
		}
		_, ours, ourErr := proc.Find(b.cli.Config.Command, own.Path)
		_, theirs, theirErr := proc.Find(b.cli.Config.Command, other.Path)
		if (ourErr == nil || theirErr == nil) && !os.SameFile(ours, theirs) {
			return "PATH differs in where it finds " + b.cli.Config.Command
		}
	}
	return ""
}

// dependsOn reports whether a variable may choose who is called, or as whom.
// Comparing them all would tell every terminal from every other. A CLI's own
// settings can name any variable as its key, so every credential counts.
func (s *setup) dependsOn(name string) bool {
	upper := strings.ToUpper(name)
	switch {
	case slices.Contains(gatewayTokenVariables(), name):
		return false
	case slices.Contains(s.cfg.TurnVariables(), name):
		return true
	case strings.HasSuffix(upper, "_SESSION_KEY"):
		// Shell prompts number each terminal so.
		return false
	case looksSecret(name), strings.HasSuffix(upper, "_PROXY"), slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "AWS_PROFILE"}, name):
		return true
	}
	family, _, _ := strings.Cut(upper, "_")
	for _, b := range s.backends {
		if b.cli != nil && !slices.Contains(b.cli.Config.ClearEnv, name) &&
			(strings.EqualFold(family, b.cli.Provider) || strings.EqualFold(family, filepath.Base(b.cli.Config.Command))) {
			return true
		}
	}
	return false
}

func gatewayTokenVariables() []string {
	return []string{"PINCH_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD"}
}
