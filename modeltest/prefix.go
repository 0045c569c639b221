package modeltest

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
)

// Extends returns an error unless the request starts, byte for byte, with all
// that an earlier one sent the model, which is what a prompt cache needs. Cache
// markers may move, and a lone text block may become a string: vendors hash
// neither.
func (r *Request) Extends(earlier *Request) error {
	var now, before map[string]jsontext.Value
	if err := json.Unmarshal(r.Body, &now); err != nil {
		return err
	}
	if err := json.Unmarshal(earlier.Body, &before); err != nil {
		return err
	}
	for _, field := range []string{"tools", "system", "instructions", "systemInstruction", "messages", "input", "contents"} {
		got, want := cacheable(now[field]), cacheable(before[field])
		if field == "messages" || field == "input" || field == "contents" {
			want = bytes.TrimSuffix(want, []byte("]"))
			got = got[:min(len(got), len(want))]
		}
		if !bytes.Equal(got, want) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			from := max(0, at-60)
			return fmt.Errorf("%s differs at byte %d: %.200s\nwas: %.200s", field, at, got[from:], want[from:])
		}
	}
	return nil
}

// cacheable rewrites a value without its cache markers, keeping the order of keys.
func cacheable(value jsontext.Value) []byte {
	if value.Kind() != '{' && value.Kind() != '[' {
		return value
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(value))
	_, _ = decoder.ReadToken()
	var items [][]byte
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		key := ""
		if value.Kind() == '{' {
			name, _ := decoder.ReadToken()
			key = fmt.Sprintf("%q:", name.String())
		}
		item, err := decoder.ReadValue()
		if err != nil {
			return value
		}
		if key == `"content":` && item.Kind() == '"' {
			item = fmt.Appendf(nil, `[{"type":"text","text":%s}]`, item)
		}
		if key != `"cache_control":` {
			items = append(items, append([]byte(key), cacheable(item)...))
		}
	}
	return fmt.Appendf(nil, "%c%s%c", value[0], bytes.Join(items, []byte(",")), value[len(value)-1])
}
