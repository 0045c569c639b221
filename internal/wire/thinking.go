package wire

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

const sealPrefix = "pinch:"

// Seal packs a whole reasoning block into a signature, so that a caller of one
// protocol can hand back what another protocol's provider issued.
func Seal(thinking plugin.Thinking) string {
	data, _ := plugin.EncodeJSON(thinking) // A struct of strings always encodes.
	return sealPrefix + base64.StdEncoding.EncodeToString(data)
}

// Unseal returns the block that [Seal] packed into the signature, or else the
// block as it is.
func Unseal(thinking plugin.Thinking) *plugin.Thinking {
	packed, ok := strings.CutPrefix(thinking.Signature, sealPrefix)
	if !ok {
		return &thinking
	}
	var sealed plugin.Thinking
	if data, err := base64.StdEncoding.DecodeString(packed); err != nil || plugin.DecodeJSON(data, &sealed) != nil {
		return &plugin.Thinking{Text: thinking.Text}
	}
	return &sealed
}

// Budget returns the reasoning tokens that a level stands for.
func Budget(level plugin.ThinkingLevel) int {
	switch level {
	case plugin.ThinkMinimal:
		return 1024
	case plugin.ThinkLow:
		return 2048
	case plugin.ThinkMedium, plugin.ThinkAdaptive:
		return 8192
	case plugin.ThinkHigh:
		return 16384
	case plugin.ThinkXHigh, plugin.ThinkMax:
		return 24576
	default:
		return 0
	}
}

// LevelOfBudget returns the level nearest to a number of reasoning tokens.
func LevelOfBudget(tokens int) plugin.ThinkingLevel {
	switch {
	case tokens <= (Budget(plugin.ThinkLow)+Budget(plugin.ThinkMedium))/2:
		return plugin.ThinkLow
	case tokens <= (Budget(plugin.ThinkMedium)+Budget(plugin.ThinkHigh))/2:
		return plugin.ThinkMedium
	default:
		return plugin.ThinkHigh
	}
}

// LevelOfEffort reads a caller's effort, which may be empty.
func LevelOfEffort(effort string) (plugin.ThinkingLevel, error) {
	level := plugin.ThinkingLevel(effort)
	if effort == "none" {
		level = plugin.ThinkOff
	}
	if level != "" && !slices.Contains(plugin.ThinkingLevels(), level) {
		return "", fmt.Errorf("unknown effort %.40q; use none, minimal, low, medium, high, xhigh or max", effort)
	}
	return level, nil
}
