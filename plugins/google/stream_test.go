package google

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

// A playback is a finished run, and a host that writes down its events.
type playback struct {
	plugin.Child
	plugin.Host
	output []byte
	exit   plugin.Exit
	events []string
}

func (p *playback) ReadLine() (line []byte, err error) {
	if len(p.output) == 0 {
		return nil, io.EOF
	}
	line, p.output, _ = bytes.Cut(p.output, []byte("\n"))
	return line, nil
}

func (p *playback) CountAsDelta(int)  {}
func (p *playback) Wait() plugin.Exit { return p.exit }

func (p *playback) Emit(e plugin.Event) {
	text := map[plugin.EventKind]string{plugin.StepStarted: "(", plugin.StepEnded: ")"}[e.Kind] + e.Text
	switch e.Kind {
	case plugin.SessionOpened:
		text = "opened"
	case plugin.ToolCalled:
		text = fmt.Sprintf("%s%s", e.Call.Name, e.Call.Args)
	case plugin.ToolFinished:
		text = "=" + plugin.TextOf(e.Result.Parts)
	}
	p.events = append(p.events, text)
}

// recorded returns what Gemini CLI 0.72.0 wrote, against package modeltest.
func recorded(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestReadsTextAroundATool(t *testing.T) {
	p := &playback{output: append([]byte("a banner\n{\"type\":\"news\"}\n"), recorded(t, "tool")...)}
	reply, err := readStream(p, p)
	if got := strings.Join(p.events, "|"); err != nil || got != `opened|(|Let me |look.|)|notes__find{"q":"x"}|=found it|(|Found.|)` {
		t.Errorf("got %s, %v", got, err)
	}
	if len(reply.SessionID) != 36 || reply.Usage != (plugin.Usage{Input: 70, Output: 12, CacheRead: 40}) || reply.ContextTokens != 0 {
		t.Errorf("reply = %+v", reply)
	}
}

func TestReadsUsageInEveryShape(t *testing.T) {
	for fields, want := range map[string]plugin.Usage{
		`"usage":{"input_tokens":3,"output_tokens":1},"stats":{"input_tokens":9}`:    {Input: 3, Output: 1},
		`"usage":{},"stats":{"input_tokens":100,"cached":40,"output_tokens":7}`:      {Input: 60, CacheRead: 40, Output: 7},
		`"stats":{"input":10,"input_tokens":10,"output_tokens":2,"total_tokens":20}`: {Input: 10, Output: 10},
		`"stats":{"models":{"a":{"input":1,"cached":2},"b":{"input_tokens":4}}}`:     {Input: 5, CacheRead: 2},
		`"status":"success"`: {},
	} {
		p := &playback{output: []byte(`{"type":"message","role":"assistant","content":"a"}` + "\n" + `{"type":"result",` + fields + "}")}
		if reply, err := readStream(p, p); err != nil || reply.Usage != want {
			t.Errorf("%s: got %+v, %v", fields, reply.Usage, err)
		}
	}
}

func TestClassifiesFailedRuns(t *testing.T) {
	for _, test := range []struct {
		output []byte
		exit   plugin.Exit
		reason plugin.Reason
		says   string
	}{
		{recorded(t, "unauthorized"), plugin.Exit{Code: 145}, plugin.Auth, "credentials"},
		{recorded(t, "rate-limit"), plugin.Exit{Code: 173}, plugin.RateLimit, "RetryAfter:7s"},
		{recorded(t, "daily-quota"), plugin.Exit{Code: 173}, plugin.RateLimit, "midnight"},
		{recorded(t, "overloaded"), plugin.Exit{Code: 247}, plugin.Overloaded, "Status:503"},
		{recorded(t, "overflow"), plugin.Exit{Code: 144}, plugin.ContextOverflow, "Message:The input token count"},
		{recorded(t, "no-model"), plugin.Exit{Code: 1}, plugin.ModelNotFound, "not found"},
		{recorded(t, "refused"), plugin.Exit{Code: 1}, plugin.Network, "fetch failed"},
		{recorded(t, "cut"), plugin.Exit{Code: 1}, plugin.Network, "broke off"},
		{recorded(t, "empty"), plugin.Exit{}, plugin.EmptyResponse, "empty"},
		{[]byte(`{"type":"result","status":"success","stats":{}}`), plugin.Exit{}, plugin.ContextOverflow, "window"},
		{nil, plugin.Exit{Code: 41, Stderr: "Please set an Auth method"}, plugin.Auth, "GEMINI_API_KEY"},
		{nil, plugin.Exit{Code: 42, Stderr: "Error resuming session: Invalid session identifier"}, plugin.SessionExpired, "42"},
		{nil, plugin.Exit{Code: 1, Stderr: "Unknown argument: skip-trust"}, plugin.Unavailable, "skip-trust"},
	} {
		p := &playback{output: test.output, exit: test.exit}
		_, err := readStream(p, p)
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != test.reason || !strings.Contains(fmt.Sprintf("%+v", *failure), test.says) {
			t.Errorf("want %s with %q, got %#v", test.reason, test.says, err)
		}
	}
}

func TestAnEarlyEndIsNoticed(t *testing.T) {
	const text = `{"type":"message","role":"assistant","content":"a"}` + "\n"
	for lines, want := range map[string]string{
		`{"type":"error","severity":"warning","message":"Loop detected, stopping execution"}`:            "Gemini CLI: Loop detected",
		`{"type":"error","severity":"warning","message":"Agent execution blocked: again"}` + "\n" + text: ")|Gemini CLI: Agent execution blocked: again|(",
		`{"type":"tool_use","tool_id":"1"}` + "\n" + `{"type":"tool_result","tool_id":"1"}`:              "no reply",
	} {
		p := &playback{output: []byte(text + lines + "\n" + `{"type":"result","status":"success"}`)}
		if _, err := readStream(p, p); err != nil || !strings.Contains(strings.Join(p.events, "|"), want) {
			t.Errorf("%s: got %q, %v", lines, p.events, err)
		}
	}
}

func TestRetrySigns(t *testing.T) {
	for line, want := range map[string]plugin.Failure{
		`Attempt 1 failed with status 503. Retrying with backoff... _ApiError: {"error":{"code":503,"message":"Busy."}}`: {Reason: plugin.Overloaded},
		"Attempt 2 failed with 5xx error. Retrying with backoff...\n":                                                    {Reason: plugin.ServerError},
		"Attempt 1 failed. Retrying with backoff... Error: exception TypeError: fetch failed sending request":            {Reason: plugin.Network},
		"Suggested retry after 7s.. Retrying after 8305ms...\n":                                                          {Reason: plugin.RateLimit, RetryAfter: 7 * time.Second},
		"Attempt 1 failed: Resource has been exhausted (e.g. check quota).":                                              {},
		"Attempt 10 failed: quota. Max attempts reached":                                                                 {},
		"Ripgrep is not available. Falling back to GrepTool.":                                                            {},
	} {
		var got plugin.Failure
		if failure := retrySign(line); failure != nil {
			got = plugin.Failure{Reason: failure.Reason, RetryAfter: failure.RetryAfter}
		}
		if got != want {
			t.Errorf("%q: got %+v", line, got)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(recorded(f, "tool"))
	f.Add(recorded(f, "rate-limit"))
	f.Add([]byte("Attempt 1 failed with status 429. Retrying with backoff... {"))
	f.Fuzz(func(t *testing.T, output []byte) {
		p := &playback{output: output}
		if _, err := readStream(p, p); err != nil && !errors.As(err, new(*plugin.Failure)) {
			t.Errorf("unclassified: %v", err)
		}
		if failure := retrySign(string(output)); failure != nil && failure.Reason == plugin.Unknown {
			t.Errorf("unclassified: %v", failure)
		}
	})
}
