package chain

import "example.com/pinch/internal/route"

// A probe is the one request that is trying a candidate which was down. The methods
// of a nil probe do nothing.
type probe struct {
	router    route.Router
	candidate *route.Candidate
	leave     func()
}

// admit reports whether a candidate may be tried in its turn, and returns the probe if that is one.
func (ch *Chain) admit(c *route.Candidate) (_ *probe, mayTry bool) {
	switch {
	case c.Cooling(ch.Start):
		return nil, false
	case !c.WasDown():
		return nil, true
	}
	leave := ch.Router.StartProbe(c)
	if leave == nil {
		return nil, false
	}
	return &probe{ch.Router, c, leave}, true
}

// succeed lets other requests through as soon as the model begins to answer, since it may go on for minutes.
func (p *probe) succeed() {
	if p != nil {
		// If this fails, the end of the attempt tries again, and reports it.
		_ = p.router.EndCooldown(p.candidate)
		p.leave()
	}
}

func (p *probe) end() {
	if p != nil {
		p.leave()
	}
}
