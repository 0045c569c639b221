package geminiapi

import (
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func TestADailyQuotaOutlastsItsRetryDelay(t *testing.T) {
	failure := Classify(0, `ApiError: {"error":{"code":429,"message":"No.","details":[{"retryDelay":"0.001s"},{"violations":[{"quotaId":"RequestsPerDayPerModel"}]}]}}`)
	if failure.Reason != plugin.RateLimit || failure.Status != 429 || failure.RetryAfter == time.Millisecond || !strings.Contains(failure.Hint, "midnight") {
		t.Errorf("got %#v", failure)
	}
	if wait := untilQuotaReset(time.Date(2027, 1, 4, 7, 0, 0, 0, time.UTC)); wait != time.Hour {
		t.Errorf("an hour before midnight the wait is %v", wait)
	}
}

func TestThinkingFitsTheModel(t *testing.T) {
	for _, test := range []struct {
		model  string
		level  plugin.ThinkingLevel
		budget int
		want   string
	}{
		{"gemini-2.5-pro", "", 0, `{}`},
		{"gemini-2.5-pro", plugin.ThinkOff, 0, `{"thinkingBudget":128}`},
		{"gemini-2.5-flash", plugin.ThinkOff, 0, `{"thinkingBudget":0}`},
		{"gemini-2.5-flash", plugin.ThinkHigh, 99999, `{"includeThoughts":true,"thinkingBudget":24576}`},
		{"gemini-2.5-flash", plugin.ThinkAdaptive, 0, `{"includeThoughts":true,"thinkingBudget":-1}`},
		{"gemini-3.8-flash", plugin.ThinkOff, 0, `{"thinkingLevel":"LOW"}`},
		{"gemini-3.1-flash-lite", plugin.ThinkOff, 0, `{"thinkingLevel":"MINIMAL"}`},
		{"gemini-3-pro-preview", plugin.ThinkMedium, 0, `{"includeThoughts":true,"thinkingLevel":"HIGH"}`},
		{"gemini-2.0-flash", plugin.ThinkHigh, 0, `{}`},
	} {
		if got, _ := plugin.EncodeJSON(ThinkingFor(test.model, test.level, test.budget)); string(got) != test.want {
			t.Errorf("%s at %q: got %s, want %s", test.model, test.level, got, test.want)
		}
	}
}
