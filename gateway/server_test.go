package gateway

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugins"
)

// A serverRig is a state folder whose chain is one API, and which finds no CLI.
type serverRig struct {
	*testing.T
	*Server
	state   string
	environ []string
	model   *modeltest.Server
}

func newServerRig(t *testing.T, settings string, environ ...string) *serverRig {
	r := &serverRig{T: t, state: t.TempDir(), model: modeltest.Start(t)}
	r.environ = append([]string{"HOME=" + t.TempDir(), "PINCH_HOME=" + r.state}, environ...)
	r.configure(settings)
	return r
}

func (r *serverRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *serverRig) configure(settings string) {
	r.must(os.WriteFile(filepath.Join(r.state, "pinch.json5"), fmt.Appendf(nil, `{
		models: {providers: {api: {api: "openai-completions", baseUrl: %q}}},
		agents: {defaults: {model: "api/model"}}, %s}`, r.model.BaseURL(modeltest.OpenAIChat), settings), 0o600))
}

func (r *serverRig) load(environ ...string) (*config.Config, error) {
	return config.Load(config.Source{Environ: append(r.environ[:len(r.environ):len(r.environ)], environ...)})
}

func (r *serverRig) build() (*Server, error) {
	cfg, err := r.load()
	r.must(err)
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	r.must(err)
	r.Cleanup(func() { r.must(engine.Close()) })
	return New(engine, Options{Load: func() (*config.Config, error) { return r.load() }})
}

// mount builds the server, without listening.
func (r *serverRig) mount() *serverRig {
	var err error
	r.Server, err = r.build()
	r.must(err)
	return r
}

func (r *serverRig) start() *gatewayapi.Client {
	_, err := r.mount().Start(0)
	r.must(err)
	r.Cleanup(func() { r.must(r.Shutdown(context.Background())) })
	client, err := gatewayapi.Find(r.state)
	r.must(err)
	return client
}

// call serves one request. Headers come in pairs.
func (r *serverRig) call(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, "http://127.0.0.1:7462"+path, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	r.ServeHTTP(response, request)
	return response
}

func (r *serverRig) accepts(token string) bool {
	return r.call("GET", "/metrics", "", "X-Api-Key", token).Code == http.StatusOK
}

