// Package httpapi is the HTTP half of every provider client. [Post] sends a
// request, hands over the events of its answer, and turns whatever goes wrong
// into a [*plugin.Failure] that holds no secret.
package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"example.com/pinch/internal/jsonbody"
	"example.com/pinch/internal/wire/sse"
	"example.com/pinch/plugin"
)

const (
	maxEventBytes  = 32 << 20
	maxStreamBytes = 256 << 20
	maxErrorBytes  = 64 << 10
	// A connection is only reused once its body has been read to the end, but
	// a server that keeps it open must not hold up the answer.
	drainTime = 50 * time.Millisecond
	// The status already tells most of what an error's body would.
	errorBodyTime = 2 * time.Second
)

// A Call is one streaming request.
type Call struct {
	Endpoint plugin.Endpoint
	// Version, such as "/v1", is added to a base URL that has no path.
	Version string
	// Path follows the base URL. It must be escaped, and may end in a query.
	Path string
	// KeyHeader carries the key. Empty means a bearer token.
	KeyHeader string
	// Headers are the protocol's own. The endpoint's override them.
	Headers map[string]string
	// Body is sent as JSON.
	Body any
	// Refine, if set, corrects a failure by the vendor's structured codes.
	Refine func(*plugin.Failure, Problem)
}

// Post sends the call and gives each event to handle, until that reports the
// answer done or the stream ends. A nil error does not mean that handle saw a
// whole answer: see [EndedEarly]. Errors are [*plugin.Failure]s, but for a
// cancelled context, whose cause is returned.
func Post(ctx context.Context, call Call, handle func(sse.Event) (done bool, err error)) error {
	err := call.post(ctx, handle)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failure, ok := errors.AsType[*plugin.Failure](err)
	if _, invalid := errors.AsType[*jsontext.SyntacticError](err); invalid {
		failure = garbled()
	} else if !ok {
		failure = &plugin.Failure{Reason: plugin.Format, Message: "cannot read the answer: " + err.Error()}
	}
	failure.Message = redact(failure.Message, call.Endpoint)
	return failure
}

// EndedEarly is the failure of a stream that stops before its answer does.
func EndedEarly() *plugin.Failure {
	return &plugin.Failure{Reason: plugin.Network, Message: "the stream ended before the answer was whole"}
}

// garbled is the failure of a stream with an event that cannot be read. To skip
// the event would drop whatever text it held.
func garbled() *plugin.Failure {
	return &plugin.Failure{Reason: plugin.ServerError, Message: "the stream had a garbled event"}
}

func (c Call) post(ctx context.Context, handle func(sse.Event) (bool, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	request, err := c.request(httptrace.WithClientTrace(ctx, trace))
	if err != nil {
		return err
	}
	client := *cmp.Or(c.Endpoint.Client, http.DefaultClient)
	// net/http would carry a key in a vendor's own header to any other host.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		failure := transportFailure("cannot reach "+request.URL.Host, err)
		// Each platform and HTTP version has its own errors for a connection that was lost.
		failure.Dropped = connected.Load() && failure.Reason == plugin.Network
		return failure
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		defer time.AfterFunc(errorBodyTime, cancel).Stop()
		return c.statusFailure(response)
	}
	if err := c.read(response, handle); err != nil {
		return err
	}
	defer time.AfterFunc(drainTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes)
	return nil
}

func (c Call) request(ctx context.Context) (*http.Request, error) {
	address, err := c.url()
	if err != nil {
		return nil, err
	}
	body, err := jsonbody.New[plugin.Base64](c.Body)
	if err != nil {
		return nil, &plugin.Failure{Reason: plugin.Format, Message: "cannot encode the request: " + err.Error()}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, body.Reader())
	if err != nil {
		return nil, badBaseURL()
	}
	request.ContentLength = int64(body.Len())
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
	header := request.Header
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "text/event-stream")
	header.Set("User-Agent", "pinch")
	// A key that was read from a file often ends with a newline.
	switch key := strings.TrimSpace(c.Endpoint.Key); {
	case key == "":
	case c.KeyHeader == "" || c.Endpoint.Bearer:
		header.Set("Authorization", "Bearer "+key)
	default:
		header.Set(c.KeyHeader, key)
	}
	for _, headers := range []map[string]string{c.Headers, c.Endpoint.Headers} {
		for name, value := range headers {
			header.Set(name, value)
		}
	}
	return request, nil
}

func (c Call) url() (string, error) {
	base, err := url.Parse(strings.TrimSpace(c.Endpoint.BaseURL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return "", badBaseURL()
	}
	path, query, _ := strings.Cut(c.Path, "?")
	prefix := cmp.Or(strings.TrimRight(base.EscapedPath(), "/"), c.Version)
	// People give the base with the version, without it, or with the whole path.
	prefix = strings.TrimSuffix(prefix, path)
	if version, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); strings.HasPrefix(version, "v1") {
		prefix = strings.TrimSuffix(prefix, "/"+version)
	}
	address := (&url.URL{Scheme: base.Scheme, User: base.User, Host: base.Host}).String() + prefix + path
	query = strings.Trim(base.RawQuery+"&"+query, "&")
	if query != "" {
		address += "?" + query
	}
	return address, nil
}

// badBaseURL does not quote the URL, which may hold a password.
func badBaseURL() *plugin.Failure {
	return &plugin.Failure{
		Reason: plugin.Unavailable, Message: "the provider's baseUrl is not an http or https URL",
		Hint: "set baseUrl to an address such as https://host/v1",
	}
}

func (c Call) read(response *http.Response, handle func(sse.Event) (bool, error)) error {
	body := &io.LimitedReader{R: response.Body, N: maxStreamBytes}
	events := sse.NewReader(body, maxEventBytes)
	for count := 0; ; count++ {
		event, err := events.Next()
		switch {
		case err == nil && !bytes.ContainsAny(events.Stray(), "{}"):
			if done, err := handle(event); done || err != nil {
				return err
			}
		case errors.Is(err, sse.ErrTooLarge) || body.N == 0:
			return &plugin.Failure{Reason: plugin.Format, Message: "the answer is past the limit of 32 MiB an event or 256 MiB in all"}
		case parseProblem(events.Stray()).structured:
			return c.Failure(events.Stray())
		case err == nil:
			// JSON outside any event is what is left of one.
			return garbled()
		case !errors.Is(err, io.EOF):
			return transportFailure("the stream broke off", err)
		case count > 0:
			return nil
		case len(events.Stray()) == 0:
			return &plugin.Failure{Reason: plugin.EmptyResponse, Message: "the server's answer was empty"}
		default:
			return &plugin.Failure{
				Reason:  plugin.Format,
				Message: fmt.Sprintf("expected an event stream, but got %q", response.Header.Get("Content-Type")),
				Hint:    "check the provider's baseUrl and api",
			}
		}
	}
}

func transportFailure(what string, err error) *plugin.Failure {
	reason := plugin.Network
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		reason = plugin.Timeout
	}
	// The wrapper quotes the whole URL.
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return &plugin.Failure{Reason: reason, Message: what + ": " + err.Error()}
}
