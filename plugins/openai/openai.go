// Package openai is the plugin for OpenAI's API and the Codex CLI.
package openai

import (
	"strings"

	"example.com/pinch/plugin"
)

// Plugin registers the provider openai and the backend codex-cli.
func Plugin(registry plugin.Registry) {
	registry.RegisterOutputConvention(outputConvention())
	registry.RegisterProvider(plugin.Provider{
		ID:             "openai",
		API:            "openai-responses",
		BaseURL:        "https://api.openai.com/v1",
		KeyVariables:   []string{"OPENAI_API_KEY"},
		SuggestedModel: "gpt-5.5",
		ContextWindow:  inputWindow,
	})
	registerCodex(registry)
}

// inputWindow returns the input that every model of a family takes at least.
func inputWindow(model string) int {
	switch {
	case strings.HasPrefix(model, "o1"), strings.HasPrefix(model, "o3"), strings.HasPrefix(model, "o4"):
		return 200_000
	case !strings.HasPrefix(model, "gpt-"):
		return 0
	case strings.HasPrefix(model, "gpt-4o"), strings.Contains(model, "-chat"), strings.Contains(model, "-spark"):
		return 128_000
	case strings.HasPrefix(model, "gpt-4.1"):
		return 1_000_000
	case len(model) > len("gpt-") && strings.IndexByte("56789", model[len("gpt-")]) >= 0:
		return 272_000
	default:
		return 0
	}
}
