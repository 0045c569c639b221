package gatewayapi

import (
	"maps"
	"os"
	"slices"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/proc"
)

// A Caller is a process that could run a turn itself. It describes what it would
// build an engine from, with digests in place of secrets.
type Caller struct {
	Version      string `json:"version"`
	ConfigDigest string `json:"config"`
	Path         string `json:"path"`
	// Variables holds a digest of each variable that has a value.
	Variables map[string]string `json:"variables"`
}

// NewCaller describes a pinch of some version with a config. It touches no file.
func NewCaller(version string, cfg *config.Config) *Caller {
	c := &Caller{Version: version, ConfigDigest: cfg.Digest(), Path: cfg.Env["PATH"], Variables: make(map[string]string, len(cfg.Env))}
	for name, value := range cfg.Env {
		if value != "" {
			c.Variables[name] = history.Hash(name, value)
		}
	}
	return c
}

// Difference says why a gateway's engine might use another model, key, login or
// program than the caller's own would. It returns "" if it would not.
func (c *Caller) Difference(version string, engine *pinch.Engine) string {
	own := NewCaller(version, engine.Config())
	switch {
	case c.Version != own.Version:
		return "the version of pinch differs"
	case c.ConfigDigest != own.ConfigDigest:
		return "the config differs"
	}
	either := maps.Clone(own.Variables)
	maps.Copy(either, c.Variables)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if own.Variables[name] != c.Variables[name] && engine.DependsOn(name) {
			return "the variable " + name + " differs"
		}
	}
	if own.Path == c.Path {
		return ""
	}
	for _, command := range engine.Commands() {
		_, ours, ourErr := proc.Find(command, own.Path)
		_, theirs, theirErr := proc.Find(command, c.Path)
		if (ourErr == nil || theirErr == nil) && !os.SameFile(ours, theirs) {
			return "PATH differs in where it finds " + command
		}
	}
	return ""
}
