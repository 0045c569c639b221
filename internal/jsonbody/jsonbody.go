// Package jsonbody encodes JSON whose binary data becomes base64 only as it is
// read, so that an image is not held twice.
package jsonbody

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
)

// Options sort map keys, so that equal values give equal bytes, and replace bad UTF-8.
func Options() json.Options {
	return json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// A blob stands for the JSON string of Text followed by Data in base64.
type blob = struct {
	Text string
	Data []byte
}

// A Body is a JSON text that is ready to be sent.
type Body struct {
	segments []segment
}

// A segment is encoded JSON, and the data that follows it in base64.
type segment struct {
	text, data []byte
}

// New encodes a value, but for the Data of each Blob in it. Blob is a parameter
// because its type belongs to package plugin, which imports this one.
func New[Blob ~blob](value any) (*Body, error) {
	type gap struct {
		offset int64
		data   []byte
	}
	var gaps []gap
	leaveGap := json.MarshalToFunc(func(encoder *jsontext.Encoder, b Blob) error {
		err := encoder.WriteToken(jsontext.String(blob(b).Text))
		closingQuote := encoder.OutputOffset() - 1
		gaps = append(gaps, gap{closingQuote, blob(b).Data})
		return err
	})
	text, err := json.Marshal(value, Options(), json.WithMarshalers(leaveGap))
	if err != nil {
		return nil, err
	}
	var body Body
	var start int64
	for _, gap := range gaps {
		body.segments = append(body.segments, segment{text[start:gap.offset], gap.data})
		start = gap.offset
	}
	body.segments = append(body.segments, segment{text: text[start:]})
	return &body, nil
}

// EndLine adds a newline to the text.
func (b *Body) EndLine() {
	last := &b.segments[len(b.segments)-1]
	last.text = append(last.text, '\n')
}

// Len returns the size in bytes.
func (b *Body) Len() (size int) {
	for _, s := range b.segments {
		size += len(s.text) + base64.StdEncoding.EncodedLen(len(s.data))
	}
	return size
}

// Reader returns a new reader of the whole text. [io.Copy] sends a text that has
// no data in one write, and any other through the writer's ReadFrom.
func (b *Body) Reader() io.Reader {
	if len(b.segments) == 1 {
		return bytes.NewReader(b.segments[0].text)
	}
	return &reader{unread: b.segments}
}

type reader struct {
	// ready is read first, then data once it is encoded, then the unread segments.
	ready, data []byte
	unread      []segment
	buffer      []byte
}

func (r *reader) Read(into []byte) (int, error) {
	// A multiple of three bytes encodes without padding.
	const chunkSize = 24 << 10
	for len(r.ready) == 0 {
		switch {
		case len(r.data) > 0:
			size := min(len(r.data), chunkSize)
			r.buffer = base64.StdEncoding.AppendEncode(r.buffer[:0], r.data[:size])
			r.ready, r.data = r.buffer, r.data[size:]
		case len(r.unread) > 0:
			r.ready, r.data = r.unread[0].text, r.unread[0].data
			r.unread = r.unread[1:]
		default:
			return 0, io.EOF
		}
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
