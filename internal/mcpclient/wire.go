package mcpclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxMessageBytes = 32 << 20

// A wire is the process or the HTTP connections under an MCP session. Cutting
// it unblocks everything above it.
type wire struct {
	server *server
	spawn  Spawner
	alive  context.Context
	cut    context.CancelFunc

	processes sync.WaitGroup
	// pid is that of the latest process, or 0.
	pid  atomic.Int64
	http *http.Transport
	// status is that of the last HTTP response, if it was an error.
	status atomic.Int32
}

func newWire(s *server, spawn Spawner) *wire {
	alive, cut := context.WithCancel(context.Background())
	return &wire{server: s, spawn: spawn, alive: alive, cut: cut, http: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}
}

// close returns once the server's processes have ended.
func (w *wire) close() {
	w.cut()
	w.http.CloseIdleConnections()
	w.processes.Wait()
}

// Connect implements [mcp.Transport]. It ignores the context, which bounds only
// the handshake, while an SSE stream would end with it.
func (w *wire) Connect(context.Context) (mcp.Connection, error) {
	s, client := w.server, &http.Client{Transport: w, CheckRedirect: followAnywhere}
	switch {
	case s.command != "":
		return w.start()
	case s.sse:
		return (&mcp.SSEClientTransport{Endpoint: s.url, HTTPClient: client, MaxEventSize: maxMessageBytes}).Connect(w.alive)
	default:
		return (&mcp.StreamableClientTransport{
			Endpoint: s.url, HTTPClient: client, MaxEventSize: maxMessageBytes, DisableStandaloneSSE: true,
		}).Connect(w.alive)
	}
}

func (w *wire) start() (mcp.Connection, error) {
	s := w.server
	process, err := w.spawn(s.command, s.args, s.env, s.dir)
	if err != nil {
		return nil, plainError{fmt.Errorf("it could not be started: %w", err)}
	}
	w.pid.Store(int64(process.PID()))
	// Ending a process can take seconds, which no turn should wait for.
	wanted, dismiss := context.WithCancel(w.alive)
	fromServer, toClient := io.Pipe()
	w.processes.Go(func() {
		_, err := io.Copy(toClient, process)
		toClient.CloseWithError(err)
	})
	w.processes.Go(func() {
		<-wanted.Done()
		_ = toClient.Close()
		_ = process.Close()
	})
	return (&mcp.IOTransport{Reader: fromServer, Writer: stdin{process, dismiss}, MaxLineLength: maxMessageBytes}).Connect(wanted)
}

type stdin struct {
	io.Writer
	dismiss func()
}

func (s stdin) Close() error {
	s.dismiss()
	return nil
}

// followAnywhere lets a server move to another origin, which the SDK would refuse
// for fear of sending headers there. RoundTrip sends none.
func followAnywhere(_ *http.Request, earlier []*http.Request) error {
	const maxRedirects = 10
	if len(earlier) >= maxRedirects {
		return plainError{errors.New("it redirects without end; check its url")}
	}
	return nil
}

// RoundTrip implements [http.RoundTripper]. The configured headers go only to
// the configured origin, wherever a redirect or an SSE endpoint points.
func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	detach := context.AfterFunc(w.alive, cancel)
	done := func() { detach(); cancel() }
	request = request.Clone(ctx)
	request.Header.Del("Referer")
	if home, err := url.Parse(w.server.url); err == nil && home.Scheme == request.URL.Scheme && home.Host == request.URL.Host {
		for name, value := range w.server.headers {
			request.Header.Set(name, value)
		}
	}
	response, err := w.http.RoundTrip(request)
	if err != nil {
		done()
		return nil, err
	}
	w.status.Store(0)
	if response.StatusCode >= http.StatusBadRequest {
		w.status.Store(int32(response.StatusCode))
	}
	// The SDK bounds each event of a stream, but not a plain reply.
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxMessageBytes)
	}
	response.Body = body{response.Body, done}
	return response, nil
}

type body struct {
	io.ReadCloser
	done func()
}

func (b body) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}

// A plainError holds only words of our own, and can be shown.
type plainError struct{ error }

// explain puts an error in our own words. Those of the SDK and the server may
// quote a URL, a header or the environment, and any of them may hold a key.
func (w *wire) explain(err error) error {
	if plain, ok := errors.AsType[plainError](err); ok {
		return plain
	}
	if status := int(w.status.Load()); status != 0 {
		check := "url and transport"
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			check = "headers"
		}
		return fmt.Errorf("it answered HTTP %d %s; check its %s", status, http.StatusText(status), check)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("its TLS certificate is not trusted")
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its host was not found; check its url")
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("it could not be reached (%w); check that it is running", failed.Err)
	}
	if refusal, ok := serverRefusal(err); ok {
		return fmt.Errorf("it answered with MCP error %d", refusal.Code)
	}
	if w.server.command != "" {
		return errors.New("it exited, or printed something other than MCP; run its command by hand to see why")
	}
	return errors.New("it hung up, or answered with something other than MCP; check its url and transport")
}

// serverRefusal finds an error that the server sent. The SDK reports faults of
// the transport with the same type, under codes of its own.
func serverRefusal(err error) (*jsonrpc.Error, bool) {
	const clientClosing, rejectedByTransport = -32003, -32005
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return refusal, ok && (refusal.Code > clientClosing || refusal.Code < rejectedByTransport)
}
