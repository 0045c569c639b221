package pinch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/skills"
	"example.com/pinch/plugin"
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
// Comparing them all would tell every terminal from every other.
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
	case strings.HasSuffix(upper, "_PROXY"), slices.Contains([]string{"HOME", "XDG_CONFIG_HOME", "AWS_PROFILE"}, name):
		return true
	}
	for _, b := range s.backends {
		if b.reads(name, s.cfg.Env) {
			return true
		}
	}
	return looksSecret(name) && s.toolsMayRead(name)
}

// reads reports whether a backend may take its key or a setting from a variable.
func (b *backend) reads(name string, env plugin.Env) bool {
	if b.cli == nil {
		return slices.Contains(b.keyVariables, name)
	}
	if slices.Contains(b.cli.Config.ClearEnv, name) {
		return false
	}
	family, _, _ := strings.Cut(name, "_")
	// The configured command may be a wrapper around the usual one.
	for _, own := range []string{b.cli.Provider, b.cli.Defaults.Command, filepath.Base(b.cli.Config.Command)} {
		if own != "" && strings.EqualFold(family, own) {
			return true
		}
	}
	if !looksSecret(name) {
		return false
	}
	// Of a CLI that only the config describes, nothing says which keys it takes.
	chooser, chooses := b.cli.Login.(plugin.KeyChooser)
	return !b.cli.EnforcesPolicy || family == "AWS" || family == "AZURE" ||
		strings.Contains(strings.Join(b.cli.Config.Args, " "), name) || chooses && chooser.ChoosesKey(b.cli.Env(env, b.hidden), name)
}

// toolsMayRead reports whether a credential may reach a command or an MCP
// server, or decide whether a skill loads.
func (s *setup) toolsMayRead(name string) bool {
	return s.cfg.MCP.WorkspaceServers || slices.ContainsFunc(s.cfg.Agents, func(agent config.Agent) bool {
		return agent.Tools.Security != plugin.Deny || slices.Contains(skills.Load(s.cfg, agent).Required, name)
	})
}

func gatewayTokenVariables() []string {
	return []string{"PINCH_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD"}
}
