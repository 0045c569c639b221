package wire_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
	"example.com/pinch/plugin"
)

type decodeFunc func([]byte) (*wire.Exchange, error)

func mustDecode(t *testing.T, decode decodeFunc, body string) *wire.Exchange {
	t.Helper()
	x, err := decode([]byte(body))
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return x
}

func jsonOf(value any) string {
	data, _ := plugin.EncodeJSON(value)
	return string(data)
}

func toolNames(x *wire.Exchange) (names []string) {
	for _, tool := range x.Tools {
		names = append(names, tool.Name)
	}
	return names
}

const claudeCodeRequest = `{"model":"auto","max_tokens":32000,"thinking":{"type":"adaptive","display":"omitted"},"output_config":{"effort":"high"},
"context_management":{"edits":[]},"metadata":{"user_id":"{}"},
"system":[{"type":"text","text":"x-anthropic-billing-header: cc_version=1.a;"},{"type":"text","text":"Rules.","cache_control":{"type":"ephemeral"}}],
"tools":[{"name":"Read","input_schema":{"type":"object"}},{"name":"Gone","defer_loading":true},{"type":"web_search_20250305","name":"web_search"}],
"messages":[{"role":"user","content":"hi"},{"role":"system","content":[{"type":"text","text":"Env."}],"output_config":{"effort":"low"}},
{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"Read","input":{}}]},
{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"tool_reference","tool_name":"Late"}]}]},
{"role":"system","content":[{"type":"tool_removal","tool":{"type":"tool_reference","name":"Gone"}},
{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"name":"Late","input_schema":{"type":"object"}}}}]}]}`

func TestClaudeCodeRequest(t *testing.T) {
	x := mustDecode(t, anthropic.Decode, claudeCodeRequest)
	want := `[{"role":"user","parts":[{"text":"hi"},{"text":"<system-reminder>\nEnv.\n</system-reminder>"}]},` +
		`{"role":"assistant","parts":[{"call":{"id":"a","name":"Read","args":{}}}]},` +
		`{"role":"user","parts":[{"result":{"callId":"a","parts":[{"text":"The tool Late is now available."}]}}]}]`
	if got := jsonOf(x.Messages); got != want {
		t.Errorf("got %s", got)
	}
	if !reflect.DeepEqual(x.System, []plugin.Part{{Text: "Rules.", Cache: &plugin.CacheMarker{}}}) ||
		fmt.Sprint(toolNames(x), x.Ignored, x.Thinking) != "[Read Late] [tools.web_search]low" {
		t.Errorf("got %+v", x)
	}
}

const codexRequest = `{"model":"auto","store":false,"tool_choice":"auto","reasoning":{"effort":"low"},
"tools":[{"type":"tool_search","execution":"client","parameters":{"type":"object"}},{"type":"web_search"}],
"input":[{"type":"additional_tools","role":"developer","tools":[{"type":"namespace","name":"functions","tools":[
{"type":"custom","name":"exec","format":{"type":"grammar","syntax":"lark","definition":"start: JS"}}]}]},
{"type":"message","role":"developer","content":[{"type":"input_text","text":"Rules."}]},{"role":"user","content":"hi"},
{"type":"custom_tool_call","call_id":"a","namespace":"functions","name":"exec","input":"f()"},
{"type":"tool_search_call","call_id":"b","execution":"client","arguments":{"query":"goal"}},
{"type":"custom_tool_call_output","call_id":"a","output":[{"type":"input_text","text":"done"}]},
{"type":"tool_search_output","call_id":"b","tools":[{"type":"namespace","name":"goals","tools":[{"type":"function","name":"get"}]}]}]}`

func TestCodexToolsKeepTheirForm(t *testing.T) {
	x := mustDecode(t, openairesponses.Decode, codexRequest)
	want := `[{"call":{"id":"a","name":"exec","args":{"input":"f()"}}},{"call":{"id":"b","name":"tool_search","args":{"query":"goal"}}}]`
	if len(x.Messages) != 3 || jsonOf(x.Messages[1].Parts) != want || plugin.TextOf(x.System) != "Rules." ||
		fmt.Sprint(toolNames(x)) != "[tool_search exec goals__get]" || !strings.Contains(x.Tools[1].Description, "start: JS") {
		t.Fatalf("got %+v", x)
	}
	answer := wire.Answer{Calls: []plugin.ToolCall{*x.Messages[1].Parts[0].Call, *x.Messages[1].Parts[1].Call, {ID: "c", Name: "goals__get"}}}
	var events wire.Events
	responder := x.Respond(&events)
	(&wire.CallStream{To: responder}).Complete(answer.Calls)
	responder.Finish(answer)
	for _, got := range []string{string(events.Pending), jsonOf(x.Respond(nil).Whole(answer))} {
		for _, want := range []string{
			`"call_id":"a","name":"exec","namespace":"functions","input":"f()"`,
			`"call_id":"b","arguments":{"query":"goal"},"execution":"client"`,
			`"call_id":"c","name":"get","namespace":"goals","arguments":"{}"`,
		} {
			if !strings.Contains(got, want) {
				t.Errorf("%s is not in %s", want, got)
			}
		}
	}
}

