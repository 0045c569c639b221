package gateway

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/wire"
	"example.com/pinch/internal/wire/anthropic"
	"example.com/pinch/internal/wire/openai"
	"example.com/pinch/internal/wire/openaichat"
	"example.com/pinch/internal/wire/openairesponses"
)

// modelAPIOptions adjust the model endpoints. The zero value is ready for use.
type modelAPIOptions struct {
	// log is told of panics. Nil discards.
	log *slog.Logger
	// approve asks a person about a tool of an agent turn. Nil denies.
	approve func(context.Context, pinch.Approval) bool
	// finished is told how each turn that reached the engine ended.
	finished func(*pinch.Result, error)
	// bodies reads the requests. The default has a budget of its own.
	bodies *bodies
	// writeTimeout is how long a caller may stop reading. The default is 30 s.
	writeTimeout time.Duration
	// pingInterval is the longest silence of a stream. The default is 15 s.
	pingInterval time.Duration
}

// modelAPIs serves the vendors' APIs from an engine.
type modelAPIs struct {
	modelAPIOptions
	engine *pinch.Engine
}

// A clientAPI is one of the protocols in which callers can ask for a turn.
type clientAPI struct {
	// key is its name under gateway.http.endpoints in the config.
	key string
	// path takes its turns. countPath, if it has one, counts a request's tokens.
	path, countPath string
	// header is one that only its clients send. It tells them apart on a shared path.
	header string
	// decode reads a request. The exchange that it returns makes the responder.
	decode    func(body []byte) (*wire.Exchange, error)
	errorBody func(wire.Error) any
	// overloadedStatus says that the model is overloaded.
	overloadedStatus int
}

// clientAPIs lists what is served under /v1/. The first one's errors also serve
// for requests that belong to none.
func clientAPIs() []clientAPI {
	return []clientAPI{
		{
			key: "chatCompletions", path: "/v1/chat/completions",
			decode: openaichat.Decode, errorBody: openai.ErrorBody, overloadedStatus: http.StatusServiceUnavailable,
		},
		{
			key: "responses", path: "/v1/responses",
			decode: openairesponses.Decode, errorBody: openai.ErrorBody, overloadedStatus: http.StatusServiceUnavailable,
		},
		{
			key: "messages", path: "/v1/messages", countPath: "/v1/messages/count_tokens", header: "Anthropic-Version",
			decode: anthropic.Decode, errorBody: anthropic.ErrorBody, overloadedStatus: anthropic.StatusOverloaded,
		},
	}
}

// clientAPIOf says which API a request is in, by its path or else by its headers.
func clientAPIOf(r *http.Request) clientAPI {
	apis := clientAPIs()
	for _, api := range apis {
		if strings.HasPrefix(r.URL.Path, api.path) {
			return api
		}
	}
	for _, api := range apis {
		if api.header != "" && r.Header.Get(api.header) != "" {
			return api
		}
	}
	return apis[0]
}

// mountModelAPIs serves everything under /v1/. It checks no token, Host or
// Origin: the server around it does, and refuses with [writeError].
func mountModelAPIs(mux *http.ServeMux, engine *pinch.Engine, options modelAPIOptions) {
	options.log = cmp.Or(options.log, slog.New(slog.DiscardHandler))
	options.writeTimeout = cmp.Or(options.writeTimeout, 30*time.Second)
	options.pingInterval = cmp.Or(options.pingInterval, 15*time.Second)
	options.bodies = cmp.Or(options.bodies, newBodies())
	a := &modelAPIs{modelAPIOptions: options, engine: engine}

	var paths []string
	for _, api := range clientAPIs() {
		paths = append(paths, api.path)
		mux.Handle(api.path, a.endpoint(api, a.answer))
		if api.countPath != "" {
			mux.Handle(api.countPath, a.endpoint(api, a.countTokens))
		}
	}
	mux.Handle("/v1/models", only(http.MethodGet, a.listModels))
	mux.Handle("/v1/models/{name...}", only(http.MethodGet, a.showModel))
	mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		writeError(w, r, http.StatusNotFound,
			fmt.Sprintf("pinch does not serve %.100q; it has %s and /v1/models, and stores no responses", r.URL.Path, strings.Join(paths, ", ")))
	})
}

// only refuses every method but one, in the caller's error shape.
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

// endpoint decodes an API's requests for serve, unless the config has turned the API off.
func (a *modelAPIs) endpoint(api clientAPI, serve func(http.ResponseWriter, *http.Request, *wire.Exchange, time.Time)) http.Handler {
	return only(http.MethodPost, func(w http.ResponseWriter, r *http.Request) {
		arrived := time.Now()
		if a.engine.Config().Gateway.Disabled[api.key] {
			writeError(w, r, http.StatusNotFound, "this endpoint is off; set gateway.http.endpoints."+api.key+".enabled to true")
			return
		}
		var exchange *wire.Exchange
		decode := func(body []byte) (err error) {
			exchange, err = api.decode(body)
			return err
		}
		a.bodies.serve(w, r, decode, func() { serve(w, r, exchange, arrived) })
	})
}
