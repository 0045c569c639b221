package config

import (
	"context"
	"os"
	"path/filepath"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// Inputs covers what a config can be loaded without: its file, .env, and each
// secret that it keeps in a file. Under a lasting name, each has nil if it
// supplied something, and else an error that says why it did not.
//
// It reads those secrets, so the config has them even if their files go later.
func (c *Config) Inputs(ctx context.Context) map[string]error {
	dotEnv := filepath.Join(c.StateDir, ".env")
	inputs := map[string]error{c.Path: nil, dotEnv: nil}
	if !c.fileWasWritten() {
		inputs[c.Path] = blankFileError(c.Path)
	}
	if !c.dotEnvWasApplied() {
		inputs[dotEnv] = blankFileError(dotEnv)
	}
	addSecret := func(secret Secret, keys ...string) {
		if source := lookUp(c.root, keys).Child("source"); source != nil && source.String == "file" {
			_, err := secret.Value(ctx)
			inputs[c.Path+" "+origin{value: c.root}.find(keys...).path] = err
		}
	}
	for id, provider := range c.Providers {
		addSecret(provider.APIKey, "models", "providers", id, "apiKey")
		for name, header := range provider.Headers {
			addSecret(header, "models", "providers", id, "headers", name)
		}
	}
	for id, profile := range c.Auth.Profiles {
		addSecret(profile.APIKey, "auth", "profiles", id, "apiKey")
	}
	for name, skill := range c.Skills.Entries {
		addSecret(skill.APIKey, "skills", "entries", name, "apiKey")
	}
	return inputs
}

// fileWasWritten tells a file that says {} from one that says nothing. A file
// that has got its settings since it was loaded said nothing then.
func (c *Config) fileWasWritten() bool {
	if c.root != nil && len(c.root.Object) > 0 {
		return true
	}
	text, err := textfile.Read(c.Path, maxFileBytes)
	if err != nil {
		return false
	}
	root, err := json5.Parse(c.Path, text)
	return err == nil && len(root.Object) == 0
}

// dotEnvWasApplied reports whether .env has variables, and had them when it was loaded.
func (c *Config) dotEnvWasApplied() bool {
	onDisk := &loader{Config: &Config{StateDir: c.StateDir, Env: plugin.Env{}}}
	onDisk.readDotEnv()
	for name := range onDisk.Env {
		if _, applied := c.Env[name]; !applied {
			return false
		}
	}
	return len(onDisk.Env) > 0
}

func blankFileError(path string) error {
	if _, err := os.Stat(path); err != nil {
		return &Error{File: path, Problem: "the file is gone"}
	}
	return &Error{File: path, Problem: "the file is empty, or has only comments"}
}
