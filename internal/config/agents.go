package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

func (l *loader) agents(f *file) []Agent {
	listed := f.Agents.List
	if entries := f.Agents.Entries; len(entries) > 0 {
		// The first agent is the default, so the file's order counts.
		for _, m := range l.root.Get("agents").Get("entries").Object {
			if entry, ok := entries[m.Key.String]; ok {
				entry.ID = m.Key.String
				listed = append(listed, entry)
			}
		}
	}
	if len(listed) == 0 {
		listed = []agentFile{{ID: "main"}}
	}
	if i := slices.IndexFunc(listed, func(a agentFile) bool { return a.Default }); i > 0 {
		listed = slices.Concat(listed[i:i+1], listed[:i], listed[i+1:])
	}
	agents := make([]Agent, len(listed))
	seen := map[string]bool{}
	for i, entry := range listed {
		id := strings.ToLower(entry.ID)
		switch {
		case id == "":
			l.fail(entry.errorf("needs an id"))
		case len(id) > 64 || id[0] == '-' || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "":
			l.fail(entry.errorf("an agent id has up to 64 letters, digits, - and _, and does not start with -"))
		case seen[id]:
			l.fail(entry.errorf("another agent has the id %s", id))
		}
		seen[id] = true
		agents[i] = l.agent(f, entry)
		agents[i].ID = id
		agents[i].Workspace = l.workspace(f, entry, id, i == 0)
	}
	return agents
}

// workspace gives only the default agent the default workspace, so that agents
// share their files only when told to.
func (l *loader) workspace(f *file, own agentFile, id string, isDefault bool) string {
	switch defaults := f.Agents.Defaults; {
	case own.Workspace != "":
		return l.absolute(own.find("workspace"), own.Workspace)
	case !isDefault:
		return filepath.Join(l.StateDir, "workspace-"+id)
	case defaults.Workspace != "":
		return l.absolute(defaults.find("workspace"), defaults.Workspace)
	}
	return filepath.Join(l.StateDir, "workspace")
}

func (l *loader) agent(f *file, own agentFile) Agent {
	defaults := f.Agents.Defaults.agentSettings
	agent := Agent{
		Name:                   own.Name,
		Primary:                cmp.Or(own.Model.Primary, defaults.Model.Primary),
		Fallbacks:              own.Model.Fallbacks,
		Models:                 modelEntries(f.Models.Providers, defaults.Models, own.Models),
		Thinking:               thinkingLevel(cmp.Or(own.ThinkingDefault, defaults.ThinkingDefault)),
		Timeout:                duration(valueOr(cmp.Or(own.TimeoutSeconds, defaults.TimeoutSeconds), 600), time.Second),
		ContextTokens:          cmp.Or(own.ContextTokens, defaults.ContextTokens),
		Compaction:             own.Compaction.over(defaults.Compaction),
		BootstrapMaxChars:      cmp.Or(own.BootstrapMaxChars, defaults.BootstrapMaxChars, 20_000),
		BootstrapTotalMaxChars: cmp.Or(own.BootstrapTotalMaxChars, defaults.BootstrapTotalMaxChars, 60_000),
		Skills:                 own.Skills,
		Tools:                  toolPolicy(f.Tools, defaults, own.agentSettings),
	}
	if own.Model.Primary == "" && own.Model.Fallbacks == nil {
		agent.Fallbacks = defaults.Model.Fallbacks
	}
	if own.Skills == nil {
		agent.Skills = defaults.Skills
	}
	switch {
	case own.ModelPolicy != nil && own.ModelPolicy.Allow != nil:
		agent.Allow = own.ModelPolicy.Allow
	case defaults.ModelPolicy != nil:
		agent.Allow = defaults.ModelPolicy.Allow
	case len(defaults.Models) > 0:
		agent.Allow = slices.AppendSeq(slices.Collect(maps.Keys(defaults.Models)), maps.Keys(own.Models))
		slices.Sort(agent.Allow)
		agent.Allow = slices.Compact(agent.Allow)
	}
	return agent
}

// modelEntries lays each layer of models over the last, on the runtimes that
// providers choose for themselves.
func modelEntries(providers map[string]providerFile, layers ...map[string]modelEntryFile) map[string]ModelEntry {
	entries := map[string]ModelEntry{}
	for id, provider := range providers {
		if runtime := provider.AgentRuntime.backend(); runtime != "" {
			entries[id+"/*"] = ModelEntry{Runtime: runtime}
		}
		for _, model := range provider.Models {
			if runtime := model.AgentRuntime.backend(); runtime != "" {
				entries[id+"/"+model.ID] = ModelEntry{Runtime: runtime}
			}
		}
	}
	for _, layer := range layers {
		for ref, f := range layer {
			entry := entries[ref]
			entry.Alias = cmp.Or(f.Alias, entry.Alias)
			entry.MaxTokens = cmp.Or(f.Params.MaxTokens, entry.MaxTokens)
			entry.Temperature = cmp.Or(f.Params.Temperature, entry.Temperature)
			if f.AgentRuntime.ID != "" {
				entry.Runtime = f.AgentRuntime.backend()
			}
			if thinking := f.Params.Thinking.value; thinking != nil {
				entry.Thinking = thinkingLevel(thinking.String)
			}
			entries[ref] = entry
		}
	}
	return entries
}

// backend returns "" for the ids that name OpenClaw's own API client.
func (f runtimeFile) backend() string {
	if slices.Contains([]string{"auto", "default", "openclaw", "pi", "pinch"}, f.ID) {
		return ""
	}
	return f.ID
}

func thinkingLevel(name string) plugin.ThinkingLevel {
	if name == "ultra" {
		return plugin.ThinkMax
	}
	if level := plugin.ThinkingLevel(name); slices.Contains(plugin.ThinkingLevels(), level) {
		return level
	}
	return ""
}

func (f compactionFile) over(base compactionFile) Compaction {
	return Compaction{
		Model: cmp.Or(f.Model, base.Model),
		ReserveTokens: max(
			valueOr(cmp.Or(f.ReserveTokens, base.ReserveTokens), 16_384),
			valueOr(cmp.Or(f.ReserveTokensFloor, base.ReserveTokensFloor), 20_000),
		),
		KeepRecentTokens:    valueOr(cmp.Or(f.KeepRecentTokens, base.KeepRecentTokens), 20_000),
		RecentTurnsPreserve: valueOr(cmp.Or(f.RecentTurnsPreserve, base.RecentTurnsPreserve), 3),
		Timeout:             duration(cmp.Or(f.TimeoutSeconds, base.TimeoutSeconds, 180), time.Second),
	}
}
