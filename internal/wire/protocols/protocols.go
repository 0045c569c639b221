// Package protocols lists the wire protocols that every engine speaks, by the
// names that a provider's api key takes.
package protocols

import (
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/gemini"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
	"example.com/pinch/plugin"
)

// All returns each protocol's client.
func All() map[string]plugin.API {
	return map[string]plugin.API{
		anthropic.API:       anthropic.Stream,
		gemini.Name:         gemini.Stream,
		openaichat.API:      openaichat.Stream,
		"ollama":            openaichat.StreamOllama,
		openairesponses.API: openairesponses.Stream,
	}
}
