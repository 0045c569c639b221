package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/pinch/internal/wire"
)

// An upload is a request to [bodies.serve] whose turn lasts until it is ended.
type upload struct {
	response *httptest.ResponseRecorder
	// admitted is closed when its turn starts.
	admitted, end chan struct{}
}

func startUpload(b *bodies, body io.Reader, length int64) *upload {
	u := &upload{response: httptest.NewRecorder(), admitted: make(chan struct{}), end: make(chan struct{})}
	request := httptest.NewRequest(http.MethodPost, chatPath, body)
	request.ContentLength = length
	go b.serve(u.response, request, func([]byte) error { return nil }, func() {
		close(u.admitted)
		<-u.end
	})
	synctest.Wait()
	return u
}

func (u *upload) isAnswering() bool {
	synctest.Wait()
	select {
	case <-u.admitted:
		return true
	default:
		return false
	}
}

func TestLargeBodiesQueueAndSmallOnesPass(t *testing.T) {
	large := strings.Repeat("x", maxBodyBytes)
	for _, chunked := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := newBodies()
			send := func(body string) *upload {
				if chunked {
					return startUpload(b, strings.NewReader(body), -1)
				}
				return startUpload(b, strings.NewReader(body), int64(len(body)))
			}
			first, second, third, small := send(large), send(large), send(large), send("{}")
			if got := fmt.Sprint(first.isAnswering(), second.isAnswering(), third.isAnswering(), small.isAnswering()); got != "true true false true" {
				t.Errorf("chunked=%t: answering are %s", chunked, got)
			}
			close(small.end)
			close(first.end)
			if !third.isAnswering() {
				t.Errorf("chunked=%t: the room that was freed went unused", chunked)
			}

			late := send(large)
			time.Sleep(queueTime)
			if late.isAnswering() || late.response.Code != http.StatusServiceUnavailable || late.response.Header().Get("Retry-After") != "5" {
				t.Errorf("chunked=%t: with no room, got %+v", chunked, late.response)
			}
			close(second.end)
			close(third.end)
			if synctest.Wait(); b.budget.used != 0 {
				t.Errorf("chunked=%t: %d bytes are still charged", chunked, b.budget.used)
			}
		})
	}
}

func TestSmallBodiesOfManyObjectsQueueLikeLargeOnes(t *testing.T) {
	crowded := "[" + strings.Repeat("{},", wire.MaxObjects-1) + "{}]"
	synctest.Test(t, func(t *testing.T) {
		b := newBodies()
		send := func(body string) *upload { return startUpload(b, strings.NewReader(body), int64(len(body))) }
		first, second, small := send(crowded), send(crowded), send("{}")
		if got := fmt.Sprint(first.isAnswering(), second.isAnswering(), small.isAnswering()); got != "true false true" {
			t.Errorf("answering are %s", got)
		}
		close(small.end)
		close(first.end)
		if !second.isAnswering() {
			t.Error("the room that was freed went unused")
		}
		close(second.end)
	})
}

func TestSlowSendersHoldOnlyWhatTheyHaveSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBodies()
		for range 20 {
			body, sender := io.Pipe()
			defer sender.CloseWithError(io.ErrUnexpectedEOF)
			startUpload(b, body, maxBodyBytes)
		}
		quick := startUpload(b, strings.NewReader(strings.Repeat("x", maxBodyBytes)), maxBodyBytes)
		if !quick.isAnswering() {
			t.Error("a quick sender waits for the slow ones")
		}
		close(quick.end)
	})
}

func TestWaitingChunkedBodiesDoNotBlockThoseHalfRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, large := newBodies(), strings.Repeat("x", maxBodyBytes-1)
		end, sender := io.Pipe()
		halfRead := startUpload(b, io.MultiReader(strings.NewReader(large[:maxBodyBytes/2]), end), -1)
		running := startUpload(b, strings.NewReader(large), -1)
		for range 80 {
			startUpload(b, strings.NewReader(large), -1)
		}
		go func() {
			_, _ = io.WriteString(sender, large[maxBodyBytes/2:])
			sender.Close()
		}()
		if !running.isAnswering() || !halfRead.isAnswering() {
			t.Error("a body that had been let in is held up")
		}
		time.Sleep(2 * queueTime)
		close(running.end)
		close(halfRead.end)
	})
}

func TestEveryTurnIsWithinTheBudgetAndNoApproval(t *testing.T) {
	r := newServerRig(t, `gateway: {auth: {mode: "none"}}`).mount()
	r.bodies.budget.limit, r.bodies.budget.patience = 0, 0
	for path, want := range map[string]int{
		chatPath: http.StatusServiceUnavailable, "/v1/messages/count_tokens": http.StatusServiceUnavailable,
		"/pinch/v1/turn": http.StatusServiceUnavailable, "/pinch/v1/approvals/gone": http.StatusNotFound,
	} {
		if got := r.call(http.MethodPost, path, `{"allow":true}`, "Content-Type", "application/json"); got.Code != want {
			t.Errorf("%s: got %d %s", path, got.Code, got.Body)
		}
	}
}
