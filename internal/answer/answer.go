// Package answer assembles one attempt's answer from its deltas, and decides
// how much of it may be shown so far. What it shows, joined, is the final text.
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

// A Builder is not safe for concurrent use.
type Builder struct {
	Options
	// Stopped is the stop sequence that cut the answer.
	Stopped string

	stream *transform.Stream
	err    error
	// text is every text part, joined. The open part starts at partStart, or is
	// yet to start if that is negative.
	text      strings.Builder
	partStart int
	shown     int
	// parts holds those that are closed, of which TakeParts has returned the first taken.
	parts []plugin.Part
	taken int
	// markText and markParts are the sizes to which Drop goes back.
	markText, markParts int
}

// New returns an empty answer.
func New(options Options) *Builder {
	return &Builder{Options: options, stream: options.Transform.Stream(), partStart: -1}
}

// Text adds a delta.
func (b *Builder) Text(delta string) { b.take(b.stream.Write(delta)) }

func (b *Builder) take(ready string, err error) {
	if err != nil {
		b.err = err
	}
	if ready == "" || b.Stopped != "" {
		return
	}
	if b.partStart < 0 {
		if b.text.Len() > 0 {
			b.text.WriteString(separator)
		}
		b.partStart = b.text.Len()
	}
	b.text.WriteString(strings.ToValidUTF8(ready, "\uFFFD"))
	b.cutAtStop(len(ready))
	b.show(b.certain())
}

func (b *Builder) cutAtStop(added int) {
	end := b.text.Len()
	for _, stop := range b.Stop {
		from := max(b.partStart, b.text.Len()-added-len(stop))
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
	for _, stop := range b.Stop {
		end = min(end, b.text.Len()-len(stop)+1)
	}
	for end > 0 && end < b.text.Len() && !utf8.RuneStart(b.text.String()[end]) {
		end--
	}
	return end
}

func (b *Builder) show(end int) {
	if end > b.shown {
		text := b.text.String()[b.shown:end]
		b.shown = end
		b.Show(text)
	}
}

// Break ends the open text part, so that more text starts a new paragraph.
func (b *Builder) Break() {
	b.take(b.stream.Flush())
	b.stream = b.Transform.Stream()
	if b.partStart >= 0 && b.partStart < b.text.Len() {
		b.parts = append(b.parts, plugin.Part{Text: b.text.String()[b.partStart:]})
	}
	b.partStart = -1
}

// Add adds a part that is not text.
func (b *Builder) Add(part plugin.Part) {
	b.Break()
	b.parts = append(b.parts, part)
}

// Mark makes everything so far final.
func (b *Builder) Mark() {
	b.Break()
	b.markText, b.markParts = b.text.Len(), len(b.parts)
}

// Drop forgets what came after the last Mark. If some of that has been shown it
// returns true, and the caller must withdraw all that was shown, then call Again.
func (b *Builder) Drop() (shown bool) {
	b.truncate(b.markText)
	b.parts, b.partStart = b.parts[:b.markParts], -1
	b.stream, b.Stopped = b.Transform.Stream(), ""
	return b.shown > b.text.Len()
}

// Again shows the text from its start.
func (b *Builder) Again() {
	b.shown = 0
	b.show(b.certain())
}

// TakeParts returns the parts since it was last called.
func (b *Builder) TakeParts() []plugin.Part {
	b.Mark()
	parts := slices.Clone(b.parts[b.taken:])
	b.taken = len(b.parts)
	return parts
}

// KeepFinalJSON reduces a held answer to its last text, without a code fence.
// What a model says before it uses a tool is not its final answer.
func (b *Builder) KeepFinalJSON() {
	b.Break()
	for _, part := range slices.Backward(b.parts) {
		if part.IsText() {
			b.replace(unfence(part.Text))
			return
		}
	}
}

// Whole returns all the text, whether or not it will be shown.
func (b *Builder) Whole() (string, error) {
	b.Break()
	return b.text.String(), b.err
}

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
