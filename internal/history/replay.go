package history

import (
	"slices"

	"example.com/pinch/plugin"
)

// Replay writes an excerpt and the input as an API's messages. A tool call stays
// structured only if its tool is still offered and its result follows, since
// APIs refuse any other; the rest become text. Each message depends only on
// itself and its neighbours, so one turn's request is a prefix of the next.
func Replay(excerpt Excerpt, input plugin.Message, offered func(tool string) bool) []plugin.Message {
	messages := make([]plugin.Message, 0, len(excerpt.Messages)+3)
	if excerpt.Summary != "" {
		messages = append(messages, plugin.TextMessage(plugin.User, summaryNote+"\n"+excerpt.Summary))
	}
	if excerpt.Truncated || len(messages) == 0 && len(excerpt.Messages) > 0 && excerpt.Messages[0].Role != plugin.User {
		messages = append(messages, plugin.TextMessage(plugin.User, omittedNote))
	}
	messages = append(append(messages, excerpt.Messages...), input)

	var paired map[string]bool
	for i, message := range messages {
		if message.Role == plugin.Assistant {
			paired = pairedCalls(message, messages[i+1:], offered)
		}
		messages[i].Parts = structuredOrText(message.Parts, paired)
	}
	return slices.DeleteFunc(messages, func(m plugin.Message) bool { return len(m.Parts) == 0 })
}

func pairedCalls(message plugin.Message, later []plugin.Message, offered func(string) bool) map[string]bool {
	var paired map[string]bool
	for _, part := range message.Parts {
		if part.Call != nil && part.Result == nil && offered(part.Call.Name) {
			if paired == nil {
				paired = map[string]bool{}
			}
			paired[part.Call.ID] = false
		}
	}
	for _, next := range later {
		if paired == nil || next.Role == plugin.Assistant {
			break
		}
		for _, part := range next.Parts {
			if part.Result != nil {
				if _, called := paired[part.Result.CallID]; called {
					paired[part.Result.CallID] = true
				}
			}
		}
	}
	return paired
}

func structuredOrText(parts []plugin.Part, paired map[string]bool) []plugin.Part {
	out := make([]plugin.Part, 0, len(parts))
	for _, part := range parts {
		loneCall := part.Call != nil && (part.Result != nil || !paired[part.Call.ID])
		loneResult := part.Result != nil && !paired[part.Result.CallID]
		if loneCall || loneResult {
			text, _ := Flatten([]plugin.Part{part}, 0)
			part = plugin.Part{Text: text}
		}
		out = append(out, part)
	}
	return out
}
