package plugin

import (
	"net/http"
	"strings"
	"time"
)

// A Reason is the kind of a failure.
type Reason string

// The reasons. Each but Refused advances the chain.
const (
	Auth            Reason = "auth"
	Billing         Reason = "billing"
	RateLimit       Reason = "rate_limit"
	Overloaded      Reason = "overloaded"
	Timeout         Reason = "timeout"
	Network         Reason = "network"
	ServerError     Reason = "server_error"
	ModelNotFound   Reason = "model_not_found"
	ContextOverflow Reason = "context_overflow"
	SessionExpired  Reason = "session_expired"
	// Format is a request that the backend rejects, or output that cannot be read.
	Format        Reason = "format"
	EmptyResponse Reason = "empty_response"
	// Unavailable is a backend that cannot start, such as a missing program.
	Unavailable Reason = "unavailable"
	// Refused is a vendor's safety refusal of this request, or a block by one of the
	// owner's hooks. It is reported, and the request goes to no other model.
	Refused Reason = "refused"
	Unknown Reason = "unknown"
)

// A Failure is a backend's error, classified where it happened. Any other
// error from a plugin counts as [Unknown].
type Failure struct {
	Reason  Reason
	Message string
	// Hint is the user's next step. The engine has a default for each reason.
	Hint string
	// Status is the upstream HTTP status, if there was one.
	Status int
	// RetryAfter is how long the upstream asked us to stay away.
	RetryAfter time.Duration
	// WholeCredential says that a rate limit covers every model of the key or
	// login. Auth, billing, network and unavailable always do.
	WholeCredential bool
	// Dropped says that the connection was reset or closed before any response.
	Dropped bool
}

// Error returns Message, without the hint.
func (f *Failure) Error() string { return f.Message }

// Passing reports whether the same request may well succeed in a moment.
func (f *Failure) Passing() bool {
	switch f.Reason {
	case RateLimit, Overloaded, Network, ServerError:
		return true
	default:
		return false
	}
}

// Classify makes a failure from an HTTP status, which may be zero, and the
// upstream's words. The status decides wherever it is unambiguous. A plugin
// that has a structured error code should use that first.
func Classify(status int, message string) *Failure {
	return &Failure{Reason: classify(status, strings.ToLower(message)), Message: message, Status: status}
}

func classify(status int, words string) Reason {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return Auth
	case http.StatusPaymentRequired:
		return Billing
	case http.StatusNotFound:
		return ModelNotFound
	case http.StatusRequestTimeout, http.StatusGatewayTimeout, 499:
		return Timeout
	case http.StatusRequestEntityTooLarge:
		return ContextOverflow
	case http.StatusTooManyRequests:
		return RateLimit
	case http.StatusServiceUnavailable, 529:
		return Overloaded
	}
	if status >= 500 {
		return ServerError
	}
	// Vendors answer 400 for a bad key, an empty balance, a long prompt and a refusal alike.
	reason := reasonFromWording(words)
	if status >= 400 && reason != Auth && reason != Billing && reason != ContextOverflow && reason != ModelNotFound && reason != Refused {
		return Format
	}
	return reason
}

func reasonFromWording(words string) Reason {
	for _, rule := range []struct {
		reason  Reason
		phrases string
	}{
		// First, as the usage text that follows a rejected flag may hold any of the others.
		{Unavailable, "unknown option|unknown argument|unknown flag|unrecognized option|unrecognized argument|unexpected argument"},
		// Whole clauses, since a mistake here stops the chain.
		{Refused, "blocked by content filtering policy|appears to violate our usage policy|violating our usage policy|" +
			"rejected as a result of our safety system|content management policy|content_policy_violation|" +
			"flagged for potentially high-risk cyber|flagged for possible cybersecurity risk"},
		{SessionExpired, "no conversation found|session not found|conversation not found|session expired|session has expired|" +
			"invalid session|unknown session|no saved session|no previous sessions|no such session"},
		{ContextOverflow, "prompt is too long|prompt too long|context length|context_length|context window|" +
			"maximum number of tokens|too many tokens|input is too long"},
		{Billing, "credit balance|insufficient credit|insufficient_quota|insufficient balance|payment required"},
		{Auth, "not logged in|unauthorized|unauthenticated|authentication|invalid api key|api key not valid|" +
			"invalid x-api-key|incorrect api key|api key expired|please log in|please login"},
		{RateLimit, "rate limit|rate_limit|too many requests|usage limit|quota|resource_exhausted|throttl"},
		{Overloaded, "overloaded|high demand|at capacity"},
		{ModelNotFound, "model not found|model_not_found|unknown model|no such model|invalid model"},
		{Timeout, "timed out|deadline exceeded"},
		{Network, "connection refused|econnrefused|econnreset|enotfound|connection reset|connection error|" +
			"fetch failed|socket hang up|stream disconnected|unable to connect"},
		{ServerError, "internal server error|internal error|bad gateway"},
	} {
		for phrase := range strings.SplitSeq(rule.phrases, "|") {
			if strings.Contains(words, phrase) {
				return rule.reason
			}
		}
	}
	return Unknown
}
