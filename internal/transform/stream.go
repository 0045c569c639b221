package transform

import "strings"

// A Stream rewrites a text that arrives in pieces. What Write and Flush return,
// joined, equals [Rules.Apply] of the whole, however the pieces fall. It holds
// at most the text written so far, which the caller bounds. A nil *Stream
// passes text through.
type Stream struct {
	stages []stage
}

type stage interface {
	// write returns what no later text can change; if last, everything.
	write(delta string, last bool) (string, error)
}

// Stream starts a stream, for use by one goroutine at a time.
func (r *Rules) Stream() *Stream {
	if r == nil {
		return nil
	}
	s := &Stream{}
	for _, rule := range r.rules {
		s.stages = append(s.stages, rule.stream())
	}
	return s
}

// Write takes the next piece and returns the text that is now settled.
func (s *Stream) Write(delta string) (ready string, err error) { return s.write(delta, false) }

// Flush ends the text and returns what was held back. A Write after it starts
// a new text.
func (s *Stream) Flush() (string, error) { return s.write("", true) }

func (s *Stream) write(text string, last bool) (string, error) {
	if s == nil {
		return text, nil
	}
	for _, stage := range s.stages {
		var err error
		if text, err = stage.write(text, last); err != nil {
			return "", err
		}
	}
	return text, nil
}

// A literalStage holds back only an ending that could grow into a match.
type literalStage struct {
	literal
	held string
}

func (s *literalStage) write(delta string, last bool) (string, error) {
	parts := strings.Split(s.held+delta, s.From)
	tail := parts[len(parts)-1]
	settled := len(tail)
	if !last {
		settled = max(0, len(tail)-len(s.From))
		for !strings.HasPrefix(s.From, tail[settled:]) {
			settled++
		}
	}
	parts[len(parts)-1], s.held = tail[:settled], tail[settled:]
	return strings.Join(parts, s.To), nil
}

// A patternStage holds back the open line, or else the whole text.
type patternStage struct {
	*pattern
	held strings.Builder
}

func (s *patternStage) write(delta string, last bool) (string, error) {
	var out strings.Builder
	for s.byLine {
		line, rest, ended := strings.Cut(delta, "\n")
		if !ended {
			break
		}
		s.held.WriteString(line)
		if err := s.release(&out); err != nil {
			return "", err
		}
		out.WriteByte('\n')
		delta = rest
	}
	s.held.WriteString(delta)
	if last {
		if err := s.release(&out); err != nil {
			return "", err
		}
	}
	return out.String(), nil
}

func (s *patternStage) release(out *strings.Builder) error {
	text, err := s.apply(s.held.String())
	s.held.Reset()
	out.WriteString(text)
	return err
}
