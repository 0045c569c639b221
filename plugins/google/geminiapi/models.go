// Package geminiapi holds what Google's API and Gemini CLI have in common: the
// models' limits and thinking settings, and the meaning of the API's errors.
package geminiapi

import (
	"cmp"
	"strings"

	"example.com/pinch/plugin"
)

// Name is the value of a provider's api key that selects this API.
const Name = "google-generative-ai"

// Thinking is the thinkingConfig of a request. The zero value sets nothing.
type Thinking struct {
	IncludeThoughts bool   `json:"includeThoughts,omitzero"`
	Level           string `json:"thinkingLevel,omitzero"`
	Budget          *int   `json:"thinkingBudget,omitzero"`
}

// ThinkingFor returns the nearest setting that a model accepts: a budget for
// Gemini 2.5, for which a non-zero budget overrides the level, and a level for
// later models.
func ThinkingFor(model string, level plugin.ThinkingLevel, budget int) Thinking {
	shown := level != plugin.ThinkOff
	switch {
	case level == "":
		return Thinking{}
	case strings.Contains(model, "gemini-2.5"):
		return Thinking{IncludeThoughts: shown, Budget: new(thinkingBudget(model, level, budget))}
	case IsModern(model):
		return Thinking{IncludeThoughts: shown, Level: thinkingLevel(model, level)}
	default:
		return Thinking{}
	}
}

func thinkingBudget(model string, level plugin.ThinkingLevel, exact int) int {
	const dynamic = -1
	least, most := 0, 24576
	switch {
	case strings.Contains(model, "pro"):
		least, most = 128, 32768
	case strings.Contains(model, "lite") && level != plugin.ThinkOff:
		least = 512
	}
	if level == plugin.ThinkAdaptive && exact == 0 {
		return dynamic
	}
	budgets := map[plugin.ThinkingLevel]int{
		plugin.ThinkMinimal: 512, plugin.ThinkLow: 2048, plugin.ThinkMedium: 8192,
		plugin.ThinkHigh: 24576, plugin.ThinkXHigh: most, plugin.ThinkMax: most,
	}
	return min(max(cmp.Or(exact, budgets[level]), least), most)
}

func thinkingLevel(model string, level plugin.ThinkingLevel) string {
	switch level {
	case plugin.ThinkAdaptive:
		return ""
	case plugin.ThinkOff, plugin.ThinkMinimal:
		// The other models answer MINIMAL with an error.
		if strings.Contains(model, "flash-lite") || strings.Contains(model, "gemini-3-flash") {
			return "MINIMAL"
		}
		return "LOW"
	case plugin.ThinkLow:
		return "LOW"
	case plugin.ThinkMedium:
		if !strings.Contains(model, "gemini-3-pro") {
			return "MEDIUM"
		}
	}
	return "HIGH"
}

// IsModern reports whether a model is Gemini 3 or later. Names without a
// version, such as gemini-flash-latest, are taken to be.
func IsModern(model string) bool {
	return !strings.Contains(model, "gemini-1") && !strings.Contains(model, "gemini-2") && !strings.Contains(model, "gemma")
}

// ContextWindow returns a model's window in tokens, or zero if it is unknown.
func ContextWindow(model string) int {
	if strings.Contains(model, "gemini-") && !strings.Contains(model, "-image") && !strings.Contains(model, "-tts") {
		return 1 << 20
	}
	return 0
}