func TestATextDocumentStaysTextThoughItLooksLikeBase64(t *testing.T) {
	for _, text := range []string{"plum", "two words", "data:image/png;base64,AAAA"} {
		x := mustDecode(t, anthropic.Decode, `{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"text","data":"`+text+`"}}]}]}`)
		if got := plugin.TextOf(x.Messages[0].Parts); got != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
}

type refusedRequest struct {
	decode      decodeFunc
	body, words string
}

func refusedRequests() []refusedRequest {
	const hi = `"messages":[{"role":"user","content":"hi"}]`
	content := func(key, part string) string { return `{"` + key + `":[{"role":"user","content":[` + part + `]}]}` }
	return []refusedRequest{
		{anthropic.Decode, `{"messages":`, "not valid JSON"},
		{anthropic.Decode, `[]`, "must be a JSON object"},
		{anthropic.Decode, `{}`, "needs a user message"},
		{anthropic.Decode, `{"messages":[{"role":"user","content":4}]}`, "/messages/0/content has the wrong type"},
		{anthropic.Decode, `{"x":` + strings.Repeat("[", 128) + strings.Repeat("]", 128) + `,` + hi + `}`, "128 levels"},
		{anthropic.Decode, content("messages", `{"type":"image","source":{"type":"url","url":"https://example.com/a.png"}}`), "does not fetch"},
		{anthropic.Decode, content("messages", `{"type":"document","source":{"type":"base64","data":"AA=="}}`), `"document"`},
		{anthropic.Decode, `{"tools":[{"type":"web_search_20250305","name":"web_search"}],` + hi + `}`, "built-in tools"},
		{anthropic.Decode, `{"tools":[{"name":"f"}],"tool_choice":{"type":"tool","name":"g"},` + hi + `}`, `names "g"`},
		{openaichat.Decode, content("messages", `{"type":"image_url","image_url":{"url":"https://example.com/a.png"}}`), "does not fetch"},
		{openaichat.Decode, content("messages", `{"type":"image_url","image_url":{"url":"data:image/png;base64,!"}}`), "not base64"},
		{openaichat.Decode, content("messages", `{"type":"input_audio"}`), `"input_audio"`},
		{openaichat.Decode, `{"n":2,` + hi + `}`, "one choice"},
		{openaichat.Decode, `{"reasoning_effort":"lots",` + hi + `}`, "unknown effort"},
		{openaichat.Decode, `{"tool_choice":{"type":"allowed_tools"},` + hi + `}`, "tool_choice must be"},
		{openaichat.Decode, `{"response_format":{"type":"json_schema"},` + hi + `}`, "needs a schema"},
		{openairesponses.Decode, `{"input":"hi","previous_response_id":"resp_1"}`, "whole conversation"},
		{openairesponses.Decode, `{"input":[{"id":"msg_1"}]}`, "whole conversation"},
		{openairesponses.Decode, `{"input":"hi","background":true}`, "background"},
		{openairesponses.Decode, content("input", `{"type":"input_image","file_id":"file_1"}`), "does not fetch"},
	}
}

func TestRefusedRequests(t *testing.T) {
	crowded := refusedRequest{openairesponses.Decode, `{"input":[` + strings.Repeat("0,", 1_000_001) + `0]}`, "1,000,000 values"}
	manyObjects := refusedRequest{openairesponses.Decode, `{"input":[` + strings.Repeat("{},null,", 100_000) + `{}]}`, "200,000 objects"}
	for _, c := range append(refusedRequests(), crowded, manyObjects) {
		_, err := wire.CheckShape([]byte(c.body))
		if err == nil {
			_, err = c.decode([]byte(c.body))
		}
		if err == nil || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%.100s: got %v, want %q", c.body, err, c.words)
		}
	}
}

// Whatever a caller may send must make a request that every client can encode.
func FuzzRequests(f *testing.F) {
	f.Add(claudeCodeRequest)
	f.Add(codexRequest)
	for _, c := range refusedRequests() {
		f.Add(c.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, decode := range []decodeFunc{anthropic.Decode, openaichat.Decode, openairesponses.Decode} {
			x, err := decode([]byte(body))
			if err != nil {
				continue
			}
			for _, c := range clients() {
				provider := &canned{}
				if got := ask(t, c.stream, provider.at("http://provider.test"), &x.Request); len(provider.sent) == 0 {
					t.Fatalf("%s: %v", c.protocol, got.err)
				}
			}
		}
	})
}

func BenchmarkDecodeLargeBody(b *testing.B) {
	message := `{"role":"user","content":"` + strings.Repeat(`A line of \"text\" here.\n`, 400) + `"}`
	body := []byte(`{"model":"m","messages":[` + strings.Repeat(message+",", 19) + message + `]}`)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := openaichat.Decode(body); err != nil {
			b.Fatal(err)
		}
	}
}
