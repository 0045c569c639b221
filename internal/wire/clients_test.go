package wire_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/gemini"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

type client struct {
	protocol modeltest.Protocol
	stream   plugin.API
	model    string
}

func clients() []client {
	return []client{
		{modeltest.Anthropic, anthropic.Stream, "claude-sonnet-4-6"},
		{modeltest.OpenAIChat, openaichat.Stream, "qwen3"},
		{modeltest.OpenAIResponses, openairesponses.Stream, "gpt-5.5"},
	}
}

// An outcome is all that a client reported.
type outcome struct {
	plugin.Reply
	text, thought string
	parts         []plugin.Part
	calls         []plugin.ToolCall
	// written is the arguments that came in pieces, by a call's id and name.
	written map[string]string
	ignored []string
	err     error
}

func ask(t testing.TB, stream plugin.API, endpoint plugin.Endpoint, request *plugin.Request) (o outcome) {
	o.written = map[string]string{}
	o.Reply, o.err = stream(t.Context(), endpoint, request, func(e plugin.Event) {
		switch e.Kind {
		case plugin.TextDelta:
			o.text += e.Text
		case plugin.ThinkingDelta:
			o.thought += e.Text
		case plugin.ThinkingEnd:
			o.parts = append(o.parts, plugin.Part{Thinking: e.Thinking})
		case plugin.ToolCallDelta:
			o.written[e.Call.ID+e.Call.Name] += e.Text
		case plugin.ToolCalled:
			o.parts, o.calls = append(o.parts, plugin.Part{Call: e.Call}), append(o.calls, *e.Call)
		case plugin.Ignored:
			o.ignored = e.Settings
		default:
			t.Errorf("unexpected event %+v", e)
		}
	})
	return o
}

func (o outcome) reason() plugin.Reason {
	if failure, ok := errors.AsType[*plugin.Failure](o.err); ok {
		return failure.Reason
	}
	return ""
}

func hello(model string) *plugin.Request {
	return &plugin.Request{Model: model, Messages: []plugin.Message{plugin.TextMessage(plugin.User, "hi")}}
}

func eachClient(t *testing.T, test func(*testing.T, client, *modeltest.Server, plugin.Endpoint)) {
	for _, c := range clients() {
		t.Run(string(c.protocol), func(t *testing.T) {
			server := modeltest.Start(t)
			test(t, c, server, plugin.Endpoint{BaseURL: server.BaseURL(c.protocol), Key: "test-key"})
		})
	}
}

func TestToolLoop(t *testing.T) {
	eachClient(t, func(t *testing.T, c client, server *modeltest.Server, endpoint plugin.Endpoint) {
		image := &plugin.Image{MediaType: "image/png", Data: []byte("picture")}
		request := hello(c.model)
		request.Messages[0].Parts = append(request.Messages[0].Parts, plugin.Part{Image: image})
		request.System, request.Tools = []plugin.Part{{Text: "Be brief."}}, []plugin.ToolSpec{{Name: "look"}}
		request.Thinking, request.Cache = plugin.ThinkHigh, true
		reply := modeltest.Text("One ", "moment.").Then(modeltest.Call("look", `{"at":1}`)).Then(modeltest.Call("look", `{"at":2}`))
		reply.Thinking, reply.Usage = "hmm", modeltest.Usage{Input: 7, Output: 5, CacheRead: 100}
		server.Enqueue(reply)

		got := ask(t, c.stream, endpoint, request)
		want := plugin.Reply{Usage: plugin.Usage{Input: 7, Output: 5, CacheRead: 100}, ContextTokens: 112, Stop: plugin.StopToolUse}
		if got.err != nil || got.Reply != want || got.text != "One moment." || got.thought != "hmm" ||
			len(got.calls) != 2 || got.calls[0].ID == got.calls[1].ID || string(got.calls[1].Args) != `{"at":2}` {
			t.Fatalf("got %+v", got)
		}
		first := server.Last()
		if first.Key != "test-key" || first.System != "Be brief." || first.Effort != "high" || len(first.Images()) != 1 {
			t.Errorf("sent %s", first.Body)
		}

		foreign := plugin.Part{Thinking: &plugin.Thinking{Text: "FOREIGN", Signature: "FOREIGN", Issuer: "another"}}
		request.Messages = append(request.Messages,
			plugin.Message{Role: plugin.Assistant, Parts: append([]plugin.Part{foreign}, got.parts...)},
			plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: got.calls[0].ID, Parts: []plugin.Part{{Image: image}}}}}},
			plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: got.calls[1].ID, Parts: []plugin.Part{{Text: "seen"}}}}}})
		if got := ask(t, c.stream, endpoint, request); got.err != nil || got.Stop != plugin.StopEnd {
			t.Fatalf("got %+v", got)
		}
		second := server.Last()
		results := second.ToolResults()
		if len(results) != 2 || results[1] != (modeltest.ToolResult{CallID: got.calls[1].ID, Text: "seen"}) || len(second.Images()) != 2 ||
			!bytes.Contains(second.Body, []byte("hmm")) || bytes.Contains(second.Body, []byte("FOREIGN")) {
			t.Errorf("sent %s", second.Body)
		}
		if !bytes.HasPrefix(second.Body, bytes.TrimSuffix(first.Body, []byte("]}"))) {
			t.Errorf("the second request does not start as the first:\n%s\n%s", first.Body, second.Body)
		}
	})
}

