package gateway

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/gatewayapi"
	"example.com/pinch/modeltest"
)

func TestAWatchEndsWhenItsKeyExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{localKey: "local", approvals: newApprovals()}
		s.setAccess(&access{})
		now, start := s.access.Load(), time.Now()
		request := httptest.NewRequestWithContext(t.Context(), "GET", "/pinch/v1/approvals/watch", nil)
		request.Header.Set("Authorization", "Bearer "+s.signIns.trade(now, s.signIns.newCode(now), ""))
		s.withToken(only("GET", s.approvals.watch))(httptest.NewRecorder(), request)
		if s.approvals.ask(t.Context(), pinch.Approval{}, nil) || time.Since(start) != pageKeyTime {
			t.Errorf("a person was taken to be there for %s", time.Since(start))
		}
	})
}

func TestARedirectFileGoesWhenItsCodeExpires(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var s Server
		s.setAccess(&access{})
		path, err := s.signIns.newRedirectFile(s.access.Load(), dir, "http://127.0.0.1:7462")
		if err != nil {
			t.Fatal(err)
		}
		for _, wantFile := range []bool{true, false} {
			time.Sleep(codeTime - time.Second)
			if _, err := os.Stat(path); (err == nil) != wantFile {
				t.Errorf("want the file to exist: %v, got %v", wantFile, err)
			}
		}
	})
}

func TestOnlyAChangedTokenEndsARunningTurn(t *testing.T) {
	r := newServerRig(t, "").mount()
	token, err := gatewayapi.Token(t.Context(), r.engine.Config())
	r.must(err)
	begin := func(reply modeltest.Reply) <-chan int {
		r.model.Enqueue(reply)
		calls, status := r.model.Count(), make(chan int, 1)
		go func() {
			status <- r.call("POST", "/v1/responses", `{"model":"auto","input":"hi"}`, "X-Api-Key", token).Code
		}()
		r.must(r.model.Await(t.Context(), calls+1))
		return status
	}
	gate := make(chan struct{})
	status := begin(modeltest.Reply{Chunks: []string{"a", "b"}, Gate: gate})
	r.must(r.Reload())
	close(gate)
	if got := <-status; got != 200 {
		t.Errorf("across a reload with the same token, the turn got %d", got)
	}

	// A token can be revoked even while the config is broken.
	status = begin(modeltest.Hang())
	r.must(os.Remove(filepath.Join(r.state, "pinch.json5")))
	r.must(os.Remove(gatewayapi.TokenPath(r.engine.Config())))
	if r.Reload() == nil {
		t.Error("a config that has gone was taken up")
	}
	if got := <-status; got != 401 || r.accepts(token) {
		t.Errorf("across a change of token, the turn got %d", got)
	}
}
