package pinch_test

import (
	"fmt"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

func TestOneBlipDoesNotMoveAConversation(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		faults []modeltest.Reply
		want   string
	}{
		"a 500":               {[]modeltest.Reply{modeltest.Status(500)}, api},
		"a 502":               {[]modeltest.Reply{modeltest.Status(502)}, api},
		"a reset":             {[]modeltest.Reply{modeltest.ConnectionReset()}, api},
		"a short Retry-After": {[]modeltest.Reply{modeltest.RateLimit(time.Second)}, api},
		"a long Retry-After":  {[]modeltest.Reply{modeltest.RateLimit(3 * time.Second)}, claude},
		"an overload":         {[]modeltest.Reply{modeltest.Status(529)}, claude},
		"two in a row":        {[]modeltest.Reply{modeltest.Status(500), modeltest.Status(502)}, claude},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.api.Enqueue(tc.faults...)
			equal(t, "who answered", w.ask("one", api, claude).Ref(), tc.want)
			equal(t, "who answered next", w.ask("two", api, claude).Ref(), tc.want)
		})
	}
}

// endCooldowns lets the time of every cooldown run out.
func (w *world) endCooldowns() {
	w.sql(`UPDATE cooldowns SET until = ?`, time.Now().Add(-time.Second).UnixMilli())
}

func TestAnAPIThatIsDownIsTriedAgainSoon(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Always(modeltest.Status(503))
	for range 5 {
		if wait := time.Until(w.ask("hi", api, claude).Attempts[0].CoolsUntil); wait > 15*time.Second {
			t.Fatalf("it cools for %s", wait)
		}
		w.endCooldowns()
	}
	equal(t, "requests", w.api.Count(), 5)
}

func TestOneRequestAtATimeTriesAnAPIThatWasDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.chain(api, claude)
	w.api.Enqueue(modeltest.Status(503))
	w.ask("hi")
	w.endCooldowns()

	arrived, respond, finish := make(chan struct{}), make(chan struct{}), make(chan struct{})
	w.api.Handle(func(request *modeltest.Request) modeltest.Reply {
		if request.Count("the probe") == 0 {
			return modeltest.Text("ok")
		}
		close(arrived)
		<-respond
		return modeltest.Reply{Chunks: []string{"a long", " answer"}, Gate: finish}
	})
	began := make(chan struct{}, 2)
	errs := w.inBackground(pinch.Turn{Message: "the probe", SessionKey: "probe", OnEvent: func(event pinch.Event) {
		if event.Kind == pinch.Text {
			began <- struct{}{}
		}
	}})
	<-arrived
	other := w.newEngine()
	defer other.Close()
	during, err := other.Run(t.Context(), turnOf("meanwhile"))
	w.must(err)
	equal(t, "during the probe", fmt.Sprint(during.Attempts[0].Outcome, " ", during.Ref()), "skipped "+claude)

	close(respond)
	<-began
	equal(t, "once it has begun to answer", w.ask("now").Ref(), api)
	close(finish)
	w.must(<-errs)
}

func TestARefusalGoesToNoOtherModel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Always(modeltest.Refusal())
	for range 2 {
		attempt := w.fail(turnOf("hi", api, claude))
		equal(t, "attempt", fmt.Sprintf("%s %s %t", attempt.Outcome, attempt.Reason, attempt.CoolsUntil.IsZero()), "failed refused true")
	}
	equal(t, "requests to the fallback", w.claude.Count(), 0)
}

func TestTheProvidersTimeoutBoundsEverySilence(t *testing.T) {
	t.Parallel()
	for name, stalled := range map[string]modeltest.Reply{
		"first-byte timeout": modeltest.KeepAlives(100 * time.Millisecond),
		"stream stalled":     modeltest.Text(firstHalf).Then(modeltest.KeepAlives(100 * time.Millisecond)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.set("models.providers.api.timeoutSeconds", 1)
			w.api.Enqueue(stalled)
			w.claude.Enqueue(modeltest.Text(wholeAnswer))
			result := w.answer(streamOf("name a fruit", api, claude))
			contains(t, result.Attempts[0].Error, name)
			equal(t, "answer", result.Text, wholeAnswer)
		})
	}
}

func TestASlowCallerIsNoSilence(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set("models.providers.api.timeoutSeconds", 1)
	turn := turnOf("hi", api)
	turn.OnEvent = func(event pinch.Event) {
		if event.Kind == pinch.Text {
			time.Sleep(1200 * time.Millisecond)
		}
	}
	w.api.Enqueue(modeltest.Text("one"))
	equal(t, "attempts", len(w.answer(turn).Attempts), 1)
}
