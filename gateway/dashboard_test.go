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
	first, changed := &access{tokens: [][sha256.Size]byte{{1}}}, &access{tokens: [][sha256.Size]byte{{2}}}
	synctest.Test(t, func(t *testing.T) {
		var s signIns
		expect := func(what string, now *access, key string, want bool) {
			t.Helper()
			r := httptest.NewRequest(http.MethodGet, "/pinch/v1/status", nil)
			r.Header.Set("Authorization", "Bearer "+key)
			if got := s.admits(now, r); got != want {
				t.Errorf("%s: admitted is %v", what, got)
			}
		}
		code := s.newCode(first)
		expect("a code in place of a key", first, code, false)
		expect("no code", first, s.trade(first, "", ""), false)
		key := s.trade(first, code, "")
		expect("a new key", first, key, true)
		expect("the link again in its own browser", first, s.trade(first, code, key), true)
		expect("the link in another browser", first, s.trade(first, code, ""), false)
		expect("the key of a link that was seen", first, key, false)

		code, key = s.newCode(first), s.trade(first, s.newCode(first), "")
		expect("another token", changed, key, false)
		time.Sleep(codeTime)
		expect("an old code", first, s.trade(first, code, ""), false)
		expect("a key that outlived its code", first, key, true)
		time.Sleep(pageKeyTime)
		expect("an old key", first, key, false)

		for range 10 * maxPasses {
			key = s.trade(first, s.newCode(first), "")
		}
		expect("the newest of many", first, key, true)
		if len(s.codes) != maxPasses || len(s.keys) != maxPasses {
			t.Errorf("%d codes and %d keys are held", len(s.codes), len(s.keys))
		}
	})
}

func TestImagesPastTheRoomAreEmptied(t *testing.T) {
	fits, large, small := &plugin.Image{Data: make([]byte, 6)}, &plugin.Image{Data: make([]byte, 5)}, &plugin.Image{Data: make([]byte, 3)}
	room := fitImages([]plugin.Part{{Image: fits}, {Result: &plugin.ToolResult{Parts: []plugin.Part{{Image: large}}}}, {Image: small}}, 10)
	if room != 1 || len(fits.Data) != 6 || len(large.Data) != 0 || len(small.Data) != 3 {
		t.Errorf("%d is left, beside images of %d, %d and %d", room, len(fits.Data), len(large.Data), len(small.Data))
	}
}
