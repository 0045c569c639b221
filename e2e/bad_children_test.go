//go:build e2e

package e2e

import (
	"maps"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"example.com/pinch/modeltest"
)

// runMeasured also returns the most memory that the command was seen to have held, in MB.
func (w *world) runMeasured(args ...string) (outcome, int) {
	w.t.Helper()
	p := w.start(w.pinchCommand(args...))
	var peak float64
	p.await("its end", func() bool {
		now := p.peakMB()
		peak = max(peak, now)
		return now == 0
	})
	return p.wait(), int(peak)
}

func TestABadChildEndsQuicklyWithinAMemoryCap(t *testing.T) {
	const capMB = 150
	var (
		jsonl   = object{"output": "jsonl"}
		dialect = object{"jsonlDialect": "claude-stream-json"}
		live    = object{"liveSession": "claude-stdio"}
		acp     = object{"liveSession": "acp"}
		watched = object{"reliability": object{"watchdog": object{"fresh": object{"noOutputTimeoutMs": 1000}}}}
		delta   = toJSON(object{"type": "stream_event", "event": object{"type": "content_block_delta", "delta": object{"text": strings.Repeat("d", 100)}}})
	)
	for name, tc := range map[string]struct {
		script   string
		settings object
		cause    string
	}{
		"endless text":                    {"yes some words", nil, "maxTurnRawChars"},
		"endless blank lines":             {"yes ''", nil, "maxTurnRawChars"},
		"endless JSON":                    {"yes '{\"a\":['", object{"output": "json"}, "maxTurnRawChars"},
		"endless events":                  {"yes '{}'", jsonl, "maxTurnLines"},
		"endless deltas":                  {"yes '" + delta + "'", dialect, "maxTurnRawChars"},
		"endless deltas, live":            {"yes '" + delta + "'", live, "maxTurnRawChars"},
		"endless requests, never read":    {`yes '{"type":"control_request","request_id":"r"}'`, merged(live, watched), "silence watchdog"},
		"one endless line":                {"cat /dev/zero", nil, "maxTurnRawChars"},
		"one endless line, ACP":           {"cat /dev/zero", acp, "maxTurnRawChars"},
		"endless stderr":                  {"yes warning >&2", nil, "on stderr"},
		"one endless line of stderr":      {"cat /dev/zero >&2", live, "on stderr"},
		"invalid UTF-8":                   {`printf '\377\376x\n'`, nil, "UTF-8"},
		"escapes and bad bytes in errors": {`printf '\033[2Jbad\033]0;title\007\233\377\302\233\n' >&2; exit 3`, nil, "status 3: bad"},
		"never reads stdin":               {"sleep 600", watched, "silence watchdog"},
		"ignores SIGTERM":                 {"trap '' TERM; while :; do sleep 600; done", watched, "silence watchdog"},
		"stops itself":                    {"kill -STOP $$", watched, "silence watchdog"},
		"a grandchild holds the pipe":     {"env -i HOME=$HOME PATH=$PATH setsid sleep 600 & setsid sleep 600 & echo broke >&2; exit 4", nil, "status 4"},
		"closes stdout":                   {"exec >&-; sleep 600", nil, "closed its output"},
		"closes stdout, live":             {"exec >&-; sleep 600", live, "closed its output"},
		"closes stdout, ACP":              {"exec >&-; sleep 600", acp, "closed its output"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			program := w.write("bad", "#!/bin/sh\n"+tc.script+"\n")
			w.set("agents.defaults.cliBackends.bad", merged(object{"command": program, "input": "stdin"}, tc.settings))
			// More than a pipe holds. The timeout is far off, so that it is never the cause.
			message := w.write("message", strings.Repeat("word ", 400_000))
			got, peak := w.runMeasured("agent", "--model", "bad", "--message-file", message, "--timeout", "3600")
			got.expect(1, tc.cause)
			t.Logf("%s, %d MB", got.took, peak)
			if got.stdout != "" || peak > capMB || len(got.stderr) > 4000 {
				t.Errorf("it held %d MB; %s", peak, got)
			}
			if !utf8.ValidString(got.stderr) || strings.ContainsFunc(got.stderr, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
				t.Errorf("stderr is not safe for a terminal: %q", got.stderr)
			}
			w.assertNothingLeft()
		})
	}
}

func TestAnAnswerIsKeptThoughItsChildMisbehavesAfterIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.provider("api", modeltest.OpenAIChat)
	w.set("agents.defaults.cliBackends.bad", object{"jsonlDialect": "claude-stream-json", "command": w.write("bad",
		"#!/bin/sh\ntrap '' TERM\nsetsid sleep 600 &\necho '{\"type\":\"result\",\"result\":\"done\"}'\nyes\n")})
	w.chain("bad", "api/model")
	if got := w.ask("hi").text(); got != "done" || api.Count() > 0 {
		t.Errorf("got %q, after %d calls to the fallback", got, api.Count())
	}
	w.assertNothingLeft()
}

func merged(first, second object) object {
	all := maps.Clone(first)
	maps.Copy(all, second)
	return all
}
