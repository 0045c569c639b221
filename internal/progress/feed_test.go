package progress

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestEventsArriveOneAtATimeAndInEachSendersOrder(t *testing.T) {
	// The race detector reports the map if two deliveries overlap.
	got := map[string][]string{}
	feed := NewFeed(Listener{Deliver: func(event Event) { got[event.Model] = append(got[event.Model], event.Text) }})
	want := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	var senders sync.WaitGroup
	for sender := range 8 {
		senders.Go(func() {
			for _, text := range want {
				feed.Send(Event{Kind: Text, Model: fmt.Sprint(sender), Text: text})
			}
		})
	}
	senders.Wait()
	feed.Close()
	feed.Send(Event{Kind: Text, Model: "0", Text: "after the end"})
	for sender := range 8 {
		if texts := got[fmt.Sprint(sender)]; !slices.Equal(texts, want) {
			t.Errorf("sender %d: got %v", sender, texts)
		}
	}
}

func TestWhatCanBeWithdrawn(t *testing.T) {
	for _, tc := range []struct {
		listener  Listener
		shown     string
		withdrawn bool
		want      string
	}{
		{Listener{}, Text, true, "text reset"},
		{Listener{}, Notice, true, "notice"},
		{Listener{NoReset: true}, Text, false, "text"},
		{Listener{NoReset: true}, Thinking, false, "thinking"},
		{Listener{NoReset: true, HideThinking: true}, Thinking, true, ""},
	} {
		var kinds []string
		tc.listener.Deliver = func(event Event) { kinds = append(kinds, event.Kind) }
		feed := NewFeed(tc.listener)
		feed.Send(Event{Kind: tc.shown, Text: "words"})
		withdrawn := feed.Withdraw()
		feed.Close()
		if got := strings.Join(kinds, " "); got != tc.want || withdrawn != tc.withdrawn {
			t.Errorf("after %s: got %q and %t, want %q and %t", tc.shown, got, withdrawn, tc.want, tc.withdrawn)
		}
	}
}
