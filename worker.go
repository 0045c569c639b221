package pinch

import (
	"errors"
	"maps"
	"time"

	"github.com/google/uuid"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

const (
	// bridgeURLVariable tells a CLI that has no MCP mode where the bridge is.
	bridgeURLVariable = "OPENCLAW_MCP_URL"
	// spareLife bounds how stale the CLI's own settings can be in a spare.
	spareLife = time.Hour
)

// A worker is a CLI's process with its pass to the bridge.
type worker struct {
	process *clirun.Process
	// pass is nil without bundleMcp.
	pass      *bridge.Pass
	recipeKey string
	// launchID is the session id that the process was started with, if any.
	launchID string
	// binding is the session as this process holds it.
	binding history.Binding
	// parked is a turn of the CLI that waits for the caller's tool results.
	parked   *exchange
	status   LiveProcess
	label    string
	prompted time.Time
}

// A LiveProcess is a CLI that is waiting for a turn.
type LiveProcess struct {
	PID   int    `json:"pid"`
	Model string `json:"model"`
	// State is "idle", "parked" (waiting for a tool result) or "spare".
	State      string    `json:"state"`
	Since      time.Time `json:"since"`
	Agent      string    `json:"agent,omitzero"`
	SessionKey string    `json:"sessionKey,omitzero"`
	SessionID  string    `json:"sessionId,omitzero"`
}

// launchFor returns a recipe's launch for a session to resume, or for a new one.
func (p *recipe) launchFor(resumeID string, prompt *plugin.Prompt) plugin.Launch {
	launch := p.launch
	launch.Env = maps.Clone(launch.Env)
	launch.SessionID, launch.Resume = resumeID, resumeID != ""
	launch.Images = prompt != nil && len(prompt.Images) > 0
	if !launch.Resume && clirun.TakesNewID(p.backend.Config) {
		launch.SessionID = uuid.NewString()
	}
	return launch
}

func giveBridge(launch *plugin.Launch, url, token string) {
	launch.MCP = &plugin.MCPServer{Name: bridge.Name, URL: url, TokenVariable: bridge.TokenVariable}
	launch.Env[bridge.TokenVariable], launch.Env[bridgeURLVariable] = token, url
}

// startWorker starts a process. A nil prompt asks for one that can wait.
func (e *Engine) startWorker(p *recipe, resumeID string, prompt *plugin.Prompt) (w *worker, err error) {
	w = &worker{recipeKey: p.key}
	launch := p.launchFor(resumeID, prompt)
	w.launchID = launch.SessionID
	delete(launch.Env, bridge.TokenVariable)
	if *p.backend.Config.BundleMCP {
		if w.pass, err = e.bridge.Open(p.tools); err != nil {
			return nil, err
		}
		w.pass.ToolMeta = p.backend.ToolMeta
		giveBridge(&launch, w.pass.URL, w.pass.Token)
		launch.MCP.NoTools = len(p.tools) == 0
	}
	if w.process, err = clirun.Start(e.supervisor, p.backend, p.program, launch, prompt); err != nil {
		w.closePass()
		return nil, err
	}
	w.status = LiveProcess{PID: w.process.PID(), Model: p.model}
	return w, nil
}

func (w *worker) token() string {
	if w.pass == nil {
		return ""
	}
	return w.pass.Token
}

func (w *worker) Alive() bool { return w.process.Alive() && (w.parked == nil || !w.parked.ended()) }

func (w *worker) Close() {
	if w.parked != nil {
		w.parked.abandon()
	}
	w.process.Close()
	w.closePass()
}

func (w *worker) closePass() {
	if w.pass != nil {
		w.pass.Close()
	}
}

// release keeps a worker for its session's next turn, if it is worth keeping.
func (e *Engine) release(key string, w *worker, conv *conversation, wanted bool) {
	if !wanted || !e.options.KeepAlive || !w.process.Live() && w.parked == nil {
		e.retire(key, w)
		return
	}
	w.status.Agent, w.status.SessionKey, w.status.SessionID = conv.session.Agent, conv.session.Key, conv.session.ID
	limits := e.Config().Gateway
	e.live.Put(key, w, limits.LiveIdle)
	e.live.Trim(limits.MaxLiveProcesses - len(e.slots.running))
}

// retire ends a worker, if there is one, without making the turn wait.
func (e *Engine) retire(key string, w *worker) {
	if w != nil {
		e.live.Retire(key, w)
	}
}

// prepareSpare starts, in the background, a process for the next conversation
// that begins like the last one did.
func (e *Engine) prepareSpare(p *recipe) {
	keep := e.Config().Gateway.Spares
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.options.KeepAlive || keep <= 0 || e.closed || e.warming[p.key] || e.spares.Has(p.key) {
		return
	}
	e.warming[p.key] = true
	e.inFlight.Go(func() {
		if w, err := e.startWorker(p, "", nil); err == nil {
			e.spares.Put(p.key, w, spareLife)
			e.spares.Trim(keep)
		} else if !errors.Is(err, clirun.ErrNotLive) {
			e.log.Warn("cannot start a spare", "model", p.model, "error", err)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.warming, p.key)
	})
}

// IsAnswering reports whether a CLI session is working on a turn of this engine.
// A server can so tell that a request comes from its own backend.
func (e *Engine) IsAnswering(cliSessionID string) bool {
	for w := range e.answering.Range {
		if cliSessionID != "" && w.(*worker).launchID == cliSessionID {
			return true
		}
	}
	return false
}

// LiveProcesses lists the CLIs that are waiting, spares last.
func (e *Engine) LiveProcesses() (processes []LiveProcess) {
	list := func(state string) func(*worker, time.Time) {
		return func(w *worker, since time.Time) {
			status := w.status
			if status.State, status.Since = state, since; w.parked != nil {
				status.State = "parked"
			}
			processes = append(processes, status)
		}
	}
	e.live.Each(list("idle"))
	e.spares.Each(list("spare"))
	return processes
}
