package gateway

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/wire"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// lastModel is the last model that a body names.
func lastModel(body string) string {
	const field = `"model":"`
	model, _, _ := strings.Cut(body[strings.LastIndex(body, field)+len(field):], `"`)
	return model
}

func TestBodyNamesWhoAnswered(t *testing.T) {
	eachAPI(t, modelAPIOptions{}, func(r *apiRig, api servedAPI) {
		r.first.Always(modeltest.RateLimit(time.Hour))
		for _, stream := range []bool{false, true} {
			got := r.call(api.path, greeting("auto", stream))
			if named := strings.Count(got.body, `"model":"second/spare"`); named == 0 || named != strings.Count(got.body, `"model":`) {
				r.Errorf("got %s", got.body)
			}
		}
	})
}

// openEarly returns the rest of a stream whose first ping came while the primary was
// silent. The primary then fails.
func (r *apiRig) openEarly(api servedAPI) (header http.Header, rest string) {
	pinged := make(chan struct{})
	r.first.Handle(func(*modeltest.Request) modeltest.Reply {
		<-pinged
		return modeltest.RateLimit(time.Hour)
	})
	response := r.open(r.Context(), api.path, greeting("auto", true))
	defer response.Body.Close()
	body := bufio.NewReader(response.Body)
	for line := ""; line != api.ping+"\n"; {
		var err error
		if line, err = body.ReadString('\n'); err != nil {
			r.Fatal("the stream ended with no ping")
		}
	}
	close(pinged)
	data, _ := io.ReadAll(body)
	return response.Header, string(data)
}

func TestStreamThatStartedEarlyStillFailsOver(t *testing.T) {
	eachAPI(t, modelAPIOptions{pingInterval: 10 * time.Millisecond}, func(r *apiRig, api servedAPI) {
		header, rest := r.openEarly(api)
		if header.Get("X-Pinch-Model") != "" || !strings.Contains(rest, api.end) || lastModel(rest) != "second/spare" {
			r.Errorf("got %v %s", header, rest)
		}
	})
}

func TestStreamThatStartedEarlyEndsWithAnErrorEvent(t *testing.T) {
	eachAPI(t, modelAPIOptions{pingInterval: 10 * time.Millisecond}, func(r *apiRig, api servedAPI) {
		r.second.Always(modeltest.RateLimit(time.Hour))
		if _, rest := r.openEarly(api); !strings.Contains(rest, api.failed) || strings.Contains(rest, api.end) {
			r.Errorf("got %s", rest)
		}
	})
}

// lookRequest offers a tool, and asks for reasoning.
func lookRequest() *plugin.Request {
	return &plugin.Request{
		Model: "auto", Thinking: plugin.ThinkHigh, Tools: []plugin.ToolSpec{{Name: "look"}},
		Messages: []plugin.Message{plugin.TextMessage(plugin.User, "hi")},
	}
}

func TestSlowCallStreamsAndCannotFailOver(t *testing.T) {
	for _, api := range servedAPIs() {
		t.Run(string(api.protocol), func(t *testing.T) {
			t.Parallel()
			r := startAPIs(t, modeltest.Anthropic, modelAPIOptions{})
			reply := modeltest.CallInPieces("look", `{"at":`, `"far `, `away`).Then(modeltest.Cut())
			reply.Delay = 1500 * time.Millisecond
			r.first.Enqueue(reply)
			var written string
			_, err := api.client(t.Context(), plugin.Endpoint{BaseURL: r.url}, lookRequest(), func(e plugin.Event) { written += e.Text })
			if written != `{"at":"far away` || err == nil || !strings.Contains(err.Error(), "broke off") || r.second.Count() > 0 {
				t.Errorf("got %s, %v", written, err)
			}
		})
	}
}

