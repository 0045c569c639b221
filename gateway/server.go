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
	// localKey is accepted like the token, from processes that can read the state folder.
	localKey string

	// open serves what needs no token, and passes the rest to guarded.
	open, guarded *http.ServeMux
	access        atomic.Pointer[access]
	approvals     *approvals
	signIns       signIns
	meters        *meters
	work          work
	bodies        *bodies
	// configError is why the last reload failed, or nil.
	configError atomic.Pointer[string]

	// reloading guards the three fields below it, and changes of access.
	reloading sync.Mutex
	// inputs are the files and secrets that the next config must have too.
	inputs gatewayapi.Inputs
	// published says that commands read the inputs from the state folder.
	published bool
	// loadFailed says that the last reload could not even read the config.
	loadFailed bool

	// The rest is set by Start.
	url        string
	http       *http.Server
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	lock       *flock.Flock
	// withdraw removes the record by which commands find this gateway.
	withdraw func()
}

// New builds a server on an engine, which should have KeepAlive set. It makes
// the token if there is none yet, and refuses an unsafe config with a [*config.Error].
func New(engine *pinch.Engine, options Options) (*Server, error) {
	s := &Server{
		engine: engine, options: options, log: options.Logger, started: time.Now(), localKey: rand.Text(),
		open: http.NewServeMux(), guarded: http.NewServeMux(), approvals: newApprovals(), bodies: newBodies(),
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
	s.setAccess(access)
	s.inputs, err = gatewayapi.InputsOf(context.Background(), engine.Config(), nil)
	if err != nil {
		return nil, err
	}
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
		log:      s.log,
		approve:  func(ctx context.Context, approval pinch.Approval) bool { return s.approvals.ask(ctx, approval, nil) },
		finished: s.finished,
		bodies:   s.bodies,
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
	panicked := catchPanic(s.log, "the request", func() {
		if s.access.Load().admitsSite(response, r) {
			s.open.ServeHTTP(response, r)
		}
	})
	if panicked != nil && response.started {
		// Only a broken connection can still tell the caller that the response is not whole.
		defer panic(http.ErrAbortHandler)
	} else if panicked != nil {
		writeRefusal(response, r, refusalOf(panicked))
	}
	// The pattern is recorded, not the path, which is the caller's text.
	s.meters.request(r.Pattern, response.status)
	level := slog.LevelInfo
	if r.Method != http.MethodPost && response.status < http.StatusBadRequest {
		level = slog.LevelDebug
	}
	s.log.Log(r.Context(), level, "request", "route", r.Pattern, "status", response.status, "ms", time.Since(start).Milliseconds())
}

// A statusWriter notes a response's status, and whether it is too late to change it.
type statusWriter struct {
	http.ResponseWriter
	status  int
	started bool
}

func (w *statusWriter) WriteHeader(status int) {
	w.status, w.started = status, true
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(data []byte) (int, error) {
	w.started = true
	return w.ResponseWriter.Write(data)
}

func (w *statusWriter) FlushError() error {
	w.started = true
	return http.NewResponseController(w.ResponseWriter).Flush()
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
	// Whoever finds the record must find this gateway's inputs, not those of the last.
	err = s.publishInputs()
	if err == nil {
		s.withdraw, err = gatewayapi.Record{PID: os.Getpid(), URL: s.url, Key: s.localKey}.Publish(stateDir)
	}
	if err != nil {
		return "", errors.Join(err, listener.Close(), s.lock.Close())
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s.cancel = cancel
	s.http = &http.Server{
		Handler: s, ReadHeaderTimeout: headerTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.spawn("serving", func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("cannot accept connections", "error", err)
		}
	})
	s.spawn("the start of spares", s.engine.Warm)
	s.spawn("tidying", func() { sweepRedirectFiles(redirectDir(s.engine.Config())) })
	if s.options.Load != nil {
		seen := s.stamps()
		s.spawn("the watch on the config", func() { s.watchConfig(ctx, seen) })
	}
	return s.url, nil
}

// spawn starts a goroutine that Shutdown waits for. If it panics, the gateway goes on.
func (s *Server) spawn(task string, run func()) {
	s.background.Go(func() { _ = catchPanic(s.log, task, run) })
}

// claim takes the lock that only one gateway of a state folder can hold.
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
	s.signIns.removeRedirectFiles()
	return errors.Join(err, s.lock.Close())
}
