package pool

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type member struct{ closed atomic.Bool }

func (m *member) Alive() bool { return !m.closed.Load() }

func (m *member) Close() {
	time.Sleep(time.Second)
	m.closed.Store(true)
}

func TestExpiryAndEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool[*member]
		oldest, expiring, kept := &member{}, &member{}, &member{}
		p.Put("oldest", oldest, time.Hour)
		time.Sleep(time.Second)
		p.Put("expiring", expiring, time.Minute)
		p.Put("kept", kept, time.Hour)

		evictions := map[*member]func(){}
		p.Each(func(m *member, _ time.Time, evict func()) { evictions[m] = evict })
		p.Take("kept")
		p.Put("kept", kept, time.Hour)
		// It has had a turn since it was chosen, and so stays.
		evictions[kept]()
		evictions[oldest]()
		if _, ok := p.Take("oldest"); ok || oldest.Alive() {
			t.Error("Take must wait for an evicted member to end")
		}
		time.Sleep(2 * time.Minute)
		if expiring.Alive() || !p.Has("kept") {
			t.Error("only the member past its idle time must end")
		}
		if p.Close(); kept.Alive() {
			t.Error("Close must wait for every member")
		}
	})
}

func TestAPatrolIsThrottledSlowsDownAndRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks atomic.Int32
		var empty atomic.Bool
		p := Patrol{Check: func() bool { checks.Add(1); return !empty.Load() }}
		expect := func(when string, after time.Duration, want int32) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if got := checks.Swap(0); got != want {
				t.Errorf("%s: %d checks, want %d", when, got, want)
			}
		}
		for range 1000 {
			p.Soon()
			time.Sleep(10 * time.Millisecond)
			synctest.Wait()
		}
		expect("under load", 0, 10)
		expect("in the next minute", time.Minute, 5)
		empty.Store(true)
		expect("with nothing to watch", time.Hour, 1)
		p.Soon()
		expect("after a change", time.Hour, 1)
		p.Soon()
		p.Close()
		expect("once closed", time.Hour, 0)
	})
}
