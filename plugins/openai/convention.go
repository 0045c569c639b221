package openai

import (
	"strings"

	"example.com/pinch/plugin"
)

// outputConvention covers `codex exec --json`, and the CLIs that pass on the
// usage of OpenAI's APIs.
func outputConvention() plugin.OutputConvention {
	return plugin.OutputConvention{
		EventText: messageItemText,
		SessionID: []string{"thread_id"},
		Tokens: plugin.TokenPaths{
			Input:            []string{"prompt_tokens"},
			CacheReadInInput: []string{"cached_input_tokens", "input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens"},
			CacheWrite:       []string{"cache_write_input_tokens"},
			Output:           []string{"completion_tokens"},
		},
	}
}

// messageItemText passes over the other items that have text, such as reasoning.
func messageItemText(line []byte) string {
	var event struct {
		Item struct {
			Type string `json:"type"`
			Text string `json:"text"`
		} `json:"item"`
	}
	if plugin.DecodeJSON(line, &event) != nil {
		return ""
	}
	item := event.Item
	isMessage := item.Type == "" || strings.Contains(item.Type, "message")
	if !isMessage || strings.TrimSpace(item.Text) == "" {
		return ""
	}
	return item.Text
}
