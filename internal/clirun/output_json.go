package clirun

import (
	"bytes"
	"cmp"
	"iter"
	"strings"

	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// readJSON takes the last text, id and usage of the JSON objects in stdout.
func readJSON(child plugin.Child, host plugin.Host, l layout) (reply plugin.Reply, err error) {
	var stdout []byte
	err = eachLine(child, func(line []byte) {
		child.CountAsDelta(len(line) + 1)
		stdout = append(append(stdout, line...), '\n')
	})
	if err != nil {
		return reply, err
	}

	var text string
	var failure *plugin.Failure
	reported, retrying := false, false
	tally := usageTally{adds: len(l.paths.UsageWhen) > 0}
	for r := range reports(stdout, l) {
		reported = true
		reply.SessionID = cmp.Or(l.sessionID(r), reply.SessionID)
		tally.note(r, l.usage(r))
		if cause := l.retry(r, failure); cause != nil {
			failure, retrying = cause, true
		} else if reportedError := l.failure(r); reportedError != nil {
			failure, retrying = reportedError, false
		} else if answer := l.answer(r); answer != "" {
			text = answer
			if retrying {
				failure = nil
			}
		}
	}
	reply.Usage = tally.total
	if failure != nil {
		return reply, failure
	}
	if err := exitFailure(child, l, string(stdout), text != "" || !reported && len(stdout) > 0); err != nil {
		return reply, err
	}
	if !reported {
		text = strings.TrimSpace(stripEscapes(string(stdout)))
		if !textfile.IsText(string(stdout)) || strings.HasPrefix(text, "{") {
			return reply, unreadable("printed neither whole JSON nor text")
		}
	}
	emitText(host, text)
	return reply, nil
}

// reports yields the objects that are a CLI's own, and not those that an answer
// in prose quotes.
func reports(stdout []byte, l layout) iter.Seq[record] {
	return func(yield func(record) bool) {
		at := position{startsLine: true}
		end := 0
		for r, span := range records(stdout) {
			at.advance(stripEscapes(string(stdout[end:span.start])))
			end = span.end
			at.endsLine = endsLine(stdout[end:])
			if l.isReport(r, at) && !yield(r) {
				return
			}
		}
	}
}

// A position describes the text around an object. Brackets, commas and other
// objects do not count as text, as some CLIs print a list of objects.
type position struct {
	inCodeFence bool
	// afterWords says that there is text anywhere before the object.
	afterWords           bool
	startsLine, endsLine bool
}

// advance moves over the text between two objects.
func (p *position) advance(gap string) {
	if strings.Count(gap, "```")%2 == 1 {
		p.inCodeFence = !p.inCodeFence
	}
	if strings.Trim(gap, "[], \t\r\n") != "" {
		p.afterWords = true
	}
	if _, lastLine, found := strings.CutLast(gap, "\n"); found {
		p.startsLine, gap = true, lastLine
	}
	if strings.Trim(gap, "[, \t") != "" {
		p.startsLine = false
	}
}

func endsLine(rest []byte) bool {
	rest = bytes.TrimLeft(rest, " \t\r")
	return len(rest) == 0 || strings.IndexByte("\n{],\x1b", rest[0]) >= 0
}

func (l layout) isReport(r record, at position) bool {
	switch {
	case at.inCodeFence:
		return false
	case !at.afterWords:
		return true
	case l.sessionID(r) != "" || l.usage(r) != plugin.Usage{}:
		// Prose is unlikely to quote an object that has these.
		return true
	case !at.endsLine:
		return false
	case l.failure(r) != nil || l.retry(r, nil) != nil:
		// An error may follow a prefix such as "Error:".
		return true
	default:
		return at.startsLine && l.answer(r) != ""
	}
}
