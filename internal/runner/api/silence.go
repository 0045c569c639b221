package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"example.com/pinch/plugin"
)

// stallLimit is how long a stream that has begun may send nothing.
const stallLimit = 300 * time.Second

// A silenceGuard ends a request whose upstream sends nothing. It runs only while
// we wait for the upstream, not while a slow caller holds us up. It is the
// request's transport, and then its response's body.
type silenceGuard struct {
	base     http.RoundTripper
	provider string
	cancel   context.CancelCauseFunc
	// limit is zero for none.
	limit time.Duration
	begun bool
	timer *time.Timer
	body  io.ReadCloser
}

func (g *silenceGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	g.arm()
	response, err := g.base.RoundTrip(request)
	g.disarm()
	if err == nil {
		g.body, response.Body = response.Body, g
	}
	return response, err
}

func (g *silenceGuard) Read(b []byte) (int, error) {
	g.arm()
	n, err := g.body.Read(b)
	g.disarm()
	if n > 0 && !g.begun {
		// The next timer has another limit, and another name for it.
		g.begun, g.limit, g.timer = true, max(g.limit, stallLimit), nil
	}
	return n, err
}

func (g *silenceGuard) Close() error { return g.body.Close() }

func (g *silenceGuard) arm() {
	if g.limit == 0 {
		return
	}
	if g.timer != nil {
		g.timer.Reset(g.limit)
		return
	}
	limit, name := g.limit, "first-byte timeout"
	if g.begun {
		name = "stream stalled"
	}
	g.timer = time.AfterFunc(limit, func() {
		g.cancel(&plugin.Failure{
			Reason: plugin.Timeout, Message: fmt.Sprintf("sent nothing for %s (%s)", limit, name),
			Hint: "check the network; if the model is only slow, raise models.providers." + g.provider + ".timeoutSeconds",
		})
	})
}

func (g *silenceGuard) disarm() {
	if g.timer != nil {
		g.timer.Stop()
	}
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}
