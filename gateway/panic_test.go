package gateway

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/internal/wire"
)

func TestAPanicInAReloadKeepsTheOldConfig(t *testing.T) {
	t.Parallel()
	r := newServerRig(t, `gateway: {auth: {token: "one"}}`).mount()
	var mended atomic.Bool
	r.options.Load = func() (*config.Config, error) {
		if !mended.Load() {
			panic("a bug in loading")
		}
		return r.load()
	}
	_, err := r.Start(0)
	r.must(err)
	defer func() { r.must(r.Shutdown(t.Context())) }()

	r.configure(`gateway: {auth: {token: "the second"}}`)
	r.await("the status to tell", func() bool {
		return strings.Contains(r.call("GET", "/pinch/v1/status", "", "X-Api-Key", "one").Body.String(), "a bug in loading")
	})
	mended.Store(true)
	r.await("the watcher to go on", func() bool { return r.accepts("the second") })
}

func TestAPanicEndsOnlyItsOwnRequestOrTask(t *testing.T) {
	r := newServerRig(t, `gateway: {auth: {mode: "none"}}`).mount()
	r.guarded.Handle("/early", r.work.admit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("early") })))
	r.guarded.HandleFunc("/late", func(w http.ResponseWriter, request *http.Request) {
		startLines(request.Context(), w)
		panic("late")
	})
	url, err := r.Start(0)
	r.must(err)
	defer func() { r.must(r.Shutdown(t.Context())) }()
	r.spawn("a test", func() { panic("in the background") })

	for _, c := range []struct {
		path   string
		status int
		whole  bool
	}{{"/early", 500, true}, {"/late", 200, false}, {"/healthz", 200, true}} {
		response, err := http.Get(url + c.path)
		r.must(err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != c.status || (err == nil) != c.whole {
			t.Errorf("%s answered %d with %s, %v", c.path, response.StatusCode, body, err)
		}
	}
}

// A badPinger is a responder that panics on the timer's goroutine.
type badPinger struct {
	wire.Responder
	events *wire.Events
}

func (p badPinger) Text(text string) { p.events.Pending = append(p.events.Pending, text...) }
func (badPinger) Ping()              { panic("a bug in pinging") }

func TestAPanicInAStreamEndsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		options := modelAPIOptions{log: slog.New(slog.DiscardHandler), pingInterval: time.Second}
		out := &delivery{w: httptest.NewRecorder(), options: &options, cancel: cancel}
		defer out.close()
		out.responder = badPinger{events: &out.events}
		out.startPinging(time.Now())
		out.onEvent(pinch.Event{Kind: pinch.Text, Text: "hi"})
		<-ctx.Done()
		if cause := context.Cause(ctx); !strings.Contains(cause.Error(), "a bug in pinging") {
			t.Errorf("the turn ended with %v", cause)
		}
	})
}
