package chain

import (
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/progress"
	"example.com/pinch/plugin"
)

// callHold is how long a call to the caller's tool is kept back while the model writes
// it. Half a call cannot be continued by another model, so only a slow one is streamed.
const callHold = 2 * time.Second

// A callStream passes on the calls to the caller's tools while they are being written.
// Its host's mutex guards it.
type callStream struct {
	calls []*writtenCall
	// streaming says that the caller has been sent some of them.
	streaming bool
	// timers end the hold of each call.
	timers []*time.Timer
}

type writtenCall struct {
	call *plugin.ToolCall
	// args are the arguments so far, of which the caller has the first sent bytes.
	args         strings.Builder
	sent         int
	begun, whole bool
}

// find returns a call by its id, and adds it if it is new.
func (s *callStream) find(call *plugin.ToolCall) (c *writtenCall, isNew bool) {
	for _, known := range s.calls {
		if known.call.ID == call.ID && !known.whole {
			return known, false
		}
	}
	c = &writtenCall{call: &plugin.ToolCall{ID: call.ID, Name: call.Name}}
	s.calls = append(s.calls, c)
	return c, true
}

// finish takes the whole of a call.
func (s *callStream) finish(call *plugin.ToolCall) {
	c, _ := s.find(call)
	c.whole = true
	if c.sent == 0 {
		c.args.Reset()
	}
	if rest, continues := strings.CutPrefix(string(call.Args), c.args.String()); continues {
		c.args.WriteString(rest)
	}
}

// send passes on what the caller lacks, one call after another.
func (s *callStream) send(queue func(progress.Event)) {
	for _, c := range s.calls {
		if !s.streaming {
			return
		}
		if !c.begun || c.sent < c.args.Len() {
			queue(progress.Event{Kind: progress.ToolArguments, Call: c.call, Text: c.args.String()[c.sent:]})
			c.begun, c.sent = true, c.args.Len()
		}
		if !c.whole {
			return
		}
	}
}

// forget drops a call that the CLI has answered itself, unless the caller has some of it.
func (s *callStream) forget(id string) {
	s.calls = slices.DeleteFunc(s.calls, func(c *writtenCall) bool { return c.call.ID == id && !c.begun })
}

// matches reports whether every call that the caller has is whole, and among the answer's.
func (s *callStream) matches(final []plugin.ToolCall) bool {
	for _, c := range s.calls {
		if c.begun && !(c.whole && slices.ContainsFunc(final, func(call plugin.ToolCall) bool { return call.ID == c.call.ID })) {
			return false
		}
	}
	return true
}

func (s *callStream) stopTimers() {
	for _, timer := range s.timers {
		timer.Stop()
	}
}

// mayStream reports whether a call is sure to reach the caller as the model writes it.
func (h *host) mayStream(call *plugin.ToolCall) bool {
	isRewritten := h.brief.Candidate.Backend.Output != nil
	return h.request.StreamCalls && h.brief.Tools.IsCallers(call.Name) && call.ID != "" && !isRewritten && !h.draft.Hold &&
		h.draft.Stopped == "" && !h.draft.Unjoined()
}

// stopHoldingFor lets an API's answer stream once it begins the call that the caller requires.
func (h *host) stopHoldingFor(call *plugin.ToolCall) {
	isRequired := h.brief.Tools.IsCallers(call.Name) && h.request.Contract.IsMetBy(*call)
	if h.draft.Hold && isRequired && h.brief.Candidate.Backend.Can.TakeParams {
		h.draft.Hold = false
		h.draft.showHeldReasoning(h.model)
	}
}

// takeCallDelta needs h.mu.
func (h *host) takeCallDelta(call *plugin.ToolCall, delta string) {
	if !h.mayStream(call) {
		return
	}
	c, isNew := h.calls.find(call)
	c.args.WriteString(delta)
	if isNew {
		h.calls.timers = append(h.calls.timers, time.AfterFunc(callHold, func() { h.update(func() { h.releaseCalls(c) }) }))
	}
	h.calls.send(h.queue)
}

// releaseCalls starts the stream if a call is still being written.
func (h *host) releaseCalls(slow *writtenCall) {
	if !slow.whole && slices.Contains(h.calls.calls, slow) {
		h.calls.streaming = true
		h.calls.send(h.queue)
	}
}

// takeWholeCall needs h.mu.
func (h *host) takeWholeCall(call *plugin.ToolCall) {
	if h.mayStream(call) {
		h.calls.finish(call)
		h.calls.send(h.queue)
	}
}
