package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/internal/gatewayapi"
)

const (
	headerTime     = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// idleTime outlasts the clients' own, so that it is they who close a connection.
	idleTime = 5 * time.Minute
	// farewellTime lets turns that were ended tell their callers so.
	farewellTime = 5 * time.Second
)

// Options are a server's optional parts.
type Options struct {
	// Logger gets no secrets and no message text. Nil discards.
	Logger *slog.Logger
	// Version is reported by /pinch/v1/status. The pinch command hands its turns
	// only to a gateway of its own version.
	Version string
	// Load reads the config again. With nil it is never reloaded.
	Load func() (*config.Config, error)
}

// A Server is the gateway. Call [Server.Start] and [Server.Shutdown], or mount
// it as a handler. It never closes its engine.
type Server struct {
	engine  *pinch.Engine
	options Options
	log     *slog.Logger
	started time.Time
	// host is the bind address, which a reload cannot change.
	host netip.Addr
	// key is the token for processes that can read the state folder.
	key string

	// open serves what needs no token, and passes the rest to guarded.
	open, guarded *http.ServeMux
	access        atomic.Pointer[access]
	approvals     *approvals
	signIns       signIns
	meters        *meters
	work          work
	reloading     sync.Mutex
	// configError is why the last reload failed, and unreadable says that Load did.
	configError atomic.Pointer[string]
	unreadable  atomic.Bool

	// The rest is set by Start.
	url        string
	http       *http.Server
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	lock       *flock.Flock
	withdraw   func()
}

// New builds a server on an engine, which should have KeepAlive set. It makes
// the token if there is none yet, and refuses an unsafe config with a [*config.Error].
func New(engine *pinch.Engine, options Options) (*Server, error) {
	s := &Server{
		engine: engine, options: options, log: options.Logger, started: time.Now(), key: rand.Text(),
		open: http.NewServeMux(), guarded: http.NewServeMux(), approvals: newApprovals(),
	}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	// Only a config that is unusable, which accessFor refuses, has no address.
	s.host, _ = netip.ParseAddr(engine.Config().Gateway.Host)
	access, err := s.accessFor(engine.Config())
	if err != nil {
		return nil, err
	}
	s.access.Store(access)
	s.meters = newMeters(s)
	s.route()
	return s, nil
}

func (s *Server) route() {
	s.open.Handle("/", s.withToken(s.guarded))
	s.open.HandleFunc("GET /healthz", s.health)
	s.routeDashboard()

	models := http.NewServeMux()
	mountModelAPIs(models, s.engine, modelAPIOptions{
		approve:  func(ctx context.Context, approval pinch.Approval) bool { return s.approvals.ask(ctx, approval, nil) },
		finished: func(_ *http.Request, result *pinch.Result, err error) { s.finished(result, err) },
	})
	s.guarded.Handle("/v1/", s.work.admit(models))
	s.guarded.Handle("/metrics", only(http.MethodGet, s.meters.serve))
	s.guarded.Handle("/pinch/v1/turn", s.work.admit(only(http.MethodPost, s.turn)))
	s.guarded.Handle("/pinch/v1/match", only(http.MethodPost, s.match))
	s.guarded.Handle("/pinch/v1/status", only(http.MethodGet, s.status))
	s.guarded.Handle("/pinch/v1/approvals", only(http.MethodGet, s.approvals.list))
	s.guarded.Handle("/pinch/v1/approvals/watch", only(http.MethodGet, s.approvals.watch))
	s.guarded.Handle("/pinch/v1/approvals/{id}", only(http.MethodPost, s.approvals.answer))
	s.guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, http.StatusNotFound, "there is nothing here; an OpenAI client's base URL ends in /v1, and an Anthropic client's does not")
	})
}

func (s *Server) finished(result *pinch.Result, err error) {
	s.meters.turn(result, err)
	if errors.Is(err, pinch.ErrNotStored) {
		s.log.Error("a turn was answered but not stored", "session", result.SessionID, "error", err)
	}
}

