package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
)

const (
	maxBodyBytes = 32 << 20
	// A buffer that an unusually large body grew is not kept.
	maxPooledBytes = 1 << 20
	// bodyTime lets the largest body arrive at about 2 Mbit/s.
	bodyTime = 2 * time.Minute
)

// modelAPIOptions adjust the model endpoints. The zero value is ready for use.
type modelAPIOptions struct {
	// approve asks a person about a tool of an agent turn. Nil denies.
	approve func(context.Context, pinch.Approval) bool
	// finished is told how each turn that reached the engine ended.
	finished func(*http.Request, *pinch.Result, error)
	// writeTimeout is how long a caller may stop reading. The default is 30 s.
	writeTimeout time.Duration
	// pingInterval is the longest silence of a stream that has begun. The default is 15 s.
	pingInterval time.Duration
}

// modelAPIs serves the vendors' APIs from an engine.
type modelAPIs struct {
	modelAPIOptions
	engine *pinch.Engine
	bodies sync.Pool
}

// A decodeFunc reads the body of one protocol's request.
type decodeFunc func(body []byte) (*wire.Exchange, error)

// mountModelAPIs serves everything under /v1/. It checks no token, Host or
// Origin: the server around it does, and refuses with [writeError].
func mountModelAPIs(mux *http.ServeMux, engine *pinch.Engine, options modelAPIOptions) {
	options.writeTimeout = cmp.Or(options.writeTimeout, 30*time.Second)
	options.pingInterval = cmp.Or(options.pingInterval, 15*time.Second)
	a := &modelAPIs{modelAPIOptions: options, engine: engine}
	a.bodies.New = func() any { return new(bytes.Buffer) }

	mux.Handle("/v1/chat/completions", a.endpoint("chatCompletions", openaichat.Decode, a.answer))
	mux.Handle("/v1/responses", a.endpoint("responses", openairesponses.Decode, a.answer))
	mux.Handle("/v1/messages", a.endpoint("messages", anthropic.Decode, a.answer))
	mux.Handle("/v1/messages/count_tokens", a.endpoint("messages", anthropic.Decode, a.countTokens))
	mux.Handle("/v1/models", only(http.MethodGet, a.listModels))
	mux.Handle("/v1/models/{name...}", only(http.MethodGet, a.showModel))
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, http.StatusNotFound, fmt.Sprintf("pinch does not serve %.100q; it has /v1/chat/completions, "+
			"/v1/responses, /v1/messages and /v1/models, and stores no responses", r.URL.Path))
	})
}

func only(method string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != method {
			w.Header().Set("Allow", method)
			writeError(w, r, http.StatusMethodNotAllowed, "this endpoint takes only "+method)
			return
		}
		handler(w, r)
	}
}

// endpoint serves a protocol, unless the config has turned its key off.
func (a *modelAPIs) endpoint(key string, decode decodeFunc, serve func(http.ResponseWriter, *http.Request, *wire.Exchange)) http.Handler {
	return only(http.MethodPost, func(w http.ResponseWriter, r *http.Request) {
		if a.engine.Config().Gateway.Disabled[key] {
			writeError(w, r, http.StatusNotFound, "this endpoint is off; set gateway.http.endpoints."+key+".enabled to true")
			return
		}
		if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
			writeError(w, r, http.StatusUnsupportedMediaType, "pinch takes no Content-Encoding; send the body uncompressed")
			return
		}
		exchange, err := a.readExchange(w, r, decode)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			writeError(w, r, http.StatusRequestEntityTooLarge, "the body is past the limit of 32 MiB; send less history or smaller images")
		} else if err != nil {
			writeError(w, r, http.StatusBadRequest, err.Error())
		} else {
			serve(w, r, exchange)
		}
	})
}

// readExchange lets go of the body before the turn starts, which may be long.
func (a *modelAPIs) readExchange(w http.ResponseWriter, r *http.Request, decode decodeFunc) (*wire.Exchange, error) {
	if r.ContentLength > maxBodyBytes {
		return nil, &http.MaxBytesError{Limit: maxBodyBytes}
	}
	body := a.bodies.Get().(*bytes.Buffer)
	defer func() {
		if body.Reset(); body.Cap() <= maxPooledBytes {
			a.bodies.Put(body)
		}
	}()
	body.Grow(int(r.ContentLength) + bytes.MinRead)

	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
		return nil, fmt.Errorf("cannot read the body: %w", err)
	}
	// The server goes on reading to notice a disconnect, and would take the deadline for one.
	_ = control.SetReadDeadline(time.Time{})
	// Windows tools save a request with a byte order mark.
	return decode(bytes.TrimPrefix(body.Bytes(), []byte("\uFEFF")))
}
