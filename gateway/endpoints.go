package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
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
	bodies bodies
}

// A decodeFunc reads the body of one protocol's request.
type decodeFunc func(body []byte) (*wire.Exchange, error)

// mountModelAPIs serves everything under /v1/. It checks no token, Host or
// Origin: the server around it does, and refuses with [writeError].
func mountModelAPIs(mux *http.ServeMux, engine *pinch.Engine, options modelAPIOptions) {
	options.writeTimeout = cmp.Or(options.writeTimeout, 30*time.Second)
	options.pingInterval = cmp.Or(options.pingInterval, 15*time.Second)
	a := &modelAPIs{modelAPIOptions: options, engine: engine}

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
		var exchange *wire.Exchange
		if a.bodies.read(w, r, func(body []byte) (err error) {
			exchange, err = decode(body)
			return err
		}) {
			serve(w, r, exchange)
		}
	})
}