// ServeHTTP checks a request's Host, Origin and token, and answers it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start, response := time.Now(), &statusWriter{ResponseWriter: w, status: http.StatusOK}
	if r.ContentLength != 0 {
		// Even a body that is refused gets read, to keep the connection.
		_ = http.NewResponseController(w).SetReadDeadline(start.Add(bodyTime))
	}
	if s.access.Load().admitsSite(response, r) {
		s.open.ServeHTTP(response, r)
	}
	// The pattern, not the path, which is the caller's text.
	s.meters.request(r.Pattern, response.status)
	level := slog.LevelInfo
	if r.Method != http.MethodPost && response.status < http.StatusBadRequest {
		level = slog.LevelDebug
	}
	s.log.Log(r.Context(), level, "request", "route", r.Pattern, "status", response.status, "ms", time.Since(start).Milliseconds())
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Start listens on the config's address and a port, or any free one for zero,
// and becomes the state folder's one gateway. It returns the URL for this
// machine, and serves in the background until [Server.Shutdown].
func (s *Server) Start(port int) (url string, err error) {
	stateDir := s.engine.Config().StateDir
	if err := s.claim(stateDir); err != nil {
		return "", err
	}
	listener, err := s.listen(port)
	if err != nil {
		return "", errors.Join(err, s.lock.Close())
	}
	if s.withdraw, err = (gatewayapi.Record{PID: os.Getpid(), URL: s.url, Key: s.key}).Publish(stateDir); err != nil {
		return "", errors.Join(err, listener.Close(), s.lock.Close())
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s.cancel = cancel
	s.http = &http.Server{
		Handler: s, ReadHeaderTimeout: headerTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.background.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("cannot accept connections", "error", err)
		}
	})
	s.background.Go(s.engine.Warm)
	if s.options.Load != nil {
		seen := s.stamps()
		s.background.Go(func() { s.watchConfig(ctx, seen) })
	}
	return s.url, nil
}

func (s *Server) claim(stateDir string) error {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	s.lock = flock.New(filepath.Join(stateDir, "gateway.lock"))
	if locked, err := s.lock.TryLock(); locked || err != nil {
		return err
	}
	where := ""
	if other, err := gatewayapi.ReadRecord(stateDir); err == nil {
		where = fmt.Sprintf(", at %s with pid %d", other.URL, other.PID)
	}
	return fmt.Errorf("a gateway already serves %s%s\nhint: use it, stop it, or set PINCH_HOME to another folder", stateDir, where)
}

func (s *Server) listen(port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(s.host.String(), strconv.Itoa(port)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d is in use\nhint: choose another with --port or gateway.port", port)
	} else if err != nil {
		return nil, err
	}
	host := s.host.String()
	if s.host.IsUnspecified() {
		host = "127.0.0.1"
	}
	s.url = "http://" + net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	return listener, nil
}

// Shutdown refuses new turns and lets running ones finish; questions can still
// be answered meanwhile. When ctx ends it ends those that are left. Call it
// once, after a Start that succeeded.
func (s *Server) Shutdown(ctx context.Context) error {
	running, drained := s.work.drain()
	s.log.Info("stopping", "requests", running)
	select {
	case <-drained:
	case <-ctx.Done():
		running, _ = s.work.state()
		s.log.Warn("ending the turns that still run", "requests", running)
	}
	s.cancel(pinch.ErrClosed)
	s.withdraw()
	farewell, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	// Past the deadline, Close cuts whoever is left.
	_ = s.http.Shutdown(farewell)
	err := s.http.Close()
	s.background.Wait()
	return errors.Join(err, s.lock.Close())
}

// work counts the requests that a shutdown waits for.
type work struct {
	mu      sync.Mutex
	running int
	// drained is nil until a shutdown, and closed once nothing runs.
	drained chan struct{}
}

func (k *work) admit(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !k.enter() {
			writeRefusal(w, r, refusalOf(pinch.ErrClosed))
			return
		}
		defer k.leave()
		next.ServeHTTP(w, r)
	}
}

func (k *work) enter() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.drained == nil {
		k.running++
	}
	return k.drained == nil
}

func (k *work) leave() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running--; k.running == 0 && k.drained != nil {
		close(k.drained)
	}
}

func (k *work) drain() (running int, drained <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.drained = make(chan struct{}); k.running == 0 {
		close(k.drained)
	}
	return k.running, k.drained
}

func (k *work) state() (running int, draining bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running, k.drained != nil
}
