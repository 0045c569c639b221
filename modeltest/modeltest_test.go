package modeltest_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/pinch/modeltest"
)

// A sample is one conversation in a protocol's own words. STREAM stands for
// true or false, and in a path for the method.
type sample struct {
	protocol   modeltest.Protocol
	path, body string
	// end is in a finished stream, and overflow in that error's body.
	end, overflow string
}

var samples = []sample{{
	protocol: modeltest.Anthropic, path: "/v1/messages", end: "message_stop", overflow: "prompt is too long",
	body: `{"model":"m","max_tokens":9,"stream":STREAM,"system":"Be brief.","output_config":{"effort":"low"},
		"tools":[{"name":"mcp_x_look"},{"type":"web_search_20250305","name":"search"}],"messages":[
		{"role":"user","content":[{"type":"text","text":"hi"},{"type":"image","source":{"media_type":"image/png","data":"cG5n"}}]},
		{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"mcp_x_look","input":{"at":1}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"seen"}]}]}`,
}, {
	protocol: modeltest.OpenAIChat, path: "/chat/completions", end: "[DONE]", overflow: "context_length_exceeded",
	body: `{"model":"m","stream":STREAM,"reasoning_effort":"low",
		"tools":[{"function":{"name":"mcp_x_look"}},{"function":{"name":"search"}}],"messages":[
		{"role":"system","content":"Be brief."},
		{"role":"user","content":[{"type":"text","text":"hi"},{"type":"image_url","image_url":{"url":"data:image/png;base64,cG5n"}}]},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c1","function":{"name":"mcp_x_look","arguments":"{\"at\":1}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"seen"}]}`,
}, {
	protocol: modeltest.OpenAIResponses, path: "/responses", end: "response.completed", overflow: "context_length_exceeded",
	body: `{"model":"m","stream":STREAM,"instructions":"Be brief.","reasoning":{"effort":"low"},
		"tools":[{"type":"function","name":"mcp_x_look"},{"type":"search"}],"input":[
		{"role":"user","content":[{"type":"input_text","text":"hi"},{"type":"input_image","image_url":"data:image/png;base64,cG5n"}]},
		{"type":"function_call","call_id":"c1","name":"mcp_x_look","arguments":"{\"at\":1}"},
		{"type":"function_call_output","call_id":"c1","output":"seen"}]}`,
}, {
	protocol: modeltest.Google, path: "/models/m:STREAM", end: `"finishReason":"STOP"`, overflow: "exceeds the maximum number of tokens",
	body: `{"system_instruction":{"parts":[{"text":"Be brief."}]},"generationConfig":{"thinkingConfig":{"thinkingLevel":"LOW"}},
		"tools":[{"functionDeclarations":[{"name":"mcp_x_look"}]},{"search":{}}],"contents":[
		{"role":"user","parts":[{"text":"hi"},{"inlineData":{"mimeType":"image/png","data":"cG5n"}}]},
		{"role":"model","parts":[{"functionCall":{"id":"c1","name":"mcp_x_look","args":{"at":1}}}]},
		{"role":"user","parts":[{"functionResponse":{"id":"c1","response":{"output":"seen"}}}]}]}`,
}}

