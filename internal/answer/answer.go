// Package answer assembles a turn's answer from the deltas of its attempts, and
// decides how much of it may be shown so far. What it shows, joined, is the final text.
package answer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/pinch/internal/transform"
	"example.com/pinch/plugin"
)

const (
	silentMarker = "NO_REPLY"
	separator    = "\n\n"
)

// Options say how text is treated on its way out.
type Options struct {
	Transform *transform.Rules
	// Stop lists sequences at which the answer is cut.
	Stop []string
	// Silent recognises NO_REPLY.
	Silent bool
	// Hold shows nothing before Finish.
	Hold bool
	// Show receives the text in order.
	Show func(text string)
}

// A Builder is not safe for concurrent use. Call Begin before each attempt.
type Builder struct {
	Options
	// Stopped is the stop sequence that cut the answer.
	Stopped string

	stream *transform.Stream
	// seam is nil unless this attempt continues a text.
	seam *seam
	err  error

	// text is every text piece, joined, of which Show has had the first shown bytes.
	text  strings.Builder
	shown int
	// open is the text piece that is being written, or nil.
	open *piece
	// joinNext says that the next text belongs to the paragraph of the last.
	joinNext bool
	// cut says that the last mark was a MarkCut.
	cut bool

	// pieces holds those that are closed. TakeParts has returned the first taken,
	// and Drop keeps the first marked.
	pieces        []piece
	taken, marked int
	// newStep says that the next piece starts a response of the model.
	newStep bool
}

// A piece is a part of the answer.
type piece struct {
	plugin.Part
	// A text piece starts at this offset of the whole text, and is joined if no separator comes before it.
	start  int
	joined bool
	// ended says that the model finished the text, and did not break off in it.
	ended bool
}

// Begin starts an attempt, which goes on from whatever stands of earlier ones.
func (b *Builder) Begin(options Options) {
	b.Options, b.stream, b.seam, b.err = options, options.Transform.Stream(), nil, nil
	b.taken, b.marked, b.newStep = len(b.pieces), len(b.pieces), len(b.pieces) > 0
	last := b.lastText()
	brokeOff := last != nil && !last.ended
	b.joinNext, b.cut = brokeOff, false
	if brokeOff || b.endsWithText() {
		b.seam = newSeam(b.text.String(), brokeOff, brokeOff)
	}
}

// lastText returns the last of the closed pieces that is text, or nil.
func (b *Builder) lastText() *piece {
	for i, p := range slices.Backward(b.pieces) {
		if p.IsText() {
			return &b.pieces[i]
		}
	}
	return nil
}

// Continue says that the answer goes on from a text which the caller already has,
// for a model that must be asked for that in words. Call it after Begin.
func (b *Builder) Continue(text string) {
	if b.text.Len() == 0 {
		b.seam = newSeam(text, false, true)
	}
}

func (b *Builder) endsWithText() bool { return len(b.pieces) > 0 && b.pieces[len(b.pieces)-1].IsText() }

// Instruction tells a model how to continue the text. It is empty if there is none to continue.
func (b *Builder) Instruction() string {
	if b.seam == nil {
		return ""
	}
	return b.seam.instruction()
}

// AtSeam reports whether the model has yet to repeat the end of the text that it continues.
func (b *Builder) AtSeam() bool { return b.seam != nil && !b.seam.passed }

// Unjoined reports whether the text still ends where it broke off.
func (b *Builder) Unjoined() bool { return b.AtSeam() && b.seam.required && b.Stopped == "" }

// Text adds a delta.
func (b *Builder) Text(delta string) { b.take(b.stream.Write(delta)) }

func (b *Builder) take(ready string, err error) {
	if err != nil {
		b.err = err
	}
	ready = strings.ToValidUTF8(ready, "\uFFFD")
	if b.seam != nil {
		ready = b.seam.cross(ready)
	}
	b.write(ready)
}