func (r *serverRig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestWhoMayCall(t *testing.T) {
	r := newServerRig(t, `gateway: {auth: {token: "right"}, allowedHosts: ["Box.lan"], allowedOrigins: ["https://app.example/"]}`).mount()
	const key = "X-Api-Key"
	for _, c := range []struct {
		status  int
		headers []string
	}{
		{200, []string{key, "right"}},
		{200, []string{"Authorization", "bearer  right"}},
		{200, []string{"Authorization", "Bearer right", key, "the client's own"}},
		{401, nil},
		{401, []string{"Authorization", "Bearer "}},
		{401, []string{"Authorization", "Basic right"}},
		{401, []string{key, "righ"}},
		{200, []string{key, "right", "Host", "LOCALHOST:1"}},
		{200, []string{key, "right", "Host", "[::1]:7462"}},
		{200, []string{key, "right", "Host", "box.lan:7462"}},
		{403, []string{key, "right", "Host", "127.0.0.1.example"}},
		{403, []string{key, "right", "Host", "192.0.2.1:7462"}},
		{200, []string{key, "right", "Origin", "http://127.0.0.1:7462"}},
		{200, []string{key, "right", "Origin", "https://app.example"}},
		{403, []string{key, "right", "Origin", "http://127.0.0.1:3000"}},
		{403, []string{key, "right", "Origin", "https://app.example.org"}},
		{403, []string{key, "right", "Origin", "null"}},
	} {
		for _, path := range []string{"/v1/models", "/metrics", "/pinch/v1/status", "/pinch/v1/approvals"} {
			if got := r.call("GET", path, "", c.headers...); got.Code != c.status {
				t.Errorf("%s with %q: got %d, want %d", path, c.headers, got.Code, c.status)
			}
		}
	}
	if got := r.call("GET", "/healthz", ""); got.Code != 200 {
		t.Errorf("/healthz without a token: %d", got.Code)
	}
	got := r.call("OPTIONS", "/v1/messages", "", "Origin", "https://app.example", "Access-Control-Request-Headers", "x-api-key")
	if h := got.Header(); got.Code != 204 || h.Get("Access-Control-Allow-Origin") != "https://app.example" || h.Get("Access-Control-Allow-Headers") != "x-api-key" {
		t.Errorf("a preflight got %d, %v", got.Code, h)
	}
}

func TestNoAuthIsForLoopbackOnly(t *testing.T) {
	r := newServerRig(t, `gateway: {auth: {mode: "none"}, allowedOrigins: ["*"]}`).mount()
	if !r.accepts("") || r.call("GET", "/v1/models", "", "Origin", "https://page.example").Code != 403 {
		t.Error("want programs let in, and pages kept out")
	}
	r.configure(`gateway: {bind: "lan", auth: {mode: "none"}}`)
	if _, err := r.build(); !errors.As(err, new(*config.Error)) {
		t.Errorf("got %v", err)
	}
	// A reload cannot move the listener, so it is the first address that counts.
	r.configure(`gateway: {bind: "lan"}`)
	r.mount().configure(`gateway: {bind: "loopback", auth: {mode: "none"}}`)
	if r.Reload() == nil || r.accepts("") {
		t.Error("a reload opened the gateway to the network")
	}
}

func TestTokenIsMadeOnceAndPrivate(t *testing.T) {
	r := newServerRig(t, "")
	cfg, err := r.load()
	r.must(err)
	var tokens [8]string
	var racing sync.WaitGroup
	for i := range tokens {
		racing.Go(func() { tokens[i], _ = gatewayapi.Token(t.Context(), cfg) })
	}
	racing.Wait()
	r.mount()
	for _, token := range tokens {
		if !r.accepts(token) {
			t.Fatalf("of %q, one is refused", tokens)
		}
	}
	if info, err := os.Stat(gatewayapi.TokenPath(cfg)); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	r.must(os.WriteFile(gatewayapi.TokenPath(cfg), []byte("\uFEFFmine\r\n"), 0o600))
	if r.must(r.Reload()); !r.accepts("mine") || r.accepts(tokens[0]) {
		t.Error("an edited token file was not taken up")
	}
	r.configure(`gateway: {auth: {token: "${UNSET}"}}`)
	if _, err := r.build(); err == nil || !strings.Contains(err.Error(), "UNSET") {
		t.Errorf("a token from an unset variable gave %v", err)
	}
}

func TestReloadFollowsEveryFileAndSurvivesABadOne(t *testing.T) {
	t.Parallel()
	r := newServerRig(t, `gateway: {auth: {token: "one"}}`)
	client := r.start()
	r.configure(`gateway: {auth: {token: "two"}}, "`)
	r.await("the error", func() bool {
		status, err := client.Status(t.Context())
		return err == nil && strings.Contains(status.ConfigError, "pinch.json5:")
	})
	if !r.accepts("one") {
		t.Error("a bad config replaced the good one")
	}
	r.configure(`gateway: {$include: "gateway.json5"}`)
	r.await("the missing file's error", func() bool { return strings.Contains(*r.configError.Load(), "gateway.json5") })
	r.must(os.WriteFile(filepath.Join(r.state, "gateway.json5"), []byte(`{auth: {token: "three"}}`), 0o600))
	r.await("the included token", func() bool { return r.accepts("three") })
	r.must(os.WriteFile(filepath.Join(r.state, "gateway.json5"), []byte(`{auth: {token: "${MINE}"}, http: {endpoints: {responses: {enabled: false}}}}`), 0o600))
	r.must(os.WriteFile(filepath.Join(r.state, ".env"), []byte("MINE=four"), 0o600))
	r.await("the token of .env", func() bool { return r.accepts("four") })
	if got := r.call("POST", "/v1/responses", "{}", "X-Api-Key", "four"); got.Code != 404 {
		t.Errorf("an endpoint that is off answered %d", got.Code)
	}
}

func TestOneGatewayForAStateFolder(t *testing.T) {
	r := newServerRig(t, "")
	client := r.start()
	second, err := r.build()
	r.must(err)
	if _, err := second.Start(0); err == nil || !strings.Contains(err.Error(), client.URL) {
		t.Errorf("a second gateway got %v", err)
	}
	if info, err := os.Stat(filepath.Join(r.state, "gateway.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAStrangerOnThePortIsSentNothing(t *testing.T) {
	r := newServerRig(t, "")
	stranger, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer stranger.Close()
	withdraw, err := gatewayapi.Record{URL: "http://" + stranger.Addr().String(), Key: "secret"}.Publish(r.state)
	r.must(err)
	client, err := gatewayapi.Find(r.state)
	r.must(err)
	// What a kill leaves: the file, without its lock.
	path := filepath.Join(r.state, "gateway.json")
	stale, err := os.ReadFile(path)
	withdraw()
	r.must(errors.Join(err, os.WriteFile(path, stale, 0o600)))

	if _, err := gatewayapi.Find(r.state); !errors.Is(err, gatewayapi.ErrNotRunning) {
		t.Errorf("a stale record gave %v", err)
	}
	if _, err := client.Run(t.Context(), pinch.Turn{Message: "private"}); !errors.As(err, new(*gatewayapi.DeclinedError)) {
		t.Errorf("a client from before got %v", err)
	}
	if got := firstRequest(t, stranger); got != "" {
		t.Errorf("the stranger got %q", got)
	}
}

func firstRequest(t *testing.T, listener net.Listener) string {
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	data, _ := io.ReadAll(conn)
	return string(data)
}

func TestASuspendedGatewayNeverGetsTheTurn(t *testing.T) {
	t.Parallel()
	r := newServerRig(t, "")
	suspended, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer suspended.Close()
	withdraw, err := gatewayapi.Record{URL: "http://" + suspended.Addr().String()}.Publish(r.state)
	r.must(err)
	defer withdraw()
	client, err := gatewayapi.Find(r.state)
	r.must(err)
	_, err = client.Run(t.Context(), pinch.Turn{Message: "only once"})
	if got := firstRequest(t, suspended); !errors.As(err, new(*gatewayapi.DeclinedError)) || strings.Contains(got, "only once") {
		t.Errorf("the client got %v, and the gateway %q", err, got)
	}
}

func TestOnlyALikeCallerIsServed(t *testing.T) {
	withClaude := t.TempDir()
	r := newServerRig(t, `skills: {load: {extraDirs: ["${SKILLS}"]}}, gateway: {auth: {token: "${DOOR}"}}`,
		"SKILLS=/a", "DOOR=one", "OPENAI_API_KEY=ours", "PATH="+t.TempDir())
	r.must(os.WriteFile(filepath.Join(withClaude, "claude"), nil, 0o700))
	client := r.start()
	for variable, served := range map[string]bool{
		"TERM=xterm": true, "PWD=/elsewhere": true, "PATH=" + t.TempDir(): true, "DOOR=two": true, "PINCH_GATEWAY_TOKEN=x": true,
		"STARSHIP_SESSION_KEY=7": true, "CLAUDE_CODE_ENTRYPOINT=cli": true, "ANTHROPIC_API_KEY=": true,
		"OPENAI_API_KEY=theirs": false, "OPENAI_API_KEY=": false, "ANTHROPIC_API_KEY=new": false, "ANY_VENDORS_KEY=x": true,
		"CLAUDE_CONFIG_DIR=/other": false, "CODEX_HOME=/other": false, "GOOGLE_CLOUD_PROJECT=p": false, "HOME=/other": false,
		"https_proxy=http://proxy.example": false, "SKILLS=/b": false, "PATH=" + withClaude: false,
	} {
		cfg, err := r.load(variable)
		r.must(err)
		client.Caller = gatewayapi.NewCaller("", cfg)
		before := r.model.Count()
		_, err = client.Run(t.Context(), pinch.Turn{Message: "hi"})
		name, _, _ := strings.Cut(variable, "=")
		if declined, ok := errors.AsType[*gatewayapi.DeclinedError](err); served && err != nil ||
			!served && (!ok || !strings.Contains(declined.Reason, name) || r.model.Count() > before) {
			t.Errorf("with %s got %v", variable, err)
		}
	}
	own := r.engine.Config()
	other, err := config.Parse([]byte(`{}`), config.Source{Environ: r.environ})
	r.must(err)
	for _, client.Caller = range []*gatewayapi.Caller{gatewayapi.NewCaller("", other), gatewayapi.NewCaller("newer", own)} {
		if client.Match(t.Context()) == nil {
			t.Errorf("%+v was served", client.Caller)
		}
	}
}

func TestErrorsCrossTheWire(t *testing.T) {
	r := newServerRig(t, "")
	client := r.start()
	r.model.Always(modeltest.Status(400))
	for _, turn := range []pinch.Turn{{Message: " "}, {Message: "hi", Agent: "nobody"}, {Message: "hi"}} {
		_, local := r.engine.Run(t.Context(), turn)
		_, remote := client.Run(t.Context(), turn)
		if remote.Error() != local.Error() || reflect.TypeOf(errors.Unwrap(remote)) != reflect.TypeOf(local) {
			t.Errorf("got %#v, want %#v", remote, local)
		}
	}
	for _, sentinel := range []error{pinch.ErrBusy, pinch.ErrStopped, pinch.ErrClosed, context.DeadlineExceeded} {
		if !errors.Is(gatewayapi.ErrorOf(fmt.Errorf("wrapped: %w", sentinel)), sentinel) {
			t.Errorf("%v is lost", sentinel)
		}
	}
}

func TestAnAnswerThatCannotBeStoredIsDelivered(t *testing.T) {
	r := newServerRig(t, "")
	client := r.start()
	_, err := client.Status(t.Context())
	r.must(err)
	db, err := sql.Open("sqlite", filepath.Join(r.state, "pinch.db")+"?_pragma=busy_timeout(10000)")
	r.must(err)
	_, err = db.Exec(`CREATE TRIGGER full BEFORE INSERT ON messages BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
	r.must(errors.Join(err, db.Close()))

	if result, err := client.Run(t.Context(), pinch.Turn{Message: "hi"}); !errors.Is(err, pinch.ErrNotStored) || result.Text != modeltest.DefaultText {
		t.Errorf("got %+v, %v", result, err)
	}
	got := r.call("POST", "/v1/responses", `{"model":"pinch","input":"hi"}`, "X-Api-Key", r.localKey, "X-Pinch-Session", "main")
	if got.Code != 200 || !strings.Contains(got.Body.String(), modeltest.DefaultText) || !strings.Contains(got.Header().Get("X-Pinch-Notice"), "could not be stored") {
		t.Errorf("got %d, %v, %s", got.Code, got.Header(), got.Body)
	}
	got = r.call("POST", "/v1/responses", `{"model":"pinch","input":"hi","stream":true}`, "X-Api-Key", r.localKey, "X-Pinch-Session", "main")
	if _, after, _ := strings.Cut(got.Body.String(), modeltest.DefaultText); !strings.Contains(after, "could not be stored") {
		t.Errorf("the stream does not own up after its text: %s", got.Body)
	}
}

func TestMetricsHoldNoneOfTheCallersText(t *testing.T) {
	r := newServerRig(t, `gateway: {auth: {mode: "none"}}`).mount()
	for i := range 2 * maxModelLabels {
		r.call("POST", "/v1/responses", fmt.Sprintf(`{"model":"api/m\"}{,%d","input":"private"}`, i))
		r.call("GET", fmt.Sprintf("/v1/models/private%d", i), "")
	}
	text := r.call("GET", "/metrics", "").Body.String()
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "pinch_") || strings.Contains(line, "private") || strings.Count(line, "{") > 1 {
			t.Errorf("the line %q", line)
		}
	}
	if strings.Count(text, "pinch_attempts_total") != maxModelLabels+1 || !strings.Contains(text, `pinch_tokens_total{model="other",kind="output"} 320`) {
		t.Errorf("got\n%s", text)
	}
}

func TestSilenceAndAbsenceDeny(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, start := newApprovals(), time.Now()
		if a.ask(t.Context(), pinch.Approval{}, nil) || time.Since(start) > 0 {
			t.Error("with nobody there, want a denial at once")
		}
		go a.watch(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "GET", "/", nil))
		synctest.Wait()
		if a.ask(t.Context(), pinch.Approval{}, nil) || time.Since(start) != 2*time.Minute {
			t.Errorf("silence lasted %s", time.Since(start))
		}
		if questions, _ := a.snapshot(); len(questions.Pending) > 0 {
			t.Errorf("%v still waits", questions)
		}
	})
}
