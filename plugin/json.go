package plugin

import (
	"bytes"
	"encoding/base64"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// DecodeJSON reads JSON from a CLI or an API. It accepts the lone surrogates,
// bad UTF-8 and repeated keys that JavaScript programs print.
func DecodeJSON(data []byte, into any) error {
	return json.Unmarshal(data, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// EncodeJSON writes JSON with sorted map keys, so that equal values give equal
// bytes, and with bad UTF-8 replaced.
func EncodeJSON(value any) ([]byte, error) { return json.Marshal(value, encodeOptions()) }

func encodeOptions() json.Options {
	return json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// WriteJSONLine sends a value as one line. A [Child] gets it without
// interleaving with other writes.
func WriteJSONLine(w io.Writer, value any) error {
	body, err := NewJSONBody(value)
	if err != nil {
		return err
	}
	last := len(body.pieces) - 1
	if body.pieces[last] = append(body.pieces[last], '\n'); last == 0 {
		_, err = w.Write(body.pieces[0])
	} else {
		_, err = io.Copy(w, body.Reader())
	}
	return err
}

// Base64 is a JSON string of Text followed by Data in base64. A [JSONBody]
// encodes Data only as it is read, so that an image is not held twice.
// Decoding puts the whole string in Text.
type Base64 struct {
	Text string
	Data []byte
}

// MarshalText implements [encoding.TextMarshaler].
func (b Base64) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode([]byte(b.Text), b.Data), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Base64) UnmarshalText(text []byte) error {
	*b = Base64{Text: string(text)}
	return nil
}

// A JSONBody is the same text as [EncodeJSON] gives, ready to be sent.
type JSONBody struct {
	// pieces alternate between JSON text and the data of a [Base64].
	pieces [][]byte
}

// NewJSONBody encodes a value, but for the data of each [Base64] in it.
func NewJSONBody(value any) (*JSONBody, error) {
	var gaps []int64
	var data [][]byte
	text, err := json.Marshal(value, encodeOptions(), json.WithMarshalers(json.MarshalToFunc(func(encoder *jsontext.Encoder, b Base64) error {
		err := encoder.WriteToken(jsontext.String(b.Text))
		gaps, data = append(gaps, encoder.OutputOffset()-1), append(data, b.Data)
		return err
	})))
	if err != nil {
		return nil, err
	}
	body, from := &JSONBody{}, int64(0)
	for i, gap := range gaps {
		body.pieces, from = append(body.pieces, text[from:gap], data[i]), gap
	}
	body.pieces = append(body.pieces, text[from:])
	return body, nil
}

// Len returns the size in bytes.
func (b *JSONBody) Len() (size int) {
	for i, piece := range b.pieces {
		if i%2 == 0 {
			size += len(piece)
		} else {
			size += base64.StdEncoding.EncodedLen(len(piece))
		}
	}
	return size
}

// Reader returns a new reader of the whole text.
func (b *JSONBody) Reader() io.Reader {
	if len(b.pieces) == 1 {
		return bytes.NewReader(b.pieces[0])
	}
	return &bodyReader{pieces: b.pieces, ready: b.pieces[0]}
}

type bodyReader struct {
	pieces [][]byte
	// at is the current piece, of which encoded bytes have gone into ready.
	at, encoded   int
	ready, buffer []byte
}

func (r *bodyReader) Read(into []byte) (int, error) {
	// A multiple of three bytes encodes without padding.
	const step = 24 << 10
	for len(r.ready) == 0 {
		switch rest := r.pieces[r.at][r.encoded:]; {
		case r.at%2 == 1 && len(rest) > 0:
			rest = rest[:min(len(rest), step)]
			r.buffer = base64.StdEncoding.AppendEncode(r.buffer[:0], rest)
			r.ready, r.encoded = r.buffer, r.encoded+len(rest)
		case r.at == len(r.pieces)-1:
			return 0, io.EOF
		default:
			if r.at, r.encoded = r.at+1, 0; r.at%2 == 0 {
				r.ready = r.pieces[r.at]
			}
		}
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}