// A vendor rejects a block whose text is not what it signed.
func TestReasoningOfTwoModelsIsKeptApart(t *testing.T) {
	for _, api := range servedAPIs() {
		r := startAPIs(t, modeltest.OpenAIChat, modelAPIOptions{})
		r.first.Always(modeltest.Reply{Thinking: "first thoughts"}.Then(modeltest.Cut()))
		r.second.Always(modeltest.Reply{Thinking: "second thoughts", Chunks: []string{"Done."}})
		var text string
		_, err := api.client(t.Context(), plugin.Endpoint{BaseURL: r.url}, lookRequest(), func(e plugin.Event) {
			if e.Kind == plugin.TextDelta {
				text += e.Text
			}
			// Chat Completions has no blocks, and gets the signed ones whole at the end.
			if e.Kind == plugin.ThinkingEnd && api.protocol != modeltest.OpenAIChat && strings.Contains(e.Thinking.Text, "thoughtssecond") {
				t.Errorf("%s: one block has %q", api.protocol, e.Thinking.Text)
			}
		})
		if err != nil || text != "Done." {
			t.Errorf("%s: got %q, %v", api.protocol, text, err)
		}
	}
}

// replay answers a request with a stream.
type replay string

func (stream replay) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(stream)))}, nil
}

func TestEachCallReachesTheCallerOnce(t *testing.T) {
	call := func(id, args string) plugin.ToolCall { return plugin.ToolCall{ID: id, Name: "f", Args: []byte(args)} }
	for name, c := range map[string]struct {
		// pieces each start with their call's id.
		pieces []string
		answer wire.Answer
		want   string
	}{
		"streamed, then whole": {[]string{`a{"x"`, `a:1}`}, wire.Answer{Calls: []plugin.ToolCall{call("a", `{"x":1}`), call("b", `{}`)}}, `a{"x":1} b{} tool_use`},
		"no arguments":         {[]string{"a", "b"}, wire.Answer{Calls: []plugin.ToolCall{call("a", `{}`), call("b", `{}`)}}, `a{} b{} tool_use`},
		"the end is missing":   {[]string{`a{"x"`}, wire.Answer{Calls: []plugin.ToolCall{call("a", `{"x":1}`)}}, `a{"x":1} tool_use`},
		"spaced otherwise":     {[]string{`a{"x": 1}`}, wire.Answer{Calls: []plugin.ToolCall{call("a", `{"x":1}`)}}, `a{"x": 1} tool_use`},
		"cut by the limit":     {[]string{`a{"x"`}, wire.Answer{Stop: plugin.StopLength}, `length`},
	} {
		for _, api := range servedAPIs() {
			request, _ := http.NewRequest(http.MethodPost, api.path, nil)
			exchange, err := clientAPIOf(request).decode([]byte(greeting("auto", true)))
			if err != nil {
				t.Fatal(err)
			}
			var events wire.Events
			responder := exchange.Respond(&events)
			calls := wire.CallStream{To: responder}
			for _, piece := range c.pieces {
				responder.Ping()
				calls.Write(call(piece[:1], ""), piece[1:])
			}
			calls.Complete(c.answer.Calls)
			responder.Finish(c.answer)

			var got string
			endpoint := plugin.Endpoint{BaseURL: "http://gateway.test", Client: &http.Client{Transport: replay(events.Pending)}}
			reply, err := api.client(t.Context(), endpoint, &exchange.Request, func(e plugin.Event) {
				if e.Kind == plugin.ToolCalled {
					got += e.Call.ID + string(e.Call.Args) + " "
				}
			})
			if got += string(reply.Stop); err != nil || got != c.want {
				t.Errorf("%s, %s: got %s, %v", name, api.protocol, got, err)
			}
		}
	}
}

func TestRetryCountMarksARetry(t *testing.T) {
	for count, want := range map[string]bool{"": false, "0": false, "1": true, "many": false} {
		if got := isRetry(http.Header{"X-Stainless-Retry-Count": {count}}); got != want {
			t.Errorf("%q: got %t", count, got)
		}
	}
}
