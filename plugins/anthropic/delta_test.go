package anthropic

import (
	"fmt"
	"testing"

	"example.com/pinch/plugin"
)

// deltaLayouts are the API's order of fields, and the sorted one of some proxies.
var deltaLayouts = []string{
	`{"type":"stream_event","event":{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":%s}},"session_id":"s","parent_tool_use_id":%s,"uuid":"%d"}`,
	`{"type":"stream_event","event":{"delta":{"thinking":%s,"type":"thinking_delta"},"index":0,"type":"content_block_delta"},"parent_tool_use_id":%s,"uuid":"%d"}`,
	`{"type":"stream_event","event":{"delta":{"partial_json":%s,"type":"input_json_delta"},"index":1,"type":"content_block_delta"},"parent_tool_use_id":%s,"uuid":"%d"}`,
}

func decodedDelta(line []byte) delta {
	var e event
	_ = plugin.DecodeJSON(line, &e)
	return e.Event.Delta
}

func FuzzAFrameReadsWhatDecodingWould(f *testing.F) {
	for _, piece := range []string{
		`"word "`, `""`, `"é\n\u00e9\ud83d\ude00"`, `"\ud83d\u0041"`, "\"\xff\"", `null`, `"a","signature":"b"`,
		`"\"}},\"session_id\":\"s\",\"parent_tool_use_id\":null"`,
	} {
		f.Add(piece)
	}
	f.Fuzz(func(t *testing.T, piece string) {
		for _, layout := range deltaLayouts {
			var frame deltaFrame
			first := fmt.Appendf(nil, layout, `"first"`, "null", 1)
			frame.learn(first, new(decodedDelta(first)))
			if frame.match(fmt.Appendf(nil, layout, `"next"`, "null", 2)) == nil {
				t.Errorf("the next line does not fit %s", first)
			}
			if frame.match(fmt.Appendf(nil, layout, `"next"`, `"toolu_1"`, 2)) != nil {
				t.Errorf("a subagent's line fits %s", first)
			}
			line := fmt.Appendf(nil, layout, piece, "null", 2)
			if got, want := frame.match(line), decodedDelta(line); got != nil && *got != want {
				t.Errorf("%s: got %+v, want %+v", line, *got, want)
			}
		}
	})
}
