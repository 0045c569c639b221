// Package sse reads and writes server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"example.com/pinch/internal/textfile"
)

// maxStray bounds what a [Reader] keeps of lines that are no part of an event.
const maxStray = 16 << 10

// ErrTooLarge is returned for an event past a [Reader]'s limit.
var ErrTooLarge = errors.New("an event is too large")

// An Event is one message of a stream.
type Event struct {
	// Name is the event field, or empty.
	Name string
	// Data is valid until the next call of [Reader.Next].
	Data []byte
}

// A Reader splits a stream into events. Lines end with LF or CRLF.
type Reader struct {
	source            *bufio.Reader
	limit             int
	started           bool
	line, data, stray []byte
}

// NewReader returns a reader of events of at most limit bytes each.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: bufio.NewReader(source), limit: limit}
}

// Next returns the next event that has data. At the end it returns io.EOF, or
// io.ErrUnexpectedEOF if the stream stops inside a line of data.
func (r *Reader) Next() (Event, error) {
	var name string
	r.data = r.data[:0]
	for {
		line, err := r.readLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return Event{}, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if err != nil {
				return Event{}, io.ErrUnexpectedEOF
			}
			r.data = append(append(r.data, value...), '\n')
		case "event":
			name = string(value)
		case "", "id", "retry":
		default:
			if room := maxStray - len(r.stray); room > 0 {
				r.stray = append(append(r.stray, line[:min(len(line), room)]...), '\n')
			}
		}
		switch {
		case len(line) > 0 && err == nil:
		case len(r.data) > 1:
			// Some servers leave out the blank line after their last event.
			return Event{Name: name, Data: r.data[:len(r.data)-1]}, nil
		case err != nil:
			return Event{}, io.EOF
		default:
			name, r.data = "", r.data[:0]
		}
	}
}

// Stray returns the start of the text that was no part of any event. Servers
// write plain JSON errors and HTML pages where a stream should be.
func (r *Reader) Stray() []byte { return r.stray }

func (r *Reader) readLine() ([]byte, error) {
	r.line = r.line[:0]
	for {
		piece, err := r.source.ReadSlice('\n')
		if len(r.data)+len(r.line)+len(piece) > r.limit {
			return nil, ErrTooLarge
		}
		full := errors.Is(err, bufio.ErrBufferFull)
		if full || len(r.line) > 0 {
			r.line = append(r.line, piece...)
			piece = r.line
		}
		if full {
			continue
		}
		if !r.started {
			r.started, piece = true, textfile.TrimBOM(piece)
		}
		return bytes.TrimSuffix(bytes.TrimSuffix(piece, []byte("\n")), []byte("\r")), err
	}
}

// Append adds an event to a buffer. The name may be empty. A line break in
// data cannot end the event.
func Append(buffer []byte, name string, data []byte) []byte {
	if name != "" {
		buffer = append(append(append(buffer, "event: "...), name...), '\n')
	}
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		for piece := range bytes.SplitSeq(bytes.TrimSuffix(line, []byte("\r")), []byte("\r")) {
			buffer = append(append(append(buffer, "data: "...), piece...), '\n')
		}
	}
	return append(buffer, '\n')
}

// AppendComment adds a line that clients ignore, to keep a connection open.
func AppendComment(buffer []byte) []byte { return append(buffer, ": keep-alive\n\n"...) }
