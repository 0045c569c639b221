// Package wire holds what the vendors' protocols have in common. Each package
// below it has one protocol's types, and uses them twice: as a client of a
// provider, and to decode and answer the requests of the gateway's callers.
package wire

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strings"

	"example.com/pinch/plugin"
)

// ErrRemoteImage refuses an image that is not in the request itself.
var ErrRemoteImage = errors.New("pinch does not fetch images from URLs or file ids; send the image itself, in base64")

// Content is a value that is either one string or a list.
type Content[T any] struct {
	Text string
	// List takes the place of Text unless it is nil.
	List []T
}

// MarshalJSONTo implements [json.MarshalerTo].
func (c Content[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if c.List != nil {
		return json.MarshalEncode(encoder, c.List)
	}
	return encoder.WriteToken(jsontext.String(c.Text))
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom]. A lone object is read
// as a list of one.
func (c *Content[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	switch decoder.PeekKind() {
	case '"':
		return json.UnmarshalDecode(decoder, &c.Text)
	case '{':
		c.List = make([]T, 1)
		return json.UnmarshalDecode(decoder, &c.List[0])
	default:
		return json.UnmarshalDecode(decoder, &c.List)
	}
}

// Parts converts the string, or each item of the list.
func (c Content[T]) Parts(convert func(*T) ([]plugin.Part, error)) ([]plugin.Part, error) {
	if c.Text != "" {
		return []plugin.Part{{Text: c.Text}}, nil
	}
	parts := make([]plugin.Part, 0, len(c.List))
	for i := range c.List {
		more, err := convert(&c.List[i])
		if err != nil {
			return nil, err
		}
		parts = append(parts, more...)
	}
	return parts, nil
}

// NewID returns a unique id that every vendor accepts.
func NewID(prefix string) string { return prefix + rand.Text() }

// DataURL returns an image as a data: URL.
func DataURL(image *plugin.Image) plugin.Base64 {
	return plugin.Base64{Text: "data:" + image.MediaType + ";base64,", Data: image.Data}
}

// ImageFromURL reads a data: URL into one part, and refuses any other.
func ImageFromURL(url string) ([]plugin.Part, error) {
	rest, ok := strings.CutPrefix(url, "data:")
	if !ok {
		return nil, ErrRemoteImage
	}
	header, data, ok := strings.Cut(rest, ";base64,")
	if !ok {
		return nil, errors.New("an image's URL must have the form data:image/png;base64,DATA")
	}
	mediaType, _, _ := strings.Cut(header, ";")
	return ImageFromBase64(mediaType, data)
}

// ImageFromBase64 reads an image into one part.
func ImageFromBase64(mediaType, data string) ([]plugin.Part, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
	if err != nil || len(decoded) == 0 {
		return nil, errors.New("an image's data is empty or is not base64")
	}
	return []plugin.Part{{Image: &plugin.Image{MediaType: mediaType, Data: decoded}}}, nil
}

// Args returns a call's arguments, which every vendor wants to be an object.
func Args(call *plugin.ToolCall) jsontext.Value {
	if call.Args.Kind() != '{' {
		return jsontext.Value("{}")
	}
	return call.Args
}

// Schema returns a tool's schema, or one of no arguments.
func Schema(tool plugin.ToolSpec) jsontext.Value {
	if tool.Schema.Kind() != '{' || strings.Trim(string(tool.Schema), "{} \t\r\n") == "" {
		return jsontext.Value(`{"type":"object","properties":{}}`)
	}
	return tool.Schema
}

// ParseArgs reads arguments that travelled as text. No text is no arguments.
func ParseArgs(text string) (args jsontext.Value, ok bool) {
	text = strings.TrimSpace(text)
	if text == "" || text == "null" {
		text = "{}"
	}
	args = jsontext.Value(text)
	return args, args.Kind() == '{' && args.IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// PastArgs reads the arguments of a call in a caller's history. A model may
// once have written bad JSON there, which is kept as a string.
func PastArgs(text string) jsontext.Value {
	args, ok := ParseArgs(text)
	if !ok {
		return StringArgs("invalid_json", text)
	}
	return args
}

// StringArgs returns arguments that hold one string.
func StringArgs(name, value string) jsontext.Value {
	args, _ := plugin.EncodeJSON(map[string]string{name: value}) // Strings always encode.
	return args
}

// EmitIgnored reports what a request asked for beyond the settings that were
// sent. Thinks says whether any setting for reasoning was.
func EmitIgnored(asked *plugin.Request, sent plugin.Params, thinks bool, emit func(plugin.Event)) {
	sent.SerialTools = sent.SerialTools || len(asked.Tools) == 0 || asked.ToolChoice.None
	names := asked.Beyond(sent)
	if !thinks && Budget(asked.Thinking) > 0 && asked.Thinking != plugin.ThinkAdaptive {
		names = append(names, "thinking")
	}
	if len(names) > 0 {
		emit(plugin.Event{Kind: plugin.Ignored, Settings: names})
	}
}

// Version reads a model's generation from the numbers in its name, as 46 for
// "4-6" or "4.6". Dates and sizes do not count. It is zero if there is none.
func Version(name string) int {
	version := 0
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("-.@:[", r) }) {
		digit := len(word) == 1 && word[0] >= '0' && word[0] <= '9'
		switch {
		case digit && version == 0:
			version = int(word[0]-'0') * 10
		case digit:
			return version + int(word[0]-'0')
		case version > 0:
			return version
		}
	}
	return version
}

// CacheControl is Anthropic's form of a cache marker, which routers take too.
type CacheControl struct {
	Type string `json:"type"`
	TTL  string `json:"ttl,omitzero"`
}

// CacheControlOf returns the wire form of a marker, or nil for nil.
func CacheControlOf(marker *plugin.CacheMarker) *CacheControl {
	if marker == nil {
		return nil
	}
	return &CacheControl{Type: "ephemeral", TTL: marker.TTL}
}

// Marker returns our form, or nil for nil.
func (c *CacheControl) Marker() *plugin.CacheMarker {
	if c == nil {
		return nil
	}
	return &plugin.CacheMarker{TTL: c.TTL}
}

// ValueOf returns what an optional field points to, or the zero value.
func ValueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
