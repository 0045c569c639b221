package history

import "testing"

func TestSettingsKeysThatWereNeverLookedAtAreNoChange(t *testing.T) {
	now := Fingerprint{Account: "ann", SettingsKeys: "first"}
	for was, want := range map[string]string{"": "", "first": "", "other": "auth-epoch"} {
		if got := (Fingerprint{Account: "ann", SettingsKeys: was}).IdentityChange(now); got != want {
			t.Errorf("from %q: got %q, want %q", was, got, want)
		}
	}
}
