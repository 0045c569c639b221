// Package pinch runs AI CLIs and API providers as one chain of models that
// never loses the conversation.
//
// Most programs need two calls: [New] builds an engine from a config and
// plugins, and [Engine.Run] answers a turn.
package pinch

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"example.com/pinch/config"
	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/mcpclient"
	"example.com/pinch/internal/pool"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// Options are an engine's optional parts.
type Options struct {
	// Plugins supply every backend; plugins.Standard returns the bundled ones.
	Plugins []plugin.Plugin
	// KeepAlive keeps CLI processes between turns, and warm spares for new
	// conversations. Without it each ends with its turn.
	KeepAlive bool
	// Logger gets no secrets and no message text. Nil discards.
	Logger *slog.Logger
}

// An Engine runs turns. It is safe for concurrent use, and any number of
// engines and processes may share a state folder.
type Engine struct {
	options  Options
	log      *slog.Logger
	stateDir string
	setup    atomic.Pointer[setup]
	registry *registry

	// openStore waits for the first use, so that building an engine touches no file.
	openStore  func() (*store.Store, error)
	lanes      *lane.Lanes
	supervisor *proc.Supervisor
	bridge     *bridge.Bridge
	mcp        *mcpclient.Manager
	transport  *http.Transport
	live       pool.Pool[*worker]
	spares     pool.Pool[*worker]
	slots      slots
	// answering holds, as keys, the workers that are in an attempt.
	answering    sync.Map
	asking       sync.Mutex
	sweeping     sync.Mutex
	stopSweeping func()

	mu       sync.Mutex
	store    *store.Store
	closed   bool
	running  map[*run]struct{}
	warming  map[string]bool
	inFlight sync.WaitGroup
}

// New builds an engine. A config that its plugins cannot serve gives a [*config.Error].
func New(cfg *config.Config, options Options) (*Engine, error) {
	registry, err := newRegistry(options.Plugins)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		options: options, log: options.Logger, stateDir: cfg.StateDir, registry: registry,
		lanes:      lane.New(filepath.Join(cfg.StateDir, "locks")),
		supervisor: proc.NewSupervisor(filepath.Join(cfg.StateDir, "run")),
		bridge:     bridge.New(),
		slots:      slots{running: make(chan struct{}, maxRunningCLIs)},
		running:    map[*run]struct{}{}, warming: map[string]bool{},
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: 128,
		},
	}
	if e.log == nil {
		e.log = slog.New(slog.DiscardHandler)
	}
	e.mcp = mcpclient.NewManager(e.spawnMCP)
	e.openStore = e.storeOpener()
	if err := e.Reload(cfg); err != nil {
		return nil, err
	}
	return e, nil
}

// Reload makes later turns use another config. After an error the old one stays.
// Live processes that it outdates are replaced at their next turn.
func (e *Engine) Reload(cfg *config.Config) error {
	if cfg.StateDir != e.stateDir {
		return &config.Error{Problem: "the state folder cannot change while pinch runs; restart it"}
	}
	s, err := newSetup(cfg, e.registry)
	if err != nil {
		return err
	}
	e.setup.Store(s)
	e.spares.Trim(0)
	return nil
}

// Config returns the config in use.
func (e *Engine) Config() *config.Config { return e.setup.Load().cfg }

// storeOpener returns a function that opens the store once, and tries again
// after an error, since a full disk may not stay full.
func (e *Engine) storeOpener() func() (*store.Store, error) {
	var opening sync.Mutex
	return func() (*store.Store, error) {
		opening.Lock()
		defer opening.Unlock()
		if e.store != nil {
			return e.store, nil
		}
		for _, dir := range []string{"locks", "run"} {
			if err := os.MkdirAll(filepath.Join(e.stateDir, dir), 0o700); err != nil {
				return nil, err
			}
		}
		e.supervisor.EndSurvivors()
		e.lanes.Sweep()
		db, err := store.Open(filepath.Join(e.stateDir, "pinch.db"))
		e.store = db
		if err == nil {
			e.stopSweeping = e.keepSweeping(db)
		}
		return db, err
	}
}

// use opens the store and keeps the engine from closing until done is called.
func (e *Engine) use() (db *store.Store, done func(), err error) {
	e.mu.Lock()
	if e.closed {
		e.mu.Unlock()
		return nil, nil, ErrClosed
	}
	e.inFlight.Add(1)
	e.mu.Unlock()
	if db, err = e.openStore(); err != nil {
		e.inFlight.Done()
		return nil, nil, err
	}
	return db, e.inFlight.Done, nil
}

// track lets Stop and Close find a turn.
func (e *Engine) track(r *run) (untrack func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.running[r] = struct{}{}; e.closed {
		r.cancel(ErrClosed)
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.running, r)
	}
}

// Stop ends this engine's running and waiting turns of a session, which then
// return [ErrStopped]. It reports whether there were any.
func (e *Engine) Stop(agent, sessionKey string) bool {
	found, _ := e.Config().Agent(agent)
	return e.stop(found.ID, "", shortKey(found.ID, sessionKey))
}

func (e *Engine) stop(agent, account, sessionKey string) (stopped bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for r := range e.running {
		if r.agent.ID == agent && r.turn.Account == account && r.turn.SessionKey == sessionKey && sessionKey != "" {
			r.cancel(ErrStopped)
			stopped = true
		}
	}
	return stopped
}

// Close ends running turns and every child process, and waits for that. It may
// be called more than once.
func (e *Engine) Close() error {
	e.mu.Lock()
	wasClosed := e.closed
	e.closed = true
	for r := range e.running {
		r.cancel(ErrClosed)
	}
	e.mu.Unlock()
	if wasClosed {
		return nil
	}
	e.inFlight.Wait()
	if e.stopSweeping != nil {
		e.stopSweeping()
	}

	var closing sync.WaitGroup
	closing.Go(e.live.Close)
	closing.Go(e.spares.Close)
	closing.Go(func() { e.mcp.Close() })
	var storeErr error
	if e.store != nil {
		storeErr = e.store.Close()
	}
	closing.Wait()
	e.transport.CloseIdleConnections()
	return errors.Join(storeErr, e.bridge.Close(), e.supervisor.Close())
}

func (e *Engine) spawnMCP(command string, args []string, env plugin.Env, dir string) (io.ReadWriteCloser, error) {
	program, _, err := proc.Find(command, env["PATH"])
	if err != nil {
		return nil, err
	}
	scratch, err := e.supervisor.NewScratch()
	if err != nil {
		return nil, err
	}
	process, err := proc.Start(proc.Spec{Path: program, Args: args, Env: env.List(), Dir: dir, Scratch: scratch})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	return process, nil
}

const (
	maxRunningCLIs = 16
	maxWaitingCLIs = 256
)

// slots bounds the CLI turns that run and wait.
type slots struct {
	running  chan struct{}
	admitted atomic.Int32
}

// admit counts a turn that wants a CLI, whether it will wait for a lane or a slot.
func (s *slots) admit() (leave func(), err error) {
	if s.admitted.Add(1) > maxRunningCLIs+maxWaitingCLIs {
		s.admitted.Add(-1)
		return nil, ErrBusy
	}
	return func() { s.admitted.Add(-1) }, nil
}

func (s *slots) acquire(ctx context.Context) (release func(), err error) {
	select {
	case s.running <- struct{}{}:
		return func() { <-s.running }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
