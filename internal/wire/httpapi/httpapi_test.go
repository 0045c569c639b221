package httpapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func failureOf(t *testing.T, endpoint plugin.Endpoint) *plugin.Failure {
	t.Helper()
	err := Post(t.Context(), Call{Endpoint: endpoint, Path: "/x", KeyHeader: "x-key"}, func(sse.Event) (bool, error) { return false, nil })
	failure, ok := errors.AsType[*plugin.Failure](err)
	if !ok {
		t.Fatalf("got %v, want a failure", err)
	}
	return failure
}

func TestAddress(t *testing.T) {
	for _, c := range []struct{ base, version, path, want string }{
		{"http://h", "/v1", "/chat/completions", "http://h/v1/chat/completions"},
		{"http://h/v1/", "/v1", "/chat/completions", "http://h/v1/chat/completions"},
		{"http://h/api/v4", "/v1", "/chat/completions", "http://h/api/v4/chat/completions"},
		{"http://h/chat", "/v1", "/chat/completions", "http://h/chat/chat/completions"},
		{"http://h/v1/chat/completions", "/v1", "/chat/completions", "http://h/v1/chat/completions"},
		{"http://h/anthropic", "", "/v1/messages", "http://h/anthropic/v1/messages"},
		{" http://h/v1 ", "", "/v1/messages", "http://h/v1/messages"},
		{"http://h/a?version=1", "", "/b?alt=sse", "http://h/a/b?version=1&alt=sse"},
		{"localhost:8000", "", "/b", ""},
		{"", "", "/b", ""},
	} {
		got, err := Call{Endpoint: plugin.Endpoint{BaseURL: c.base}, Version: c.version, Path: c.path}.url()
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q: got %q, %v; want %q", c.base, got, err, c.want)
		}
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		reason plugin.Reason
		words  string
	}{
		{429, `{"error":{"message":"slow down"}}`, plugin.RateLimit, "HTTP 429: slow down"},
		{404, `{"error":"model 'x' not found"}`, plugin.ModelNotFound, "model 'x' not found"},
		{400, `{"object":"error","message":"maximum context length is 4096"}`, plugin.ContextOverflow, "4096"},
		{400, `[{"error":{"message":"Provider error","metadata":{"raw":"prompt is too long"}}}]`, plugin.ContextOverflow, "too long"},
		{502, `<html>nginx</html>`, plugin.ServerError, "Bad Gateway"},
		{204, ``, plugin.Format, "HTTP 204"},
		{200, ``, plugin.EmptyResponse, "empty"},
		{200, `<html>Sign in</html>`, plugin.Format, "text/html"},
		{200, `{"choices":[]}`, plugin.Format, "expected an event stream"},
		{200, `{"error":{"code":402,"message":"pay"}}`, plugin.Billing, "pay"},
		{200, "data: {}\n\n{\n \"error\": {\"message\": \"oops\"}\n}\n", plugin.ServerError, "oops"},
		{200, "data: {}\n\ndata: {", plugin.Network, "broke off"},
	} {
		failure := failureOf(t, plugin.Endpoint{BaseURL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})})
		if failure.Reason != c.reason || !strings.Contains(failure.Message, c.words) {
			t.Errorf("%d %s: got %+v", c.status, c.body, failure)
		}
	}
}

func TestSecretsStayOutOfErrors(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, strings.Join([]string{r.Header.Get("x-key"), r.Header.Get("x-extra"), password, r.URL.RawQuery}, " "), http.StatusUnauthorized)
	})
	for _, base := range []string{echo, modeltest.RefusedURL(t), "http://bad host"} {
		failure := failureOf(t, plugin.Endpoint{
			BaseURL: strings.Replace(base, "//", "//me:SECRET-1@", 1) + "?key=SECRET-2",
			Key:     "SECRET-3\n", Headers: map[string]string{"x-extra": "Token SECRET-4"},
		})
		if strings.Contains(failure.Message+failure.Hint, "SECRET") || base == echo && failure.Reason != plugin.Auth {
			t.Errorf("got %+v", failure)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	failure := failureOf(t, plugin.Endpoint{Key: "key", BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other+"/x?token=abc", http.StatusTemporaryRedirect)
	})})
	if !strings.Contains(failure.Message, other) || strings.Contains(failure.Message, "abc") {
		t.Errorf("got %q", failure.Message)
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Unix(1_800_000_000, 0).UTC()
	for _, c := range []struct {
		status  int
		headers []string
		want    time.Duration
	}{
		{503, []string{"retry-after", "7"}, 7 * time.Second},
		{429, []string{"retry-after", "7", "retry-after-ms", "1500"}, 1500 * time.Millisecond},
		{429, []string{"retry-after", now.Add(time.Minute).Format(http.TimeFormat)}, time.Minute},
		{429, []string{"retry-after", "soon"}, 0},
		{429, []string{"x-ratelimit-reset", "1800000030000"}, 30 * time.Second},
		{429, []string{"anthropic-ratelimit-tokens-reset", now.Add(time.Hour).Format(time.RFC3339)}, time.Hour},
		{429, []string{
			"x-ratelimit-reset-requests", "6h", "x-ratelimit-remaining-requests", "99",
			"x-ratelimit-reset-tokens", "1m2s", "x-ratelimit-remaining-tokens", "0",
		}, 62 * time.Second},
		{500, []string{"x-ratelimit-reset-tokens", "1m"}, 0},
	} {
		header := http.Header{}
		for i := 0; i < len(c.headers); i += 2 {
			header.Set(c.headers[i], c.headers[i+1])
		}
		if got := retryAfter(header, c.status, now); got != c.want {
			t.Errorf("%d %q: got %v, want %v", c.status, c.headers, got, c.want)
		}
	}
}

func TestStreamLeftOpen(t *testing.T) {
	call := Call{Endpoint: plugin.Endpoint{BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})}}
	if err := Post(t.Context(), call, func(sse.Event) (bool, error) { return true, nil }); err != nil {
		t.Errorf("a whole answer gave %v", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	if err := Post(ctx, call, func(sse.Event) (bool, error) { cancel(net.ErrClosed); return false, nil }); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a cancel gave %v, want its cause", err)
	}
}

func TestConnectionIsReused(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "data: 1\n\n"+strings.Repeat(": more\n", 2000))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	const calls = 10
	for range calls {
		call := Call{Endpoint: plugin.Endpoint{BaseURL: server.URL, Client: server.Client()}}
		if err := Post(t.Context(), call, func(sse.Event) (bool, error) { return true, nil }); err != nil {
			t.Fatal(err)
		}
	}
	if connections.Load() == calls {
		t.Error("every call opened a connection")
	}
}

func FuzzFailure(f *testing.F) {
	for _, seed := range []string{`{"error":{"code":429}}`, `[{"error":"x"}]`, "<p>", "", `{"error":{"message":{}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if failure := (Call{}).Failure(body); failure.Message == "" || failure.Reason == plugin.Unknown {
			t.Fatalf("got %+v", failure)
		}
	})
}
