package request

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/pinch/plugin"
)

// Limits on the message to answer.
const (
	MaxMessageBytes = 32 << 20
	MaxImages       = 20
	MaxImageBytes   = 20 << 20
)

// CheckMessages replaces Messages with a copy in which the roles alternate, no
// text is empty, and each image has the type that its bytes show.
func (r *Request) CheckMessages() error {
	merged := make([]plugin.Message, 0, len(r.Messages))
	for _, message := range r.Messages {
		if message.Role != plugin.User && message.Role != plugin.Assistant {
			return Invalid("%q is not a role; use user or assistant", message.Role)
		}
		parts, err := checkParts(message.Parts)
		if err != nil {
			return err
		}
		if last := len(merged) - 1; last >= 0 && merged[last].Role == message.Role {
			merged[last].Parts = append(merged[last].Parts, parts...)
		} else {
			merged = append(merged, plugin.Message{Role: message.Role, Parts: parts})
		}
	}
	r.Messages = merged
	return r.checkInput()
}

func (r *Request) checkInput() error {
	input, size := r.Input(), 0
	for _, part := range input.Parts {
		size += len(part.Text)
	}
	images := len(plugin.ImagesOf(input.Parts))
	saysSomething := func(part plugin.Part) bool { return !part.IsText() || strings.TrimSpace(part.Text) != "" }
	switch {
	case size > MaxMessageBytes:
		return TooLarge("the message is over the limit of 32 MiB; send less at a time")
	case slices.ContainsFunc(input.Parts, func(part plugin.Part) bool { return !utf8.ValidString(part.Text) }):
		return Invalid("the message is not UTF-8; convert it first")
	case images > MaxImages:
		return TooLarge("the message has %d images, and the limit is %d a turn", images, MaxImages)
	case input.Role == plugin.User && !slices.ContainsFunc(input.Parts, saysSomething):
		return Invalid("the message is empty; write something, or add an image")
	case input.Role != plugin.User && r.SessionKey != "":
		return Invalid("a turn in a named session must end with a user message")
	}
	return nil
}

func checkParts(parts []plugin.Part) (checked []plugin.Part, err error) {
	checked = make([]plugin.Part, 0, len(parts))
	for _, part := range parts {
		switch {
		case part.Image != nil:
			part.Image, err = checkImage(part.Image.Data)
		case part.Result != nil:
			result := *part.Result
			result.Parts, err = checkParts(result.Parts)
			part.Result = &result
		case part.IsText() && part.Text == "":
			continue
		}
		if err != nil {
			return nil, err
		}
		checked = append(checked, part)
	}
	return checked, nil
}

func checkImage(data []byte) (*plugin.Image, error) {
	if len(data) > MaxImageBytes {
		return nil, TooLarge("an image is over the limit of 20 MiB; make it smaller")
	}
	kind := http.DetectContentType(data)
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return nil, Invalid("an image is %s; convert it to PNG, JPEG, GIF or WebP", kind)
	}
	return &plugin.Image{MediaType: kind, Data: data}, nil
}
