package anthropic

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

// recordedPrompt is the id of the prompt in the recordings of Claude Code 2.1.358.
const recordedPrompt = "01900000-0000-7000-8000-000000000000"

// A replay is both a child that prints a recording, and the host that watches it.
type replay struct {
	lines *bufio.Scanner
	stdin bytes.Buffer
	trace []string
	text  strings.Builder
	asked []plugin.ToolUse
}

func newReplay(output string) *replay {
	lines := bufio.NewScanner(strings.NewReader(output))
	lines.Buffer(nil, 1<<24)
	return &replay{lines: lines}
}

func (r *replay) ReadLine() ([]byte, error) {
	if !r.lines.Scan() {
		return nil, io.EOF
	}
	return r.lines.Bytes(), nil
}

func (r *replay) CountAsDelta(int)            {}
func (r *replay) Write(b []byte) (int, error) { return r.stdin.Write(b) }
func (r *replay) Wait() plugin.Exit           { return plugin.Exit{} }

func (r *replay) Permit(use plugin.ToolUse) plugin.Verdict {
	r.asked = append(r.asked, use)
	return plugin.Verdict{Why: "no"}
}

func (r *replay) Emit(e plugin.Event) {
	switch e.Kind {
	case plugin.TextDelta:
		r.text.WriteString(e.Text)
	case plugin.ToolCalled:
		r.trace = append(r.trace, "call "+e.Call.Name)
	case plugin.ToolFinished:
		r.trace = append(r.trace, "result "+plugin.TextOf(e.Result.Parts))
	case plugin.Retrying:
		r.trace = append(r.trace, "retry")
		if e.Failure != nil {
			r.trace = append(r.trace, fmt.Sprint(e.Failure.Reason, " ", e.Failure.RetryAfter))
		}
	}
}

func (r *replay) turn() (plugin.Reply, error) {
	return (&turnReader{child: r, host: r, promptID: recordedPrompt, toolPrefix: "mcp__openclaw__"}).read()
}

