package clirun

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

type when = map[string]string

// readOutput returns the reason of the failure, if there is one.
func readOutput(t *testing.T, format string, paths plugin.OutputPaths, output string) (*printed, plugin.Reply, plugin.Reason) {
	t.Helper()
	read := readJSONL
	if format == "json" {
		read = readJSON
	}
	p := &printed{lines: strings.Split(output, "\n")}
	l := newLayout(plugin.CLIConfig{OutputPaths: paths}, nil)
	l.retryLine = regexp.MustCompile(`^log: (.*), retrying`)
	reply, err := read(p, p, l)
	if failure, ok := errors.AsType[*plugin.Failure](err); ok {
		return p, reply, failure.Reason
	} else if err != nil {
		t.Fatal(err)
	}
	return p, reply, ""
}

func TestOutputThatPlainlyReportsAnErrorIsAFailure(t *testing.T) {
	for event, want := range map[string]plugin.Reason{
		`{"type":"end","message":{"stopReason":"error","errorMessage":"401 no"}}`: plugin.Auth,
		`{"type":"end","message":{"stop_reason":"error"}}`:                        plugin.Unknown,
		`{"type":"end","error_message":"429: slow down"}`:                         plugin.RateLimit,
		`{"success":false,"message":"not logged in"}`:                             plugin.Auth,
		`{"ok":false,"status":503,"message":"later"}`:                             plugin.Overloaded,
		`{"error":true,"message":"quota"}`:                                        plugin.RateLimit,
		`{"status":"FAILED","errors":[{"message":"unknown model"}]}`:              plugin.ModelNotFound,
		`{"type":"result","isError":true,"result":"402 pay"}`:                     plugin.Billing,
		`{"type":"retry","error":"500 oops"}`:                                     plugin.ServerError,
		`{"type":"tool_result","is_error":true,"errorMessage":"no such file"}`:    "",
		`{"type":"compaction_end","errorMessage":"500 oops"}`:                     "",
		`{"type":"error","severity":"warning"}`:                                   "",
		`{"type":"retry_end","success":true}`:                                     "",
		`{"error":null,"errorMessage":"","success":true}`:                         "",
	} {
		for _, format := range []string{"json", "jsonl"} {
			p, _, got := readOutput(t, format, plugin.OutputPaths{Text: "say"}, `{"say":"hi"}`+"\n"+event)
			if got != want || want == "" && p.text != "hi" {
				t.Errorf("%s as %s: got %q and %q, want %q", event, format, p.text, got, want)
			}
		}
	}
}

