package transform

import (
	"slices"

	"example.com/pinch/plugin"
)

// ApplyToParts rewrites the text parts. It changes nothing in place.
func (r *Rules) ApplyToParts(parts []plugin.Part) (rewritten []plugin.Part, err error) {
	if r == nil {
		return parts, nil
	}
	rewritten = slices.Clone(parts)
	for i, part := range parts {
		if !part.IsText() {
			continue
		}
		if rewritten[i].Text, err = r.Apply(part.Text); err != nil {
			return nil, err
		}
	}
	return rewritten, nil
}

// ApplyToMessages rewrites the text parts of each message. It changes nothing in place.
func (r *Rules) ApplyToMessages(messages []plugin.Message) (rewritten []plugin.Message, err error) {
	if r == nil {
		return messages, nil
	}
	rewritten = slices.Clone(messages)
	for i, message := range messages {
		if rewritten[i].Parts, err = r.ApplyToParts(message.Parts); err != nil {
			return nil, err
		}
	}
	return rewritten, nil
}
