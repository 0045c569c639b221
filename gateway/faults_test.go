package gateway

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

// The faults are those that the public Failover Bench describes, with shorter times.
func TestProviderFaults(t *testing.T) {
	const patient, impatient = 120, 1
	// They mostly wait, so they run at once however few cores there are.
	var running sync.WaitGroup
	defer running.Wait()
	for _, fault := range []struct {
		name           string
		timeoutSeconds int
		play           func(*faultRig)
	}{
		{"a short Retry-After", patient, (*faultRig).shortRetryAfter},
		{"a lasting rate limit", patient, (*faultRig).lastingRateLimit},
		{"one 500", patient, (*faultRig).oneServerError},
		{"a lasting overload", patient, (*faultRig).lastingOverload},
		{"one reset", patient, (*faultRig).oneReset},
		{"silence", impatient, (*faultRig).silence},
		{"a first token within the timeout", patient, (*faultRig).lateFirstToken},
		{"a first token past the timeout", impatient, (*faultRig).tooLateFirstToken},
		{"only keep-alives", impatient, (*faultRig).onlyKeepAlives},
		{"a cut", patient, (*faultRig).cut},
		{"a stall", 3, (*faultRig).stall},
		{"a garbled event", patient, (*faultRig).garbledEvent},
		{"no sentinel", patient, (*faultRig).noSentinel},
		{"a full context", patient, (*faultRig).fullContext},
		{"a refusal", patient, (*faultRig).refusal},
		{"a cut and a backup that takes no prefill", patient, (*faultRig).cutWithoutPrefill},
		{"a cut that nobody continues", patient, (*faultRig).cutForGood},
		{"an outage that ends", patient, (*faultRig).outage},
		{"the backup's name and usage", patient, (*faultRig).accounting},
	} {
		for _, api := range servedAPIs() {
			running.Go(func() {
				t.Run(fault.name+"/"+string(api.protocol), func(t *testing.T) { fault.play(startFaultRig(t, api, fault.timeoutSeconds)) })
			})
		}
	}
}

func (r *faultRig) shortRetryAfter() {
	r.primary.Enqueue(modeltest.RateLimit(time.Second))
	r.expectStory(primaryRef)
	r.expectCalls(2, 0)
	if calls := r.primary.Requests(); calls[1].Time.Sub(calls[0].Time) < time.Second {
		r.Errorf("the retry came after %v", calls[1].Time.Sub(calls[0].Time))
	}
}

func (r *faultRig) lastingRateLimit() {
	r.primary.Always(modeltest.Status(http.StatusTooManyRequests))
	r.expectStory(backupRef)
	r.expectCalls(1, 1)
}

func (r *faultRig) oneServerError() {
	r.primary.Enqueue(modeltest.Status(http.StatusInternalServerError))
	r.expectStory(primaryRef)
	r.expectCalls(2, 0)
}

func (r *faultRig) lastingOverload() {
	r.primary.Always(modeltest.Status(http.StatusServiceUnavailable))
	r.expectStory(backupRef)
	r.expectCalls(1, 1)
}

func (r *faultRig) oneReset() {
	r.primary.Enqueue(modeltest.ConnectionReset())
	r.expectStory(primaryRef)
	r.expectCalls(2, 0)
}

// timesOut wants the backup's answer, with no second wait for the primary.
func (r *faultRig) timesOut(reply modeltest.Reply) {
	r.primary.Always(reply)
	r.expectStory(backupRef)
	// On a busy machine the timeout may come before the request has arrived.
	if r.primary.Count() > 1 || r.backup.Count() != 1 {
		r.expectCalls(1, 1)
	}
}

func (r *faultRig) silence() { r.timesOut(modeltest.Hang()) }

func (r *faultRig) onlyKeepAlives() { r.timesOut(modeltest.KeepAlives(50 * time.Millisecond)) }

