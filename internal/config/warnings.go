package config

import (
	"fmt"
	"strings"
)

// Warnings describes what loaded but will not work as written: the parts that
// are unusable, and the agents whose native tools had to be turned off.
func (c *Config) Warnings() []string {
	var warnings []string
	note := func(unusable error) {
		if unusable != nil {
			warnings = append(warnings, unusable.Error())
		}
	}
	for _, backend := range sorted(c.CLIBackends) {
		note(backend.Unusable)
	}
	for _, provider := range sorted(c.Providers) {
		note(provider.Unusable)
	}
	for _, profile := range sorted(c.Auth.Profiles) {
		note(profile.Unusable)
	}
	for _, server := range sorted(c.MCP.Servers) {
		note(server.Unusable)
	}
	for _, skill := range sorted(c.Skills.Entries) {
		if !skill.Disabled {
			note(skill.Unusable)
		}
	}
	note(c.Gateway.Unusable)
	for _, agent := range c.Agents {
		if keys := agent.Tools.Unenforceable; len(keys) > 0 {
			warnings = append(warnings, fmt.Sprintf("agent %s has its CLIs' own tools off, since pinch cannot enforce %s", agent.ID, strings.Join(keys, " or ")))
		}
	}
	return warnings
}