func (b *Builder) write(text string) {
	if b.open == nil && b.seam != nil && !b.seam.joins {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if text == "" || b.Stopped != "" {
		return
	}
	if b.open == nil {
		if b.text.Len() > 0 && !b.joinNext {
			b.text.WriteString(separator)
		}
		b.open, b.joinNext = &piece{start: b.text.Len(), joined: b.joinNext}, false
	}
	b.text.WriteString(text)
	b.cutAtStop(len(text))
	b.show(b.certain())
}

func (b *Builder) cutAtStop(added int) {
	end := b.text.Len()
	for _, stop := range b.Stop {
		from := max(b.open.start, b.text.Len()-added-len(stop))
		if at := strings.Index(b.text.String()[from:], stop); stop != "" && at >= 0 && from+at < end {
			end, b.Stopped = from+at, stop
		}
	}
	b.truncate(end)
}

// certain returns how much of the text can no longer be withdrawn by what follows.
func (b *Builder) certain() int {
	if b.Hold || b.Silent && b.shown == 0 && mayBeSilent(b.text.String()) {
		return 0
	}
	end := b.text.Len()
	if b.open == nil {
		return end
	}
	for _, stop := range b.Stop {
		end = min(end, b.text.Len()-len(stop)+1)
	}
	for end > b.open.start && end < b.text.Len() && !utf8.RuneStart(b.text.String()[end]) {
		end--
	}
	if end <= b.open.start {
		// A separator is shown only with some of the text after it.
		return b.closedLength()
	}
	return end
}

// closedLength returns the length of the text without its open piece.
func (b *Builder) closedLength() int {
	if last := b.lastText(); last != nil {
		return last.start + len(last.Text)
	}
	return 0
}

func (b *Builder) show(end int) {
	if end > b.shown {
		text := b.text.String()[b.shown:end]
		b.shown = end
		b.Show(text)
	}
}

// Break ends the open text piece, so that more text starts a new paragraph.
func (b *Builder) Break() {
	b.take(b.stream.Flush())
	b.stream = b.Transform.Stream()
	if b.seam != nil {
		b.write(b.seam.endText())
	}
	modelWrote := b.open != nil || b.seam != nil && b.seam.passed
	b.closeText()
	if last := b.lastText(); modelWrote && last != nil {
		last.ended, b.joinNext = true, false
	}
	b.show(b.certain())
}

func (b *Builder) closeText() {
	if open := b.open; open != nil {
		b.open, open.Text = nil, b.text.String()[open.start:]
		if open.Text != "" {
			b.add(*open)
		}
		b.truncate(b.closedLength())
	}
}

func (b *Builder) add(p piece) {
	p.NewStep, b.newStep = p.NewStep || b.newStep, false
	b.pieces = append(b.pieces, p)
}

// Add adds reasoning or a call.
func (b *Builder) Add(part plugin.Part) {
	b.Break()
	b.add(piece{Part: part})
}

// Mark makes everything so far final.
func (b *Builder) Mark() {
	b.Break()
	if b.cut {
		// What follows a call is no longer the rest of a text that was cut before it.
		b.lastText().ended, b.joinNext, b.cut = true, false, false
	}
	b.marked = len(b.pieces)
}

// MarkCut is Mark for a text that was cut short: more text joins it with nothing between.
func (b *Builder) MarkCut() {
	b.Mark()
	if b.endsWithText() {
		b.lastText().ended, b.joinNext, b.cut = false, true, true
	}
}

// TakeParts returns the parts since it was last called, which make one response of the model.
func (b *Builder) TakeParts() []plugin.Part {
	b.Mark()
	parts := partsOf(b.pieces[b.taken:])
	b.taken, b.newStep = len(b.pieces), true
	return parts
}

// Parts returns the answer so far: its text and reasoning, and the tools that ran.
func (b *Builder) Parts() []plugin.Part { return partsOf(b.pieces) }

func partsOf(pieces []piece) (parts []plugin.Part) {
	lastText := -1
	for _, p := range pieces {
		if p.joined && lastText >= 0 {
			parts[lastText].Text += p.Text
			continue
		}
		if p.IsText() {
			lastText = len(parts)
		}
		parts = append(parts, p.Part)
	}
	return parts
}

// KeepFinalJSON reduces a held answer to its last text, without a code fence.
// What a model says before it uses a tool is not its final answer.
func (b *Builder) KeepFinalJSON() {
	b.Break()
	texts := slices.DeleteFunc(b.Parts(), func(part plugin.Part) bool { return !part.IsText() })
	if len(texts) == 0 || b.shown > 0 {
		return
	}
	final := unfence(texts[len(texts)-1].Text)
	b.pieces = append(slices.DeleteFunc(b.pieces, piece.IsText), piece{Part: plugin.Part{Text: final}})
	b.replace(final)
}

// Whole returns all the text, whether or not it will be shown.
func (b *Builder) Whole() (string, error) {
	b.Break()
	return b.text.String(), b.err
}

// Shown returns the text that the caller has.
func (b *Builder) Shown() string { return b.text.String()[:min(b.shown, b.text.Len())] }

func (b *Builder) replace(text string) {
	b.text.Reset()
	b.text.WriteString(text)
}

func (b *Builder) truncate(size int) {
	if size < b.text.Len() {
		b.replace(b.text.String()[:size])
	}
}

// Finish shows what is left, and returns all that was shown.
func (b *Builder) Finish() string {
	b.Break()
	if b.Silent && b.shown == 0 && strings.EqualFold(bare(b.text.String()), silentMarker) {
		return ""
	}
	b.show(b.text.Len())
	return b.text.String()
}

func mayBeSilent(text string) bool {
	if len(text) > 64 {
		return false
	}
	word := strings.ToUpper(bare(text))
	return strings.HasPrefix(silentMarker, word)
}

// bare strips the space and punctuation around a word.
func bare(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) || r == '`' })
}
