package gateway

import (
	"crypto/sha256"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"example.com/pinch/plugin"
)

func TestWhatEndsASignIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server Server
		server.setAccess(&access{token: [sha256.Size]byte{1}})
		s, now := &server.signIns, server.access.Load()
		expect := func(what, key string, want bool) {
			t.Helper()
			synctest.Wait()
			r := httptest.NewRequest(http.MethodGet, "/pinch/v1/status", nil)
			r.Header.Set("Authorization", "Bearer "+key)
			if got := s.keyFor(r) != nil; got != want {
				t.Errorf("%s: admitted is %v", what, got)
			}
		}
		code := s.newCode(now)
		expect("a code in place of a key", code, false)
		expect("no code", s.trade(now, "", ""), false)
		key := s.trade(now, code, "")
		expect("a new key", key, true)
		expect("the link again in its own browser", s.trade(now, code, key), true)
		expect("the link in another browser", s.trade(now, code, ""), false)
		expect("the key of a link that was seen", key, false)

		code, key = s.newCode(now), s.trade(now, s.newCode(now), "")
		time.Sleep(codeTime + time.Second)
		expect("an old code", s.trade(now, code, ""), false)
		expect("a key that outlived its code", key, true)
		if s.trade(now, s.newCode(now), key) != key {
			t.Error("a browser got a second key, which signing out would not end")
		}
		time.Sleep(pageKeyTime - time.Second)
		expect("a renewed key", key, true)
		time.Sleep(time.Second)
		expect("an old key", key, false)

		for range 10 * maxCredentials {
			key = s.trade(now, s.newCode(now), "")
		}
		expect("the newest of many", key, true)
		if len(s.codes) != maxCredentials || len(s.keys) != maxCredentials {
			t.Errorf("%d codes and %d keys are held", len(s.codes), len(s.keys))
		}
		server.setAccess(&access{token: [sha256.Size]byte{1}})
		expect("a reload with the same token", key, true)
		server.setAccess(&access{token: [sha256.Size]byte{2}})
		expect("another token", key, false)
	})
}

func TestImagesPastTheRoomAreEmptied(t *testing.T) {
	fits, large, small := &plugin.Image{Data: make([]byte, 6)}, &plugin.Image{Data: make([]byte, 5)}, &plugin.Image{Data: make([]byte, 3)}
	room := fitImages([]plugin.Part{{Image: fits}, {Result: &plugin.ToolResult{Parts: []plugin.Part{{Image: large}}}}, {Image: small}}, 10)
	if room != 1 || len(fits.Data) != 6 || len(large.Data) != 0 || len(small.Data) != 3 {
		t.Errorf("%d is left, beside images of %d, %d and %d", room, len(fits.Data), len(large.Data), len(small.Data))
	}
}
