package bridge

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"example.com/pinch/plugin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newBridge(t testing.TB) *Bridge {
	b := New()
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func open(t testing.TB, b *Bridge, names ...string) *Pass {
	t.Helper()
	var tools []plugin.ToolSpec
	for _, name := range names {
		tools = append(tools, plugin.ToolSpec{Name: name})
	}
	pass, err := b.Open(tools)
	if err != nil {
		t.Fatal(err)
	}
	return pass
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func connect(t testing.TB, pass *Pass, version string) *mcp.ClientSession {
	t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: pass.URL, HTTPClient: &http.Client{Transport: bearer(pass.Token)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func callRequest(ctx context.Context, pass *Pass, params string) *http.Request {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, pass.URL,
		strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`+params+`}`))
	request.Header.Set("Authorization", "Bearer "+pass.Token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	return request
}

func send(t *testing.T, request *http.Request) (int, string) {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func answering(text string) func(context.Context, string, jsontext.Value) plugin.ToolResult {
	return func(_ context.Context, name string, args jsontext.Value) plugin.ToolResult {
		return plugin.ToolResult{Parts: []plugin.Part{{Text: fmt.Sprint(text, " ", name, " ", args)}}}
	}
}

func TestEveryProtocolVersionListsInOrderAndCalls(t *testing.T) {
	pass := open(t, newBridge(t), "zebra", "apple", "zebra")
	pass.Grant(func(_ context.Context, name string, args jsontext.Value) plugin.ToolResult {
		return plugin.ToolResult{IsError: true, Parts: []plugin.Part{
			{Text: name + string(args)}, {Image: &plugin.Image{MediaType: "image/png", Data: []byte{1, 2}}},
		}}
	})
	for _, version := range mcp.SupportedProtocolVersions() {
		session := connect(t, pass, version)
		list, err := session.ListTools(t.Context(), nil)
		if err != nil || len(list.Tools) != 2 || list.Tools[0].Name != "zebra" || list.Tools[1].Name != "apple" {
			t.Fatalf("%s: listed %+v, %v", version, list, err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "apple", Arguments: jsontext.Value(`{"n":9007199254740993}`)})
		want := []mcp.Content{&mcp.TextContent{Text: `apple{"n":9007199254740993}`}, &mcp.ImageContent{MIMEType: "image/png", Data: []byte{1, 2}}}
		if err != nil || !result.IsError || !reflect.DeepEqual(result.Content, want) {
			t.Errorf("%s: got %+v, %v", version, result, err)
		}
	}
}

func TestCallsWorkOnlyUnderAGrant(t *testing.T) {
	pass := open(t, newBridge(t), "t")
	expect := func(when string, wantStatus int, want string) {
		t.Helper()
		if status, body := send(t, callRequest(t.Context(), pass, `{"name":"t"}`)); status != wantStatus || !strings.Contains(body, want) {
			t.Errorf("%s: got %d %s, want %d %s", when, status, body, wantStatus, want)
		}
	}
	expect("before a grant", 200, `"isError":true`)
	revokeFirst := pass.Grant(answering("first"))
	expect("under a grant", 200, "first t {}")
	revokeFirst()
	expect("between grants", 200, `"isError":true`)
	pass.Grant(answering("second"))
	revokeFirst()
	expect("after a stale revoke", 200, "second t {}")
	pass.Close()
	pass.Close()
	expect("after closing", 401, TokenVariable)
}

func TestHeadersChooseNothing(t *testing.T) {
	b := newBridge(t)
	mine, theirs := open(t, b, "t"), open(t, b, "t", "private")
	mine.Grant(answering("mine"))
	theirs.Grant(answering("theirs"))
	request := callRequest(t.Context(), mine, `{"name":"t"}`)
	for _, header := range []string{"Mcp-Session-Id", "X-Session-Key", "X-Openclaw-Agent-Id", "X-Api-Key"} {
		request.Header.Set(header, theirs.Token)
	}
	if _, body := send(t, request); !strings.Contains(body, "mine t") {
		t.Errorf("got %s", body)
	}
	if _, body := send(t, callRequest(t.Context(), mine, `{"name":"private"}`)); !strings.Contains(body, "unknown tool") {
		t.Errorf("another pass's tool: got %s", body)
	}
}

func TestRefusals(t *testing.T) {
	pass := open(t, newBridge(t), "t")
	pass.Grant(answering("ran"))
	for name, test := range map[string]struct {
		edit   func(*http.Request)
		status int
	}{
		"no token":         {func(r *http.Request) { r.Header.Del("Authorization") }, 401},
		"wrong token":      {func(r *http.Request) { r.Header.Set("Authorization", "Bearer x") }, 401},
		"foreign host":     {func(r *http.Request) { r.Host = "example.com" }, 403},
		"foreign origin":   {func(r *http.Request) { r.Header.Set("Origin", "http://example.com") }, 403},
		"other local page": {func(r *http.Request) { r.Header.Set("Origin", "http://localhost:1") }, 403},
		"null origin":      {func(r *http.Request) { r.Header.Set("Origin", "null") }, 403},
		"other path":       {func(r *http.Request) { r.URL.Path = "/" }, 404},
		"a stream":         {func(r *http.Request) { r.Method = http.MethodGet }, 405},
	} {
		request := callRequest(t.Context(), pass, `{"name":"t"}`)
		test.edit(request)
		if status, body := send(t, request); status != test.status || strings.Contains(body, "ran t") {
			t.Errorf("%s: got %d %s, want %d", name, status, body, test.status)
		}
	}
	if _, body := send(t, callRequest(t.Context(), pass, `{"name":"t","arguments":[1]}`)); !strings.Contains(body, "must be a JSON object") {
		t.Errorf("a list as arguments: got %s", body)
	}
}

func TestRunningCallsAreCancelled(t *testing.T) {
	for _, by := range []string{"revoke", "a new grant", "closing the pass", "closing the bridge", "hanging up"} {
		t.Run(by, func(t *testing.T) {
			b := newBridge(t)
			pass := open(t, b, "t")
			var started, ended, clients sync.WaitGroup
			started.Add(2)
			ended.Add(2)
			revoke := pass.Grant(func(ctx context.Context, _ string, _ jsontext.Value) plugin.ToolResult {
				defer ended.Done()
				started.Done()
				<-ctx.Done()
				return plugin.ToolResult{}
			})
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			for range 2 {
				clients.Go(func() {
					if response, err := http.DefaultClient.Do(callRequest(ctx, pass, `{"name":"t"}`)); err == nil {
						response.Body.Close()
					}
				})
			}
			started.Wait()
			map[string]func(){
				"revoke": revoke, "a new grant": func() { pass.Grant(answering("")) }, "closing the pass": pass.Close,
				"closing the bridge": func() { _ = b.Close() }, "hanging up": hangUp,
			}[by]()
			ended.Wait()
			clients.Wait()
		})
	}
}

func TestASlowCallSendsHeartbeatsAndThenValidJSON(t *testing.T) {
	b := newBridge(t)
	b.heartbeat = time.Millisecond
	pass := open(t, b, "t")
	finish := make(chan struct{})
	pass.Grant(func(context.Context, string, jsontext.Value) plugin.ToolResult {
		<-finish
		return plugin.ToolResult{Parts: []plugin.Part{{Text: "late"}}}
	})
	response, err := http.DefaultClient.Do(callRequest(t.Context(), pass, `{"name":"t"}`))
	close(finish)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.Header.Get("Content-Type") != "application/json" || body[0] != ' ' || !jsontext.Value(body).IsValid() || !strings.Contains(string(body), "late") {
		t.Errorf("got %v %q", response.Header, body)
	}
}

func TestListensOnlyBetweenOpenAndClose(t *testing.T) {
	b := New()
	if b.server != nil {
		t.Error("listening before Open")
	}
	pass := open(t, b)
	if list, err := connect(t, pass, "").ListTools(t.Context(), nil); err != nil || len(list.Tools) != 0 {
		t.Errorf("with no tools: got %v, %v", list, err)
	}
	for range 2 {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	}
	if _, err := b.Open(nil); err == nil {
		t.Error("opened a closed bridge")
	}
	if response, err := http.DefaultClient.Do(callRequest(t.Context(), pass, "{}")); err == nil {
		response.Body.Close()
		t.Error("still listening")
	}
}

func BenchmarkHandshake(b *testing.B) {
	bridge := newBridge(b)
	for b.Loop() {
		pass := open(b, bridge, "a", "b", "c", "d", "e")
		if _, err := connect(b, pass, "").ListTools(b.Context(), nil); err != nil {
			b.Fatal(err)
		}
		pass.Close()
	}
}
