package gateway

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/wire"
	"example.com/pinch/plugin"
)

// A refusal is an error response.
type refusal struct {
	wire.Error
	retryAfter time.Duration
	// permanent tells the vendors' libraries not to retry a status that they otherwise would.
	permanent bool
}

// writeError answers with an error in the shape of the API that the request is for.
func writeError(w http.ResponseWriter, r *http.Request, status int, message string) {
	writeRefusal(w, r, refusal{Error: wire.Error{Status: status, Message: message}})
}

func writeRefusal(w http.ResponseWriter, r *http.Request, refused refusal) {
	if refused.Status == http.StatusTooManyRequests || refused.Status == http.StatusServiceUnavailable {
		refused.retryAfter = max(refused.retryAfter, time.Second)
	}
	if refused.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refused.retryAfter.Seconds()))))
	}
	if refused.permanent {
		w.Header().Set("X-Should-Retry", "false")
	}
	api := clientAPIOf(r)
	if refused.Reason == plugin.Overloaded {
		refused.Status = api.overloadedStatus
	}
	writeAPIJSON(w, refused.Status, api.errorBody(refused.Error))
}

func writeAPIJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = plugin.WriteJSONLine(w, value) // It fails only for a caller that has gone.
}

// refusalOf gives an error of the engine its status.
func refusalOf(err error) refusal {
	refused := refusal{Error: wire.Error{Status: http.StatusInternalServerError, Message: err.Error()}}
	chain, isChain := errors.AsType[*pinch.ChainError](err)
	request, isRequest := errors.AsType[*pinch.RequestError](err)
	switch {
	case errors.Is(err, errAccessEnded):
		refused.Status = http.StatusUnauthorized
	case isChain:
		refused.explain(chain.Attempts)
	case isRequest && request.NotFound:
		refused.Status, refused.Reason = http.StatusNotFound, plugin.ModelNotFound
	case isRequest && request.TooLarge:
		refused.Status = http.StatusRequestEntityTooLarge
	case isRequest:
		refused.Status = http.StatusBadRequest
	case errors.Is(err, pinch.ErrBusy):
		refused.Status = http.StatusTooManyRequests
	case errors.Is(err, pinch.ErrStopped):
		refused.Status, refused.permanent = http.StatusConflict, true
	case errors.Is(err, pinch.ErrClosed), errors.Is(err, context.Canceled):
		refused.Status, refused.Message = http.StatusServiceUnavailable, "the gateway is stopping; try again shortly"
	case errors.Is(err, context.DeadlineExceeded):
		refused.Status = http.StatusGatewayTimeout
	}
	return refused
}

// explain picks, of a chain's failures, the one that the caller can best act
// on. A backend's bad login is never a 401: the caller's own token was good.
func (r *refusal) explain(attempts []pinch.Attempt) {
	r.Status, r.permanent = http.StatusBadGateway, true
	// A stream that broke is reported by its own fault, not by why nobody could continue it.
	broken := slices.IndexFunc(attempts, func(a pinch.Attempt) bool { return a.Wrote > 0 })
	if broken >= 0 && attempts[len(attempts)-1].Reason != plugin.Refused {
		attempts = attempts[broken : broken+1]
	}
	for _, rule := range []struct {
		reason    plugin.Reason
		status    int
		transient bool
	}{
		{plugin.Refused, http.StatusBadRequest, false},
		{plugin.ContextOverflow, http.StatusBadRequest, false},
		{plugin.RateLimit, http.StatusTooManyRequests, true},
		{plugin.Overloaded, http.StatusServiceUnavailable, true},
		{plugin.Timeout, http.StatusGatewayTimeout, true},
		{plugin.ServerError, http.StatusBadGateway, true},
		{plugin.Network, http.StatusBadGateway, true},
		{plugin.EmptyResponse, http.StatusBadGateway, true},
		{plugin.Format, http.StatusBadRequest, false},
		{plugin.Billing, http.StatusPaymentRequired, false},
		{plugin.ModelNotFound, http.StatusNotFound, false},
	} {
		if slices.ContainsFunc(attempts, func(a pinch.Attempt) bool { return a.Reason == rule.reason && !isBadOutput(a) }) {
			r.Status, r.Reason, r.permanent = rule.status, rule.reason, !rule.transient
			break
		}
	}
	if !r.permanent {
		r.retryAfter = soonestReturn(attempts)
	}
}

// isBadOutput tells an answer that could not be used from a request that was rejected.
func isBadOutput(attempt pinch.Attempt) bool {
	return attempt.Reason == plugin.Format && attempt.Outcome != pinch.Skipped && attempt.Status < http.StatusBadRequest
}

// soonestReturn is the wait until the first candidate with a transient fault has cooled down.
func soonestReturn(attempts []pinch.Attempt) (soonest time.Duration) {
	for _, attempt := range attempts {
		transient := (&plugin.Failure{Reason: attempt.Reason}).Passing() || attempt.Reason == plugin.Timeout
		if wait := time.Until(attempt.CoolsUntil); transient && wait > 0 && (soonest == 0 || wait < soonest) {
			soonest = wait
		}
	}
	return soonest
}
