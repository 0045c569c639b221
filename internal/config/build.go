package config

import (
	"cmp"
	"iter"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/json5"
)

// build turns the file's shape into the Config.
func (l *loader) build(f *file) {
	l.secrets = f.Secrets
	l.Agents = l.agents(f)
	l.CLIBackends = convert(f.Agents.Defaults.CLIBackends, l.backend)
	l.Providers = convert(f.Models.Providers, l.provider)
	l.Auth = Auth{Profiles: convert(f.Auth.Profiles, l.profile), Order: f.Auth.Order}
	l.Session = f.Session.build()
	l.MCP = l.mcp(f.MCP)
	l.Skills = l.skills(f.Skills)
	l.Gateway = l.gateway(f.Gateway)
	l.ApprovalFiles = slices.Compact([]string{
		filepath.Join(l.StateDir, "exec-approvals.json"),
		filepath.Join(filepath.Dir(l.Path), "exec-approvals.json"),
	})
}

// sorted goes through a map by key, so that the same file gives the same error.
func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

func convert[From, To any](from map[string]From, build func(string, From) To) map[string]To {
	to := make(map[string]To, len(from))
	for key, value := range sorted(from) {
		to[key] = build(key, value)
	}
	return to
}

// valueOr returns what was written, or a default.
func valueOr[T any](written *T, fallback T) T {
	if written == nil {
		return fallback
	}
	return *written
}

// duration converts a count of units. It stops at a century, short of overflow.
func duration[N int | float64](count N, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(float64(count)*float64(unit), float64(century)))
}

// checkID refuses an id that could not start a model ref or name a folder.
func (l *loader) checkID(at origin, id string) {
	if id == "" || id[0] == '.' || strings.ContainsAny(id, "/\\\x00") {
		l.fail(at.errorf("an id cannot be empty, start with a dot or hold a slash"))
	}
}

// checkURL leaves the address out of its message, since one may hold a key.
func (l *loader) checkURL(p part, key, address string) {
	parsed, err := url.Parse(address)
	if address != "" && p.unusable == nil && (err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		l.fail(p.find(key).errorf("must be a URL that starts with http:// or https://"))
	}
}

func (l *loader) backend(id string, f backendFile) CLIBackend {
	l.checkID(f.origin, id)
	f.Command = l.expandHome(f.find("command"), f.Command)
	limits := &f.Reliability.OutputLimits
	if limits.MaxTurnRawChars != 0 {
		limits.MaxTurnRawChars = min(max(limits.MaxTurnRawChars, 1024), 64<<20)
	}
	if limits.MaxTurnLines != 0 {
		limits.MaxTurnLines = min(max(limits.MaxTurnLines, 100), 100_000)
	}
	return CLIBackend{CLIConfig: f.CLIConfig, Unusable: f.unusable}
}

func (l *loader) provider(id string, f providerFile) Provider {
	l.checkID(f.origin, id)
	l.checkURL(f.part, "baseUrl", f.BaseURL)
	provider := Provider{
		API:         f.API,
		BaseURL:     f.BaseURL,
		APIKey:      l.secret(&f.part, f.APIKey),
		AuthHeader:  f.AuthHeader,
		Headers:     convert(f.Headers, func(_ string, s secretFile) Secret { return l.secret(&f.part, s) }),
		Timeout:     duration(f.TimeoutSeconds, time.Second),
		ModelLimits: f.limits(),
	}
	for _, model := range f.Models {
		if model.ID == "" && f.unusable == nil {
			l.fail(model.errorf("needs an id"))
		}
		provider.Models = append(provider.Models, ProviderModel{
			ID:          model.ID,
			Name:        model.Name,
			TextOnly:    len(model.Input) > 0 && !slices.Contains(model.Input, "image"),
			ModelLimits: model.limits(),
		})
	}
	provider.Unusable = f.unusable
	return provider
}

func (f limitsFile) limits() ModelLimits {
	return ModelLimits{ContextTokens: cmp.Or(f.ContextTokens, f.ContextWindow), MaxTokens: f.MaxTokens}
}

