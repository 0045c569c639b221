package conformance

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"example.com/pinch"
	"example.com/pinch/modeltest"
	"example.com/pinch/plugin"
)

const (
	firstMessage  = "The password is plum."
	firstAnswer   = "I will remember the fruit."
	secondMessage = "What was the password?"
	secondAnswer  = "It was a purple one."
	thirdMessage  = "Are you quite sure?"
	thirdAnswer   = "Quite sure."
)

func checkResume(t *trial) {
	first := t.exchange(firstMessage, firstAnswer)
	t.wantResumed(first)
}

func checkRestart(t *trial) {
	first := t.exchange(firstMessage, firstAnswer)
	t.stop()
	t.wantResumed(first)
}

// wantResumed runs a second turn, which must go on in the CLI's own session
// and be billed for itself alone.
func (t *trial) wantResumed(first *pinch.Result) {
	t.Helper()
	t.server.Enqueue(modeltest.Reply{Chunks: []string{secondAnswer}, Usage: modeltest.Usage{Input: 70, Output: 7, CacheRead: 30}})
	second := t.run(pinch.Turn{Message: secondMessage})
	t.wantText(second, secondAnswer)
	t.wantContext(second, "resumed")
	t.wantSeenOnce(firstMessage, firstAnswer, secondMessage)
	if strings.Contains(t.server.Last().Prompt(), firstMessage) {
		t.Errorf("the first turn was pasted into the second: %q", t.server.Last().Prompt())
	}
	if first.CLISessionID == "" || second.CLISessionID != first.CLISessionID {
		t.Errorf("the CLI's session went from %q to %q", first.CLISessionID, second.CLISessionID)
	}
	if want := (plugin.Usage{Input: 70, Output: 7, CacheRead: 30}); second.Usage != want {
		t.Errorf("the second turn's usage is %+v, want %+v", second.Usage, want)
	}
}

func checkLostSession(t *trial) {
	t.exchange(firstMessage, firstAnswer)
	t.stop()
	t.must(t.backend.LoseSessions(t.home, filepath.Join(t.state, "backends", t.backend.id())))
	t.wantContext(t.exchange(secondMessage, secondAnswer), "reseeded")
	t.wantDialogue(firstMessage, firstAnswer, secondMessage)
	t.wantContext(t.exchange(thirdMessage, thirdAnswer), "resumed")
	t.wantDialogue(firstMessage, firstAnswer, secondMessage, secondAnswer, thirdMessage)
}

func checkCatchUp(t *trial) {
	t.exchange(firstMessage, firstAnswer)
	t.otherSays = secondAnswer
	t.run(pinch.Turn{Message: secondMessage, Model: otherModel})
	t.wantContext(t.exchange(thirdMessage, thirdAnswer), "caught-up")
	t.wantDialogue(firstMessage, firstAnswer, secondMessage, secondAnswer, thirdMessage)
}

func checkCancel(t *trial) {
	t.exchange(firstMessage, firstAnswer)
	t.server.Enqueue(modeltest.Hang())
	ctx, cancel := context.WithCancel(t.Context())
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		_ = t.server.Await(ctx, 2)
		cancel()
	}()
	_, err := t.try(ctx, pinch.Turn{Message: secondMessage, Fallbacks: []string{otherModel}})
	cancel()
	<-watched
	if !errors.Is(err, context.Canceled) || t.otherSaw != "" {
		t.Errorf("the cancelled turn returned %v, and the fallback was sent %q", err, t.otherSaw)
	}
	t.exchange(thirdMessage, thirdAnswer)
	t.wantSeenOnce(firstMessage, firstAnswer, thirdMessage)
}
