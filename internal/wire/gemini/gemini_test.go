package gemini

import (
	"encoding/json/jsontext"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

func ask(t *testing.T, url string, request plugin.Request) ([]plugin.Event, plugin.Reply, error) {
	t.Helper()
	var events []plugin.Event
	reply, err := Stream(t.Context(), plugin.Endpoint{BaseURL: url, Key: "secret-key"}, &request, func(e plugin.Event) { events = append(events, e) })
	return events, reply, err
}

func hello() plugin.Request {
	return plugin.Request{Model: "gemini-3.1-pro-preview", Messages: []plugin.Message{plugin.TextMessage(plugin.User, "hi")}}
}

func TestStreamsThoughtsTextAndCalls(t *testing.T) {
	server := modeltest.Start(t)
	server.Enqueue(modeltest.Reply{Thinking: "hm", Chunks: []string{"a", "b"}, Usage: modeltest.Usage{Input: 60, CacheRead: 40, Output: 7}}.
		Then(modeltest.Call("find", `{"q":1}`)).Then(modeltest.Call("find", `{"q":2}`)))
	request := hello()
	request.System = []plugin.Part{{Text: "be brief"}}
	request.Thinking = plugin.ThinkMedium
	request.Messages[0].Parts = append(request.Messages[0].Parts, plugin.Part{Image: &plugin.Image{MediaType: "image/png", Data: []byte("png")}})
	events, reply, err := ask(t, server.URL, request)
	if err != nil {
		t.Fatal(err)
	}
	if want := (plugin.Reply{Usage: plugin.Usage{Input: 60, CacheRead: 40, Output: 7}, ContextTokens: 107, Stop: plugin.StopToolUse}); reply != want {
		t.Errorf("reply = %+v", reply)
	}
	if len(events) != 8 || events[4].Call.ID != events[5].Call.ID || events[4].Text != `{"q":1}` || events[1].Thinking.Text != "hm" || events[2].Text+events[3].Text != "ab" {
		t.Fatalf("events = %+v", events)
	}
	if first, second := events[5].Call, events[7].Call; first.ID == second.ID || first.Signature != modeltest.Signature || string(second.Args) != `{"q":2}` {
		t.Errorf("calls = %+v, %+v", first, second)
	}
	seen := server.Last()
	if seen.Key != "secret-key" || seen.Query.Has("key") || seen.System != "be brief" || seen.Effort != "medium" || string(seen.Images()[0].Data) != "png" {
		t.Errorf("the model got %+v", seen)
	}
}

func TestEncodesAHistoryFromAnotherVendor(t *testing.T) {
	call := func(id, signature string) plugin.Part {
		return plugin.Part{Call: &plugin.ToolCall{ID: id, Name: "find", Signature: signature}}
	}
	result := func(id string, failed bool, parts ...plugin.Part) plugin.Message {
		return plugin.Message{Role: plugin.User, Parts: []plugin.Part{{Result: &plugin.ToolResult{CallID: id, IsError: failed, Parts: parts}}}}
	}
	request := hello()
	request.Messages = []plugin.Message{
		result("lost", false, plugin.Part{Text: "old"}),
		{Role: plugin.Assistant, Parts: []plugin.Part{{Thinking: &plugin.Thinking{Text: "x", Signature: "theirs"}}, {}, call("a", ""), call("b", "")}},
		result("a", true, plugin.Part{Text: "no"}),
		result("b", false, plugin.Part{Image: &plugin.Image{MediaType: "image/png", Data: []byte("p")}}),
		{Role: plugin.Assistant, Parts: []plugin.Part{call("c", "ours")}},
	}
	request.Tools = []plugin.ToolSpec{{Name: "find", Schema: jsontext.Value(`{"type":"object"}`)}}
	request.Params = plugin.Params{
		Temperature: new(0.0), PresencePenalty: new(0.0), Stop: []string{"END"}, ToolChoice: plugin.ToolChoice{Name: "find"},
		Format: &plugin.OutputFormat{Schema: jsontext.Value(`{"type":"array"}`)},
	}
	want := jsontext.Value(`{"contents":[
		{"role":"user","parts":[{"text":"(tool result: old)"}]},
		{"role":"model","parts":[
			{"thoughtSignature":"skip_thought_signature_validator","functionCall":{"id":"a","name":"find","args":{}}},
			{"functionCall":{"id":"b","name":"find","args":{}}}]},
		{"role":"user","parts":[
			{"functionResponse":{"id":"a","name":"find","response":{"error":"no"}}},
			{"functionResponse":{"id":"b","name":"find","response":{"output":""},"parts":[{"inlineData":{"mimeType":"image/png","data":"cA=="}}]}}]},
		{"role":"model","parts":[{"thoughtSignature":"ours","functionCall":{"id":"c","name":"find","args":{}}}]},
		{"role":"user","parts":[{"functionResponse":{"id":"c","name":"find","response":{"error":"No result was recorded for this call."}}}]}],
		"tools":[{"functionDeclarations":[{"name":"find","parametersJsonSchema":{"type":"object"}}]}],
		"toolConfig":{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":["find"]}},
		"generationConfig":{"temperature":0,"stopSequences":["END"],"responseMimeType":"application/json","responseJsonSchema":{"type":"array"}}}`)
	got, err := plugin.EncodeJSON(encodeRequest(&request))
	if err := errors.Join(err, want.Compact()); err != nil || string(got) != string(want) {
		t.Errorf("got  %s\nwant %s\n%v", got, want, err)
	}
}

func TestClassifiesFailures(t *testing.T) {
	body := func(status int, json string) modeltest.Reply {
		return modeltest.Reply{Fault: &modeltest.Fault{Status: status, Body: json}}
	}
	for name, test := range map[string]struct {
		reply  modeltest.Reply
		reason plugin.Reason
		wait   time.Duration
	}{
		"rate limit":      {modeltest.RateLimit(7 * time.Second), plugin.RateLimit, 7 * time.Second},
		"overflow":        {modeltest.Overflow(), plugin.ContextOverflow, 0},
		"no model":        {modeltest.Status(404), plugin.ModelNotFound, 0},
		"error in stream": {modeltest.Text("half").Then(modeltest.StreamError(503)), plugin.Overloaded, 0},
		"cut":             {modeltest.Text("half").Then(modeltest.Cut()), plugin.Network, 0},
		"bad key":         {body(400, `{"error":{"code":400,"message":"No.","details":[{"reason":"API_KEY_INVALID"}]}}`), plugin.Auth, 0},
		"delay in a list": {body(429, `[{"error":{"code":429,"message":"No.","details":[{"retryDelay":"1.5s"}]}}]`), plugin.RateLimit, 1500 * time.Millisecond},
		"delay in words":  {body(429, `{"error":{"code":429,"message":"Please retry in 36.5s."}}`), plugin.RateLimit, 36500 * time.Millisecond},
		"spending cap":    {body(429, `{"error":{"code":429,"message":"Your project has exceeded its spending cap."}}`), plugin.Billing, 0},
	} {
		server := modeltest.Start(t)
		server.Enqueue(test.reply)
		_, _, err := ask(t, server.URL, hello())
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != test.reason || failure.RetryAfter != test.wait {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}

func TestEndings(t *testing.T) {
	const text = `{"candidates":[{"content":{"parts":[{"text":"a"}]}}]}` + "\n"
	finish := func(reason string) string { return `{"candidates":[{"finishReason":"` + reason + `"}]}` + "\n" }
	for name, test := range map[string]struct {
		events string
		stop   plugin.StopReason
		reason plugin.Reason
		output int
	}{
		"usage comes last":   {events: text + finish("STOP") + `{"usageMetadata":{"candidatesTokenCount":2,"thoughtsTokenCount":3}}`, stop: plugin.StopEnd, output: 5},
		"noise after it":     {events: text + finish("STOP") + "[DONE]", stop: plugin.StopEnd},
		"out of tokens":      {events: text + finish("MAX_TOKENS"), stop: plugin.StopLength},
		"stopped for safety": {events: text + finish("SAFETY"), stop: plugin.StopRefusal},
		"blocked answer":     {events: finish("SAFETY"), reason: plugin.Refused},
		"blocked prompt":     {events: `{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT"}}`, reason: plugin.Refused},
		"malformed call":     {events: text + finish("MALFORMED_FUNCTION_CALL"), reason: plugin.Format},
		"no finish reason":   {events: text, reason: plugin.Network},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for line := range strings.Lines(test.events) {
				_, _ = io.WriteString(w, "data: "+strings.TrimSpace(line)+"\r\n\r\n")
			}
		}))
		_, reply, err := ask(t, server.URL, hello())
		server.Close()
		failure, failed := errors.AsType[*plugin.Failure](err)
		if reply.Stop != test.stop || reply.Usage.Output != test.output || failed != (test.reason != "") || failed && failure.Reason != test.reason {
			t.Errorf("%s: got %+v, %#v", name, reply, err)
		}
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"a","args":null}}]},"finishReason":"STOP"}]}`)
	f.Add(`{"error":{"code":429,"message":"{\"error\":{\"message\":\"retry in 1s\"}}"}}`)
	f.Fuzz(func(t *testing.T, data string) {
		a := answer{emit: func(e plugin.Event) {
			if e.Kind == plugin.ToolCalled && (e.Call.ID == "" || e.Call.Args.Kind() != '{') {
				t.Errorf("call = %+v", e.Call)
			}
		}}
		_, _ = a.read(sse.Event{Data: []byte(data)})
		if failure := geminiapi.Classify(0, data); failure.Reason == "" || failure.RetryAfter < 0 {
			t.Errorf("failure = %#v", failure)
		}
	})
}
