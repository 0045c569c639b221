package jsonbody_test

import (
	"bytes"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/pinch/internal/jsonbody"
	"example.com/pinch/plugin"
)

func TestABodyIsTheSameTextAsEncodeJSON(t *testing.T) {
	for _, size := range []int{0, 1, 24 << 10, 100_001} {
		data := bytes.Repeat([]byte{0xfb, 7}, size)[:size]
		value := map[string]any{"z": plugin.Base64{Text: `"url,`, Data: data}, "a": []any{strings.Repeat("é", 9000), &plugin.Base64{Data: data}}}
		want, _ := plugin.EncodeJSON(value)
		body, err := jsonbody.New[plugin.Base64](value)
		if err != nil || body.Len() != len(want) {
			t.Fatalf("%d bytes: length %d, want %d; %v", size, body.Len(), len(want), err)
		}
		if err := iotest.TestReader(body.Reader(), want); err != nil {
			t.Errorf("%d bytes: %.200v", size, err)
		}
	}
}
