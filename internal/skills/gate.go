package skills

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/proc"
	"example.com/pinch/plugin"
)

// A gate checks skills' requirements against this machine and config.
type gate struct {
	cfg *config.Config
	// programs remembers each search of PATH.
	programs map[string]bool
}

func (g gate) admits(s skill) bool {
	if len(s.needs.OS) > 0 && !slices.Contains(s.needs.OS, runtime.GOOS) {
		return false
	}
	hasVariable := func(name string) bool {
		return g.cfg.Env[name] != "" || s.entry.Env[name] != "" || name == s.needs.PrimaryEnv && s.entry.APIKey.IsSet()
	}
	isOn := func(path string) bool { return g.cfg.Skills.Truthy != nil && g.cfg.Skills.Truthy(path) }
	requires := s.needs.Requires
	return s.needs.Always || all(requires.Env, hasVariable) && all(requires.Config, isOn) && all(requires.Bins, g.hasProgram) &&
		(len(requires.AnyBins) == 0 || slices.ContainsFunc(requires.AnyBins, g.hasProgram))
}

func all(names []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !holds(name) })
}

func (g gate) hasProgram(name string) bool {
	found, known := g.programs[name]
	if !known {
		_, _, err := proc.Find(name, g.cfg.Env["PATH"])
		found = err == nil
		g.programs[name] = found
	}
	return found
}

// Env returns the variables that skills.entries gives the skills, less those
// that are already set and those that would change what a child runs.
func (s *Set) Env(ctx context.Context) (plugin.Env, error) {
	env := plugin.Env{}
	isFree := func(name string) bool { return s.env[name] == "" && env[name] == "" && isSettable(name) }
	for _, skill := range s.skills {
		for name, value := range skill.entry.Env {
			if value != "" && isFree(name) {
				env[name] = value
			}
		}
		if name := skill.needs.PrimaryEnv; skill.entry.APIKey.IsSet() && isFree(name) {
			key, err := skill.entry.APIKey.Value(ctx)
			if err != nil {
				return nil, fmt.Errorf("skills.entries.%s.apiKey: %w", skill.key(), err)
			}
			env[name] = key
		}
	}
	return env, nil
}

// envProblems names the settings that Env will not apply.
func (s skill) envProblems() []string {
	var problems []string
	names := slices.Sorted(maps.Keys(s.entry.Env))
	switch {
	case !s.entry.APIKey.IsSet():
	case s.needs.PrimaryEnv == "":
		problems = append(problems, fmt.Sprintf("skills.entries.%s.apiKey is not used: the skill names no primaryEnv; put the key under env", s.key()))
	default:
		names = append(names, s.needs.PrimaryEnv)
	}
	for _, name := range names {
		if !isSettable(name) {
			problems = append(problems, fmt.Sprintf("skill %q may not set the variable %q", s.name, name))
		}
	}
	return problems
}

const (
	// reservedNames and reservedPrefixes choose programs, load code into them,
	// or redirect their traffic.
	reservedNames = "PATH HOME SHELL ENV IFS CDPATH PS4 PROMPT_COMMAND SHELLOPTS BASHOPTS GLOBIGNORE ZDOTDIR TMPDIR EDITOR VISUAL PAGER " +
		"NODE_OPTIONS NODE_PATH NODE_EXTRA_CA_CERTS NODE_TLS_REJECT_UNAUTHORIZED BUN_OPTIONS PYTHONPATH PYTHONHOME PYTHONSTARTUP " +
		"PERL5LIB PERL5OPT RUBYLIB RUBYOPT JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS DOTNET_STARTUP_HOOKS GCONV_PATH " +
		"GIT_SSH GIT_SSH_COMMAND GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_EDITOR GIT_PAGER SSH_ASKPASS " +
		"HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR SSLKEYLOGFILE OPENSSL_CONF"
	reservedPrefixes = "LD_ DYLD_ BASH_ GIT_CONFIG XDG_ PINCH_ OPENCLAW_MCP_ OPENCLAW_GATEWAY_"
)

func isSettable(name string) bool {
	name = strings.ToUpper(name)
	return name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == "" &&
		!slices.Contains(strings.Fields(reservedNames), name) &&
		!slices.ContainsFunc(strings.Fields(reservedPrefixes), func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