func TestFaults(t *testing.T) {
	eachClient(t, func(t *testing.T, c client, server *modeltest.Server, endpoint plugin.Endpoint) {
		for i, fault := range []struct {
			reply modeltest.Reply
			want  plugin.Reason
		}{
			{modeltest.Status(400), plugin.Format},
			{modeltest.Status(401), plugin.Auth},
			{modeltest.Status(402), plugin.Billing},
			{modeltest.Status(404), plugin.ModelNotFound},
			{modeltest.Status(500), plugin.ServerError},
			{modeltest.Status(529), plugin.Overloaded},
			{modeltest.NoCredit(), plugin.Billing},
			{modeltest.Overflow(), plugin.ContextOverflow},
			{modeltest.Refusal(), plugin.Refused},
			{modeltest.Reply{Chunks: []string{"a", "b", "c"}, Garble: 2}, plugin.ServerError},
			{modeltest.CallInPieces("look", `{"at":`).Then(modeltest.Cut()), plugin.Network},
			{modeltest.StreamError(429), plugin.RateLimit},
			{modeltest.Text("half").Then(modeltest.StreamError(500)), plugin.ServerError},
			{modeltest.Text("half").Then(modeltest.Cut()), plugin.Network},
		} {
			server.Enqueue(fault.reply)
			if got := ask(t, c.stream, endpoint, hello(c.model)); got.reason() != fault.want || server.Count() != i+1 {
				t.Errorf("fault %d: got %s (%v) after %d requests, want %s", i, got.reason(), got.err, server.Count(), fault.want)
			}
		}
		server.Enqueue(modeltest.RateLimit(42*time.Second), modeltest.Reply{Chunks: []string{"cut"}, Length: true})
		if failure, _ := errors.AsType[*plugin.Failure](ask(t, c.stream, endpoint, hello(c.model)).err); failure.RetryAfter != 42*time.Second {
			t.Errorf("got %+v", failure)
		}
		endpoint.BaseURL = server.URL + "/"
		if got := ask(t, c.stream, endpoint, hello(c.model)); got.Stop != plugin.StopLength {
			t.Errorf("got %+v", got)
		}
	})
}

