package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// turn streams a turn as the engine tells it. Any status but 200 means that
// nothing ran, so the client may run the turn elsewhere. A disconnect cancels it.
func (s *Server) turn(w http.ResponseWriter, r *http.Request) {
	var request gatewayapi.Turn
	decode := func(body []byte) error { return wire.DecodeBody(body, &request) }
	s.bodies.serve(w, r, decode, func() { s.runTurn(w, r, &request) })
}

func (s *Server) runTurn(w http.ResponseWriter, r *http.Request, request *gatewayapi.Turn) {
	if request.Caller != nil && !s.standsInFor(w, r, request.Caller) {
		return
	}
	ctx, stream := startLines(r.Context(), w)
	defer stream.close()
	var askingClient *lineStream
	if request.CanAsk {
		askingClient = stream
	}
	result, err := s.engine.Run(ctx, pinch.Turn{
		Agent: request.Agent, SessionKey: request.SessionKey, Message: request.Message, Images: request.Images,
		Model: request.Model, Fallbacks: request.Fallbacks, Thinking: request.Thinking, AuthProfile: request.AuthProfile,
		Timeout: milliseconds(request.TimeoutMs),
		Account: request.Account, Channel: cmp.Or(request.Channel, "http"),
		OnEvent: func(event pinch.Event) { stream.send(gatewayapi.Line{Event: &event}) },
		Approve: func(ctx context.Context, approval pinch.Approval) bool {
			return s.approvals.ask(ctx, approval, askingClient)
		},
	})
	if cause := context.Cause(ctx); result == nil && errors.Is(cause, errAccessEnded) {
		err = cause
	}
	s.finished(result, err)
	last := gatewayapi.Line{Result: result, Error: gatewayapi.ErrorOf(err)}
	if errors.Is(err, pinch.ErrClosed) {
		last.Error.Message = "the gateway was stopped before the turn's end"
	}
	stream.send(last)
}

// milliseconds converts a caller's number without overflow. A negative one stays negative.
func milliseconds(count int64) time.Duration {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return time.Duration(max(-1, min(count, most))) * time.Millisecond
}

// match says whether the gateway would take a caller's turns.
func (s *Server) match(w http.ResponseWriter, r *http.Request) {
	var caller gatewayapi.Caller
	if readControl(w, r, &caller) && s.standsInFor(w, r, &caller) {
		writeAPIJSON(w, http.StatusOK, struct{}{})
	}
}

// standsInFor reports whether this engine would run a turn as the caller's own
// would. If it returns false, it has answered.
func (s *Server) standsInFor(w http.ResponseWriter, r *http.Request, caller *gatewayapi.Caller) bool {
	why := caller.Difference(s.options.Version, s.engine)
	if why != "" {
		writeError(w, r, http.StatusPreconditionFailed, why)
	}
	return why == ""
}

func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	if _, draining := s.work.state(); draining {
		writeRefusal(w, r, refusalOf(pinch.ErrClosed))
		return
	}
	writeAPIJSON(w, http.StatusOK, map[string]bool{"ok": true})
}

// status gives the chain of the agent that the query names, or of the default one.
func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	cfg, id := s.engine.Config(), r.URL.Query().Get("agent")
	models, err := s.engine.Models(r.Context(), id)
	if err != nil {
		writeRefusal(w, r, refusalOf(err))
		return
	}
	agent, _ := cfg.Agent(id)
	questions, _ := s.approvals.snapshot()
	status := gatewayapi.Status{
		Version: s.options.Version, PID: os.Getpid(), URL: s.url, UptimeSeconds: int64(time.Since(s.started).Seconds()),
		Config: cfg.Path, Questions: len(questions.Pending), Agent: agent.ID, Processes: s.engine.LiveProcesses(), Tree: s.engine.ProcessTree(),
		Chain: slices.DeleteFunc(models, func(model pinch.ModelInfo) bool { return model.Role == "" }),
	}
	status.Requests, status.Draining = s.work.state()
	if problem := s.configError.Load(); problem != nil {
		status.ConfigError = *problem
	}
	writeAPIJSON(w, http.StatusOK, status)
}

// A lineStream is a response of JSON lines. It is safe for concurrent use.
type lineStream struct {
	mu sync.Mutex
	// w is nil once the stream is closed or broken.
	w      http.ResponseWriter
	cancel context.CancelFunc
}

// startLines sends the status. The context ends if the client stops reading.
func startLines(ctx context.Context, w http.ResponseWriter) (context.Context, *lineStream) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	ctx, cancel := context.WithCancel(ctx)
	if http.NewResponseController(w).Flush() != nil {
		cancel()
	}
	return ctx, &lineStream{w: w, cancel: cancel}
}

func (l *lineStream) send(value any) {
	// The backend waits while we write.
	const writeTime = 30 * time.Second
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.w == nil {
		return
	}
	control := http.NewResponseController(l.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTime))
	if plugin.WriteJSONLine(l.w, value) != nil || control.Flush() != nil {
		l.w = nil
		l.cancel()
	}
}

func (l *lineStream) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.w = nil
	l.cancel()
}
