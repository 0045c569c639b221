package clirun

import (
	"regexp"
	"strings"

	"example.com/pinch/plugin"
)

// A layout says where a backend's records hold their values: at the paths in
// its config, else under the names that CLIs commonly use.
type layout struct {
	paths           plugin.OutputPaths
	sessionIDFields []string
	// retryLine is paths.RetryLine, or nil.
	retryLine *regexp.Regexp
	// usual has the paths of every convention, and eventTexts their functions.
	usual      plugin.OutputConvention
	eventTexts []func(event []byte) string
}

func newLayout(c plugin.CLIConfig, conventions []plugin.OutputConvention) layout {
	l := layout{paths: c.OutputPaths, sessionIDFields: c.SessionIDFields}
	l.usual = plugin.OutputConvention{
		ErrorStatus: []string{"error.status", "error.code", "error.statusCode", "error.data.statusCode", "status", "statusCode"},
		Usage:       []string{"message.usage", "usage"},
		Tokens: plugin.TokenPaths{
			Input:      []string{"input_tokens", "inputTokens"},
			Output:     []string{"output", "output_tokens", "outputTokens"},
			CacheRead:  []string{"cacheRead"},
			CacheWrite: []string{"cacheWrite"},
		},
	}
	for _, convention := range conventions {
		l.add(convention)
	}
	return l
}

func (l *layout) add(c plugin.OutputConvention) {
	if c.EventText != nil {
		l.eventTexts = append(l.eventTexts, c.EventText)
	}
	usual, tokens := &l.usual, &l.usual.Tokens
	usual.SessionID = append(usual.SessionID, c.SessionID...)
	usual.ErrorStatus = append(usual.ErrorStatus, c.ErrorStatus...)
	usual.Usage = append(usual.Usage, c.Usage...)
	tokens.Input = append(tokens.Input, c.Tokens.Input...)
	tokens.CacheReadInInput = append(tokens.CacheReadInInput, c.Tokens.CacheReadInInput...)
	tokens.CacheRead = append(tokens.CacheRead, c.Tokens.CacheRead...)
	tokens.CacheWrite = append(tokens.CacheWrite, c.Tokens.CacheWrite...)
	tokens.Output = append(tokens.Output, c.Tokens.Output...)
	tokens.Reasoning = append(tokens.Reasoning, c.Tokens.Reasoning...)
}

func (l layout) sessionID(r record) string {
	return strings.TrimSpace(r.firstString(l.sessionIDFields...))
}

// fallbackSessionID is for a CLI that prints none of its sessionIdFields.
func (l layout) fallbackSessionID(r record) string {
	return strings.TrimSpace(r.firstString(l.usual.SessionID...))
}

// answer returns the text of a record in json output.
func (l layout) answer(r record) string {
	if l.paths.Text != "" {
		return l.piece(r)
	}
	for _, key := range []string{"message", "content", "result", "response", "text"} {
		if text := r.text(key); text != "" {
			return text
		}
	}
	return ""
}

// piece returns the text of an event in jsonl output.
func (l layout) piece(r record) string {
	if l.paths.Text != "" {
		return textWhen(r, l.paths.Text, l.paths.TextWhen)
	}
	for _, eventText := range l.eventTexts {
		if text := eventText([]byte(r.Raw)); text != "" {
			return text
		}
	}
	return ""
}

func (l layout) thinking(r record) string {
	return textWhen(r, l.paths.Thinking, l.paths.ThinkingWhen)
}

func textWhen(r record, path string, when map[string]string) string {
	if !r.matches(when) {
		return ""
	}
	return r.text(path)
}
