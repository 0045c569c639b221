package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// stallLimit is how long a stream that has begun may send nothing, unless timeoutSeconds is set.
const stallLimit = 300 * time.Second

// A silenceGuard ends a request whose upstream sends nothing. It is the request's
// transport, so that it sees the response's bytes.
type silenceGuard struct {
	base http.RoundTripper
	// first bounds the wait for the first sign of life, and later each silence after it.
	// Zero is no limit.
	first, later time.Duration
	// anyByteCounts says that a keep-alive is a sign of life. It is none under a
	// limit that the owner has set, since a proxy sends them for a model that has died.
	anyByteCounts bool
	begun         atomic.Bool
	timer         *time.Timer
}

// newSilenceGuard returns a guard whose clock is running.
func newSilenceGuard(base http.RoundTripper, in runner.Input, cancel context.CancelCauseFunc) *silenceGuard {
	c := in.Candidate
	configured := c.Backend.Settings.Timeout
	g := &silenceGuard{
		base: base, first: in.FirstByteLimit(isLoopback(c.Access().Endpoint.BaseURL)), later: cmp.Or(configured, stallLimit),
		anyByteCounts: configured == 0,
	}
	g.timer = time.AfterFunc(cmp.Or(g.first, never), func() {
		message := fmt.Sprintf("sent nothing for %s (first-byte timeout)", g.first)
		if g.begun.Load() {
			message = fmt.Sprintf("sent nothing for %s (stream stalled)", g.later)
		}
		cancel(&plugin.Failure{
			Reason: plugin.Timeout, Message: message,
			Hint: "check the network; if the model is only slow, raise models.providers." + c.Provider + ".timeoutSeconds",
		})
	})
	return g
}

const never = time.Duration(math.MaxInt64)

func (g *silenceGuard) pause() { g.timer.Stop() }

// resume starts the clock anew, after a sign of life or after a pause.
func (g *silenceGuard) resume(signOfLife bool) {
	if signOfLife {
		g.begun.Store(true)
	}
	if g.begun.Load() {
		g.timer.Reset(g.later)
	} else {
		g.timer.Reset(cmp.Or(g.first, never))
	}
}

func (g *silenceGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.base.RoundTrip(request)
	if err == nil && g.anyByteCounts {
		response.Body = guardedBody{response.Body, g}
	}
	return response, err
}

type guardedBody struct {
	io.ReadCloser
	guard *silenceGuard
}

func (b guardedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if n > 0 {
		b.guard.resume(true)
	}
	return n, err
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}
