package clirun

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/pinch/plugin"
)

// A record is a JSON object from a CLI that has no dialect.
type record struct{ gjson.Result }

// lenient accepts what JavaScript programs print, as [plugin.DecodeJSON] does.
func lenient() []jsontext.Options {
	return []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
}

// parseRecord reads a line that is one whole object.
func parseRecord(line []byte) (record, bool) {
	// gjson itself would read the first half of a line that was cut off.
	value := jsontext.Value(line)
	if value.Kind() != '{' || !value.IsValid(lenient()...) {
		return record{}, false
	}
	return record{gjson.ParseBytes(line)}, true
}

// A span is a range of bytes.
type span struct{ start, end int }

// records yields the JSON objects in text, and where each lies. It goes on from
// where a broken one failed, so the time is linear whatever the text.
func records(text []byte) iter.Seq2[record, span] {
	return func(yield func(record, span) bool) {
		for start := 0; start < len(text); {
			skipped := bytes.IndexByte(text[start:], '{')
			if skipped < 0 {
				return
			}
			start += skipped
			value, err := jsontext.NewDecoder(bytes.NewBuffer(text[start:]), lenient()...).ReadValue()
			if err != nil {
				var syntax *jsontext.SyntacticError
				if !errors.As(err, &syntax) || errors.Is(err, io.ErrUnexpectedEOF) {
					return
				}
				start += max(1, int(syntax.ByteOffset))
				continue
			}
			end := start + len(value)
			if !yield(record{gjson.ParseBytes(value)}, span{start, end}) {
				return
			}
			start = end
		}
	}
}

// at follows keys and list indexes joined by dots. Any other character is part
// of a key, so gjson's wildcards and queries are escaped.
func (r record) at(path string) gjson.Result {
	if path == "" {
		return gjson.Result{}
	}
	return r.Get(strings.ReplaceAll(gjson.Escape(path), `\.`, "."))
}

// matches reports whether each path has the wanted value.
func (r record) matches(wanted map[string]string) bool {
	for path, want := range wanted {
		if r.at(path).String() != want {
			return false
		}
	}
	return true
}

// firstString returns the first of the paths that holds a string which is not blank.
func (r record) firstString(paths ...string) string {
	for _, path := range paths {
		if text := r.at(path).Str; strings.TrimSpace(text) != "" {
			return text
		}
	}
	return ""
}

// firstCount returns the first of the paths that holds a plausible count.
func (r record) firstCount(paths ...string) (count int, found bool) {
	for _, path := range paths {
		if value := r.at(path); value.Type == gjson.Number && value.Num >= 0 && value.Num < 1e12 {
			return int(value.Num), true
		}
	}
	return 0, false
}

// count is firstCount where a missing count is zero.
func (r record) count(paths ...string) int {
	count, _ := r.firstCount(paths...)
	return count
}

// text returns the text at a path, which may hold a string, a message or a list of blocks.
func (r record) text(path string) string {
	// Decoding once keeps the time linear however deep the blocks are nested.
	var value any
	if raw := r.at(path).Raw; raw == "" || plugin.DecodeJSON([]byte(raw), &value) != nil {
		return ""
	}
	return joinText(value)
}

func joinText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case []any:
		var b strings.Builder
		for _, item := range v {
			b.WriteString(joinText(item))
		}
		return b.String()
	case map[string]any:
		for _, key := range []string{"response", "text", "result", "content", "message"} {
			if text := joinText(v[key]); text != "" {
				return text
			}
		}
	}
	return ""
}