func TestCallsAreReportedAsTheyAreWritten(t *testing.T) {
	eachClient(t, func(t *testing.T, c client, server *modeltest.Server, endpoint plugin.Endpoint) {
		// The model goes on only once the piece before has been reported.
		gate := make(chan struct{}, 3)
		reply := modeltest.CallInPieces("look", `{"at":`, `"here"`, `}`)
		reply.Gate = gate
		server.Enqueue(reply)
		var pieces []string
		_, err := c.stream(t.Context(), endpoint, hello(c.model), func(e plugin.Event) {
			if e.Kind == plugin.ToolCallDelta && e.Text != "" {
				pieces = append(pieces, e.Text)
				gate <- struct{}{}
			}
		})
		if got := strings.Join(pieces, " "); err != nil || got != `{"at": "here" }` {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func TestKeepAlivesAreNoSignOfWork(t *testing.T) {
	eachClient(t, func(t *testing.T, c client, server *modeltest.Server, endpoint plugin.Endpoint) {
		server.Enqueue(modeltest.KeepAlives(time.Millisecond))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := c.stream(ctx, endpoint, hello(c.model), func(e plugin.Event) { t.Errorf("got %+v", e) })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOnlyALostConnectionIsDropped(t *testing.T) {
	eachClient(t, func(t *testing.T, c client, server *modeltest.Server, endpoint plugin.Endpoint) {
		dropped := func() bool {
			failure, ok := errors.AsType[*plugin.Failure](ask(t, c.stream, endpoint, hello(c.model)).err)
			return ok && failure.Reason == plugin.Network && failure.Dropped
		}
		server.Enqueue(modeltest.ConnectionReset(), modeltest.Text("half").Then(modeltest.Cut()))
		reset, cut := dropped(), dropped()
		endpoint.BaseURL = modeltest.RefusedURL(t)
		if refused := dropped(); !reset || cut || refused {
			t.Errorf("reset: %t, cut: %t, refused: %t", reset, cut, refused)
		}
	})
}

// canned answers every request with the same events, and keeps the last body.
type canned struct {
	events []string
	sent   []byte
}

func (c *canned) RoundTrip(r *http.Request) (*http.Response, error) {
	c.sent, _ = io.ReadAll(r.Body)
	stream := "data: " + strings.Join(c.events, "\n\ndata: ") + "\n\n"
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(stream))}, nil
}

func (c *canned) at(baseURL string) plugin.Endpoint {
	return plugin.Endpoint{BaseURL: baseURL, Client: &http.Client{Transport: c}}
}

func chatDelta(delta string) string { return `{"choices":[{"delta":` + delta + `}]}` }
func chatCall(call string) string   { return chatDelta(`{"tool_calls":[` + call + `]}`) }
func chatEnd(reason string) string  { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

type oddStream struct {
	name   string
	stream plugin.API
	events []string
	// want is the text, the calls, and the stop or the failure's reason.
	want string
}

func oddStreams() []oddStream {
	const startCall = `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"f","input":{}}}`
	const halfArgs = `{"type":"content_block_delta","index":0,"delta":{"partial_json":"{\"a\":"}}`
	stopped := func(reason string) string { return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}` }
	return []oddStream{
		{"no arguments", anthropic.Stream, []string{`{"type":"novel"}`, startCall, stopped("tool_use")}, "f{} tool_use"},
		{"cut by the limit", anthropic.Stream, []string{startCall, halfArgs, stopped("max_tokens")}, "length"},
		{"bad arguments", anthropic.Stream, []string{startCall, halfArgs, stopped("tool_use")}, "format"},
		{"clean early end", anthropic.Stream, []string{startCall}, "network"},
		{"not JSON", anthropic.Stream, []string{"oops"}, "server_error"},
		{"half an event", openaichat.Stream, []string{chatDelta(`{"content":"a"}`) + "\n\n" + `ent":"b"}}]}`, chatEnd("stop")}, "a server_error"},
		{"a filter's code", openaichat.Stream, []string{`{"error":{"code":"content_filter","message":"x"}}`}, "refused"},
		{"a router's moderation", openaichat.Stream, []string{`{"error":{"code":403,"message":"x","metadata":{"flagged_input":"y"}}}`}, "refused"},
		{"a flagged prompt", openairesponses.Stream, []string{`{"error":{"code":"invalid_prompt","message":"limited for safety reasons"}}`}, "refused"},
		{"a malformed prompt", openairesponses.Stream, []string{`{"error":{"code":"invalid_prompt","message":"expected a string"}}`}, "format"},
		{"items with no index", openairesponses.Stream, []string{
			`{"type":"response.output_item.added","output_index":1,"item":{"type":"function_call","call_id":"a","name":"f"}}`,
			`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"f","arguments":"{\"a\":1}"}}`,
			`{"type":"response.completed"}`,
		}, `f{"a":1} tool_use`},
		{"no index or id", openaichat.Stream, []string{
			chatCall(`{"function":{"name":"f","arguments":"{\"a\":1}"}}`), chatCall(`{"function":{"name":"f","arguments":{"a":2}}}`), chatEnd("stop"),
		}, `f{"a":1} f{"a":2} tool_use`},
		{"always index 0", openaichat.Stream, []string{
			chatCall(`{"index":0,"id":"a","function":{"name":"f"}}`), chatCall(`{"index":0,"id":"b","function":{"name":"f"}}`), "[DONE]",
		}, "f{} f{} tool_use"},
		{"interleaved, with the name repeated", openaichat.Stream, []string{
			chatCall(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"a\":"}},{"index":1,"id":"a","function":{"name":"g","arguments":"{"}}`),
			chatCall(`{"index":0,"id":"a","function":{"name":"f","arguments":"{}}"}},{"index":1,"id":null,"function":{"arguments":"}"}}`), chatEnd("tool_calls"),
		}, `f{"a":{}} g{} tool_use`},
		{"clean early end", openaichat.Stream, []string{chatDelta(`{"content":"half"}`)}, "half network"},
		{"a router's error", openaichat.Stream, []string{`{"error":{"code":429,"message":"x"},"choices":[{"finish_reason":"error"}]}`}, "rate_limit"},
		{"aborted", openaichat.Stream, []string{chatDelta(`{"content":"half"}`), chatEnd("abort"), "[DONE]"}, "half server_error"},
		{"refusal", openaichat.Stream, []string{chatDelta(`{"content":null,"refusal":"No."}`), chatEnd("stop")}, "No. refusal"},
		{"no deltas", openairesponses.Stream, []string{
			`{"type":"response.completed","response":{"error":null,"output":[{"type":"message","content":[{"type":"output_text","text":"a"}]},` +
				`{"type":"message","content":[{"type":"output_text","text":"b"}]}]}}`,
		}, "a b end"},
		{"failed", openairesponses.Stream, []string{`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}}`}, "context_overflow"},
		{"clean early end", openairesponses.Stream, []string{`{"type":"response.output_text.delta","delta":"half"}`, "[DONE]"}, "half network"},
	}
}

func TestOddStreams(t *testing.T) {
	for _, c := range oddStreams() {
		got := ask(t, c.stream, (&canned{events: c.events}).at("http://provider.test"), hello("m"))
		words, ids := strings.Fields(got.text), map[string]bool{"": true}
		for _, call := range got.calls {
			words, ids[call.ID] = append(words, call.Name+string(call.Args)), true
			if written, ok := got.written[call.ID+call.Name]; !ok || cmp.Or(written, "{}") != string(call.Args) {
				t.Errorf("%s: the pieces were %q", c.name, got.written)
			}
		}
		end := string(got.Stop)
		if got.err != nil {
			end = string(got.reason())
		}
		if summary := strings.Join(append(words, end), " "); summary != c.want || len(ids) != len(got.calls)+1 {
			t.Errorf("%s: got %q (%v) with ids %v, want %q", c.name, summary, got.err, ids, c.want)
		}
	}
}

func FuzzStreams(f *testing.F) {
	for _, c := range oddStreams() {
		f.Add(strings.Join(c.events, "\n"))
	}
	f.Fuzz(func(t *testing.T, events string) {
		for _, c := range clients() {
			got := ask(t, c.stream, (&canned{events: strings.Split(events, "\n")}).at("http://provider.test"), hello(c.model))
			if got.err != nil && (got.reason() == "" || len(got.calls) > 0) || got.err == nil && got.Stop == "" {
				t.Fatalf("%s: got %+v", c.protocol, got)
			}
		}
	})
}

func TestRouterReasoningGoesBackWhole(t *testing.T) {
	router := &canned{events: []string{
		chatDelta(`{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a","format":"f"}]}`),
		chatDelta(`{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b"}]}`),
		chatDelta(`{"reasoning_details":[{"type":"reasoning.text","signature":"S"}]}`),
		chatCall(`{"index":0,"id":"a","function":{"name":"f"}}`), "[DONE]",
	}}
	request := hello("anthropic/claude-sonnet-4.6")
	got := ask(t, openaichat.Stream, router.at("http://provider.test"), request)
	request.Messages = append(request.Messages, plugin.Message{Role: plugin.Assistant, Parts: got.parts})
	ask(t, openaichat.Stream, router.at("http://provider.test"), request)
	if want := `"reasoning_details":[{"type":"reasoning.text","text":"ab","signature":"S","format":"f","index":0}]`; !strings.Contains(string(router.sent), want) {
		t.Errorf("sent %s", router.sent)
	}
}

func TestRequestsFitTheModel(t *testing.T) {
	type request = plugin.Request
	type params = plugin.Params
	warm := params{Temperature: new(1.5), TopP: new(0.9), MaxTokens: 100_000}
	tools := []plugin.ToolSpec{{Name: "f"}}
	forced := params{ToolChoice: plugin.ToolChoice{Required: true, Name: "f"}, SerialTools: true}
	schema := params{Format: &plugin.OutputFormat{Schema: []byte(`{"type":"object"}`), Strict: true}}
	foreignTurn := []plugin.Message{plugin.TextMessage(plugin.User, "hi"), {Role: plugin.Assistant, Parts: []plugin.Part{{Call: &plugin.ToolCall{ID: "f:0"}}}}}
	const anywhere, router = "http://provider.test", "https://openrouter.ai/api/v1"
	for _, c := range []struct {
		stream  plugin.API
		baseURL string
		request request
		// want holds the fields to check; null is one that must be absent.
		want string
	}{
		{anthropic.Stream, anywhere, request{Model: "claude-haiku-4-5", Params: warm}, `{"max_tokens":64000,"temperature":1,"top_p":null,"thinking":null}`},
		{anthropic.Stream, anywhere, request{Model: "claude-haiku-4-5", Thinking: "high"}, `{"max_tokens":48384,"thinking":{"type":"enabled","budget_tokens":16384}}`},
		{anthropic.Stream, anywhere, request{Model: "claude-haiku-4-5", Thinking: "high", Params: params{MaxTokens: 500}}, `{"max_tokens":500,"thinking":null}`},
		{anthropic.Stream, anywhere, request{Model: "claude-haiku-4-5", Thinking: "high", Messages: foreignTurn}, `{"thinking":null}`},
		{anthropic.Stream, anywhere, request{Model: "claude-3-5-haiku-latest", Thinking: "high"}, `{"max_tokens":8192,"thinking":null}`},
		{anthropic.Stream, anywhere, request{Model: "claude-sonnet-4-6", Thinking: "low", Params: params{ThinkingBudget: 3000}}, `{"thinking":{"type":"enabled","budget_tokens":3000}}`},
		{anthropic.Stream, anywhere, request{Model: "claude-sonnet-4-6", Thinking: "xhigh", Params: warm}, `{"output_config":{"effort":"high"},"temperature":null}`},
		{anthropic.Stream, anywhere, request{Model: "claude-sonnet-4-6", Thinking: "high", Tools: tools, Params: forced},
			`{"thinking":{"type":"disabled"},"tool_choice":{"type":"tool","name":"f","disable_parallel_tool_use":true}}`},
		{anthropic.Stream, anywhere, request{Model: "claude-sonnet-4-6", Params: schema, Cache: true},
			`{"output_config":{"format":{"type":"json_schema","schema":{"type":"object"}}},"cache_control":{"type":"ephemeral"}}`},
		{anthropic.Stream, anywhere, request{Model: "claude-sonnet-4-6", Cache: true, System: []plugin.Part{{Text: "s", Cache: &plugin.CacheMarker{TTL: "1h"}}}},
			`{"cache_control":null,"system":[{"type":"text","text":"s","cache_control":{"type":"ephemeral","ttl":"1h"}}]}`},
		{anthropic.Stream, anywhere, request{Model: "claude-opus-4-8", Thinking: "low", Params: params{ThinkingBudget: 3000}},
			`{"thinking":{"type":"adaptive","display":"summarized"},"output_config":{"effort":"low"}}`},
		{anthropic.Stream, anywhere, request{Model: "claude-opus-5-5", Thinking: "off", Tools: tools, Params: forced},
			`{"thinking":{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}},"output_config":{"effort":"low"},` +
				`"tool_choice":{"type":"auto","disable_parallel_tool_use":true}}`},
		{openaichat.Stream, anywhere, request{Model: "gpt-4o", Thinking: "high", Params: warm},
			`{"max_completion_tokens":100000,"max_tokens":null,"temperature":1.5,"reasoning_effort":null}`},
		{openaichat.Stream, anywhere, request{Model: "gpt-5", Thinking: "off", Params: warm}, `{"reasoning_effort":"minimal","temperature":null}`},
		{openaichat.Stream, anywhere, request{Model: "gpt-oss:20b", Thinking: "max", Params: warm}, `{"max_tokens":100000,"reasoning_effort":"high"}`},
		{openaichat.Stream, anywhere, request{Model: "m", Params: schema},
			`{"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":{"type":"object"},"strict":true}}}`},
		{openaichat.Stream, anywhere, request{Model: "m", Tools: tools, Params: forced},
			`{"tool_choice":{"type":"function","function":{"name":"f"}},"parallel_tool_calls":false}`},
		{openaichat.Stream, router, request{Model: "anthropic/claude-opus-4.6", Thinking: "low", Cache: true},
			`{"reasoning":{"effort":"low"},"reasoning_effort":null,"cache_control":{"type":"ephemeral"}}`},
		{openaichat.StreamOllama, anywhere, request{Model: "qwen3", Thinking: "off"}, `{"reasoning_effort":"none"}`},
		{openairesponses.Stream, anywhere, request{Model: "gpt-5.5", Thinking: "max", Params: warm},
			`{"store":false,"reasoning":{"effort":"xhigh","summary":"auto"},"include":["reasoning.encrypted_content"],"temperature":null}`},
		{openairesponses.Stream, anywhere, request{Model: "gpt-5.2", Thinking: "off", Params: warm}, `{"reasoning":{"effort":"none"},"temperature":1.5}`},
		{openairesponses.Stream, anywhere, request{Model: "gpt-4.1", Tools: tools, Params: forced},
			`{"include":null,"tool_choice":{"type":"function","name":"f"},` +
				`"tools":[{"type":"function","name":"f","parameters":{"type":"object","properties":{}},"strict":false}]}`},
	} {
		if c.request.Messages == nil {
			c.request.Messages = hello("").Messages
		}
		provider := &canned{}
		ask(t, c.stream, provider.at(c.baseURL), &c.request)
		var got, want map[string]any
		if err := errors.Join(plugin.DecodeJSON(provider.sent, &got), plugin.DecodeJSON([]byte(c.want), &want)); err != nil {
			t.Fatal(err)
		}
		for field := range want {
			if !reflect.DeepEqual(got[field], want[field]) {
				t.Errorf("%s: %s is %v, want %v", c.request.Model, field, got[field], want[field])
			}
		}
	}
}

func TestSettingsThatAreLeftOutAreNamed(t *testing.T) {
	for want, c := range map[string]client{
		"presence_penalty seed temperature top_k": {modeltest.Anthropic, anthropic.Stream, "claude-opus-4-7"},
		"presence_penalty seed thinking":          {modeltest.Anthropic, anthropic.Stream, "claude-3-5-haiku"},
		"":                                        {modeltest.OpenAIChat, openaichat.Stream, "qwen3"},
		"presence_penalty temperature top_k":      {modeltest.OpenAIChat, openaichat.Stream, "gpt-5.5"},
		"presence_penalty seed top_k thinking":    {modeltest.OpenAIResponses, openairesponses.Stream, "gpt-4.1"},
		"parallel_tool_calls":                     {modeltest.Google, gemini.Stream, "gemini-3-flash"},
	} {
		request := hello(c.model)
		request.Thinking, request.Tools = plugin.ThinkHigh, []plugin.ToolSpec{{Name: "look"}}
		request.Params = plugin.Params{
			MaxTokens: 4000, Temperature: new(0.2), TopK: new(5), Seed: new(int64(1)), SerialTools: true,
			FrequencyPenalty: new(0.0), PresencePenalty: new(0.5),
		}
		got := ask(t, c.stream, plugin.Endpoint{BaseURL: modeltest.Start(t).BaseURL(c.protocol), Key: "test-key"}, request)
		if got.err != nil || strings.Join(got.ignored, " ") != want {
			t.Errorf("%s: got %q, %v; want %s", c.model, got.ignored, got.err, want)
		}
	}
}
