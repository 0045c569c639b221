// Package pinch runs AI CLIs and API providers as one chain of models that
// never loses the conversation.
//
// Most programs need two calls: [New] builds an engine from a config and
// plugins, and [Engine.Run] answers a turn.
package pinch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"example.com/pinch/config"
	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/memory"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/runner/api"
	"example.com/pinch/internal/runner/cli"
	"example.com/pinch/internal/session"
	"example.com/pinch/internal/store"
	"example.com/pinch/internal/tools"
	"example.com/pinch/internal/wire/protocols"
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
	keepAlive bool
	log       *slog.Logger
	stateDir  string
	registry  *route.Registry
	table     atomic.Pointer[route.Table]

	lanes      *lane.Lanes
	supervisor *proc.Supervisor
	toolbox    *tools.Box
	clis       *cli.Runner
	apis       *api.Runner
	runners    map[route.Kind]runner.Runner
	calls      calls

	// opening guards the store and its sweeper, which wait for the first call so
	// that building an engine touches no file.
	opening     sync.Mutex
	store       *store.Store
	stopSweeper func()

	closeOnce func() error
}

// New builds an engine. A config that its plugins cannot serve gives a [*config.Error].
func New(cfg *config.Config, options Options) (_ *Engine, err error) {
	defer panics.Recover(&err)
	e := &Engine{
		keepAlive: options.KeepAlive, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), stateDir: cfg.StateDir,
		lanes:      lane.New(filepath.Join(cfg.StateDir, "locks")),
		supervisor: proc.NewSupervisor(filepath.Join(cfg.StateDir, "run")),
		apis:       api.New(),
	}
	if e.registry, err = route.NewRegistry(append([]plugin.Plugin{memoryTools}, options.Plugins...), protocols.All()); err != nil {
		return nil, err
	}
	e.toolbox = tools.NewBox(e.registry.Tools, e.supervisor)
	e.clis = cli.New(cli.Options{StateDir: e.stateDir, KeepAlive: e.keepAlive, Supervisor: e.supervisor, Lanes: e.lanes, Log: e.log})
	e.runners = map[route.Kind]runner.Runner{route.CLI: e.clis, route.API: e.apis}
	e.closeOnce = sync.OnceValue(e.close)
	if err := e.Reload(cfg); err != nil {
		return nil, err
	}
	return e, nil
}

func memoryTools(registry plugin.Registry) {
	for _, tool := range memory.Tools() {
		registry.RegisterTool(tool)
	}
}

// Reload makes later turns use another config. After an error the old one stays.
// Live processes that it outdates are replaced at their next turn.
func (e *Engine) Reload(cfg *config.Config) (err error) {
	defer panics.Recover(&err)
	if cfg.StateDir != e.stateDir {
		return &config.Error{Problem: "the state folder cannot change while pinch runs; restart it"}
	}
	table, err := route.NewTable(cfg, e.registry)
	if err != nil {
		return err
	}
	e.table.Store(table)
	e.clis.Configure(cfg)
	return nil
}

// Config returns the config in use.
func (e *Engine) Config() *config.Config { return e.table.Load().Config }

// Close ends running turns and every child process, and waits for that. It may be
// called more than once, also at once: each call returns when all has ended.
func (e *Engine) Close() error { return e.closeOnce() }

func (e *Engine) close() error {
	e.calls.endAll()
	if e.store != nil {
		e.stopSweeper()
	}
	var closing sync.WaitGroup
	var cliErr, storeErr error
	closing.Go(func() { cliErr = e.clis.Close() })
	closing.Go(e.toolbox.Close)
	if e.store != nil {
		storeErr = e.store.Close()
	}
	closing.Wait()
	e.apis.Close()
	return errors.Join(storeErr, cliErr, e.supervisor.Close())
}

// begin starts a call that needs the store, under one config from start to end.
// The engine does not close until the call has ended.
func (e *Engine) begin(ctx context.Context, table *route.Table) (*call, chain.Services, error) {
	c, err := e.calls.begin(ctx)
	if err != nil {
		return nil, chain.Services{}, err
	}
	db, err := e.openStore()
	if err != nil {
		c.end()
		return nil, chain.Services{}, err
	}
	return c, e.services(table, db), nil
}

func (e *Engine) services(table *route.Table, db *store.Store) chain.Services {
	return chain.Services{
		Runners: e.runners, Log: e.log,
		Router:   route.Router{Table: table, Store: db, Lanes: e.lanes, Supervisor: e.supervisor},
		Sessions: session.Sessions{Store: db, Lanes: e.lanes, Log: e.log, Resets: table.Config.Session},
	}
}

// openStore opens it once, and tries again after an error, since a full disk may not stay full.
func (e *Engine) openStore() (*store.Store, error) {
	e.opening.Lock()
	defer e.opening.Unlock()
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
	if err != nil {
		return nil, err
	}
	e.store, e.stopSweeper = db, e.startSweeper(db)
	return db, nil
}