func recording(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRecordedToolTurn(t *testing.T) {
	r := newReplay(recording(t, "tool"))
	reply, err := r.turn()
	got := fmt.Sprintf("%v %q %q %v %d %d", err, r.text.String(), r.trace, reply.Usage, reply.ContextTokens, len(reply.SessionID))
	if want := `<nil> "Two words" ["call Bash" "result out"] {20 10 0 0} 15 36`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRecordedFailuresAreNeverText(t *testing.T) {
	for name, want := range map[string]plugin.Reason{
		"overloaded": plugin.Overloaded, "overflow": plugin.ContextOverflow, "credit": plugin.Billing,
		"limit": plugin.RateLimit, "logged-out": plugin.Auth, "resume-missing": plugin.SessionExpired,
	} {
		r := newReplay(recording(t, name))
		_, err := r.turn()
		failure, _ := errors.AsType[*plugin.Failure](err)
		if failure == nil || failure.Reason != want || r.text.Len() > 0 || failure.WholeCredential != (name == "limit") {
			t.Errorf("%s: got %#v and text %q, want %s", name, err, r.text.String(), want)
		}
	}
}

func TestOddStreams(t *testing.T) {
	const (
		ours      = `{"type":"result","result":"ours","user_message_uuids":["` + recordedPrompt + `"]}`
		claude    = `{"type":"system","subtype":"init","claude_code_version":"2.1.358"}`
		start     = `{"type":"stream_event","event":{"type":"message_start","message":{"id":"m1"}}}`
		delta     = `{"type":"stream_event","event":{"type":"content_block_delta","delta":{"text":"half"}}}`
		abandoned = `{"type":"stream_event","event":{"type":"message_stop"},"abandoned_blocks":{"from_block_index":`
		queued    = `{"type":"command_lifecycle","command_uuid":"` + recordedPrompt + `","state":"queued"}`
	)
	for name, tc := range map[string]struct {
		lines []string
		want  string
	}{
		"another prompt's result": {[]string{`{"type":"result","result":"old","user_message_uuids":["x"]}`, ours}, "ours []"},
		"an unrequested result":   {[]string{`{"type":"result","result":"old","origin":{"kind":"task-notification"}}`, ours}, "ours []"},
		"an empty result first":   {[]string{claude, `{"type":"result","subtype":"success"}`, ours}, "ours []"},
		"a turn ahead of ours": {
			[]string{queued, start, delta, `{"type":"result","result":"half"}`, strings.Replace(queued, "queued", "started", 1), ours}, "ours []",
		},
		"a banner, an unknown event and missing fields": {[]string{"Welcome!", `{"type":"novel","status":{}}`, `{"result":"ok","type":"result"}`}, "ok []"},
		"a subagent's text": {
			[]string{`{"type":"assistant","parent_tool_use_id":"t","message":{"id":"s","content":[{"type":"text","text":"sub"}]}}`, ours}, "ours []",
		},
		"a broken stream replaced by a whole message": {
			[]string{claude, start, delta, `{"type":"assistant","message":{"id":"m2","content":"whole"}}`, ours}, "halfwhole [retry]",
		},
		"an abandoned stream": {
			[]string{start, delta, abandoned + `0}}`, `{"type":"assistant","message":{"id":"m2","content":"whole"}}`, ours}, "halfwhole [retry]",
		},
		"a stream abandoned after a whole block": {
			[]string{start, delta, `{"type":"assistant","message":{"id":"m1","content":"half"}}`, abandoned + `1}}`, ours}, "halfhalf [retry]",
		},
		"a background subagent that reports while the model is answering": {
			[]string{
				claude, `{"type":"system","subtype":"task_started","task_id":"a","task_type":"local_agent","is_backgrounded":true}`,
				start, delta, `{"type":"system","subtype":"task_notification","task_id":"a"}`, `{"type":"stream_event","event":{"type":"message_stop"}}`, ours,
				claude, `{"type":"assistant","message":{"id":"m2","content":"whole"}}`, `{"type":"result","result":"whole","origin":{"kind":"task-notification"}}`,
			},
			"halfwhole []",
		},
		"a background command": {
			[]string{claude, `{"type":"system","subtype":"task_started","task_id":"a","task_type":"local_bash","is_backgrounded":true}`, ours}, "ours []",
		},
		"the API's own delay": {
			[]string{`{"type":"system","subtype":"api_retry","attempt":1,"retry_delay_ms":30000,"error_status":429}`, ours}, "ours [retry rate_limit 30s]",
		},
		"a token being renewed": {
			[]string{`{"type":"system","subtype":"init","apiKeySource":"none"}`, `{"type":"system","subtype":"api_retry","attempt":1,"error_status":401}`, ours},
			"ours [retry]",
		},
	} {
		r := newReplay(strings.Join(tc.lines, "\n"))
		if _, err := r.turn(); err != nil || fmt.Sprint(r.text.String(), " ", r.trace) != tc.want {
			t.Errorf("%s: got %q %q, %v; want %s", name, r.text.String(), r.trace, err, tc.want)
		}
	}
}

func TestPermissionRequestsGoToTheHost(t *testing.T) {
	ask := func(tool, input string) string {
		return `{"type":"control_request","request_id":"r","request":{"subtype":"can_use_tool","tool_name":"` + tool + `","input":` + input + "}}\n"
	}
	r := newReplay(ask("Bash", `{"command":"touch a"}`) + ask("mcp__openclaw__memory_get", `{}`) + ask("Glob", `{"pattern":"../*"}`))
	_, _ = r.turn()
	if len(r.asked) != 2 || r.asked[0].Command != "touch a" || !strings.Contains(fmt.Sprint(r.asked[1].Paths), "../*") {
		t.Errorf("asked %+v", r.asked)
	}
	if answers := r.stdin.String(); strings.Count(answers, `"deny"`) != 2 || strings.Count(answers, `"allow"`) != 1 {
		t.Errorf("answered %s", answers)
	}
}

func FuzzStream(f *testing.F) {
	for _, name := range []string{"tool", "limit", "overloaded"} {
		f.Add(recording(f, name))
	}
	f.Fuzz(func(t *testing.T, output string) {
		if _, err := newReplay(output).turn(); err == nil && !strings.Contains(output, "{") {
			t.Error("an answer without an event")
		}
	})
}
