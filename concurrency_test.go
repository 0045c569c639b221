package pinch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/pinch"
	"example.com/pinch/modeltest"
)

// inBackground runs turns that are cancelled when the test ends, and returns their errors as they come.
func (w *world) inBackground(turns ...pinch.Turn) <-chan error {
	engine, errs := w.engine(), make(chan error, len(turns))
	var running sync.WaitGroup
	for _, turn := range turns {
		running.Go(func() {
			_, err := engine.Run(w.t.Context(), turn)
			errs <- err
		})
	}
	w.t.Cleanup(running.Wait)
	return errs
}

func TestACrowdedSessionHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.claude.Enqueue(modeltest.Hang())
	w.inBackground(turnOf("stuck", claude))
	w.must(w.claude.Await(t.Context(), 1))

	// All but one of these can wait.
	errs := w.inBackground(slicesOf(257, turnOf("waiting", claude))...)
	equal(t, "the one too many", <-errs, pinch.ErrBusy)
	for _, model := range []string{api, claude} {
		equal(t, "who answered another session", w.answer(pinch.Turn{Message: "hi", SessionKey: "other", Model: model}).Ref(), model)
	}
	equal(t, "other refusals", len(errs), 0)
}

func TestAWaitNamesTheProcessThatHasTheSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.api.Enqueue(modeltest.Hang())
	w.inBackground(turnOf("stuck", api))
	w.must(w.api.Await(t.Context(), 1))
	other := w.newEngine()
	defer other.Close()
	_, err := other.Run(t.Context(), pinch.Turn{Message: "hi", Model: api, Timeout: 50 * time.Millisecond})
	contains(t, fmt.Sprint(err), fmt.Sprint("earlier turn in process ", os.Getpid()))
}

func TestAFullCLIQueueAdvancesTheChain(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		serialize bool
		running   int
		// fallback is the first of the chain's others that has room.
		fallback string
	}{{false, 16, api}, {true, 1, claude}} {
		t.Run(fmt.Sprint("serialize ", tc.serialize), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.script("x", "command -p sleep 600", object{"serialize": tc.serialize})
			var crowd []pinch.Turn
			for i := range tc.running + 256 + 1 {
				crowd = append(crowd, pinch.Turn{Message: "hi", Model: "x", SessionKey: fmt.Sprint("session-", i)})
			}
			equal(t, "the one too many", <-w.inBackground(crowd...), pinch.ErrBusy)

			result := w.ask("hi", "x", claude, api)
			equal(t, "who answered", result.Ref(), tc.fallback)
			equal(t, "the crowded CLI's attempt", result.Attempts[0].Outcome, pinch.Skipped)
			equal(t, "it has no cooldown", result.Attempts[0].CoolsUntil.IsZero(), true)
		})
	}
}

func TestASessionWithAnAccountCanBeStoppedAndRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	turn := pinch.Turn{Message: "hi", Model: api, Account: "ann", SessionKey: "chat"}
	// The first of these is stopped before the session is stored, and the second after.
	for requests := 1; requests <= 3; requests += 2 {
		w.api.Enqueue(modeltest.Hang())
		errs := w.inBackground(turn)
		w.must(w.api.Await(t.Context(), requests))
		equal(t, "stopped", w.engine().Stop("", "chat"), true)
		equal(t, "error", <-errs, pinch.ErrStopped)
		w.answer(turn)
	}
	transcript, err := w.engine().Transcript("", "chat", 0)
	w.must(err)
	equal(t, "transcript", fmt.Sprint(transcript.Account, len(transcript.Entries)), "ann4")

	turn.Account = "bob"
	id := w.answer(turn).SessionID
	if _, err := w.engine().Transcript("", "chat", 0); err == nil {
		t.Error("a key that two accounts use was taken for one of them")
	}
	transcript, err = w.engine().Transcript("", id, 0)
	w.must(err)
	equal(t, "the account of the id", transcript.Account, "bob")
}

func TestEveryCloseWaitsForTheRunningTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	inTurn := make(chan struct{})
	var finished atomic.Bool
	turn := turnOf("hi", api)
	turn.OnEvent = func(event pinch.Event) {
		if event.Kind == pinch.AttemptStarted {
			close(inTurn)
			time.Sleep(100 * time.Millisecond)
			finished.Store(true)
		}
	}
	errs := w.inBackground(turn)
	<-inTurn

	engine := w.engine()
	var closing sync.WaitGroup
	for range 3 {
		closing.Go(func() {
			equal(t, "Close's error", engine.Close(), nil)
			equal(t, "the turn had finished", finished.Load(), true)
		})
	}
	closing.Wait()
	equal(t, "the turn's error", <-errs, pinch.ErrClosed)
	_, err := engine.Run(context.Background(), turn)
	equal(t, "a later turn's error", err, pinch.ErrClosed)
}

func TestACallbackMayCallTheEngine(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.KeepAlive = true
	w.countingTool()
	w.claude.Enqueue(modeltest.Text("one moment").Then(modeltest.Call("act", "{}")), modeltest.Text("done"))
	engine, kinds := w.engine(), map[pinch.EventKind]bool{}
	turn := turnOf("hi", claude)
	turn.OnEvent = func(event pinch.Event) {
		engine.LiveProcesses()
		_, err := engine.Run(t.Context(), pinch.Turn{Message: "aside", Model: api, SessionKey: "other"})
		kinds[event.Kind] = err == nil
	}
	w.answer(turn)
	equal(t, "turns from within", fmt.Sprint(kinds), "map[attempt:true text:true tool:true]")
}

func TestAPanicInACallbackEndsOnlyItsTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, model := range []string{claude, api} {
		turn := turnOf("hi", model)
		turn.OnEvent = func(event pinch.Event) {
			if event.Kind == pinch.Text {
				panic(plantedBug)
			}
		}
		_, err := w.engine().Run(t.Context(), turn)
		if _, blamed := errors.AsType[*pinch.ChainError](err); err == nil || blamed {
			t.Fatalf("got %v; want the panic as pinch's own error", err)
		}
		contains(t, err.Error(), plantedBug)
		equal(t, "who answered next", w.ask("again", model).Ref(), model)
	}
}
