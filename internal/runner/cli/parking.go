package cli

import (
	"crypto/rand"
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

const (
	// announceGrace is how long a call that reached the bridge waits for the CLI to
	// print it. By then the text before it has been read too. Some CLIs never do.
	announceGrace = 250 * time.Millisecond
	// siblingGrace is how long a CLI must be quiet after a call that it announced
	// outside a step, since parallel calls may be just behind it.
	siblingGrace = 100 * time.Millisecond
	// openStepGrace takes its place if a step has opened since. The wait cannot be for
	// the step's end: a CLI whose response broke off says so only once the call has returned.
	openStepGrace = 3 * time.Second
)

// A parkingState says where a CLI's turn stands with the caller's own tools.
//
//	working ── a call is announced or made ──► gathering ── park ──► parked
//	   ▲                                           │                    │
//	   ├────────── the CLI drops the call ─────────┘                    │
//	   └──────────────────────────── resume ────────────────────────────┘
//
// A call that comes while the turn is parked waits: resume then leads to gathering.
type parkingState int

const (
	// working has no call for the caller.
	working parkingState = iota
	// gathering has calls that the caller has not been given, and waits for the rest of their response.
	gathering
	// parked has given calls to the caller, and waits for their results.
	parked
)

// A parking is the state machine of the calls that a CLI's turn makes to the
// caller's tools. It has no clock or lock of its own.
type parking struct {
	state parkingState
	calls []*callerCall
	// stepOpen says that the CLI is printing a response of its model.
	stepOpen bool
	// outsideStepAt is zero unless a call was announced outside a step. It is then the
	// time of the latest announcement.
	outsideStepAt time.Time
	// streamedID is the call whose arguments the CLI showed last as they were written.
	streamedID string
}

// A callerCall is a call to one of the caller's tools. The CLI announces it on
// stdout and makes it over the bridge, in either order.
type callerCall struct {
	plugin.ToolCall
	announced bool
	// streamed says that the caller may have seen the arguments, so that a CLI's rewording must not replace them.
	streamed bool
	// cliID is the id in the announcement.
	cliID string
	// madeAt is zero until the call reaches the bridge.
	madeAt time.Time
	// given says that the caller has the call, and answered that it has sent the result.
	given, answered bool
	// result has room for the one result.
	result chan plugin.ToolResult
}

func (c *callerCall) made() bool { return !c.madeAt.IsZero() }

// announce takes a call that the CLI has printed.
func (p *parking) announce(call plugin.ToolCall, now time.Time) {
	if !p.stepOpen || !p.outsideStepAt.IsZero() {
		p.outsideStepAt = now
	}
	c := p.match(call, func(c *callerCall) bool { return !c.announced })
	c.announced, c.cliID = true, call.ID
	if !c.given && call.ID != "" {
		c.ID, c.streamed = call.ID, call.ID == p.streamedID
	}
	if c.streamed {
		c.Args = call.Args
	}
}

// receive takes a call that has reached the bridge, and returns where its result will come.
func (p *parking) receive(call plugin.ToolCall, now time.Time) <-chan plugin.ToolResult {
	c := p.match(call, func(c *callerCall) bool { return !c.made() })
	c.madeAt = now
	if !c.given && !c.streamed {
		c.Args = call.Args
	}
	return c.result
}

// match finds the call that the other channel has already told of, or adds one.
// Arguments decide between calls to one tool; a CLI may reword them on the way.
func (p *parking) match(call plugin.ToolCall, unmatched func(*callerCall) bool) *callerCall {
	var sameTool *callerCall
	args := history.CanonicalArgs(&call)
	for _, c := range p.calls {
		if !unmatched(c) || c.Name != call.Name {
			continue
		}
		if history.CanonicalArgs(&c.ToolCall) == args {
			return c
		}
		if sameTool == nil {
			sameTool = c
		}
	}
	if sameTool != nil {
		return sameTool
	}
	if call.ID == "" {
		call.ID = "call_" + rand.Text()
	}
	c := &callerCall{ToolCall: call, result: make(chan plugin.ToolResult, 1)}
	p.calls = append(p.calls, c)
	p.settle()
	return c
}

// retry forgets the calls of a response that the CLI is about to ask for again.
func (p *parking) retry() {
	p.stepOpen, p.outsideStepAt = false, time.Time{}
	p.dropUnmade(func(*callerCall) bool { return true })
}

// refuse forgets a call that the CLI has answered itself, for its arguments perhaps.
func (p *parking) refuse(cliID string) {
	p.dropUnmade(func(c *callerCall) bool { return c.cliID == cliID })
}

func (p *parking) dropUnmade(matches func(*callerCall) bool) {
	p.calls = slices.DeleteFunc(p.calls, func(c *callerCall) bool { return !c.given && !c.made() && matches(c) })
	p.settle()
}

// settle moves between working and gathering after the calls have changed.
func (p *parking) settle() {
	switch {
	case p.state == parked:
	case slices.ContainsFunc(p.calls, func(c *callerCall) bool { return !c.given }):
		p.state = gathering
	default:
		p.state = working
	}
}

// parksAt returns when the turn can be parked if nothing else happens: the CLI
// waits on a call, and its response has no more to come. It returns false if that
// takes another event.
func (p *parking) parksAt() (at time.Time, known bool) {
	if p.state != gathering || p.stepOpen && p.outsideStepAt.IsZero() {
		return at, false
	}
	for _, c := range p.calls {
		if c.given || !c.made() {
			continue
		}
		waitsFrom := c.madeAt
		if !c.announced {
			waitsFrom = waitsFrom.Add(announceGrace)
		}
		if !known || waitsFrom.Before(at) {
			at, known = waitsFrom, true
		}
	}
	grace := siblingGrace
	if p.stepOpen {
		grace = openStepGrace
	}
	if quietFrom := p.outsideStepAt.Add(grace); quietFrom.After(at) {
		at = quietFrom
	}
	return at, known
}

// park returns the calls for the caller if it is time, and else nil.
func (p *parking) park(now time.Time) (calls []plugin.ToolCall) {
	if at, known := p.parksAt(); !known || at.After(now) {
		return nil
	}
	p.state, p.outsideStepAt = parked, time.Time{}
	for _, c := range p.calls {
		if !c.given {
			c.given = true
			calls = append(calls, c.ToolCall)
		}
	}
	return calls
}

// answeredBy reports whether a message holds exactly the results that are awaited.
func (p *parking) answeredBy(input plugin.Message) bool {
	var awaited, given []string
	for _, c := range p.calls {
		if c.given && !c.answered {
			awaited = append(awaited, c.ID)
		}
	}
	for _, result := range history.ResultsOf(input) {
		given = append(given, result.CallID)
	}
	slices.Sort(awaited)
	slices.Sort(given)
	return p.state == parked && slices.Equal(awaited, given)
}

// resume hands out the results of a message that answers the calls. Whatever else
// it says travels with the last of them, as there is no other way into a running turn.
func (p *parking) resume(input plugin.Message, meta map[string]any) {
	p.calls = slices.DeleteFunc(p.calls, func(c *callerCall) bool { return c.answered && c.announced && c.made() })
	results := history.ResultsOf(input)
	rest := slices.DeleteFunc(slices.Clone(input.Parts), func(part plugin.Part) bool { return part.Result != nil })
	for i, result := range results {
		whole := *result
		whole.Meta = meta
		if i == len(results)-1 {
			whole.Parts = slices.Concat(whole.Parts, rest)
		}
		c := p.calls[slices.IndexFunc(p.calls, func(c *callerCall) bool { return c.ID == result.CallID && c.given && !c.answered })]
		c.answered = true
		c.result <- whole
	}
	p.state = working
	p.settle()
}
