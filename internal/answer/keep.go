package answer

import (
	"slices"

	"example.com/pinch/plugin"
)

// This file says what stands of an answer after a failure. A tool that ran always does.

// StartToolRun records that a call is being run, with the result that stands if no
// other comes. It leaves the open text open: a CLI's call may overtake the text before it.
func (b *Builder) StartToolRun(run plugin.Part) {
	for i, p := range slices.Backward(b.pieces) {
		if p.Call == run.Call {
			b.pieces[i].Result = run.Result
			return
		}
	}
	b.add(piece{Part: run})
}

// FinishToolRun gives the latest run of a call its result, and returns that call, or nil.
func (b *Builder) FinishToolRun(result *plugin.ToolResult) *plugin.ToolCall {
	for i, p := range slices.Backward(b.pieces) {
		if p.isToolRun() && p.Call.ID == result.CallID {
			b.pieces[i].Result = result
			return p.Call
		}
	}
	return nil
}

func (p piece) isToolRun() bool { return p.Call != nil && p.Result != nil }

// HasToolRuns reports whether any tool has run.
func (b *Builder) HasToolRuns() bool { return slices.ContainsFunc(b.pieces, piece.isToolRun) }

// afterToolRuns returns how many pieces there are up to the last tool that ran.
func (b *Builder) afterToolRuns() int {
	for i, p := range slices.Backward(b.pieces) {
		if p.isToolRun() {
			return i + 1
		}
	}
	return 0
}

// keep drops the open text, and the pieces from one on but for the tools that ran.
func (b *Builder) keep(count int) {
	later := slices.DeleteFunc(slices.Clone(b.pieces[count:]), func(p piece) bool { return !p.isToolRun() })
	b.pieces, b.open, b.Stopped = append(b.pieces[:count], later...), nil, ""
	b.truncate(b.closedLength())
}

// Drop forgets what came after the last Mark, within an attempt. If some of that has
// been shown it changes nothing and returns false, unless withdraw takes that back.
func (b *Builder) Drop(withdraw func() bool) bool {
	wasShown := b.shownSince(b.marked)
	if wasShown && !withdraw() {
		return false
	}
	crossedSeam := b.seam != nil && !slices.ContainsFunc(b.pieces[b.taken:b.marked], piece.IsText)
	b.keep(b.marked)
	b.stream = b.Transform.Stream()
	if crossedSeam {
		b.seam.reset()
		if last := b.lastText(); last != nil {
			b.joinNext, last.ended = b.seam.joins, !b.seam.required
		}
	}
	if wasShown {
		b.showAgain()
	}
	return true
}

// shownSince reports whether the caller has text from a piece or a later one.
func (b *Builder) shownSince(index int) bool {
	if i := slices.IndexFunc(b.pieces[index:], piece.IsText); i >= 0 {
		return b.shown > b.pieces[index+i].start
	}
	return b.open != nil && b.shown > b.open.start
}

func (b *Builder) showAgain() {
	b.shown = 0
	b.show(b.certain())
}

// ShownSinceTools reports whether the caller has text that came after the last tool that ran.
func (b *Builder) ShownSinceTools() bool { return b.shownSince(b.afterToolRuns()) }

// KeepFinishedSteps ends a failed attempt at its last tool, for the same model to go on
// from. If the caller has withdrawn the text, what is left of it is shown again.
func (b *Builder) KeepFinishedSteps(withdrawn bool) {
	b.keep(b.afterToolRuns())
	b.dropUnrunCalls()
	if withdrawn {
		b.showAgain()
	}
}

// KeepToolRuns ends a failed attempt whose text the caller does not have, or has withdrawn.
func (b *Builder) KeepToolRuns() {
	b.keep(0)
	b.shown = 0
}

// KeepShown ends a failed attempt whose text the caller cannot take back.
func (b *Builder) KeepShown() {
	b.closeText()
	finished := b.afterToolRuns()
	kept := b.pieces[:finished]
	for _, p := range b.pieces[finished:] {
		if !p.IsText() || b.shown <= p.start {
			continue
		}
		if shown := b.shown - p.start; shown < len(p.Text) {
			p.Text, p.ended, b.Stopped = p.Text[:shown], false, ""
		}
		kept = append(kept, p)
	}
	b.pieces = kept
	b.dropUnrunCalls()
	b.truncate(b.closedLength())
}

func (b *Builder) dropUnrunCalls() {
	b.pieces = slices.DeleteFunc(b.pieces, func(p piece) bool { return p.Call != nil && p.Result == nil })
}
