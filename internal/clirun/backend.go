// Package clirun runs one CLI process: its argv and environment, its output
// within limits and deadlines, and the formats that need no plugin.
package clirun

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// A Backend is a plugin's backend with its final config.
type Backend struct {
	plugin.CLIBackend
	Config  plugin.CLIConfig
	formats *Formats
	// retryLine is the config's outputPaths.retryLine, or nil.
	retryLine *regexp.Regexp
}

// NewBackend merges the user's config over the plugin's, normalizes it and
// fills in the defaults. An error starts with the key that is wrong.
func NewBackend(spec plugin.CLIBackend, override plugin.CLIConfig, formats *Formats) (*Backend, error) {
	c := spec.Defaults.Merge(override)
	if spec.NormalizeConfig != nil {
		c = spec.NormalizeConfig(c)
	}
	if c.JSONLDialect != "" {
		c.Output = cmp.Or(c.Output, "jsonl")
	}
	c = plugin.CLIConfig{
		Output: "text", Input: "arg", SessionMode: "always", SystemPromptWhen: "first", SystemPromptFileConfigArg: "-c",
		SessionIDFields: []string{"session_id", "sessionId", "conversation_id", "conversationId"},
		ImageMode:       "repeat", ImagePathScope: "temp",
		Serialize: new(true), ReseedFromRaw: new(false), OwnsNativeCompaction: new(false), BundleMCP: new(false),
		Reliability: defaultReliability(),
	}.Merge(c)

	if c.Command == "" {
		return nil, fmt.Errorf("command: is missing; set it to the program that %s runs", spec.ID)
	}
	if err := registered("jsonlDialect", c.JSONLDialect, formats.dialects); err != nil {
		return nil, err
	}
	if err := registered("bundleMcpMode", c.BundleMCPMode, formats.mcpModes); err != nil {
		return nil, err
	}
	if IsLive(c) {
		if err := registered("liveSession", c.LiveSession, formats.protocols); err != nil {
			return nil, err
		}
	}
	b := &Backend{CLIBackend: spec, Config: c, formats: formats}
	if pattern := c.OutputPaths.RetryLine; pattern != "" {
		var err error
		b.retryLine, err = regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("outputPaths.retryLine: %w; put a backslash before punctuation that stands for itself", err)
		}
	}
	return b, nil
}

func registered[T any](key, name string, known map[string]T) error {
	if _, ok := known[name]; ok || name == "" {
		return nil
	}
	return fmt.Errorf("%s: %q is unknown; use one of %s", key, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

// IsLive reports whether a config names a live protocol.
func IsLive(c plugin.CLIConfig) bool { return c.LiveSession != "" && c.LiveSession != "none" }

// Key returns the config path of one of the backend's keys, for messages.
func (b *Backend) Key(name string) string { return "agents.defaults.cliBackends." + b.ID + "." + name }

// Model returns the name by which the CLI knows a model.
func (b *Backend) Model(name string) string {
	return cmp.Or(b.Config.ModelAliases[name], b.Config.ModelAliases[strings.ToLower(name)], name)
}

// Env returns the child's environment: ours less the hidden and cleared
// variables, plus the backend's own. PATH stays ours, so that a config cannot
// change which programs the exec policy's names stand for.
func (b *Backend) Env(ours plugin.Env, hidden []string) plugin.Env {
	env := make(plugin.Env, len(ours)+len(b.Config.Env))
	maps.Copy(env, ours)
	for _, name := range slices.Concat(hidden, b.Config.ClearEnv) {
		delete(env, name)
	}
	maps.Copy(env, b.Config.Env)
	env["PATH"] = ours["PATH"]
	return env
}

// TakesSystemPrompt reports whether the CLI has any way to be given a system prompt.
func (b *Backend) TakesSystemPrompt() bool {
	return b.DeliversSystemPrompt || hasSystemPromptKey(b.Config)
}
