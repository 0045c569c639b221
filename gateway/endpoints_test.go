package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

// An apiRig is the model endpoints on an engine whose chain is first/<model>,
// then second/spare.
type apiRig struct {
	*testing.T
	url           string
	first, second *modeltest.Server
	// ended receives each turn's error.
	ended chan error
}

func startAPIs(t *testing.T, upstream modeltest.Protocol, options modelAPIOptions) *apiRig {
	rig := &apiRig{T: t, first: modeltest.Start(t), second: modeltest.Start(t), ended: make(chan error, 100)}
	model := map[modeltest.Protocol]string{modeltest.Anthropic: "claude-sonnet-4-6", modeltest.OpenAIResponses: "gpt-5.5", modeltest.OpenAIChat: "qwen3"}[upstream]
	cfg, err := config.Parse(fmt.Appendf(nil, `{
		models: {providers: {
			first: {api: %q, baseUrl: %q, apiKey: "first-key"},
			second: {api: "openai-completions", baseUrl: %q, apiKey: "second-key"},
		}},
		agents: {
			defaults: {
				model: {primary: "first/%[4]s", fallbacks: ["second/spare"]},
				models: {"first/%[4]s": {alias: "best"}, "second/spare": {}},
			},
			list: [{id: "main"}, {id: "ops", model: {primary: "second/spare", fallbacks: []}}],
		},
	}`, upstream, rig.first.BaseURL(upstream), rig.second.BaseURL(modeltest.OpenAIChat), model),
		config.Source{Environ: []string{"HOME=" + t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = engine.Close() })
	options.finished = func(_ *pinch.Result, err error) { rig.ended <- err }
	mux := http.NewServeMux()
	mountModelAPIs(mux, engine, options)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	rig.url = server.URL
	return rig
}

type apiResponse struct {
	status int
	header http.Header
	body   string
}

// open sends a request, a GET if it has no body. Headers come in pairs.
func (r *apiRig) open(ctx context.Context, path, body string, headers ...string) *http.Response {
	r.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, _ := http.NewRequestWithContext(ctx, method, r.url+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	return response
}

func (r *apiRig) call(path, body string, headers ...string) apiResponse {
	r.Helper()
	response := r.open(r.Context(), path, body, headers...)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		r.Fatal(err)
	}
	return apiResponse{response.StatusCode, response.Header, string(data)}
}

func (r *apiRig) expect(got apiResponse, status int, fragments ...string) {
	r.Helper()
	for _, fragment := range append(fragments, "") {
		if got.status != status || !strings.Contains(got.body, fragment) {
			r.Fatalf("got %d %s\nwant %d with %s", got.status, got.body, status, fragment)
		}
	}
}

const chatPath = "/v1/chat/completions"

type servedAPI struct {
	path     string
	protocol modeltest.Protocol
	client   plugin.API
	// Fragments of a whole answer, a 429, an error event, a ping and the end of a stream.
	whole, limited, failed, ping, end string
}

func servedAPIs() []servedAPI {
	return []servedAPI{
		{
			"/v1/messages?beta=true", modeltest.Anthropic, anthropic.Stream, `"content":[{"type":"text","text":"Hello from the model."}]`,
			`{"type":"error","error":{"message":`, "event: error\n", "event: ping", "message_stop",
		},
		{
			chatPath, modeltest.OpenAIChat, openaichat.Stream, `"message":{"content":"Hello from the model.","refusal":null,"role":"assistant"}`,
			`"code":"rate_limit_exceeded"`, `data: {"error":`, ": keep-alive", "[DONE]",
		},
		{
			"/v1/responses", modeltest.OpenAIResponses, openairesponses.Stream, `{"type":"output_text","text":"Hello from the model."`,
			`"code":"rate_limit_exceeded"`, "event: response.failed\n", "event: keepalive", "response.completed",
		},
	}
}

// greeting is a request that all three APIs take.
func greeting(model string, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"stream":%t,"input":"hi","messages":[{"role":"user","content":"hi"}]}`, model, stream)
}

func eachAPI(t *testing.T, options modelAPIOptions, test func(*apiRig, servedAPI)) {
	for _, api := range servedAPIs() {
		t.Run(string(api.protocol), func(t *testing.T) { test(startAPIs(t, modeltest.Anthropic, options), api) })
	}
}

func TestWholeAnswer(t *testing.T) {
	eachAPI(t, modelAPIOptions{}, func(r *apiRig, api servedAPI) {
		got := r.call(api.path, greeting("auto", false))
		r.expect(got, http.StatusOK, api.whole, `_tokens":10`, `_tokens":5`)
		if model := got.header.Get("x-pinch-model"); model != "first/claude-sonnet-4-6" || r.first.Last().System != "" {
			r.Errorf("%s answered %s", model, r.first.Last().Body)
		}
	})
}

func TestToolLoopAcrossProtocols(t *testing.T) {
	for _, caller := range servedAPIs() {
		for _, upstream := range servedAPIs() {
			t.Run(fmt.Sprint(caller.protocol, " to ", upstream.protocol), func(t *testing.T) {
				r := startAPIs(t, upstream.protocol, modelAPIOptions{})
				reply := modeltest.Text("One ", "moment.").Then(modeltest.Call("look", `{"at":1}`)).Then(modeltest.Call("look", `{"at":2}`))
				reply.Thinking = "a private thought"
				r.first.Enqueue(reply)
				request := &plugin.Request{
					Model: "auto", Thinking: plugin.ThinkHigh, System: []plugin.Part{{Text: "Be brief."}}, Tools: []plugin.ToolSpec{{Name: "look"}},
					Messages: []plugin.Message{{Role: plugin.User, Parts: []plugin.Part{
						{Text: "hi"}, {Image: &plugin.Image{MediaType: "image/png", Data: []byte("\x89PNG\r\n\x1a\n")}},
					}}},
				}
				said, results := plugin.Message{Role: plugin.Assistant}, plugin.Message{Role: plugin.User}
				var text string
				answer, err := caller.client(t.Context(), plugin.Endpoint{BaseURL: r.url}, request, func(e plugin.Event) {
					switch e.Kind {
					case plugin.TextDelta:
						text += e.Text
					case plugin.ThinkingEnd, plugin.ToolCalled:
						said.Parts = append(said.Parts, plugin.Part{Thinking: e.Thinking, Call: e.Call})
					}
					if e.Kind == plugin.ToolCalled {
						results.Parts = append(results.Parts, plugin.Part{Result: &plugin.ToolResult{CallID: e.Call.ID, Parts: []plugin.Part{{Text: string(e.Call.Args)}}}})
					}
				})
				if err != nil || text != "One moment." || answer.Stop != plugin.StopToolUse || answer.Usage != (plugin.Usage{Input: 10, Output: 5}) {
					t.Fatalf("got %q, %+v, %v", text, answer, err)
				}

				request.Messages = append(request.Messages, said, results)
				if _, err := caller.client(t.Context(), plugin.Endpoint{BaseURL: r.url}, request, func(plugin.Event) {}); err != nil {
					t.Fatal(err)
				}
				sent := r.first.Last()
				if got := sent.ToolResults(); len(got) != 2 || got[1].Text != `{"at":2}` || sent.System != "Be brief." || len(sent.Images()) != 1 ||
					bytes.Count(sent.Body, []byte(reply.Thinking)) != 1 || bytes.Contains(sent.Body, []byte("pinch:")) ||
					upstream.protocol != modeltest.OpenAIChat && !bytes.Contains(sent.Body, []byte(modeltest.Signature)) {
					t.Errorf("sent %s", sent.Body)
				}
			})
		}
	}
}

func TestStatusWaitsForContent(t *testing.T) {
	eachAPI(t, modelAPIOptions{}, func(r *apiRig, api servedAPI) {
		r.first.Always(modeltest.RateLimit(time.Hour))
		got := r.call(api.path, greeting("best", true))
		r.expect(got, http.StatusOK, api.end)
		if model := got.header.Get("x-pinch-model"); model != "second/spare" {
			r.Errorf("%s answered", model)
		}

		r.second.Always(modeltest.RateLimit(2 * time.Minute))
		got = r.call(api.path, greeting("auto", true))
		r.expect(got, http.StatusTooManyRequests, api.limited, "second/spare")
		if wait, _ := time.ParseDuration(got.header.Get("Retry-After") + "s"); wait < time.Minute || wait > 2*time.Minute {
			r.Errorf("Retry-After is %v", wait)
		}
	})
}

func TestLateFailureIsAnErrorEvent(t *testing.T) {
	eachAPI(t, modelAPIOptions{}, func(r *apiRig, api servedAPI) {
		r.first.Enqueue(modeltest.Text("half").Then(modeltest.Cut()))
		got := r.call(api.path, greeting("auto", true))
		r.expect(got, http.StatusOK, "half", api.failed)
		if strings.Contains(got.body, api.end) || strings.Contains(got.body, modeltest.DefaultText) {
			r.Errorf("the stream went on: %s", got.body)
		}
	})
}

func TestWholeAnswerHoldsOnlyTheWinner(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	r.first.Enqueue(modeltest.Text("half").Then(modeltest.Cut()))
	r.expect(r.call(chatPath, greeting("auto", false)), http.StatusOK, `"content":"Hello from the model."`)
}

func TestThinkingThatWasNotAskedFor(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	r.first.Enqueue(modeltest.Reply{Thinking: "hmm", Chunks: []string{"a"}}, modeltest.Reply{Thinking: "hmm"}.Then(modeltest.Cut()))
	r.expect(r.call("/v1/messages", greeting("auto", false)), http.StatusOK, `"content":[{"type":"text","text":"a"}]`)
	// None of it was sent, so the chain can still advance.
	r.expect(r.call("/v1/messages", greeting("auto", true)), http.StatusOK, modeltest.DefaultText, "message_stop")
}

func TestPingsThenDisconnect(t *testing.T) {
	eachAPI(t, modelAPIOptions{pingInterval: time.Millisecond}, func(r *apiRig, api servedAPI) {
		r.first.Enqueue(modeltest.Text("half").Then(modeltest.Hang()))
		response := r.open(r.Context(), api.path, greeting("auto", true))
		lines := bufio.NewScanner(response.Body)
		for lines.Text() != api.ping {
			if !lines.Scan() {
				r.Fatal("the stream ended with no ping")
			}
		}
		response.Body.Close()
		if err := <-r.ended; !errors.Is(err, context.Canceled) || r.second.Count() > 0 {
			r.Errorf("the turn ended with %v", err)
		}
	})
}

func TestStalledCallerIsDropped(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{writeTimeout: 200 * time.Millisecond})
	// The events are far larger than their text, and than a socket's buffers.
	r.first.Enqueue(modeltest.Text(strings.Split(strings.Repeat("x", 150_000), "")...).Then(modeltest.Hang()))
	response := r.open(r.Context(), chatPath, greeting("auto", true))
	defer response.Body.Close()
	if err := <-r.ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the turn ended with %v", err)
	}
}

func TestModelNames(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	const primary, spare = "first/claude-sonnet-4-6", "second/spare"
	for _, c := range []struct {
		model   string
		headers []string
		want    string
		agent   bool
	}{
		{"pinch", nil, primary, true},
		{"openclaw/default", nil, primary, true},
		{"pinch/ops", nil, spare, true},
		{"agent:ops", nil, spare, true},
		{"openclaw", []string{"x-openclaw-agent-id", "ops"}, spare, true},
		{"openclaw", []string{"x-openclaw-model", spare}, spare, true},
		{"claude-sonnet-4-6", nil, primary, false},
		{"spare", nil, spare, false},
	} {
		got := r.call(chatPath, greeting(c.model, false), c.headers...)
		r.expect(got, http.StatusOK)
		sent := map[string]*modeltest.Server{primary: r.first, spare: r.second}[c.want].Last()
		if model := got.header.Get("x-pinch-model"); model != c.want || (sent.System != "") != c.agent {
			t.Errorf("%s %v: %s answered, with the system prompt %q", c.model, c.headers, model, sent.System)
		}
	}
	r.expect(r.call(chatPath, greeting("pinch/nobody", false)), http.StatusNotFound, "model_not_found")
	r.expect(r.call("/v1/messages", greeting("no-such-model", true)), http.StatusNotFound, "not_found_error")
	r.expect(r.call(chatPath, greeting("", false)), http.StatusBadRequest, "needs a model")

	r.expect(r.call("/v1/models", ""), http.StatusOK, `"object":"list"`, `"has_more":false`, `"pinch/ops"`, `"auto"`, `"best"`, `"second/spare"`)
	r.expect(r.call("/v1/models/second%2Fspare", ""), http.StatusOK, `"id":"second/spare"`, `"type":"model"`)
	r.expect(r.call("/v1/models/nothing", "", "anthropic-version", "2023-06-01"), http.StatusNotFound, "not_found_error")
}

func TestSessions(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	// remembers says a word, and reports whether the model was also sent "apple".
	remembers := func(model, user, word string, headers ...string) bool {
		body := fmt.Sprintf(`{"model":%q,"user":%q,"messages":[{"role":"user","content":%q}]}`, model, user, word)
		r.expect(r.call(chatPath, body, headers...), http.StatusOK)
		return r.first.Last().Count("apple") == 1
	}
	remembers("pinch", "", "apple", "x-pinch-session", "one")
	remembers("pinch", "ann", "apple")
	remembers("auto", "bob", "apple")
	for name, c := range map[string]struct{ got, want bool }{
		"a named session":          {remembers("pinch", "", "next", "x-openclaw-session-key", "one"), true},
		"the same user":            {remembers("pinch", "ann", "next"), true},
		"a user named like a key":  {remembers("pinch", "one", "next"), false},
		"no session":               {remembers("pinch", "", "next"), false},
		"the user of a plain call": {remembers("auto", "bob", "next"), false},
	} {
		if c.got != c.want {
			t.Errorf("%s: remembered is %v", name, c.got)
		}
	}
}

func TestOneUsersModelCannotReadAnothersSession(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	r.expect(r.call(chatPath, `{"model":"pinch","user":"ann","messages":[{"role":"user","content":"private-words"}]}`), http.StatusOK)
	r.first.Enqueue(modeltest.Call("sessions_list", "{}").Then(modeltest.Call("sessions_history", `{"sessionKey":"openai-user:ann"}`)))
	r.expect(r.call(chatPath, `{"model":"pinch","user":"bob","messages":[{"role":"user","content":"look around"}]}`), http.StatusOK)
	results := r.first.Last().ToolResults()
	if len(results) != 2 || strings.Contains(results[0].Text, "user:ann") || !strings.Contains(results[1].Text, "no such session") {
		t.Errorf("the tools returned %+v", results)
	}
}

func TestSettingsArriveOrAreListed(t *testing.T) {
	r := startAPIs(t, modeltest.OpenAIChat, modelAPIOptions{})
	for _, stream := range []bool{false, true} {
		got := r.call(chatPath, fmt.Sprintf(`{"model":"auto","stream":%t,"temperature":0,"seed":7,"stop":"END","max_completion_tokens":99,`+
			`"logprobs":true,"messages":[{"role":"user","content":"hi"}]}`, stream))
		sent := r.first.Last()
		settings := fmt.Sprintln(sent.Field("temperature"), sent.Field("seed"), sent.Field("stop"), sent.Field("max_tokens"), got.header.Get("x-pinch-ignored"))
		if settings != "0 7 [END] 99 logprobs\n" {
			t.Errorf("got %q", settings)
		}
	}
}

func TestBadRequests(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	r.expect(r.call("/v1/messages", "{"), http.StatusBadRequest, `"type":"error"`, "not valid JSON")
	r.expect(r.call("/v1/messages", ""), http.StatusMethodNotAllowed, `"type":"error"`)
	r.expect(r.call("/v1/responses/resp_1", ""), http.StatusNotFound, `{"error":`, "stores no responses")
	r.expect(r.call(chatPath, strings.Repeat("[", 129)), http.StatusBadRequest, "128 levels")
	r.expect(r.call(chatPath, "x", "content-encoding", "gzip"), http.StatusUnsupportedMediaType, "uncompressed")
	r.expect(r.call("/v1/messages", strings.Repeat(" ", maxBodyBytes+1), "expect", "100-continue"), http.StatusRequestEntityTooLarge, "request_too_large", "32 MiB")
	if r.first.Count() > 0 {
		t.Error("a bad request reached the model")
	}
}

func TestCountTokensIsAnEstimate(t *testing.T) {
	r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
	got := r.call("/v1/messages/count_tokens", `{"model":"auto","system":"日本語","messages":[{"role":"user","content":"`+strings.Repeat("x", 350)+`"}]}`)
	if r.expect(got, http.StatusOK, `{"input_tokens":97}`); got.header.Get("x-pinch-estimated") != "true" || len(r.first.Traffic()) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestStatusOfErrors(t *testing.T) {
	chain := func(status int, reasons ...plugin.Reason) error {
		var err pinch.ChainError
		for _, reason := range reasons {
			err.Attempts = append(err.Attempts, pinch.Attempt{Outcome: pinch.Failed, Reason: reason, Status: status})
		}
		return &err
	}
	for _, c := range []struct {
		err error
		// want is the status, Retry-After and X-Should-Retry.
		want string
	}{
		{pinch.ErrBusy, "429 1 "},
		{pinch.ErrClosed, "503 1 "},
		{pinch.ErrStopped, "409  false"},
		{chain(401, plugin.Auth), "502  false"},
		{chain(0, plugin.Auth, plugin.Overloaded), "529 1 "},
		{chain(0, plugin.Timeout, plugin.Unavailable), "504  "},
		{chain(400, plugin.RateLimit, plugin.ContextOverflow), "400  false"},
		{chain(400, plugin.Format), "400  false"},
		{chain(0, plugin.Format), "502  false"},
		{&pinch.RequestError{TooLarge: true}, "413  "},
	} {
		w := httptest.NewRecorder()
		writeRefusal(w, httptest.NewRequest(http.MethodPost, "/v1/messages", nil), refusalOf(c.err))
		if got := fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Header().Get("X-Should-Retry")); got != c.want {
			t.Errorf("%v: got %q, want %q", c.err, got, c.want)
		}
	}
}
