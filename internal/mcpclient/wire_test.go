package mcpclient

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/internal/config"
)

func streamable(options *mcp.StreamableHTTPOptions) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return testServer() }, options)
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func acquireURL(t *testing.T, url, transport string, timeout time.Duration) *Lease {
	m := NewManager(nil)
	t.Cleanup(m.Close)
	return m.Acquire(t.Context(), "s", config.MCP{Servers: map[string]config.MCPServer{
		"web": {URL: url + "/?key=s3cret", Transport: transport, Headers: map[string]string{"X-Key": "s3cret"}, ConnectTimeout: timeout},
	}}, "", nil)
}

func TestHTTPTransportsSendTheirHeaders(t *testing.T) {
	newest := mcp.NewServer(&mcp.Implementation{Name: "new"}, &mcp.ServerOptions{SupportedProtocolVersions: []string{"2026-07-28"}})
	addEcho(newest)
	for name, handler := range map[string]http.Handler{
		"sse":                       mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return testServer() }, nil),
		"streamable-http":           streamable(nil),
		"streamable-http stateless": streamable(&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}),
		"streamable-http newest":    mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return newest }, &mcp.StreamableHTTPOptions{Stateless: true}),
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("X-Key") != "s3cret" {
					t.Errorf("%s without the header", r.Method)
				}
				handler.ServeHTTP(w, r)
			})
			if got := call(t, acquireURL(t, server.URL, strings.Fields(name)[0], 0), "web__echo", `{"a":1}`); got != `{"a":1}` {
				t.Error(got)
			}
		})
	}
}

func TestHeadersDoNotFollowARedirect(t *testing.T) {
	handler := streamable(&mcp.StreamableHTTPOptions{Stateless: true})
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "" || strings.Contains(r.Referer(), "s3cret") {
			t.Errorf("another origin got %v", r.Header)
		}
		handler.ServeHTTP(w, r)
	})
	home := serve(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
	if got := call(t, acquireURL(t, home.URL, "", 0), "web__echo", "{}"); got != "{}" {
		t.Error(got)
	}
}

func TestHTTPFailuresAreExplainedWithoutSecrets(t *testing.T) {
	down := serve(t, nil)
	down.Close()
	refuses := serve(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad key s3cret", http.StatusUnauthorized) })
	page := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>s3cret") })
	hangs := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	for _, transport := range []string{"sse", "streamable-http"} {
		for url, want := range map[string]string{down.URL: "connection refused", refuses.URL: "HTTP 401", page.URL: "other than MCP", hangs.URL: "within 50ms"} {
			timeout := time.Minute
			if url == hangs.URL {
				timeout = 50 * time.Millisecond
			}
			if notices := strings.Join(acquireURL(t, url, transport, timeout).Notices, "\n"); !strings.Contains(notices, want) || strings.Contains(notices, "s3cret") {
				t.Errorf("%s: got %q, want %q", transport, notices, want)
			}
		}
	}
}

func TestARestartedHTTPServerGetsANewSession(t *testing.T) {
	var handler atomic.Value
	handler.Store(streamable(nil))
	server := serve(t, func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.Handler).ServeHTTP(w, r) })
	lease := acquireURL(t, server.URL, "", 0)
	first := handler.Swap(streamable(nil)).(http.Handler)
	goodbye := httptest.NewRequest(http.MethodDelete, "/", nil)
	goodbye.Header.Set("Mcp-Session-Id", lease.held[0].session.ID())
	first.ServeHTTP(httptest.NewRecorder(), goodbye)
	if got := call(t, lease, "web__echo", "{}"); got != "{}" {
		t.Error(got)
	}
}
