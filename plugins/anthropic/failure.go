package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

// signs are what a turn has shown of trouble before its result.
type signs struct {
	// code and text come from the assistant message that reports an error.
	code, text string
	// ownLogin says that Claude uses a login, not a key.
	ownLogin bool
	// resetsAt and limitType describe a subscription limit that was hit.
	resetsAt  time.Time
	limitType string
}

func (s *signs) noteLimit(e *event) {
	if e.RateLimit.Status == "rejected" {
		s.resetsAt, s.limitType = time.Unix(int64(e.RateLimit.ResetsAt), 0), e.RateLimit.Type
	}
}

// errorWords returns an error's code, or its message if it is an object.
func errorWords(raw jsontext.Value) string {
	var code string
	var object struct {
		Message string `json:"message"`
	}
	if plugin.DecodeJSON(raw, &code) != nil && plugin.DecodeJSON(raw, &object) == nil {
		return object.Message
	}
	return code
}

func (s *signs) classify(status int, code, message string) *plugin.Failure {
	failure := plugin.Classify(status, message)
	switch {
	case code == "billing_error":
		failure.Reason = plugin.Billing
	case status != 0:
	case code == "authentication_failed":
		failure.Reason = plugin.Auth
	case code == "rate_limit":
		failure.Reason = plugin.RateLimit
	case code == "overloaded":
		failure.Reason = plugin.Overloaded
	case code == "model_not_found":
		failure.Reason = plugin.ModelNotFound
	case code == "server_error" && failure.Reason == plugin.Unknown:
		failure.Reason = plugin.ServerError
	}
	if failure.Reason == plugin.RateLimit && s.limitType != "" {
		failure.RetryAfter = max(0, time.Until(s.resetsAt))
		// The others, such as seven_day_opus, name one model.
		failure.WholeCredential = s.limitType == "five_hour" || s.limitType == "seven_day"
	}
	return failure
}

// retry reads an announcement that Claude will try again.
func (s *signs) retry(e *event) *plugin.Failure {
	if e.ErrorStatus == http.StatusUnauthorized && s.ownLogin && e.Attempt <= 1 {
		// Claude is renewing its token, which must not be interrupted.
		return nil
	}
	code := errorWords(e.Error)
	if e.ErrorStatus == 0 {
		return &plugin.Failure{Reason: plugin.Network, Message: "the connection to its API failed or broke off"}
	}
	failure := s.classify(e.ErrorStatus, code, fmt.Sprintf("its API answered %d (%s)", e.ErrorStatus, code))
	// Claude's own delays double from half a second, so a longer one is the API's.
	own := 700 * time.Millisecond << min(max(e.Attempt-1, 0), 6)
	if delay := time.Duration(e.RetryDelayMs) * time.Millisecond; delay > own {
		failure.RetryAfter = max(failure.RetryAfter, delay)
	}
	return failure
}

// failure reads a result that is an error.
func (s *signs) failure(result *event) *plugin.Failure {
	message := cmp.Or(result.Result, strings.Join(result.Errors, "; "), errorWords(result.Error), s.text, result.Subtype)
	failure := s.classify(result.APIStatus, s.code, message)
	switch {
	case result.StartupFailure == "resume_target_not_found":
		failure.Reason = plugin.SessionExpired
	case result.StartupFailure != "" && failure.Reason == plugin.Unknown:
		failure.Reason = plugin.Unavailable
	case result.Terminal == "prompt_too_long":
		failure.Reason = plugin.ContextOverflow
	case result.Subtype == "error_max_turns" || result.Subtype == "error_max_budget_usd":
		failure.Hint = "raise the limit in the backend's args, or in the CLI's own settings"
	}
	return failure
}