func TestEventsMakeTheAnswer(t *testing.T) {
	deltas := plugin.OutputPaths{Text: "say", TextIsDelta: true}
	named := plugin.OutputPaths{
		Text: "say", TextIsDelta: true, UsageWhen: when{"is": "done"},
		Error: "why", ErrorWhen: when{"is": "bad"}, ErrorStatus: "http", RetryWhen: when{"is": "again"},
	}
	for name, tc := range map[string]struct {
		format  string
		paths   plugin.OutputPaths
		events  []string
		text    string
		retries []plugin.Reason
		failure plugin.Reason
	}{
		"a usual retry": {
			paths: deltas, events: []string{`{"say":"half"}`, `{"type":"auto_retry_start","errorMessage":"terminated"}`, `{"say":"whole"}`},
			text: "whole", retries: []plugin.Reason{plugin.ServerError},
		},
		"an unannounced retry": {paths: deltas, events: []string{`{"say":"half"}`, `{"type":"error"}`, `{"say":"whole"}`}, text: "whole"},
		"an error between whole messages": {
			paths: plugin.OutputPaths{Text: "say"}, events: []string{`{"say":"a"}`, `{"type":"error"}`, `{"say":"b"}`}, text: "a\nb",
		},
		"a named retry keeps the responses that ended": {
			paths: named, events: []string{`{"say":"a"}`, `{"is":"done"}`, `{"say":"half"}`, `{"is":"bad","http":429}`, `{"is":"done"}`, `{"is":"again"}`, `{"say":"b"}`},
			text: "a|b", retries: []plugin.Reason{plugin.RateLimit},
		},
		"a named error":        {paths: named, events: []string{`{"is":"bad","why":"not logged in"}`}, failure: plugin.Auth},
		"an error by its path": {paths: plugin.OutputPaths{Error: "a.0"}, events: []string{`{"a":["403 no"]}`}, failure: plugin.Auth},
		"a retry that leads nowhere": {
			paths: named, events: []string{`{"say":"half"}`, `{"is":"again"}`}, retries: []plugin.Reason{plugin.ServerError}, failure: plugin.ServerError,
		},
		"a retry in json output": {
			format: "json", paths: named, events: []string{`{"say":"half"}`, `{"is":"bad"}`, `{"is":"again"}`, `{"say":"whole"}`}, text: "whole",
		},
		"a logged retry counts if it may pass and no text is open": {
			paths: deltas, events: []string{`log: 401 no, retrying`, `log: 429 wait, retrying`, `{"say":"a"}`, `log: 503 wait, retrying`, `{"say":"b"}`},
			text: "ab", retries: []plugin.Reason{plugin.RateLimit},
		},
		"an error in words":  {paths: deltas, events: []string{`{}`, `Error: not logged in`}, failure: plugin.Auth},
		"an event cut short": {paths: deltas, events: []string{`{"say":"a"}`, `{"say":"b`}, text: "a", failure: plugin.Format},
		"a byte order mark":  {paths: deltas, events: []string{"\ufeff" + `{"say":"a"}`}, text: "a"},
		"punctuation is part of a key": {
			paths:  plugin.OutputPaths{Text: "@this.a*.#.x|y", TextWhen: when{"n": "1", "b": "true"}},
			events: []string{`{"n":1.0,"b":true,"@this":{"ab":{"#":{"x|y":"no"}},"a*":{"#":{"x|y":"yes"}}}}`}, text: "yes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, _, failure := readOutput(t, tc.format, tc.paths, strings.Join(tc.events, "\n"))
			if p.text != tc.text || failure != tc.failure || !slices.Equal(p.retries, tc.retries) {
				t.Errorf("got text %q, retries %q and failure %q", p.text, p.retries, failure)
			}
		})
	}
}

func TestEachResponseIsCountedOnce(t *testing.T) {
	const response = `{"type":"delta","usage":{"input":10,"output":1,"cacheRead":4}}
{"type":"delta","usage":{"input":10,"output":2,"cacheRead":4}}
{"type":"end","usage":{"input":10,"output":3,"cacheRead":4,"hidden":2}}
`
	for name, tc := range map[string]struct {
		paths plugin.OutputPaths
		want  plugin.Usage
	}{
		"by paths":     {plugin.OutputPaths{Input: "usage.input", Output: "usage.output"}, plugin.Usage{Input: 20, Output: 6}},
		"by usageWhen": {plugin.OutputPaths{UsageWhen: when{"usage.output": "2"}}, plugin.Usage{Input: 20, Output: 4, CacheRead: 8}},
		"with reasoning apart and the cache within": {
			plugin.OutputPaths{Input: "usage.input", Output: "usage.output", Reasoning: "usage.hidden", CacheRead: "usage.cacheRead", InputIncludesCache: true},
			plugin.Usage{Input: 12, Output: 10, CacheRead: 8},
		},
	} {
		if _, reply, _ := readOutput(t, "jsonl", tc.paths, response+response); reply.Usage != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, reply.Usage, tc.want)
		}
	}
}

func TestEveryOutputPathReachesTheBackend(t *testing.T) {
	var paths plugin.OutputPaths
	for _, field := range reflect.ValueOf(&paths).Elem().Fields() {
		values := map[reflect.Kind]any{reflect.String: "x", reflect.Bool: true, reflect.Map: when{"x": "y"}}
		field.Set(reflect.ValueOf(values[field.Kind()]))
	}
	b, err := NewBackend(plugin.CLIBackend{}, plugin.CLIConfig{Command: "x", OutputPaths: paths}, &Formats{})
	if err != nil || !reflect.DeepEqual(b.Config.OutputPaths, paths) {
		t.Errorf("got %+v, %v", b, err)
	}
}

func TestABadRetryLineNamesItsKey(t *testing.T) {
	_, err := NewBackend(plugin.CLIBackend{}, plugin.CLIConfig{Command: "x", OutputPaths: plugin.OutputPaths{RetryLine: "("}}, &Formats{})
	if err == nil || !strings.HasPrefix(err.Error(), "outputPaths.retryLine: ") {
		t.Errorf("got %v", err)
	}
}
