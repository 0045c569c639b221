package clirun

import (
	"io"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

// printed is a CLI that has printed some lines, and the host of its turn.
type printed struct {
	io.Writer
	lines   []string
	text    string
	retries []plugin.Reason
}

func (p *printed) ReadLine() (line []byte, err error) {
	if len(p.lines) == 0 {
		return nil, io.EOF
	}
	line, p.lines = []byte(p.lines[0]), p.lines[1:]
	return line, nil
}

func (p *printed) CountAsDelta(int)                     {}
func (p *printed) Wait() plugin.Exit                    { return plugin.Exit{} }
func (p *printed) Permit(plugin.ToolUse) plugin.Verdict { return plugin.Verdict{} }

// Emit builds the answer as the engine does, with a bar at the end of each step.
func (p *printed) Emit(e plugin.Event) {
	switch e.Kind {
	case plugin.TextDelta:
		p.text += e.Text
	case plugin.StepEnded:
		p.text += "|"
	case plugin.Retrying:
		p.text = p.text[:strings.LastIndex(p.text, "|")+1]
		if e.Failure != nil {
			p.retries = append(p.retries, e.Failure.Reason)
		}
	}
}

func FuzzOutput(f *testing.F) {
	f.Add(`{"result":"a","usage":{"input":1}}`)
	f.Add("{{{\x1b[1\n" + `{"item":{"text":"a"},"stats":{"models":{"m":{"tokens":{"prompt":-1}}}}}`)
	conventions := []plugin.OutputConvention{{Usage: []string{"stats.models.*.tokens"}, Tokens: plugin.TokenPaths{Input: []string{"prompt"}}}}
	f.Fuzz(func(t *testing.T, output string) {
		for _, read := range []func(plugin.Child, plugin.Host, layout) (plugin.Reply, error){readJSON, readJSONL, readText} {
			p := &printed{lines: strings.Split(output, "\n")}
			if reply, _ := read(p, p, newLayout(plugin.CLIConfig{}, conventions)); reply.Usage != reply.Usage.Minus(plugin.Usage{}) {
				t.Errorf("negative usage: %+v", reply.Usage)
			}
		}
	})
}

func TestSilenceLimit(t *testing.T) {
	b, err := NewBackend(plugin.CLIBackend{}, plugin.CLIConfig{Command: "x"}, &Formats{})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		resume        bool
		timeout, want time.Duration
	}{{false, 600, 480}, {true, 600, 180}, {true, 100, 60}, {false, 30, 29}, {false, 0, 600}} {
		if got := b.Silence(tc.resume, tc.timeout*time.Second); got != tc.want*time.Second {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func FuzzStripEscapes(f *testing.F) {
	f.Add("a\x1b[1;31mb\x1b[\x1b[0m\x1b[12")
	f.Fuzz(func(t *testing.T, text string) {
		if got := stripEscapes(text); len(got) > len(text) || !strings.Contains(text, "\x1b") && got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestJSONOutputTellsAReportFromProseThatQuotesJSON(t *testing.T) {
	const whole = ""
	for output, want := range map[string]string{
		`Send {"text":"hi"} to it.`:                   whole,
		`It answers {"error":"no"} then.`:             whole,
		`The body is {"message":"hi"}`:                whole,
		"Use this:\n{\"port\": 1}\nThat is all.":      whole,
		"So:\n```json\n{\"error\": \"no\"}\n```":      whole,
		"banner\n{\"result\":\"hi\"}\nbye":            "hi",
		`INFO {"result":"hi","session_id":"s"} done`:  "hi",
		`[{"type":"system"},{"result":"hi"}]`:         "hi",
		"banner\n" + `[{"type":"x"},{"result":"hi"}]`: "hi",
		"{\"result\":\"```\"}\n{\"result\":\"hi\"}\n": "hi",
	} {
		p := &printed{lines: strings.Split(output, "\n")}
		if want == whole {
			want = output
		}
		if _, err := readJSON(p, p, newLayout(plugin.CLIConfig{SessionIDFields: []string{"session_id"}}, nil)); err != nil || p.text != want {
			t.Errorf("%s: got %q, %v", output, p.text, err)
		}
	}
}