func (l *loader) profile(id string, f profileFile) Profile {
	provider, _, named := strings.Cut(id, ":")
	if f.Provider == "" && !named && f.unusable == nil {
		l.fail(f.errorf("needs a provider"))
	}
	l.noteSecretsInEnv(f.origin)
	key := l.secret(&f.part, f.APIKey)
	return Profile{Provider: cmp.Or(f.Provider, provider), Mode: f.Mode, APIKey: key, Env: f.Env, Unusable: f.unusable}
}

func (f sessionFile) build() Session {
	// Every session of pinch is what OpenClaw calls a direct one.
	reset := cmp.Or(f.ResetByType.Direct, f.ResetByType.DM, f.Reset, &resetFile{IdleMinutes: &f.IdleMinutes})
	return Session{
		Reset:          reset.build(),
		ResetByChannel: convert(f.ResetByChannel, func(_ string, r resetFile) Reset { return r.build() }),
		ResetTriggers:  f.ResetTriggers,
	}
}

func (f resetFile) build() Reset {
	switch f.Mode {
	case "none":
		return Reset{}
	case "idle":
		return Reset{Idle: duration(valueOr(f.IdleMinutes, 60), time.Minute)}
	}
	reset := Reset{Idle: duration(valueOr(f.IdleMinutes, 0), time.Minute)}
	if f.Mode == "daily" || f.AtHour != nil {
		reset.Daily, reset.AtHour = true, valueOr(f.AtHour, 4)
	}
	return reset
}

func (l *loader) mcp(f mcpFile) MCP {
	maps.DeleteFunc(f.Servers, func(_ string, server serverFile) bool { return server.off() || server.Disabled })
	return MCP{
		Servers:          convert(f.Servers, l.server),
		WorkspaceServers: f.WorkspaceServers,
		SessionIdleTTL:   duration(valueOr(f.SessionIdleTTLMs, 600_000), time.Millisecond),
	}
}

func (l *loader) server(_ string, f serverFile) MCPServer {
	transport := cmp.Or(f.Transport, f.Type)
	switch address, _, _ := strings.Cut(f.URL, "?"); {
	case transport == "" && f.URL == "", transport == "" && f.Command != "":
		transport = "stdio"
	case transport == "http", transport == "" && strings.HasSuffix(strings.TrimSuffix(address, "/"), "/mcp"):
		transport = "streamable-http"
	case transport == "":
		transport = "sse"
	}
	if f.unusable == nil && (transport == "stdio" && f.Command == "" || transport != "stdio" && f.URL == "") {
		l.fail(f.errorf("needs a command, for stdio, or a url, for the other transports"))
	}
	l.checkURL(f.part, "url", f.URL)
	return MCPServer{
		Command:        l.expandHome(f.find("command"), f.Command),
		Args:           f.Args,
		Env:            f.Env,
		Dir:            l.absolute(f.find("cwd"), cmp.Or(f.Cwd, f.WorkingDirectory)),
		URL:            f.URL,
		Transport:      transport,
		Headers:        f.Headers,
		ConnectTimeout: duration(cmp.Or(f.ConnectionTimeoutMs, f.ConnectTimeout*1000, 10_000), time.Millisecond),
		Timeout:        duration(cmp.Or(f.RequestTimeoutMs, f.Timeout*1000, 60_000), time.Millisecond),
		Include:        f.ToolFilter.Include,
		Exclude:        f.ToolFilter.Exclude,
		Unusable:       f.unusable,
	}
}

func (l *loader) skills(f skillsFile) Skills {
	root := l.root
	skills := Skills{
		Entries: map[string]SkillEntry{},
		Truthy:  func(path string) bool { return truthy(lookUp(root, strings.Split(path, "."))) },
	}
	for _, dir := range f.Load.ExtraDirs {
		if dir != "" {
			skills.ExtraDirs = append(skills.ExtraDirs, l.absolute(f.Load.find("extraDirs"), dir))
		}
	}
	for name, entry := range sorted(f.Entries) {
		l.noteSecretsInEnv(entry.origin)
		key := l.secret(&entry.part, entry.APIKey)
		skills.Entries[name] = SkillEntry{Disabled: entry.off(), Env: entry.Env, APIKey: key, Unusable: entry.unusable}
	}
	return skills
}

func truthy(v *json5.Value) bool {
	return v != nil && (v.Bool || v.Number != 0 || strings.TrimSpace(v.String) != "" || v.Kind == json5.Array || v.Kind == json5.Object)
}
