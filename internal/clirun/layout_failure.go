package clirun

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/pinch/plugin"
)

// failure returns the error that a record reports, or nil.
func (l layout) failure(r record) *plugin.Failure {
	if !isNamed(r, l.paths.Error, l.paths.ErrorWhen) && !plainlyFails(r) {
		return nil
	}
	message := cmp.Or(r.text(l.paths.Error), errorMessage(r), r.firstString("message", "result", "errors.0", "errors.0.message", "error.name", "subtype"))
	return l.classify(r, cmp.Or(message, "reported an error with no message"))
}

// retry returns the cause of the retry that a record announces, or nil. If the
// record gives none, the cause is the error before it, which may be nil.
func (l layout) retry(r record, lastError *plugin.Failure) *plugin.Failure {
	if !isNamed(r, l.paths.Retry, l.paths.RetryWhen) && !plainlyRetries(r) {
		return nil
	}
	message := cmp.Or(r.text(l.paths.Retry), errorMessage(r))
	if message == "" && lastError != nil {
		return retried(*lastError)
	}
	return retried(*l.classify(r, cmp.Or(message, "its request to the model failed")))
}

// retried takes a CLI's retry as its word that an unknown fault may pass.
func retried(failure plugin.Failure) *plugin.Failure {
	if failure.Reason == plugin.Unknown {
		failure.Reason = plugin.ServerError
	}
	return &failure
}

// isNamed reports whether a pair of keys such as error and errorWhen picks a
// record. Without conditions, it is one that has text at the path.
func isNamed(r record, path string, when map[string]string) bool {
	if len(when) > 0 {
		return r.matches(when)
	}
	return r.text(path) != ""
}

// plainlyFails recognises the usual ways to say that a turn went wrong.
func plainlyFails(r record) bool {
	eventType := strings.ToLower(r.firstString("type"))
	switch {
	case strings.Contains(eventType, "tool"), strings.Contains(eventType, "compact"):
		// The model is told of a tool's failure, and a compaction may follow a whole answer.
		return false
	case strings.HasPrefix(strings.ToLower(r.firstString("severity", "level")), "warn"):
		return false
	case eventType == "error", r.at("is_error").Type == gjson.True, r.at("isError").Type == gjson.True:
		return true
	case r.firstString("errorMessage", "error_message", "message.errorMessage") != "":
		return true
	case r.firstString("stopReason", "stop_reason", "finish_reason", "message.stopReason", "message.stop_reason") == "error":
		return true
	}
	// In other events, the signs below may be about a part of the turn.
	isOutcome := eventType == "" || eventType == "result" || strings.HasSuffix(eventType, "failed")
	return isOutcome && outcomeFailed(r)
}

func outcomeFailed(r record) bool {
	payload := r.at("error")
	hasPayload := payload.Type == gjson.True || len(payload.Map()) > 0 || r.firstString("error") != ""
	return hasPayload ||
		r.at("success").Type == gjson.False || r.at("ok").Type == gjson.False ||
		strings.HasPrefix(r.firstString("subtype"), "error") ||
		slices.Contains([]string{"error", "failed"}, strings.ToLower(r.firstString("status")))
}

// plainlyRetries asks for a cause beside the name, since the event that ends a
// retry has much the same name.
func plainlyRetries(r record) bool {
	name := strings.ToLower(r.firstString("type") + " " + r.firstString("subtype"))
	return strings.Contains(name, "retry") && !strings.Contains(name, "tool") && errorMessage(r) != ""
}

// errorMessage looks in the fields that hold nothing but an error's message.
func errorMessage(r record) string {
	return r.firstString("error.message", "error.data.message", "error", "errorMessage", "error_message", "message.errorMessage")
}

func (l layout) classify(r record, message string) *plugin.Failure {
	for _, path := range append([]string{l.paths.ErrorStatus}, l.usual.ErrorStatus...) {
		if status := r.count(path); isErrorStatus(status) {
			return plugin.Classify(status, message)
		}
	}
	return classifyWords(message)
}

func isErrorStatus(status int) bool { return status >= 400 && status <= 599 }

// classifyWords reads the HTTP status with which API clients start a message, as in "401 No such key".
func classifyWords(message string) *plugin.Failure {
	firstWord, _, _ := strings.Cut(message, " ")
	status, err := strconv.Atoi(strings.TrimSuffix(firstWord, ":"))
	if err != nil || !isErrorStatus(status) {
		status = 0
	}
	return plugin.Classify(status, message)
}

// retryInLine returns the cause of the retry that a line of a CLI's log announces,
// or nil. The pattern is outputPaths.retryLine, which may be nil.
func retryInLine(pattern *regexp.Regexp, line string) *plugin.Failure {
	if pattern == nil {
		return nil
	}
	match := pattern.FindStringSubmatch(line)
	if match == nil {
		return nil
	}
	message := line
	if len(match) > 1 && match[1] != "" {
		message = match[1]
	}
	failure := retried(*classifyWords(strings.TrimSpace(message)))
	if !failure.Passing() {
		// Some CLIs log every failed request, and then report a lasting fault in full.
		return nil
	}
	return failure
}

// checkRetryLine reports a retry that a line of the CLI's log announces. A log
// cannot say which text a retry replaces, so it counts only until the answer begins.
func (p *Process) checkRetryLine(w *watch, line string) {
	failure := retryInLine(p.backend.retryLine, line)
	if failure == nil {
		return
	}
	w.mu.Lock()
	answering := w.answering
	w.mu.Unlock()
	if !answering {
		w.Emit(plugin.Event{Kind: plugin.Retrying, Failure: failure})
	}
}
