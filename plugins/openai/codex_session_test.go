package openai

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

func wantCodexLog(t *testing.T, host *codexHost, want string) {
	t.Helper()
	// A call opens a step only if it comes before the end of its response.
	if got := strings.ReplaceAll(host.String(), "} ( =", "} ="); got != want {
		t.Errorf("events:\n got %s\nwant %s", got, want)
	}
}

func wantCodexFailure(t *testing.T, err error, reason plugin.Reason) *plugin.Failure {
	t.Helper()
	failure, ok := errors.AsType[*plugin.Failure](err)
	if !ok || failure.Reason != reason {
		t.Fatalf("got %v (%+v), want a failure of reason %s", err, failure, reason)
	}
	return failure
}

func TestCodexReplayTextToolText(t *testing.T) {
	s := newCodexStage(t)
	s.serveBridge()
	first := modeltest.Text("Let", "me").Then(modeltest.Call("weather", `{"city":"Oslo"}`))
	first.Thinking, first.Usage = "hmm", modeltest.Usage{Input: 60, CacheRead: 40, Output: 7}
	var host codexHost
	reply, err := s.turn(s.mustOpen(), &host, first, modeltest.Text("Sunny."))
	s.must(err)
	wantCodexLog(t, &host, `( ~hmm thought:hmm ) ( Let me ) weather{"city":"Oslo"} ="sunny",error:false ( Sunny. )`)
	if want := (plugin.Usage{Input: 70, CacheRead: 40, Output: 12}); reply.Usage != want || host.used != want || reply.ContextTokens != 15 {
		t.Errorf("got %+v, want usage %+v and a context of 15", reply, want)
	}
}

func TestCodexReplayUsageIsPerTurn(t *testing.T) {
	s := newCodexStage(t)
	for range 2 {
		session := s.mustOpen()
		for range 2 {
			reply, err := s.turn(session, &codexHost{})
			s.must(err)
			if reply.Usage != (plugin.Usage{Input: 10, Output: 5}) || s.launch.Resume && reply.SessionID != s.launch.SessionID {
				t.Errorf("got %+v in session %q", reply, s.launch.SessionID)
			}
			s.launch.Resume, s.launch.SessionID = true, reply.SessionID
		}
	}
}

func TestCodexReplayCompaction(t *testing.T) {
	s := newCodexStage(t)
	session := s.mustOpen()
	_, err := s.turn(session, &codexHost{})
	s.must(err)
	var host codexHost
	s.must(session.(plugin.Compactor).Compact(t.Context(), &host))
	wantCodexLog(t, &host, "<compact >")
	if reply, err := s.turn(session, &host); err != nil || reply.Usage.Total() != 15 {
		t.Errorf("after the compaction: %+v, %v", reply, err)
	}
}

func TestCodexReplayApprovals(t *testing.T) {
	s := newCodexStage(t)
	s.launch.Policy = plugin.Policy{Security: plugin.Allowlist}
	host := codexHost{allowed: `echo "it's"`}
	_, err := s.turn(s.mustOpen(), &host,
		modeltest.Call("exec_command", `{"cmd":"echo \"it's\"","login":false}`),
		modeltest.Call("exec_command", `{"cmd":"ls"}`),
		modeltest.Call("exec_command", `{"cmd":"apply_patch <<'END'\n*** Begin Patch\n*** Add File: new.txt\n+x\n*** End Patch\nEND"}`))
	s.must(err)
	for _, want := range []string{`?exec:echo "it's" ="it's\n",error:false`, `?exec:ls ="declined",error:true`, `?write:new.txt ="declined",error:true`} {
		if !strings.Contains(host.String(), want) {
			t.Errorf("no %s in %s", want, &host)
		}
	}
	if sent := s.sent.String(); strings.Count(sent, `"decision":"accept"`) != 1 || strings.Count(sent, `"decision":"decline"`) != 2 {
		t.Errorf("want one approval and two refusals in:\n%s", sent)
	}
}

