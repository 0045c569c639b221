package wire

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// Tidy returns a history, which several backends may have written, in the
// form that the strictest API asks for:
//
//   - roles alternate, and no text or message is blank;
//   - reasoning is the issuer's own, and something follows it;
//   - every call has an id that is unique and valid, and has one result, at
//     the start of the next message;
//   - a result that answers no call is text.
//
// It changes nothing in place, and a longer history keeps the same start.
func Tidy(messages []plugin.Message, issuer string, validID func(string) bool) []plugin.Message {
	var tidy []plugin.Message
	for _, message := range messages {
		if parts := usableParts(message, issuer); len(parts) > 0 {
			tidy = appendParts(tidy, message.Role, parts)
		}
	}
	resultOf := history.PairCalls(tidy)
	uses := map[string]int{}
	for i := 0; i < len(tidy); i++ {
		// results answer the assistant's calls, in their order, and start the next message.
		var results []plugin.Part
		moved := map[int]bool{}
		if tidy[i].Role == plugin.Assistant {
			for j, part := range tidy[i].Parts {
				if part.Call == nil {
					continue
				}
				call := *part.Call
				uses[call.ID]++
				if uses[call.ID] > 1 || call.ID == "" || !validID(call.ID) {
					call.ID = fmt.Sprintf("call_%.12x", sha256.Sum256(fmt.Append(nil, uses[call.ID], ":", call.ID)))
				}
				tidy[i].Parts[j].Call = &call
				answer := missingResult()
				if at, answered := resultOf[history.Place{Message: i, Part: j}]; answered {
					answer, moved[at.Part] = tidy[at.Message].Parts[at.Part], true
				}
				result := *answer.Result
				result.CallID = call.ID
				results = append(results, plugin.Part{Result: &result, Cache: answer.Cache})
			}
			i++
		}
		if i < len(tidy) {
			tidy[i].Parts = slices.Concat(results, unmoved(tidy[i].Parts, moved))
		} else if len(results) > 0 {
			tidy = append(tidy, plugin.Message{Role: plugin.User, Parts: results})
		}
	}
	return tidy
}

func missingResult() plugin.Part {
	return plugin.Part{Result: &plugin.ToolResult{IsError: true, Parts: []plugin.Part{{Text: "No result was recorded for this call."}}}}
}

// unmoved returns the rest of a user's parts, with any result among them as text.
func unmoved(parts []plugin.Part, moved map[int]bool) []plugin.Part {
	rest := make([]plugin.Part, 0, len(parts))
	for i, part := range parts {
		switch {
		case moved[i]:
		case part.Result != nil:
			rest = append(rest, history.ToolAsText(part)...)
		default:
			rest = append(rest, part)
		}
	}
	return rest
}

func appendParts(messages []plugin.Message, role plugin.Role, parts []plugin.Part) []plugin.Message {
	if last := len(messages) - 1; last >= 0 && messages[last].Role == role {
		messages[last].Parts = append(messages[last].Parts, parts...)
		return messages
	}
	return append(messages, plugin.Message{Role: role, Parts: parts})
}

func usableParts(message plugin.Message, issuer string) []plugin.Part {
	assistant := message.Role == plugin.Assistant
	parts := make([]plugin.Part, 0, len(message.Parts))
	for _, part := range message.Parts {
		switch {
		case part.Thinking != nil && (!assistant || part.Thinking.Issuer != issuer):
		case part.IsText() && IsBlank(part.Text):
		case part.Call != nil && (!assistant || part.Result != nil), part.Result != nil && assistant:
			parts = append(parts, plugin.Part{Text: history.Flatten([]plugin.Part{part})})
		case part.Image != nil && assistant:
			parts = append(parts, plugin.Part{Text: "(image)"})
		default:
			parts = append(parts, part)
		}
	}
	for len(parts) > 0 && parts[len(parts)-1].Thinking != nil {
		parts = parts[:len(parts)-1]
	}
	return parts
}

// IsBlank reports whether text is only white space, which some APIs reject.
func IsBlank(text string) bool { return strings.TrimSpace(text) == "" }

// ResultText returns the text of a result, for an API that has no error flag.
func ResultText(result *plugin.ToolResult) string {
	if result.IsError {
		return "Error: " + plugin.TextOf(result.Parts)
	}
	return plugin.TextOf(result.Parts)
}

// Images returns the parts that are images.
func Images(parts []plugin.Part) []plugin.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(part plugin.Part) bool { return part.Image == nil })
}
