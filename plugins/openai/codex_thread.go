package openai

import (
	"maps"
	"path/filepath"

	"example.com/pinch/plugin"
)

// A table is a JSON object, or a table of Codex's config.
type table = map[string]any

// codexThreadConfig returns what a thread lays over the user's config.
func codexThreadConfig(launch *plugin.Launch, own *codexConfig, skills []string) table {
	config := codexIsolation(launch, skills)
	config["model_providers"] = codexProviders(own)
	config["mcp_servers"] = codexServers(launch, own)
	if launch.MCP != nil {
		config["shell_environment_policy.set."+launch.MCP.TokenVariable] = ""
		// Calls in a history that pinch writes are named with the prefix.
		config["features.non_prefixed_mcp_tool_names"] = false
		// pinch bounds its own tools' results, and a caller's must arrive whole.
		config["tool_output_token_limit"] = 1_000_000
	}
	if budget := launch.ContextTokens; budget > 0 && budget != codexContextWindow(launch.Model) {
		config["model_auto_compact_token_limit"] = budget * 9 / 10
	}
	return config
}

// codexThreadParams returns the parameters that thread/start and thread/resume
// share. Everything is stated on a resume too, or Codex would use what it recorded.
func codexThreadParams(launch *plugin.Launch, prompt string, config table) table {
	params := table{"cwd": launch.Dir, "config": config}
	applyCodexPolicy(launch.Policy, params, config)
	if launch.Model != "" {
		params["model"] = launch.Model
	}
	if launch.Config.SystemPromptWhen == "never" && !launch.Plain {
		prompt = ""
	}
	// An empty string, unlike none, also displaces the text in the user's config.
	if launch.ReplacesSystemPrompt() {
		params["baseInstructions"], params["developerInstructions"] = prompt, ""
	} else {
		params["developerInstructions"] = prompt
	}
	return params
}

// codexIsolation turns off what would run programs, read files or call a model
// behind the back of the exec policy. Codex only warns of a key it does not know.
func codexIsolation(launch *plugin.Launch, skills []string) table {
	// Codex inlines the file of any enabled skill that a message names with $.
	disabled := make([]table, len(skills))
	for i, path := range skills {
		disabled[i] = table{"path": path, "enabled": false}
	}
	// An untrusted folder's config, hooks and rules do not load. With no level
	// at all, Codex would write one to the user's config.
	projects := table{launch.Dir: table{"trust_level": "untrusted"}}
	if resolved, err := filepath.EvalSymlinks(launch.Dir); err == nil {
		projects[resolved] = projects[launch.Dir]
	}
	config := table{
		"projects":             projects,
		"project_root_markers": []string{},
		// The workspace's AGENTS.md is in the system prompt already.
		"project_doc_max_bytes":       0,
		"notify":                      []string{},
		"skills.config":               disabled,
		"skills.include_instructions": false,
		"orchestrator.skills.enabled": false,
		"agents.enabled":              false,
		// The user's own Codex would copy the thread into its memories.
		"memories.generate_memories": false,

		"include_collaboration_mode_instructions":       false,
		"tools.experimental_request_user_input.enabled": false,
	}
	for _, feature := range []string{
		"apps", "browser_use", "computer_use", "goals", "hooks", "image_generation", "memories", "multi_agent",
		"multi_agent_v2", "plugins", "request_permissions_tool", "shell_snapshot", "skill_mcp_dependency_install",
		"sleep_tool", "tool_suggest",
	} {
		config["features."+feature] = false
	}
	return config
}

func applyCodexPolicy(policy plugin.Policy, params, config table) {
	// The other reviewer is a model that approves in the user's place.
	params["approvalsReviewer"] = "user"
	if policy.Unrestricted() {
		params["approvalPolicy"], params["sandbox"] = "never", "danger-full-access"
		return
	}
	// Codex never asks about these, nor about what is typed into a terminal.
	config["web_search"] = "disabled"
	config["features.view_image"] = false
	config["features.unified_exec_tty"] = false
	if policy.NativeTools() {
		// "untrusted" asks about every command and every patch.
		params["approvalPolicy"], params["sandbox"] = "untrusted", "danger-full-access"
		return
	}
	// apply_patch cannot be removed, but with no environment it has no file system.
	params["approvalPolicy"], params["sandbox"], params["environments"] = "never", "read-only", []any{}
	config["features.shell_tool"] = false
	config["include_environment_context"] = false
	config["include_permissions_instructions"] = false
}

// codexProviders makes a custom provider report its first failed request, which
// Codex would repeat in silence for seconds. Built-in ones cannot be changed.
func codexProviders(own *codexConfig) map[string]table {
	providers := map[string]table{}
	maps.Copy(providers, own.Flags.ModelProviders)
	id := own.providerID()
	if _, custom := own.Effective.ModelProviders[id]; custom && id != "amazon-bedrock" {
		provider := table{"request_max_retries": 0}
		maps.Copy(provider, providers[id])
		providers[id] = provider
	}
	return providers
}

// codexServers keeps the MCP servers in the backend's args, turns off the user's
// own, which Codex merges with whatever it is given, and adds the bridge.
func codexServers(launch *plugin.Launch, own *codexConfig) map[string]table {
	servers := map[string]table{}
	for name := range own.Effective.MCPServers {
		servers[name] = table{"enabled": false}
	}
	for name, server := range own.Flags.MCPServers {
		servers[name] = maps.Clone(server)
		if launch.Plain {
			servers[name]["enabled"] = false
		}
	}
	if launch.MCP != nil {
		servers[codexBridgeName(launch.MCP, own)] = codexBridgeSettings(launch.MCP)
	}
	return servers
}

// codexBridgeName avoids a name that is taken, under which two servers' settings would be merged.
func codexBridgeName(bridge *plugin.MCPServer, own *codexConfig) string {
	for name := bridge.Name; ; name += "_pinch" {
		if _, taken := own.Effective.MCPServers[name]; !taken {
			return name
		}
	}
}

func codexBridgeSettings(bridge *plugin.MCPServer) table {
	return table{
		"url":                         bridge.URL,
		"bearer_token_env_var":        bridge.TokenVariable,
		"required":                    true,
		"default_tools_approval_mode": "approve",
		// Offered in plain sight, not behind a tool search or in a script.
		"omit_tools_from":              []string{"deferred", "code_mode"},
		"supports_parallel_tool_calls": true,
		// The engine has the deadlines: a call waits while a client runs its tool.
		"startup_timeout_sec": 120,
		"tool_timeout_sec":    7 * 24 * 60 * 60,
	}
}
