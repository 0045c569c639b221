package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

const rpcNoSuchMethod = -32601

// A codexRefusal is an error response, after which the process is still well.
type codexRefusal struct{ failure *plugin.Failure }

func (r *codexRefusal) Error() string { return r.failure.Error() }
func (r *codexRefusal) Unwrap() error { return r.failure }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*codexRefusal](err)
	return refused
}

type codexRPCError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *codexRPCError) failure(method string) *plugin.Failure {
	failure := &plugin.Failure{Reason: plugin.Unavailable, Message: fmt.Sprintf("Codex refused %s: %s", method, e.Message)}
	switch {
	case method == "thread/resume":
		// Whether the thread is lost, damaged or open elsewhere, a new one will
		// do. If the fault lies in the config, that one fails and says so.
		failure.Reason = plugin.SessionExpired
	case strings.Contains(e.Message, "exceeds the maximum length"):
		failure.Reason = plugin.ContextOverflow
	case e.Code == rpcNoSuchMethod || strings.Contains(e.Message, "unknown variant"):
		// The message goes on to list every method.
		failure.Message, _, _ = strings.Cut(failure.Message, ", expected one of")
		failure.Hint = "update Codex with `npm install -g @openai/codex`"
	case method == "turn/start" || method == "thread/compact/start":
		failure.Reason = plugin.Classify(0, e.Message).Reason
	default:
		failure.Hint = "run `codex doctor` to check its config"
	}
	return failure
}

// A codexError is a failed request to the model.
type codexError struct {
	Message string `json:"message"`
	// Details has the cause when Message only counts the retries.
	Details string `json:"additionalDetails"`
	// Info is a name, or an object with one key that may hold an HTTP status.
	Info jsontext.Value `json:"codexErrorInfo"`
}

func (e *codexError) kind() (name string, status int) {
	if plugin.DecodeJSON(e.Info, &name) == nil {
		return name, 0
	}
	var kinds map[string]struct {
		Status int `json:"httpStatusCode"`
	}
	_ = plugin.DecodeJSON(e.Info, &kinds) // Without it the wording decides.
	for name, detail := range kinds {
		return name, detail.Status
	}
	return "", 0
}

// isIncomplete reports whether the API ended the response early, for a reason.
func (e *codexError) isIncomplete(reason string) bool {
	return strings.Contains(e.Message+e.Details, "Incomplete response returned, reason: "+reason)
}

func (e *codexError) failure(limitResets time.Time) *plugin.Failure {
	name, status := e.kind()
	message := cmp.Or(e.Details, e.Message)
	// Codex passes on the body of a 400, and of no other status, as it came.
	var body struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
		Detail string `json:"detail"`
	}
	if status == 0 && strings.HasPrefix(message, "{") && plugin.DecodeJSON([]byte(message), &body) == nil {
		status = 400
	}
	failure := plugin.Classify(status, message)
	failure.Message = cmp.Or(body.Error.Message, body.Detail, message)

	switch name {
	case "contextWindowExceeded":
		failure.Reason = plugin.ContextOverflow
	case "usageLimitExceeded", "rateLimitExceeded":
		failure.Reason, failure.RetryAfter = plugin.RateLimit, max(0, time.Until(limitResets))
		if strings.Contains(message, "billing") {
			failure.Reason = plugin.Billing
		}
	case "apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded":
		failure.Reason = plugin.Billing
	case "serverOverloaded", "flexUnavailable", "policyCapacityUnavailable":
		failure.Reason = plugin.Overloaded
	case "modelNotFound":
		failure.Reason = plugin.ModelNotFound
	case "internalServerError":
		failure.Reason = plugin.ServerError
	case "unauthorized":
		failure.Reason = plugin.Auth
	case "cyberPolicy", "bioPolicy", "misalignmentPolicyViolation":
		failure.Reason = plugin.Refused
	case "badRequest":
		if failure.Reason != plugin.Refused {
			failure.Reason = plugin.Format
		}
	case "httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected", "responseTooManyFailedAttempts":
		if failure.Reason == plugin.Unknown {
			failure.Reason = plugin.Network
		}
	}
	switch {
	case e.isIncomplete("content_filter"):
		// Codex takes this for a broken stream, and would ask again.
		failure.Reason, failure.Message = plugin.Refused, "a content filter stopped its model's response"
	case strings.Contains(message, "Missing environment variable"):
		failure.Reason, failure.Hint = plugin.Auth, "set that variable, which Codex's config.toml names as its provider's key"
	case status == 0 && strings.Contains(message, "experiencing high demand"):
		// Codex's words for a 500, whose status it does not report.
		failure.Reason, failure.Status = plugin.ServerError, 500
	case failure.Reason == plugin.Format && strings.Contains(message, "model is not supported"):
		failure.Reason = plugin.ModelNotFound
	}
	return failure
}

// A codexHook is a finished run of a hook. pinch turns the user's hooks off, but
// the machine's requirements.toml can enforce some.
type codexHook struct {
	Event   string `json:"eventName"`
	Status  string `json:"status"`
	Entries []struct {
		Text string `json:"text"`
	} `json:"entries"`
}

// failure returns nil unless the hook may have ended the turn before its answer.
func (h *codexHook) failure() *plugin.Failure {
	// A stop hook runs once the answer is whole.
	if h.Event == "stop" || h.Status != "blocked" && h.Status != "stopped" {
		return nil
	}
	message := "Codex's " + h.Event + " hook ended the turn"
	for _, entry := range h.Entries {
		message += ": " + entry.Text
	}
	return &plugin.Failure{Reason: plugin.Refused, Message: message, Hint: "see the hooks in Codex's requirements.toml"}
}
