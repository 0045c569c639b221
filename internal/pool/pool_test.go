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

		p.Trim(2)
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