func TestCodexReplayRetryDropsOnlyTheUnfinishedText(t *testing.T) {
	s := newCodexStage(t)
	var host codexHost
	_, err := s.turn(s.mustOpen(), &host, modeltest.Text("half").Then(modeltest.Cut()), modeltest.Text("whole"))
	s.must(err)
	wantCodexLog(t, &host, "( half retry:network:0 ( whole )")
}

func TestCodexReplayFailures(t *testing.T) {
	s := newCodexStage(t)
	spent := modeltest.Reply{Fault: &modeltest.Fault{
		Status: 429, Body: `{"error":{"type":"usage_limit_reached"}}`,
		Header: http.Header{"X-Codex-Primary-Used-Percent": {"100"}, "X-Codex-Primary-Reset-At": {"4102444800"}},
	}}
	session := s.mustOpen()
	for _, c := range []struct {
		reply  modeltest.Reply
		reason plugin.Reason
		events string
	}{
		{modeltest.Status(401), plugin.Auth, "retry:auth:401"},
		{modeltest.Status(404), plugin.ModelNotFound, ""},
		{modeltest.RateLimit(time.Second), plugin.RateLimit, "retry:rate_limit:429"},
		{modeltest.Status(500), plugin.ServerError, "retry:server_error:500"},
		{modeltest.Status(503), plugin.Overloaded, ""},
		{modeltest.Status(400), plugin.Format, ""},
		{modeltest.NoCredit(), plugin.Billing, ""},
		{spent, plugin.RateLimit, ""},
		{modeltest.Overflow(), plugin.ContextOverflow, ""},
	} {
		var host codexHost
		s.model.Always(c.reply)
		reply, err := s.turn(session, &host)
		failure := wantCodexFailure(t, err, c.reason)
		wantCodexLog(t, &host, c.events)
		if reply.SessionID == "" || host.session != reply.SessionID {
			t.Error("a failed turn does not name its thread")
		}
		if waits := failure.RetryAfter > time.Hour; waits != (c.reply.Fault == spent.Fault) {
			t.Errorf("%v: RetryAfter is %v", err, failure.RetryAfter)
		}
	}
}

func TestCodexReplayUnknownThread(t *testing.T) {
	s := newCodexStage(t)
	s.launch.Resume, s.launch.SessionID = true, "01900000-0000-7000-8000-000000000000"
	_, err := s.open()
	_ = wantCodexFailure(t, err, plugin.SessionExpired)
}

func TestCodexReplayLoggedOut(t *testing.T) {
	s := newCodexStage(t)
	s.configure("openai_base_url = '" + s.model.URL + "/v1'")
	_, err := s.open()
	if failure := wantCodexFailure(t, err, plugin.Auth); !strings.Contains(failure.Hint, "codex login") {
		t.Errorf("the hint is %q", failure.Hint)
	}
}

// No output, however odd, may crash a turn or approve what the host refuses.
func FuzzCodexOutput(f *testing.F) {
	files, _ := filepath.Glob("testdata/codex/*.jsonl")
	for _, file := range files {
		recorded, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(append([]byte("a banner\n"), recorded...))
	}
	f.Add([]byte(`{"id":0,"method":"item/fileChange/requestApproval","params":7}` + "\n"))
	f.Fuzz(func(t *testing.T, output []byte) {
		var sent strings.Builder
		child := &tapeChild{lines: bytes.NewBuffer(output), Writer: &sent}
		session, err := openCodex(t.Context(), child, &plugin.Launch{Plain: true})
		if err == nil {
			_, err = session.Turn(t.Context(), plugin.Prompt{Text: "hello"}, &codexHost{})
		}
		if _, typed := errors.AsType[*plugin.Failure](err); err != nil && !typed && !errors.Is(err, io.EOF) {
			t.Errorf("unclassified error: %v", err)
		}
		if strings.Contains(sent.String(), `"decision":"accept"`) {
			t.Errorf("approved something:\n%s", &sent)
		}
	})
}
