package lane

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

// Each Lanes stands for a process: they share nothing but the folder.
func TestProcessesEnterInArrivalOrder(t *testing.T) {
	dir := t.TempDir()
	leave, err := New(dir).Enter(t.Context(), "../name", func() {})
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var order []int
	var waiters sync.WaitGroup
	for i := range 5 {
		waiters.Go(func() {
			leave, err := New(dir).Enter(t.Context(), "../name", func() {})
			if err != nil {
				t.Error(err)
				return
			}
			defer leave()
			mu.Lock()
			defer mu.Unlock()
			order = append(order, i)
		})
		for tickets, _ := os.ReadDir(dir); len(tickets) < i+2; tickets, _ = os.ReadDir(dir) {
			time.Sleep(time.Millisecond)
		}
	}
	leave()
	waiters.Wait()
	if left, _ := os.ReadDir(dir); !slices.Equal(order, []int{0, 1, 2, 3, 4}) || len(left) > 0 {
		t.Errorf("order %v; files left: %v", order, left)
	}
}

func TestAWaiterCanGiveUp(t *testing.T) {
	dir := t.TempDir()
	lanes := New(dir)
	leave, _ := lanes.Enter(t.Context(), "a", func() {})
	for _, waiter := range []*Lanes{lanes, New(dir)} {
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := waiter.Enter(ctx, "a", cancel); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
	leave()
	if again, err := lanes.TryEnter("a"); again == nil || len(lanes.queues) > 0 {
		t.Errorf("the lane is not free: %v", err)
	}
}

func TestANewcomerDoesNotPassAWaiterThatHasYetToLook(t *testing.T) {
	lanes := New(t.TempDir())
	giveBack, err := TryLock(lanes.path("a") + ".0")
	if err != nil {
		t.Fatal(err)
	}
	defer giveBack()
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := lanes.Enter(ctx, "a", cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSweepRemovesOnlyWhatAKilledProcessLeft(t *testing.T) {
	dir := t.TempDir()
	lanes := New(dir)
	leave, err := lanes.TryEnter("held")
	if err != nil {
		t.Fatal(err)
	}
	defer leave()
	old := time.Now().Add(-time.Minute)
	if err := errors.Join(os.WriteFile(lanes.path("left"), nil, 0o600), os.Chtimes(lanes.path("left"), old, old), os.Chtimes(lanes.path("held"), old, old)); err != nil {
		t.Fatal(err)
	}
	lanes.Sweep()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || dir+"/"+entries[0].Name() != lanes.path("held") {
		t.Errorf("got %v", entries)
	}
}
