package history

import (
	"slices"

	"example.com/pinch/plugin"
)

// Replay writes a plan as an API's messages, with notes from pinch at their end.
// A tool call stays structured only if its tool is still offered and its result
// follows, since APIs refuse any other; the rest become text. Each message depends
// only on itself and its neighbours, so one turn's request is a prefix of the next.
func Replay(plan Plan, notes []plugin.Part, offered func(tool string) bool) []plugin.Message {
	excerpt := plan.Excerpt
	messages := slices.Grow(plan.opening(), len(excerpt.Messages)+3)
	for _, message := range excerpt.Messages {
		messages = appendSteps(messages, message, offered)
	}
	messages = appendSteps(messages, plan.Input, offered)
	if len(plan.Draft) > 0 {
		messages = appendSteps(messages, plugin.Message{Role: plugin.Assistant, Parts: plan.Draft}, offered)
		if len(notes) == 0 && messages[len(messages)-1].Role == plugin.Assistant {
			notes = []plugin.Part{{Text: goOnNote}}
		}
	}
	if len(notes) > 0 {
		messages = append(messages, plugin.Message{Role: plugin.User, Parts: notes})
	}
	if plan.Verbatim {
		return messages
	}
	return withUnpairedToolsAsText(messages, offered)
}

// opening returns what pinch says before the excerpt's messages: the summary, and that something is missing.
func (p Plan) opening() (notes []plugin.Message) {
	excerpt := p.Excerpt
	if excerpt.Summary != "" {
		notes = append(notes, plugin.TextMessage(plugin.User, summaryNote+"\n"+excerpt.Summary))
	}
	startsWithAnswer := len(notes) == 0 && len(excerpt.Messages) > 0 && excerpt.Messages[0].Role != plugin.User
	if excerpt.Truncated || startsWithAnswer && !p.conversation.Resent && !p.Resumes() {
		notes = append(notes, plugin.TextMessage(plugin.User, omittedNote))
	}
	return notes
}

// appendSteps adds a message. An answer within which tools ran becomes the responses
// and results that an API would have exchanged.
func appendSteps(messages []plugin.Message, answer plugin.Message, offered func(tool string) bool) []plugin.Message {
	if answer.Role != plugin.Assistant || !slices.ContainsFunc(answer.Parts, IsToolRun) {
		return append(messages, answer)
	}
	var response, results []plugin.Part
	endStep := func() {
		if len(response) > 0 {
			messages = append(messages, plugin.Message{Role: plugin.Assistant, Parts: response})
		}
		if len(results) > 0 {
			messages = append(messages, plugin.Message{Role: plugin.User, Parts: results})
		}
		response, results = nil, nil
	}
	for _, part := range answer.Parts {
		if len(results) > 0 && (part.NewStep || part.Call == nil) {
			endStep()
		}
		switch {
		case !IsToolRun(part):
			response = append(response, part)
		case offered(part.Call.Name):
			response, results = append(response, plugin.Part{Call: part.Call}), append(results, plugin.Part{Result: part.Result})
		default:
			// No API takes an image from the assistant.
			textAndImages := ToolAsText(part)
			response, results = append(response, textAndImages[0]), append(results, textAndImages[1:]...)
		}
	}
	endStep()
	return messages
}

func withUnpairedToolsAsText(messages []plugin.Message, offered func(tool string) bool) []plugin.Message {
	structured := map[Place]bool{}
	for call, result := range PairCalls(messages) {
		if offered(messages[call.Message].Parts[call.Part].Call.Name) {
			structured[call], structured[result] = true, true
		}
	}
	for i, message := range messages {
		parts := make([]plugin.Part, 0, len(message.Parts))
		for j, part := range message.Parts {
			if part.Call == nil && part.Result == nil || structured[Place{i, j}] {
				parts = append(parts, part)
			} else {
				parts = append(parts, ToolAsText(part)...)
			}
		}
		messages[i].Parts = parts
	}
	return slices.DeleteFunc(messages, func(m plugin.Message) bool { return len(m.Parts) == 0 })
}

// A Place is where a part lies in a list of messages.
type Place struct{ Message, Part int }

// PairCalls maps each tool call of the assistant to its result, if that comes
// before the assistant speaks again. Calls that share an id are answered in order.
func PairCalls(messages []plugin.Message) map[Place]Place {
	resultOf := map[Place]Place{}
	waiting := map[string][]Place{}
	for i, message := range messages {
		if message.Role == plugin.Assistant {
			clear(waiting)
		}
		for j, part := range message.Parts {
			switch {
			case message.Role == plugin.Assistant && part.Call != nil && part.Result == nil:
				waiting[part.Call.ID] = append(waiting[part.Call.ID], Place{i, j})
			case message.Role == plugin.User && part.Call == nil && part.Result != nil:
				if calls := waiting[part.Result.CallID]; len(calls) > 0 {
					resultOf[calls[0]] = Place{i, j}
					waiting[part.Result.CallID] = calls[1:]
				}
			}
		}
	}
	return resultOf
}

// ToolAsText returns a call or a result as text, followed by the result's images.
func ToolAsText(part plugin.Part) []plugin.Part {
	f := flattener{attach: true}
	parts := []plugin.Part{{Text: f.text([]plugin.Part{part}), Cache: part.Cache}}
	for _, image := range f.images {
		parts = append(parts, plugin.Part{Image: &image})
	}
	return parts
}
