package chain

import (
	"strings"
	"unicode/utf8"

	"example.com/pinch/internal/answer"
	"example.com/pinch/internal/progress"
	"example.com/pinch/plugin"
)

// A draft is a turn's answer as far as its attempts have got. Each goes on from
// what stands of the last: always the tools that ran, and any text that the caller
// cannot take back. It belongs to the attempt's host, and between attempts to the chain.
type draft struct {
	answer.Builder
	feed *progress.Feed

	// reasoning holds the finished reasoning blocks, of which the caller has the first reasoningShown.
	reasoning      []plugin.Thinking
	reasoningShown int
	// thought is what the caller has of an unfinished block.
	thought strings.Builder
	// thoughtSinceTools says that the caller has reasoning from after the last tool that ran.
	thoughtSinceTools bool
	// credited is how much of the shown text, in bytes, earlier attempts wrote.
	credited int
}

// goOnFrom takes the tools that ran when the same request was last tried.
func (d *draft) goOnFrom(toolRuns []plugin.Part) {
	for _, run := range toolRuns {
		d.StartToolRun(run)
	}
}

// withdraw takes back all that the caller has been shown, if the caller can.
func (d *draft) withdraw() bool {
	if !d.feed.Withdraw() {
		return false
	}
	d.reasoning, d.reasoningShown, d.thoughtSinceTools = nil, 0, false
	d.thought.Reset()
	return true
}

// breakOff ends a failed attempt. It returns how many characters of that attempt's
// text stand because the caller has them.
func (d *draft) breakOff(model string, sameModelIsNext bool) (wrote int) {
	defer d.feed.Flush()
	switch {
	case sameModelIsNext && !d.ShownSinceTools() && !d.thoughtSinceTools && d.HasToolRuns():
		d.KeepFinishedSteps(false)
		return 0
	case d.withdraw():
		if sameModelIsNext {
			d.KeepFinishedSteps(true)
		} else {
			d.KeepToolRuns()
		}
		return 0
	}
	d.reasoning = d.reasoning[:d.reasoningShown]
	if d.thought.Len() > 0 {
		d.showReasoningEnd(model, plugin.Thinking{Text: d.thought.String()})
	}
	d.KeepShown()
	shown := d.Shown()
	wrote, d.credited = utf8.RuneCountInString(shown[d.credited:]), len(shown)
	return wrote
}

func (d *draft) showThought(model, text string) {
	if text != "" {
		d.thought.WriteString(text)
		d.thoughtSinceTools = true
		d.feed.Queue(progress.Event{Kind: progress.Thinking, Model: model, Text: text})
	}
}

func (d *draft) showReasoningEnd(model string, block plugin.Thinking) {
	d.reasoning = append(d.reasoning, block)
	d.reasoningShown, d.thoughtSinceTools = len(d.reasoning), true
	d.thought.Reset()
	d.feed.Queue(progress.Event{Kind: progress.ThinkingEnd, Model: model, Reasoning: &block})
}

// showHeldReasoning shows the blocks that were held back with the text.
func (d *draft) showHeldReasoning(model string) {
	held := d.reasoning[d.reasoningShown:]
	d.reasoning = d.reasoning[:d.reasoningShown:d.reasoningShown]
	for _, block := range held {
		d.showThought(model, block.Text)
		d.showReasoningEnd(model, block)
	}
}
