package pinch

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/pinch/config"
	"example.com/pinch/internal/transform"
	"example.com/pinch/plugin"
)

const maxKeyBytes = 512

// checkTurn refuses an invalid turn, and returns a valid one in one form: its
// defaults filled in, and its text in Messages, whose roles alternate.
func checkTurn(turn Turn, agent config.Agent) (Turn, error) {
	turn.Channel = cmp.Or(turn.Channel, "library")
	turn.Timeout = max(0, cmp.Or(turn.Timeout, agent.Timeout))
	turn.SessionKey = shortKey(agent.ID, turn.SessionKey)
	if len(turn.Messages) == 0 {
		if !turn.Plain {
			turn.SessionKey = cmp.Or(turn.SessionKey, "main")
		}
		message := plugin.TextMessage(plugin.User, turn.Message)
		for _, image := range turn.Images {
			message.Parts = append(message.Parts, plugin.Part{Image: &image})
		}
		turn.Messages = []plugin.Message{message}
	} else if turn.Message != "" || len(turn.Images) > 0 {
		return turn, invalid("a turn takes Messages, or Message and Images, but not both")
	}
	if key := turn.SessionKey; len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
		return turn, invalid("a session key is at most %d bytes of text, without control characters", maxKeyBytes)
	}
	if turn.Thinking != "" {
		level, ok := parseThinking(string(turn.Thinking))
		if !ok {
			return turn, invalid("%q is not a thinking level; use one of %s", turn.Thinking, thinkingLevels())
		}
		turn.Thinking = level
	}
	var err error
	turn.Messages, err = checkMessages(turn.Messages)
	if err == nil && turn.SessionKey != "" && turn.Messages[len(turn.Messages)-1].Role != plugin.User {
		err = invalid("a turn in a named session must end with a user message")
	}
	return turn, err
}

// shortKey accepts OpenClaw's long form of a session key.
func shortKey(agent, key string) string {
	return cmp.Or(strings.TrimPrefix(key, "agent:"+agent+":"), key)
}

func parseThinking(name string) (plugin.ThinkingLevel, bool) {
	level := plugin.ThinkingLevel(strings.ToLower(name))
	return level, slices.Contains(plugin.ThinkingLevels(), level)
}

func thinkingLevels() string {
	var names []string
	for _, level := range plugin.ThinkingLevels() {
		names = append(names, string(level))
	}
	return strings.Join(names, ", ")
}

func checkMessages(messages []plugin.Message) ([]plugin.Message, error) {
	merged := make([]plugin.Message, 0, len(messages))
	for _, message := range messages {
		if message.Role != plugin.User && message.Role != plugin.Assistant {
			return nil, invalid("%q is not a role; use user or assistant", message.Role)
		}
		parts, err := checkParts(message.Parts)
		if err != nil {
			return nil, err
		}
		if last := len(merged) - 1; last >= 0 && merged[last].Role == message.Role {
			merged[last].Parts = append(merged[last].Parts, parts...)
		} else {
			merged = append(merged, plugin.Message{Role: message.Role, Parts: parts})
		}
	}
	input := merged[len(merged)-1]
	size := 0
	for _, part := range input.Parts {
		size += len(part.Text)
	}
	switch {
	case size > MaxMessageBytes:
		return nil, tooLarge("the message is over the limit of 32 MiB; send less at a time")
	case len(plugin.ImagesOf(input.Parts)) > MaxImages:
		return nil, tooLarge("the message has %d images, and the limit is %d a turn", len(plugin.ImagesOf(input.Parts)), MaxImages)
	case input.Role == plugin.User && !slices.ContainsFunc(input.Parts, func(p plugin.Part) bool { return !p.IsText() || strings.TrimSpace(p.Text) != "" }):
		return nil, invalid("the message is empty; write something, or add an image")
	}
	return merged, nil
}

// checkParts returns a copy without empty text, in which images have the type
// that their bytes show.
func checkParts(parts []plugin.Part) (checked []plugin.Part, err error) {
	checked = make([]plugin.Part, 0, len(parts))
	for _, part := range parts {
		switch {
		case part.Image != nil:
			if len(part.Image.Data) > MaxImageBytes {
				return nil, tooLarge("an image is over the limit of 20 MiB; make it smaller")
			}
			kind := http.DetectContentType(part.Image.Data)
			if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
				return nil, invalid("an image is %s; convert it to PNG, JPEG, GIF or WebP", kind)
			}
			part.Image = &plugin.Image{MediaType: kind, Data: part.Image.Data}
		case part.Result != nil:
			result := *part.Result
			if result.Parts, err = checkParts(result.Parts); err != nil {
				return nil, err
			}
			part.Result = &result
		case part.IsText() && part.Text == "":
			continue
		}
		checked = append(checked, part)
	}
	return checked, nil
}

// rewriteParts applies input transforms to a copy of the text parts.
func rewriteParts(rules *transform.Rules, parts []plugin.Part) (rewritten []plugin.Part, err error) {
	if rules == nil {
		return parts, nil
	}
	rewritten = slices.Clone(parts)
	for i, part := range parts {
		if part.IsText() {
			if rewritten[i].Text, err = rules.Apply(part.Text); err != nil {
				return nil, err
			}
		}
	}
	return rewritten, nil
}

func rewriteMessages(rules *transform.Rules, messages []plugin.Message) (rewritten []plugin.Message, err error) {
	rewritten = slices.Clone(messages)
	for i, message := range messages {
		if rewritten[i].Parts, err = rewriteParts(rules, message.Parts); err != nil {
			return nil, err
		}
	}
	return rewritten, nil
}
