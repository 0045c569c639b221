package google

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"example.com/pinch/plugin"
	"example.com/pinch/plugins/google/geminiapi"
)

const (
	exitNoLogin = 41
	blockedHint = "reword the message, or name another model"
)

// explainExit classifies a run that failed, by its exit code and by the message
// in its output, if there was one.
func explainExit(exit plugin.Exit, message string) *plugin.Failure {
	var failure *plugin.Failure
	if message == "" {
		failure = exit.Failure()
	} else {
		failure = geminiapi.Classify(statusOf(exit.Code), unwrap(message))
	}
	words := strings.ToLower(failure.Message)
	switch {
	case exit.Code == exitNoLogin:
		failure.Reason, failure.Hint = plugin.Auth, loginHint
	case failure.Reason != plugin.Unknown:
	case strings.Contains(exit.Stderr, "ModelNotFoundError"):
		failure.Reason = plugin.ModelNotFound
	case strings.Contains(words, "empty response"):
		failure.Reason = plugin.EmptyResponse
	case strings.Contains(words, "finish reason"):
		failure.Reason = plugin.ServerError
	case strings.Contains(words, "response was blocked"):
		failure.Reason, failure.Hint = plugin.Refused, blockedHint
	case strings.Contains(words, "blocked"):
		failure.Reason, failure.Hint = plugin.Format, blockedHint
	}
	return failure
}

// statusOf undoes the exit code of an API error, which is the status modulo 256.
func statusOf(code int) int {
	if status := code + 256; status >= 400 && http.StatusText(status) != "" || status == 499 {
		return status
	}
	return 0
}

// unwrap takes the API's words out of "[API Error: ...]", and drops the advice
// after it, which is about the CLI's own commands.
func unwrap(message string) string {
	inner, wrapped := strings.CutPrefix(message, "[API Error: ")
	if end := strings.LastIndex(inner, "]"); wrapped && end >= 0 {
		return inner[:end]
	}
	return message
}

// retrySign reads the two ways in which the CLI announces a retry:
//
//	Attempt 1 failed with status 503. Retrying with backoff... ApiError: {...}
//	Attempt 1 failed: <a quota error, of any number of lines>. Retrying after 900ms...
func retrySign(line string) *plugin.Failure {
	line = strings.TrimSpace(line)
	if why, wait, ok := strings.Cut(line, ". Retrying after "); ok && strings.HasSuffix(wait, "ms...") {
		return geminiapi.Classify(http.StatusTooManyRequests, "out of quota for now: "+why)
	}
	how, why, retrying := strings.Cut(line, "Retrying with backoff...")
	_, how, failed := strings.Cut(how, " failed")
	if !retrying || !failed || !strings.HasPrefix(line, "Attempt ") {
		return nil
	}
	var status int
	for word := range strings.FieldsSeq(how) {
		// The status may be given only by its class, as in "5xx".
		digits := strings.ReplaceAll(strings.TrimSuffix(word, "."), "x", "0")
		if number, err := strconv.Atoi(digits); err == nil {
			status = number
		}
	}
	failure := geminiapi.Classify(status, cmp.Or(strings.TrimSpace(why), "a request failed"))
	if failure.Reason == plugin.Unknown {
		failure.Reason = plugin.Network
	}
	return failure
}
