package config

import (
	"strconv"
	"strings"

	"example.com/pinch/internal/json5"
)

// joinKey extends a key path, in the form that SplitKey reads.
func joinKey(path, key string) string {
	switch {
	case key == "" || strings.ContainsAny(key, `.[]"' `) || strconv.Quote(key) != `"`+key+`"`:
		return path + "[" + strconv.Quote(key) + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

// SplitKey splits a key path such as agents.list[0].id, or
// agents.defaults.models["acme/model-5.2"] for a key that holds a dot.
func SplitKey(path string) ([]string, error) {
	var keys []string
	for rest := path; ; {
		key, after, ok := cutKey(rest)
		if !ok {
			return nil, &Error{Problem: strconv.Quote(path) + ` is not a key path; write one like agents.list[0].id or models.providers["my.host"].api`}
		}
		keys = append(keys, key)
		if after == "" {
			return keys, nil
		}
		rest = strings.TrimPrefix(after, ".")
	}
}

func cutKey(path string) (key, rest string, ok bool) {
	inner, bracketed := strings.CutPrefix(path, "[")
	if !bracketed {
		end := strings.IndexAny(path+".", ".[")
		return path[:end], path[end:], end > 0 && !strings.ContainsAny(path[:end], `]"`)
	}
	if quoted, err := strconv.QuotedPrefix(inner); err == nil {
		key, _ = strconv.Unquote(quoted)
		rest, ok = strings.CutPrefix(inner[len(quoted):], "]")
		return key, rest, ok
	}
	// A shell may have eaten the quotes.
	key, rest, ok = strings.Cut(inner, "]")
	key = strings.Trim(key, "'")
	return key, rest, ok && key != ""
}

func lookUp(value *json5.Value, keys []string) *json5.Value {
	for _, key := range keys {
		value = value.Child(key)
	}
	return value
}
