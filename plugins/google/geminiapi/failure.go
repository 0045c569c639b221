package geminiapi

import (
	"net/http"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

// Classify makes a failure from an error of Google's API as Gemini CLI passes
// it on: a status, which may be zero, and words that may hold the API's JSON.
func Classify(status int, message string) *plugin.Failure {
	var body struct {
		Error struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error"`
	}
	var whole []byte
	// The CLI may wrap the API's error in one of its own, of the same shape.
	for range 3 {
		start, end := strings.Index(message, "{"), strings.LastIndex(message, "}")
		if start < 0 || end < start || plugin.DecodeJSON([]byte(message[start:end+1]), &body) != nil || body.Error.Message == "" {
			break
		}
		whole, message = []byte(message[start:end+1]), body.Error.Message
		if body.Error.Code >= 400 && body.Error.Code < 600 {
			status = body.Error.Code
		}
	}
	failure := plugin.Classify(status, message)
	switch {
	case failure.Reason != plugin.Unknown:
	case message == "terminated":
		failure.Reason, failure.Message = plugin.Network, "the model's response broke off"
	case strings.Contains(message, "is not found for API version"), strings.Contains(message, "entity was not found"),
		strings.Contains(message, "no longer available"), strings.Contains(message, "Publisher Model"):
		failure.Reason = plugin.ModelNotFound
	case strings.Contains(message, "default credentials"):
		failure.Reason = plugin.Auth
	}
	Refine(failure, message, whole)
	return failure
}

// details are the google.rpc messages that explain an error.
type details struct {
	Error struct {
		Details []struct {
			Reason     string `json:"reason"`
			RetryDelay string `json:"retryDelay"`
			Violations []struct {
				QuotaID string `json:"quotaId"`
			} `json:"violations"`
		} `json:"details"`
	} `json:"error"`
}

// Refine corrects a failure by the API's message and by the body of its error,
// which may be empty.
func Refine(failure *plugin.Failure, message string, errorBody []byte) {
	words := strings.ToLower(message)
	daily := strings.Contains(words, "daily quota")
	failure.RetryAfter = statedWait(words)

	var body details
	// An error that is not JSON has no details.
	_ = plugin.DecodeJSON([]byte(strings.Trim(string(errorBody), "[] \r\n")), &body)
	for _, detail := range body.Error.Details {
		if wait, err := time.ParseDuration(detail.RetryDelay); err == nil && wait > 0 {
			failure.RetryAfter = wait
		}
		for _, violation := range detail.Violations {
			daily = daily || strings.Contains(violation.QuotaID, "PerDay")
		}
		switch {
		case strings.HasPrefix(detail.Reason, "API_KEY_"):
			failure.Reason = plugin.Auth
		case detail.Reason == "BILLING_DISABLED":
			failure.Reason = plugin.Billing
		}
	}

	switch {
	case strings.Contains(words, "spending cap"), strings.Contains(words, "credits are depleted"):
		failure.Reason, failure.Hint = plugin.Billing, "check the project's billing in Google AI Studio"
	case daily:
		// RetryInfo names a few seconds even when the day's quota is spent.
		failure.Reason, failure.RetryAfter = plugin.RateLimit, untilQuotaReset(time.Now())
		failure.Hint = "this model's daily quota comes back at midnight Pacific time; other models have their own"
	case failure.Status == http.StatusBadRequest && strings.Contains(words, "location is not supported"):
		failure.Reason, failure.Hint = plugin.Unavailable, "Google does not serve the Gemini API in this region"
	}
}

// statedWait finds a delay such as "Please retry in 36.5s" in lower-case words.
func statedWait(words string) time.Duration {
	for _, lead := range []string{"retry in ", "retry after ", "reset after "} {
		_, rest, _ := strings.Cut(words, lead)
		if end := strings.IndexFunc(rest, func(r rune) bool { return !strings.ContainsRune("0123456789.hms", r) }); end >= 0 {
			rest = rest[:end]
		}
		if wait, err := time.ParseDuration(strings.TrimRight(rest, ".")); err == nil {
			return wait
		}
	}
	return 0
}

func untilQuotaReset(now time.Time) time.Duration {
	pacific, err := time.LoadLocation("America/Los_Angeles")
	if err != nil {
		// Standard time is the later of the two midnights.
		pacific = time.FixedZone("PST", -8*60*60)
	}
	year, month, day := now.In(pacific).Date()
	return time.Date(year, month, day+1, 0, 0, 0, 0, pacific).Sub(now)
}
