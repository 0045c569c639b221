package httpapi

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/pinch/internal/secret"
	"example.com/pinch/plugin"
)

const (
	// No real limit lasts longer, so a larger figure is a mistake.
	maxRetryAfter = 31 * 24 * time.Hour
)

// A Problem is an error as a server wrote it, in any of the usual shapes.
type Problem struct {
	Message string
	// Type, Code and Status are the fields of those names, as text.
	Type, Code, Status string
	// Body is the whole error, for what else a vendor puts there.
	Body []byte

	structured bool
}

func parseProblem(body []byte) Problem {
	problem := Problem{Body: body}
	var value any
	if plugin.DecodeJSON(body, &value) != nil {
		if text := bytes.TrimSpace(body); !bytes.HasPrefix(text, []byte("<")) {
			problem.Message = string(text)
		}
		return problem
	}
	if list, ok := value.([]any); ok && len(list) > 0 {
		value = list[0]
	}
	fields, _ := value.(map[string]any)
	problem.structured = fields["error"] != nil || fields["object"] == "error"
	if inner, ok := fields["error"].(map[string]any); ok {
		fields = inner
	}
	text := func(name string) string {
		switch field := fields[name].(type) {
		case string, float64:
			return fmt.Sprint(field)
		default:
			return ""
		}
	}
	problem.Type, problem.Code, problem.Status = text("type"), text("code"), text("status")
	problem.Message = cmp.Or(text("message"), text("error"), text("detail"), string(body))
	// A router reports the words of the provider behind it here.
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		if raw, ok := metadata["raw"].(string); ok {
			problem.Message += ": " + raw
		}
	}
	return problem
}

// Failure classifies an error that came as JSON inside a stream. Return it
// from the handler of [Post], which removes secrets from it.
func (c Call) Failure(body []byte) *plugin.Failure {
	problem := parseProblem(body)
	status, _ := strconv.Atoi(problem.Code)
	if status < 400 || status > 599 {
		status = 0
	}
	failure := c.classify(status, problem)
	// The request was accepted, so a fault with no other explanation is the server's.
	if failure.Reason == plugin.Unknown {
		failure.Reason = plugin.ServerError
	}
	return failure
}

func (c Call) classify(status int, problem Problem) *plugin.Failure {
	failure := plugin.Classify(status, cmp.Or(problem.Message, http.StatusText(status), "an error with no message"))
	// These describe a CLI, whatever words an API happens to use.
	if failure.Reason == plugin.SessionExpired || failure.Reason == plugin.Unavailable {
		failure.Reason = plugin.Unknown
	}
	if c.Refine != nil {
		c.Refine(failure, problem)
	}
	return failure
}

func (c Call) statusFailure(response *http.Response) *plugin.Failure {
	status := response.StatusCode
	if status < 400 {
		failure := &plugin.Failure{
			Reason: plugin.Format, Status: status, Hint: "check the provider's baseUrl",
			Message: fmt.Sprintf("expected an event stream, but got HTTP %d", status),
		}
		if target, err := response.Location(); err == nil {
			failure.Message = fmt.Sprintf("redirected to %s://%s, where pinch does not send the key", target.Scheme, target.Host)
		}
		return failure
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	problem := parseProblem(body)
	failure := c.classify(status, problem)
	failure.Message = fmt.Sprintf("HTTP %d: %s", status, failure.Message)
	if status == http.StatusNotFound && !strings.Contains(strings.ToLower(problem.Message), "model") {
		failure.Hint = "check the model's name, and the provider's baseUrl and api"
	}
	if wait := retryAfter(response.Header, status, time.Now()); wait > 0 {
		failure.RetryAfter = min(wait, maxRetryAfter)
	}
	return failure
}

func retryAfter(header http.Header, status int, now time.Time) time.Duration {
	if wait, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil && wait > 0 {
		return wait
	}
	if wait := untilReset(header.Get("Retry-After"), now); wait > 0 || status != http.StatusTooManyRequests {
		return wait
	}
	// Every limit has a reset header, but only those that are used up matter.
	var longest time.Duration
	for name := range header {
		name = strings.ToLower(name)
		if strings.Contains(name, "ratelimit") && strings.Contains(name, "reset") {
			if left := header.Get(strings.Replace(name, "reset", "remaining", 1)); left == "" || left == "0" {
				longest = max(longest, untilReset(header.Get(name), now))
			}
		}
	}
	return longest
}

// untilReset reads seconds, a duration, a Unix time or a date.
func untilReset(value string, now time.Time) time.Duration {
	if number, err := strconv.ParseInt(value, 10, 64); err == nil && number > 1e12 {
		return time.UnixMilli(number).Sub(now)
	} else if err == nil && number > 1e9 {
		return time.Unix(number, 0).Sub(now)
	}
	for _, text := range []string{value, value + "s"} {
		if wait, err := time.ParseDuration(text); err == nil {
			return wait
		}
	}
	for _, layout := range []string{time.RFC3339, http.TimeFormat} {
		if at, err := time.Parse(layout, value); err == nil {
			return at.Sub(now)
		}
	}
	return 0
}

// redact removes whatever we sent in confidence: servers quote it back.
func redact(message string, endpoint plugin.Endpoint) string {
	secrets := []string{endpoint.Key}
	for _, value := range endpoint.Headers {
		secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
	}
	if base, err := url.Parse(strings.TrimSpace(endpoint.BaseURL)); err == nil {
		password, _ := base.User.Password()
		secrets = append(secrets, base.User.Username(), password, base.RawQuery)
		for _, values := range base.Query() {
			secrets = append(secrets, values...)
		}
	}
	for i, value := range secrets {
		secrets[i] = strings.TrimSpace(value)
	}
	return secret.Redact(message, secrets)
}