func (s sample) post(ctx context.Context, server *modeltest.Server, stream bool) (*http.Response, error) {
	flag, method := "false", "generateContent"
	if stream {
		flag, method = "true", "streamGenerateContent?alt=sse"
	}
	url := server.BaseURL(s.protocol) + strings.Replace(s.path, "STREAM", method, 1)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(strings.Replace(s.body, "STREAM", flag, 1)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer k")
	return http.DefaultClient.Do(request)
}

type response struct {
	status     int
	retryAfter string
	body       string
	err        error
}

func (s sample) call(ctx context.Context, server *modeltest.Server, stream bool) response {
	r, err := s.post(ctx, server, stream)
	if err != nil {
		return response{err: err}
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	return response{r.StatusCode, r.Header.Get("Retry-After"), string(body), err}
}

func eachProtocol(t *testing.T, test func(*testing.T, sample, *modeltest.Server)) {
	for _, s := range samples {
		t.Run(string(s.protocol), func(t *testing.T) { test(t, s, modeltest.Start(t)) })
	}
}

func TestEveryProtocolGivesTheSameView(t *testing.T) {
	eachProtocol(t, func(t *testing.T, s sample, server *modeltest.Server) {
		if r := s.call(t.Context(), server, false); !strings.Contains(r.body, modeltest.DefaultText) {
			t.Fatalf("got %+v", r)
		}
		r := server.Last()
		got := []any{r.Protocol, r.Key, r.Model, r.System, r.Effort, r.ToolNames(), r.Messages}
		want := []any{s.protocol, "k", "m", "Be brief.", "low", []string{"mcp_x_look", "search"}, []modeltest.Message{
			{Role: "user", Text: "hi", Images: []modeltest.Image{{MediaType: "image/png", Data: []byte("png")}}},
			{Role: "assistant", ToolCalls: []modeltest.ToolCall{{ID: "c1", Name: "mcp_x_look", Args: `{"at":1}`}}},
			{Role: "user", ToolResults: []modeltest.ToolResult{{CallID: "c1", Text: "seen"}}},
		}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

func TestScriptedRepliesAndFaults(t *testing.T) {
	eachProtocol(t, func(t *testing.T, s sample, server *modeltest.Server) {
		for name, row := range map[string]struct {
			reply      modeltest.Reply
			status     int
			retryAfter string
			holds      string
			ends, cut  bool
		}{
			"call":          {reply: modeltest.Call("look", ""), status: 200, holds: `"mcp_x_look"`, ends: true},
			"thinking":      {reply: modeltest.Reply{Thinking: "hmm"}, status: 200, holds: "hmm", ends: true},
			"rate limit":    {reply: modeltest.RateLimit(1500 * time.Millisecond), status: 429, retryAfter: "2", holds: `"error"`},
			"overflow":      {reply: modeltest.Overflow(), status: 400, holds: s.overflow},
			"stream error":  {reply: modeltest.Text("half").Then(modeltest.StreamError(529)), status: 200, holds: "verloaded"},
			"garbled":       {reply: modeltest.Reply{Chunks: []string{"one", "two"}, Garble: 1}, status: 200, holds: "two", ends: true},
			"pieces":        {reply: modeltest.CallInPieces("look", `{"a":"`, "middle", `"}`), status: 200, holds: "middle", ends: true},
			"cut in a call": {reply: modeltest.CallInPieces("look", `{"a":"`).Then(modeltest.Cut()), status: 200, cut: true},
			"cut":           {reply: modeltest.Text("half").Then(modeltest.Cut()), status: 200, holds: "half", cut: true},
		} {
			server.Enqueue(row.reply)
			r := s.call(t.Context(), server, true)
			if r.status != row.status || r.retryAfter != row.retryAfter || !strings.Contains(r.body, row.holds) ||
				strings.Contains(r.body, s.end) != row.ends || (r.err != nil) != row.cut {
				t.Errorf("%s: got %+v", name, r)
			}
		}
	})
}

func TestGateHoldsLaterChunks(t *testing.T) {
	eachProtocol(t, func(t *testing.T, s sample, server *modeltest.Server) {
		gate := make(chan struct{})
		server.Enqueue(modeltest.Reply{Chunks: []string{"first", "second"}, Gate: gate})
		r, err := s.post(t.Context(), server, true)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Body.Close()
		lines := bufio.NewScanner(r.Body)
		readTo := func(text string) {
			for !strings.Contains(lines.Text(), text) {
				if !lines.Scan() {
					t.Fatalf("the stream ended before %q", text)
				}
			}
		}
		readTo("first")
		gate <- struct{}{}
		readTo("second")
	})
}

func TestHangLastsUntilTheClientLeaves(t *testing.T) {
	server := modeltest.Start(t)
	server.Always(modeltest.Hang())
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_ = server.Await(ctx, 1)
		cancel()
	}()
	if r := samples[0].call(ctx, server, true); r.status != 0 || !errors.Is(r.err, context.Canceled) {
		t.Errorf("got %+v", r)
	}
}

func TestRecordingOffStillCounts(t *testing.T) {
	server := modeltest.Start(t)
	server.SetRecording(false)
	samples[0].call(t.Context(), server, true)
	if server.Count() != 1 || len(server.Traffic()) != 0 {
		t.Errorf("counted %d and recorded %d", server.Count(), len(server.Traffic()))
	}
}

func TestConnectionReset(t *testing.T) {
	server := modeltest.Start(t)
	server.Always(modeltest.ConnectionReset())
	if r := samples[0].call(t.Context(), server, true); !errors.Is(r.err, syscall.ECONNRESET) {
		t.Errorf("got %+v", r)
	}
}

func TestRejectPrefill(t *testing.T) {
	server := modeltest.Start(t)
	server.Handle(modeltest.RejectPrefill(func(*modeltest.Request) modeltest.Reply { return modeltest.Text("fine") }))
	for role, want := range map[string]int{"user": 200, "assistant": 400} {
		s := samples[0]
		s.body = `{"max_tokens":9,"messages":[{"role":"` + role + `","content":"hi"}]}`
		if r := s.call(t.Context(), server, false); r.status != want {
			t.Errorf("ending with the %s: got %+v", role, r)
		}
	}
}

func TestRefusedURL(t *testing.T) {
	r := samples[0].call(t.Context(), &modeltest.Server{URL: modeltest.RefusedURL(t)}, false)
	if !errors.Is(r.err, syscall.ECONNREFUSED) {
		t.Errorf("got %+v", r)
	}
}

func FuzzRequest(f *testing.F) {
	for i, s := range samples {
		f.Add(uint8(i), s.body)
	}
	f.Add(uint8(2), `{"input":"hi"}`)
	f.Add(uint8(0), `{"messages":[{"content":7}]`)
	server := modeltest.Start(f)
	server.SetRecording(false)
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		s := samples[int(which)%len(samples)]
		s.body = body
		if r := s.call(t.Context(), server, true); r.err != nil || r.status != http.StatusOK && r.status != http.StatusBadRequest {
			t.Errorf("got %+v", r)
		}
	})
}
