package route

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	// maxCooldown bounds what an upstream may ask for; weekly limits are the longest known.
	maxCooldown = 7 * 24 * time.Hour
	// strikeMemory is how long after a cooldown another failure still lengthens the next.
	strikeMemory = time.Hour
)

// CoolDown keeps later turns away from a candidate that has failed, and this turn
// from the others of its chain that share the fault. It returns until when, which
// is zero if the fault may lie with this request alone.
func (r Router) CoolDown(failed *Candidate, failure *plugin.Failure, chain []*Candidate) (until time.Time, err error) {
	cooldown := cooldownAfter(failed, failure, time.Now())
	if cooldown == nil {
		return time.Time{}, nil
	}
	err = r.Store.SetCooldown(*cooldown)
	for _, other := range chain {
		sameBackend := other != failed && other.Backend == failed.Backend
		if sameBackend && cooldown.Model == store.AllModels && other.Access().Credential == cooldown.Credential {
			other.Access().Cooldown = cooldown
		}
	}
	return cooldown.Until, err
}

// EndCooldown forgets the failures of a candidate that has answered.
func (r Router) EndCooldown(c *Candidate) error {
	if c.Access().Cooldown == nil {
		return nil
	}
	return r.Store.ClearCooldown(c.Access().Credential, c.Model)
}

// isOutage reports whether a fault ends by itself, at a time that only a try can tell.
func isOutage(reason plugin.Reason) bool {
	return slices.Contains([]plugin.Reason{plugin.RateLimit, plugin.Overloaded, plugin.ServerError, plugin.Timeout, plugin.Network}, reason)
}

// WasDown reports whether the candidate's last try met an outage, so that the next is a probe.
func (c *Candidate) WasDown() bool {
	cooldown := c.Access().Cooldown
	return c.Backend.Can.FailCheaply && cooldown != nil && isOutage(cooldown.Reason) && time.Since(cooldown.Until) < strikeMemory
}

// StartProbe lets one request at a time, of any process, try a candidate that was
// down. It returns nil if another is doing so, or has just failed to.
func (r Router) StartProbe(c *Candidate) (end func()) {
	access := c.Access()
	leave, err := r.Lanes.TryEnter("probe\x00" + access.Credential + "\x00" + access.Cooldown.Model)
	if err != nil {
		// Too many probes do less harm than none.
		return func() {}
	} else if leave == nil {
		return nil
	}
	if latest, _ := r.Store.Cooldown(access.Credential, c.Model); latest != nil && latest.Until.After(time.Now()) {
		access.Cooldown = latest
		leave()
		return nil
	}
	return sync.OnceFunc(leave)
}

func cooldownAfter(c *Candidate, failure *plugin.Failure, now time.Time) *store.Cooldown {
	steps := []time.Duration{30 * time.Second, time.Minute, 5 * time.Minute}
	if c.Backend.Can.FailCheaply && isOutage(failure.Reason) {
		steps = []time.Duration{5 * time.Second, 10 * time.Second, 15 * time.Second}
	}
	wholeCredential := failure.WholeCredential
	switch failure.Reason {
	case plugin.RateLimit, plugin.Overloaded, plugin.ServerError, plugin.Timeout:
	case plugin.Network:
		wholeCredential = true
	case plugin.ModelNotFound:
		steps = steps[1:]
	case plugin.Auth, plugin.Unavailable:
		// A person mends these, and should not then wait long to see it.
		steps, wholeCredential = []time.Duration{time.Minute, 5 * time.Minute, 10 * time.Minute}, true
	case plugin.Billing:
		steps, wholeCredential = []time.Duration{5 * time.Minute, 15 * time.Minute, time.Hour}, true
	default:
		return nil
	}
	cooldown := store.Cooldown{
		Credential: c.Access().Credential, Model: c.Model,
		Reason: failure.Reason, Message: failure.Message, Hint: failure.Hint,
	}
	if wholeCredential {
		cooldown.Model = store.AllModels
	}
	if last := c.Access().Cooldown; last != nil && now.Sub(last.Until) < strikeMemory {
		cooldown.Strikes = last.Strikes + 1
	}
	length := cmp.Or(failure.RetryAfter, steps[min(cooldown.Strikes, len(steps)-1)])
	cooldown.Until = now.Add(min(length, maxCooldown))
	return &cooldown
}