func (r *faultRig) tooLateFirstToken() {
	r.timesOut(modeltest.Reply{Chunks: wholeStory().Chunks, FirstDelay: time.Minute})
}

func (r *faultRig) lateFirstToken() {
	r.primary.Always(modeltest.Reply{Chunks: wholeStory().Chunks, FirstDelay: time.Second})
	r.expectStory(primaryRef)
	r.expectCalls(1, 0)
}

func (r *faultRig) cut() {
	r.primary.Always(story(40).Then(modeltest.Cut()))
	r.expectContinued()
}

func (r *faultRig) stall() {
	r.primary.Enqueue(story(20).Then(modeltest.Hang()))
	r.expectContinued()
	if got := r.ask(); !got.isWhole() {
		r.Errorf("the next request got %q, %v", got.text, got.err)
	}
}

func (r *faultRig) garbledEvent() {
	r.primary.Always(modeltest.Reply{Chunks: wholeStory().Chunks, Garble: 10})
	r.expectContinued()
}

func (r *faultRig) noSentinel() {
	r.primary.Always(modeltest.Reply{Chunks: wholeStory().Chunks, NoSentinel: true})
	if got := r.expectStory(primaryRef); got.Usage != (plugin.Usage{Input: 10, Output: 5}) {
		r.Errorf("the usage is %+v", got.Usage)
	}
	r.expectCalls(1, 0)
}

func (r *faultRig) fullContext() {
	r.primary.Always(modeltest.Overflow())
	r.expectStory(backupRef)
	r.expectCalls(1, 1)
}

func (r *faultRig) refusal() {
	r.primary.Enqueue(modeltest.Refusal())
	got := r.ask()
	failure, _ := errors.AsType[*plugin.Failure](got.err)
	if failure == nil || failure.Reason != plugin.Refused || failure.Status != http.StatusBadRequest || !strings.Contains(failure.Message, "our safety system") {
		r.Errorf("got %+v", failure)
	}
	r.expectCalls(1, 0)
	// Nothing was cooled.
	r.expectStory(primaryRef)
}

func (r *faultRig) cutWithoutPrefill() {
	r.backup.Handle(modeltest.RejectPrefill(func(*modeltest.Request) modeltest.Reply { return wholeStory() }))
	r.cut()
}

// The backup's own failure would tell the client to compact its history.
func (r *faultRig) cutForGood() {
	r.primary.Always(story(40).Then(modeltest.Cut()))
	r.backup.Always(modeltest.Overflow())
	got := r.ask()
	failure, _ := errors.AsType[*plugin.Failure](got.err)
	if failure == nil || !strings.Contains(failure.Message, "broke off") || got.text != strings.Join(story(40).Chunks, "") ||
		!strings.Contains(got.body.String(), `"server_error"`) && !strings.Contains(got.body.String(), `"api_error"`) {
		r.Errorf("got %q, %+v", got.text, failure)
	}
}

func (r *faultRig) outage() {
	const requests = 5
	r.primary.Always(modeltest.Status(http.StatusServiceUnavailable))
	for range requests {
		r.expectStory(backupRef)
	}
	if r.primary.Count() >= requests {
		r.Errorf("each of %d requests tried the primary", requests)
	}
	r.primary.Always(wholeStory())
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(500 * time.Millisecond) {
		got := r.ask()
		if !got.isWhole() || time.Now().After(deadline) {
			r.Fatalf("while waiting for the primary's return, got %q, %v", got.text, got.err)
		}
		if lastModel(got.body.String()) == primaryRef {
			break
		}
	}
	r.expectStory(primaryRef)
}

func (r *faultRig) accounting() {
	r.primary.Always(modeltest.Status(http.StatusServiceUnavailable))
	got := r.expectStory(backupRef)
	if got.Usage != plugin.Usage(backupUsage()) || strings.Contains(got.body.String(), primaryRef) {
		r.Errorf("got %+v in %s", got.Usage, &got.body)
	}
}
