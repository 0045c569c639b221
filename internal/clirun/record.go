package clirun

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"example.com/pinch/plugin"
)

// A record is a JSON object from a CLI whose format no plugin knows.
type record map[string]any

// at follows keys and list indexes joined by dots.
func (r record) at(path string) any {
	var value any = map[string]any(r)
	for key := range strings.SplitSeq(path, ".") {
		switch container := value.(type) {
		case map[string]any:
			value = container[key]
		case []any:
			index, err := strconv.Atoi(key)
			if err != nil || index < 0 || index >= len(container) {
				return nil
			}
			value = container[index]
		default:
			return nil
		}
	}
	return value
}

func (r record) object(path string) record {
	object, _ := r.at(path).(map[string]any)
	return object
}

// text returns the first of the paths that holds a string with something in it.
func (r record) text(paths ...string) string {
	for _, path := range paths {
		if text, _ := r.at(path).(string); strings.TrimSpace(text) != "" {
			return text
		}
	}
	return ""
}

// count returns the first of the paths that holds a number.
func (r record) count(paths ...string) (int, bool) {
	for _, path := range paths {
		if number, ok := r.at(path).(float64); ok && number >= 0 && number < 1e12 {
			return int(number), true
		}
	}
	return 0, false
}

func (r record) sessionID(fields []string) string { return strings.TrimSpace(r.text(fields...)) }

// answer returns the text of a whole-output record.
func (r record) answer(paths plugin.OutputPaths) string {
	if paths.Text != "" {
		return r.piece(paths)
	}
	return cmp.Or(collect(r["message"]), collect(r["content"]), collect(r["result"]), collect(r["response"]), collect(r["text"]))
}

// piece returns the text of a streamed event.
func (r record) piece(paths plugin.OutputPaths) string {
	if paths.Text == "" {
		if kind := r.text("item.type"); kind != "" && !strings.Contains(kind, "message") {
			return ""
		}
		return r.text("item.text")
	}
	for path, want := range paths.TextWhen {
		if fmt.Sprint(r.at(path)) != want {
			return ""
		}
	}
	return collect(r.at(paths.Text))
}

func collect(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []any:
		var b strings.Builder
		for _, item := range v {
			b.WriteString(collect(item))
		}
		return b.String()
	case map[string]any:
		for _, key := range []string{"response", "text", "result", "content", "message"} {
			if text := collect(v[key]); text != "" {
				return text
			}
		}
	}
	return ""
}

// failure returns the error that a record reports, if it does.
func (r record) failure() *plugin.Failure {
	kind := r.text("type")
	payload := len(r.object("error")) > 0 || r.text("error") != ""
	outcome := kind == "" || kind == "result" || strings.HasSuffix(kind, "failed")
	failed := payload || strings.HasPrefix(r.text("subtype"), "error") || r.text("status") == "error"
	if r["is_error"] != true && kind != "error" && (!outcome || !failed) {
		return nil
	}
	status, _ := r.count("error.status", "error.code", "error.statusCode", "error.data.statusCode", "api_error_status")
	if status < 400 || status > 599 {
		status = 0
	}
	message := r.text("error.message", "error.data.message", "error", "message", "result", "errors.0", "error.name", "subtype")
	return plugin.Classify(status, cmp.Or(message, "reported an error with no message"))
}

func (r record) usage(paths plugin.OutputPaths) (usage plugin.Usage) {
	if paths.Input+paths.Output != "" {
		usage.Input, _ = r.count(paths.Input)
		usage.Output, _ = r.count(paths.Output)
		usage.CacheRead, _ = r.count(paths.CacheRead)
		usage.CacheWrite, _ = r.count(paths.CacheWrite)
		return usage
	}
	if usage = cmp.Or(r.object("message.usage").tokens(), r.object("usage").tokens(), r.object("stats").tokens()); usage != (plugin.Usage{}) {
		return usage
	}
	for _, model := range r.object("stats.models") {
		if stats, ok := model.(map[string]any); ok {
			usage = usage.Plus(cmp.Or(record(stats).object("tokens").tokens(), record(stats).tokens()))
		}
	}
	return usage
}

// tokens reads a usage object by the names that CLIs are known to use.
func (r record) tokens() (usage plugin.Usage) {
	// These count cached tokens within the input.
	within, _ := r.count("cached", "cached_input_tokens", "input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens")
	apart, _ := r.count("cache_read_input_tokens", "cacheRead")
	usage.CacheRead = cmp.Or(apart, within)
	var given bool
	if usage.Input, given = r.count("input"); !given {
		all, _ := r.count("input_tokens", "inputTokens", "prompt_tokens", "prompt")
		usage.Input = max(0, all-within)
	}
	usage.Output, _ = r.count("output", "output_tokens", "outputTokens", "completion_tokens", "candidates")
	thoughts, _ := r.count("thoughts")
	usage.Output += thoughts
	usage.CacheWrite, _ = r.count("cache_creation_input_tokens", "cache_write_input_tokens", "cacheWrite")
	return usage
}
