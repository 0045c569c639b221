package answer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// A seam is this many words long, or as many bytes in a script without spaces.
	seamWords, seamBytes = 6, 72
	// preambleBytes is the room for a few words of the model's own before an optional seam.
	preambleBytes = 200
	// A seam that is shorter than this could be met by chance. Only that of a text as
	// short is, and it counts only at the very start.
	tellingBytes = 12
)

// A seam joins a model's text to one that broke off. The model is asked to begin
// by repeating the last words, and only what follows them is passed on. White space
// is not compared, since models reflow it.
type seam struct {
	// words end the earlier text, which goes on with the white space in trailing.
	words, trailing string
	// pattern is words without its white space.
	pattern string
	// required says that text which lacks the words is worthless. Otherwise it is
	// passed on as it is, once more than patience bytes of it have come.
	required bool
	patience int
	// joins says that what follows belongs to the earlier text's paragraph.
	joins bool

	// held is the text so far, and heldBare the same without its white space.
	held, heldBare strings.Builder
	passed         bool
	// toSkip is what is left of trailing, which the model may well repeat too.
	toSkip string
}

// newSeam returns nil for a text that has no words.
func newSeam(earlier string, required, joins bool) *seam {
	text := strings.TrimRightFunc(earlier, unicode.IsSpace)
	if text == "" {
		return nil
	}
	bare := withoutSpace(text)
	words := lastWords(text, 1)
	for scale := 2; !marksTheEnd(withoutSpace(words), bare); scale *= 2 {
		words = lastWords(text, scale)
	}
	return &seam{
		words: words, trailing: earlier[len(text):], pattern: withoutSpace(words),
		required: required, patience: len(earlier) + preambleBytes, joins: joins,
	}
}

// marksTheEnd reports whether a pattern would be found nowhere else, even if the model starts over.
func marksTheEnd(pattern, text string) bool {
	return pattern == text || len(pattern) >= tellingBytes && strings.Index(text, pattern) == len(text)-len(pattern)
}

// lastWords returns the end of a text, at scale times the length of a seam.
func lastWords(text string, scale int) string {
	start, words := len(text), 0
	for start > 0 && len(text)-start < scale*seamBytes {
		r, width := utf8.DecodeLastRuneInString(text[:start])
		next, _ := utf8.DecodeRuneInString(text[start:])
		if unicode.IsSpace(r) && !unicode.IsSpace(next) {
			words++
		}
		if words == scale*seamWords {
			break
		}
		start -= width
	}
	return strings.TrimLeftFunc(text[start:], unicode.IsSpace)
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// cross takes a delta, and returns what of the text so far may be passed on.
func (s *seam) cross(delta string) string {
	if s.passed {
		return s.skipRepeatedSpace(delta)
	}
	searchFrom := max(0, s.heldBare.Len()-len(s.pattern))
	s.held.WriteString(delta)
	s.heldBare.WriteString(withoutSpace(delta))
	bare := s.heldBare.String()
	at := strings.Index(bare[searchFrom:], s.pattern)
	missed := len(s.pattern) < tellingBytes && !strings.HasPrefix(bare, s.pattern) && !strings.HasPrefix(s.pattern, bare)
	if at < 0 || missed {
		if !s.required && (missed || s.held.Len() > s.patience) {
			return s.giveUp()
		}
		return ""
	}
	rest := afterBareBytes(s.held.String(), searchFrom+at+len(s.pattern))
	s.reset()
	s.passed, s.toSkip = true, s.trailing
	return s.skipRepeatedSpace(rest)
}

// afterBareBytes returns what follows so many bytes that are not white space.
func afterBareBytes(text string, count int) string {
	for i, r := range text {
		if count <= 0 {
			return text[i:]
		}
		if !unicode.IsSpace(r) {
			count -= utf8.RuneLen(r)
		}
	}
	return ""
}

func (s *seam) skipRepeatedSpace(text string) string {
	for s.toSkip != "" && text != "" {
		_, width := utf8.DecodeRuneInString(s.toSkip)
		if !strings.HasPrefix(text, s.toSkip[:width]) {
			s.toSkip = ""
			break
		}
		s.toSkip, text = s.toSkip[width:], text[width:]
	}
	if text != "" {
		s.toSkip = ""
	}
	return text
}

// endText takes the end of a piece of text, and returns what of it may be passed on.
func (s *seam) endText() string {
	if s.passed || s.held.Len() == 0 {
		return ""
	}
	if s.required {
		s.reset()
		return ""
	}
	return s.giveUp()
}

func (s *seam) giveUp() string {
	held := s.held.String()
	s.reset()
	s.passed = true
	return held
}

func (s *seam) reset() {
	s.held.Reset()
	s.heldBare.Reset()
	s.passed, s.toSkip = false, ""
}

// instruction asks a model for the seam. The words come last and bare, since a
// model would repeat quotation marks too.
func (s *seam) instruction() string {
	return "(Your answer broke off, and the user has seen all of it up to there. Finish it. Begin by repeating its last words exactly, " +
		"with nothing before them, and go straight on as if there had been no break. Those last words are:)\n\n" + s.words
}
