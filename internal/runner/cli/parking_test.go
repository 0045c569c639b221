package cli

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

// A clockedParking is a parking with a clock that moves only when told to.
type clockedParking struct {
	parking
	t   *testing.T
	now time.Time
}

func newParking(t *testing.T) *clockedParking { return &clockedParking{t: t, now: time.Unix(1e9, 0)} }

func look(id string, n int) plugin.ToolCall {
	return plugin.ToolCall{ID: id, Name: "look", Args: jsontext.Value(fmt.Sprintf(`{"n":%d}`, n))}
}

func (p *clockedParking) announces(id string, n int) { p.announce(look(id, n), p.now) }

func (p *clockedParking) makes(n int) <-chan plugin.ToolResult { return p.receive(look("", n), p.now) }

// staysFor checks that the turn is not parked now, nor up to a moment before the time has passed.
func (p *clockedParking) staysFor(d time.Duration, state parkingState) {
	p.t.Helper()
	if calls := p.park(p.now.Add(d - 1)); calls != nil || p.state != state {
		p.t.Fatalf("in state %d with %v; want state %d for %s", p.state, calls, state, d)
	}
	p.now = p.now.Add(d)
}

func (p *clockedParking) parksOn(want string) []plugin.ToolCall {
	p.t.Helper()
	calls := p.park(p.now)
	var args []string
	for _, call := range calls {
		args = append(args, string(call.Args))
	}
	if got := strings.Join(args, " "); got != want || p.state != parked {
		p.t.Fatalf("in state %d with %q; want it parked on %q", p.state, got, want)
	}
	return calls
}

func results(ids ...string) (message plugin.Message) {
	for _, id := range ids {
		message.Parts = append(message.Parts, plugin.Part{Result: &plugin.ToolResult{CallID: id, Parts: []plugin.Part{{Text: "for " + id}}}})
	}
	return message
}

func (p *clockedParking) delivers(to <-chan plugin.ToolResult, want string) {
	p.t.Helper()
	select {
	case result := <-to:
		if got := plugin.TextOf(result.Parts); got != want {
			p.t.Errorf("delivered %q, want %q", got, want)
		}
	default:
		p.t.Errorf("%q was not delivered", want)
	}
}

func TestAStepsCallsAreParkedTogetherAtItsEnd(t *testing.T) {
	p := newParking(t)
	p.staysFor(time.Hour, working)
	p.stepOpen = true
	p.announces("a", 1)
	first := p.makes(1)
	p.staysFor(time.Hour, gathering)
	p.announces("b", 2)
	p.stepOpen = false
	p.parksOn(`{"n":1} {"n":2}`)

	for _, wrong := range []plugin.Message{results("a"), results("a", "c"), results("a", "b", "b"), {}} {
		if p.answeredBy(wrong) {
			t.Errorf("%d results were taken for the two that are awaited", len(wrong.Parts))
		}
	}
	answer := results("b", "a")
	answer.Parts = append(answer.Parts, plugin.Part{Text: "and hurry"})
	if !p.answeredBy(answer) {
		t.Fatal("the results were refused")
	}
	p.resume(answer, nil)
	p.delivers(first, "for a\n\nand hurry")
	// A CLI that runs its tools one by one makes the second call only now.
	p.delivers(p.makes(2), "for b")
	p.staysFor(time.Hour, working)
}

func TestAnAnnouncedCallWaitsUntilItIsMade(t *testing.T) {
	p := newParking(t)
	p.announces("a", 1)
	p.staysFor(time.Hour, gathering)
	p.makes(1)
	p.parksOn(`{"n":1}`)
}

func TestACallThatIsNeverAnnouncedIsParkedAfterAGrace(t *testing.T) {
	p := newParking(t)
	result := p.makes(1)
	p.staysFor(announceGrace, gathering)
	id := p.parksOn(`{"n":1}`)[0].ID
	p.resume(results(id), nil)
	p.delivers(result, "for "+id)
}

func TestCallsOutsideAStepWaitForTheirSiblings(t *testing.T) {
	p := newParking(t)
	p.makes(1)
	p.announces("a", 1)
	p.staysFor(siblingGrace/2, gathering)
	p.announces("b", 2)
	p.staysFor(siblingGrace, gathering)
	p.parksOn(`{"n":1} {"n":2}`)
}

func TestAStepThatNeverEndsDoesNotHoldAnEarlierCall(t *testing.T) {
	p := newParking(t)
	p.announces("a", 1)
	p.makes(1)
	p.stepOpen = true
	p.staysFor(openStepGrace, gathering)
	p.parksOn(`{"n":1}`)
}

func TestCallsThatTheCLIDropsAreForgotten(t *testing.T) {
	for name, drop := range map[string]func(*parking){
		"a retry":   (*parking).retry,
		"a refusal": func(p *parking) { p.refuse("a") },
	} {
		t.Run(name, func(t *testing.T) {
			p := newParking(t)
			p.announces("a", 1)
			drop(&p.parking)
			p.staysFor(time.Hour, working)
			p.makes(2)
			p.staysFor(announceGrace, gathering)
			p.parksOn(`{"n":2}`)
		})
	}
}

func TestACallThatComesWhileParkedWaitsForTheNextTurn(t *testing.T) {
	p := newParking(t)
	p.makes(1)
	p.staysFor(announceGrace, gathering)
	id := p.parksOn(`{"n":1}`)[0].ID
	p.makes(2)
	p.staysFor(time.Hour, parked)
	p.resume(results(id), nil)
	p.parksOn(`{"n":2}`)
}
