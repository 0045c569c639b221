package plugin

import (
	"fmt"
	"testing"
)

func TestClassifyTrustsTheStatusBeforeTheWords(t *testing.T) {
	for _, tc := range []struct {
		status  int
		message string
		want    Reason
	}{
		{429, "invalid api key", RateLimit}, {500, "rate limit", ServerError}, {529, "", Overloaded}, {402, "", Billing},
		{400, "API key not valid", Auth}, {400, "prompt is too long", ContextOverflow}, {400, "field quota is unknown", Format},
		{0, "Session not found", SessionExpired}, {0, "ECONNREFUSED", Network}, {0, "line 429 of a file", Unknown},
	} {
		if got := Classify(tc.status, tc.message).Reason; got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestMerge(t *testing.T) {
	base := CLIConfig{Command: "a", Args: []string{"x"}, ResumeArgs: []string{"r"}, Env: Env{"A": "1", "B": "1"}, ClearEnv: []string{"C"}, Serialize: new(true)}
	base.Reliability.Watchdog.Fresh.MinMs = 1
	over := CLIConfig{Args: []string{}, Env: Env{"B": "2"}, ClearEnv: []string{"D"}, Serialize: new(false)}
	over.Reliability.Watchdog.Fresh.MaxMs = 2
	c := base.Merge(over)
	got := fmt.Sprint(c.Command, c.Args, c.ResumeArgs, c.Env, c.ClearEnv, *c.Serialize, c.Reliability.Watchdog.Fresh, base.Env)
	if want := "a[] [r] map[A:1 B:2] [C D] false {0 0 1 2} map[A:1 B:1]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
