package plugin

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"

	"example.com/pinch/internal/jsonbody"
)

// DecodeJSON reads JSON from a CLI or an API. It accepts the lone surrogates,
// bad UTF-8 and repeated keys that JavaScript programs print.
func DecodeJSON(data []byte, into any) error {
	return json.Unmarshal(data, into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// EncodeJSON writes JSON with sorted map keys, so that equal values give equal
// bytes, and with bad UTF-8 replaced.
func EncodeJSON(value any) ([]byte, error) { return json.Marshal(value, jsonbody.Options()) }

// WriteJSONLine sends a value as one line. A [Child] gets it without
// interleaving with other writes.
func WriteJSONLine(w io.Writer, value any) error {
	body, err := jsonbody.New[Base64](value)
	if err != nil {
		return err
	}
	body.EndLine()
	_, err = io.Copy(w, body.Reader())
	return err
}

// Base64 is a JSON string of Text followed by Data in base64. [WriteJSONLine]
// encodes Data only as it is sent, so that an image is not held twice.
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
