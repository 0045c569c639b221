// Package modeltest is a model server on loopback, for tests. It speaks the
// Anthropic, OpenAI and Google APIs well enough for the vendors' own CLIs,
// records what reached it, and answers as it is told.
//
// Call [Start], point a client at [Server.BaseURL], script answers with
// [Server.Enqueue] or [Server.Handle], and read [Server.Requests].
//
// It shares no code with pinch's own API clients, so that it checks them.
package modeltest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Protocol is a vendor's API. Its value is the api key of a pinch provider.
type Protocol string

// The protocols that every server speaks.
const (
	Anthropic       Protocol = "anthropic-messages"
	OpenAIChat      Protocol = "openai-completions"
	OpenAIResponses Protocol = "openai-responses"
	Google          Protocol = "google-generative-ai"
)

// Protocols returns all four.
func Protocols() []Protocol { return []Protocol{Anthropic, OpenAIChat, OpenAIResponses, Google} }

// maxBodyBytes is well above anything that pinch lets through.
const maxBodyBytes = 1 << 30

// A Server is a running model server. Its methods may be called concurrently.
type Server struct {
	// URL is http://127.0.0.1:PORT.
	URL string

	http    *http.Server
	serving sync.WaitGroup

	mu         sync.Mutex
	queue      []Reply
	handler    func(*Request) Reply
	recorded   []*Request
	unrecorded bool
	calls      int
	arrived    chan struct{} // closed and replaced at each model call
}

// TB is the part of testing.TB that [Start] uses.
type TB interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
}

// Start runs a server on a free port until the test ends.
func Start(t TB) *Server {
	t.Helper()
	s, err := Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Listen runs a server on a loopback port, or on a free one for zero.
func Listen(port int) (*Server, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + listener.Addr().String(), arrived: make(chan struct{})}
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve)}
	s.serving.Go(func() { _ = s.http.Serve(listener) })
	return s, nil
}

// RefusedURL returns a loopback URL that refuses connections until the test
// ends. The port is held, so no other test's server can take it.
func RefusedURL(t TB) string {
	t.Helper()
	// The near end of a connection is a port that is taken but not listening.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return "http://" + conn.LocalAddr().String()
}

// Close drops every connection, which ends hung and gated replies. It may be
// called twice.
func (s *Server) Close() {
	s.http.Close()
	s.serving.Wait()
}

// BaseURL returns the baseUrl of a provider that speaks p to this server.
// Claude Code and Gemini CLI take [Server.URL] itself.
func (s *Server) BaseURL(p Protocol) string { return s.URL + p.BasePath() }

// BasePath returns what a provider's baseUrl has after the host.
func (p Protocol) BasePath() string {
	switch p {
	case OpenAIChat, OpenAIResponses:
		return "/v1"
	case Google:
		return "/v1beta"
	}
	return ""
}

// Enqueue scripts the next model calls, one reply each. The queue comes before
// the handler.
func (s *Server) Enqueue(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, replies...)
}

// Handle sets what answers a model call when the queue is empty. It may be
// called concurrently. Nil restores the default, which says [DefaultText].
func (s *Server) Handle(handler func(*Request) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// Always answers with reply whenever the queue is empty.
func (s *Server) Always(reply Reply) { s.Handle(func(*Request) Reply { return reply }) }

// SetRecording turns recording on or off. It starts on.
func (s *Server) SetRecording(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unrecorded = !on
}

// Reset forgets the requests, the count, the queue and the handler.
func (s *Server) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, s.handler, s.recorded, s.calls = nil, nil, nil, 0
}

// Traffic returns every recorded request, also token counts, probes and
// unknown paths.
func (s *Server) Traffic() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.recorded)
}

// Requests returns the recorded model calls, oldest first.
func (s *Server) Requests() []*Request {
	return slices.DeleteFunc(s.Traffic(), func(r *Request) bool { return !r.ModelCall })
}

// Last returns the newest recorded model call, or an empty one if there is none.
func (s *Server) Last() *Request {
	if requests := s.Requests(); len(requests) > 0 {
		return requests[len(requests)-1]
	}
	return &Request{}
}

// Count returns the number of model calls, recorded or not.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// Await returns once [Server.Count] has reached n, or with ctx's error.
func (s *Server) Await(ctx context.Context, n int) error {
	for {
		s.mu.Lock()
		calls, arrived := s.calls, s.arrived
		s.mu.Unlock()
		if calls >= n {
			return nil
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return fmt.Errorf("%d of %d model calls arrived: %w", calls, n, ctx.Err())
		}
	}
}

// A vendor reads and writes one protocol.
type vendor interface {
	// parse fills in the neutral view from r.Body.
	parse(r *Request) error
	// whole returns the body of a reply that is not streamed.
	whole(x *exchange) object
	stream(x *exchange)
	errorBody(f *Fault) object
	streamError(x *exchange, f *Fault)
	tokenCount(n int) object
}

// route finds the protocol by how the path ends, so that any base path works.
func route(r *Request) vendor {
	ends := func(suffix string) bool { return strings.HasSuffix(r.Path, suffix) }
	switch {
	case r.Method != http.MethodPost:
		return nil
	case ends("/v1/messages"), ends("/v1/messages/count_tokens"):
		r.Protocol, r.ModelCall = Anthropic, !ends("/count_tokens")
		return anthropic{}
	case ends("/chat/completions"):
		r.Protocol, r.ModelCall = OpenAIChat, true
		return openAIChat{}
	case ends("/responses"), ends("/responses/input_tokens"):
		r.Protocol, r.ModelCall = OpenAIResponses, !ends("/input_tokens")
		return openAIResponses{}
	case ends(":generateContent"), ends(":streamGenerateContent"), ends(":countTokens"):
		r.Protocol, r.ModelCall = Google, !ends(":countTokens")
		return google{}
	}
	return nil
}

func (s *Server) serve(w http.ResponseWriter, raw *http.Request) {
	r := &Request{Method: raw.Method, Path: raw.URL.Path, Query: raw.URL.Query(), Header: raw.Header, Key: keyOf(raw), Time: time.Now()}
	var err error
	if r.Body, err = io.ReadAll(http.MaxBytesReader(w, raw.Body, maxBodyBytes)); err != nil {
		return
	}
	v := route(r)
	x := &exchange{ctx: raw.Context(), w: w, vendor: v, request: r}
	if v == nil {
		s.admit(r)
		if r.Path != "/api/hello" {
			x.send(http.StatusNotFound, object{"error": object{"message": "no such endpoint: " + r.Method + " " + r.Path}})
		}
		return
	}
	if err := v.parse(r); err != nil {
		r.ModelCall = false
		s.admit(r)
		x.refuse(&Fault{Status: http.StatusBadRequest, Message: "malformed request: " + err.Error()})
		return
	}
	answer := s.admit(r)
	if !r.ModelCall {
		x.send(http.StatusOK, v.tokenCount(len(r.Body)/4))
		return
	}
	x.answer(answer(r))
}

// admit records a request and, for a model call, picks what will answer it.
func (s *Server) admit(r *Request) func(*Request) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unrecorded {
		s.recorded = append(s.recorded, r)
	}
	if !r.ModelCall {
		return nil
	}
	s.calls++
	close(s.arrived)
	s.arrived = make(chan struct{})
	reply := Text(DefaultText)
	if len(s.queue) > 0 {
		reply, s.queue = s.queue[0], s.queue[1:]
	} else if s.handler != nil {
		return s.handler
	}
	return func(*Request) Reply { return reply }
}

func keyOf(r *http.Request) string {
	for _, key := range []string{r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key")} {
		if key != "" {
			return key
		}
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
