package wire

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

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
	uses := map[string]int{}
	for i := 0; i < len(tidy); i++ {
		var calls []*plugin.ToolCall
		var oldIDs []string
		if tidy[i].Role == plugin.Assistant {
			for j, part := range tidy[i].Parts {
				if part.Call == nil {
					continue
				}
				call := *part.Call
				if uses[call.ID]++; uses[call.ID] > 1 || call.ID == "" || !validID(call.ID) {
					call.ID = fmt.Sprintf("call_%.12x", sha256.Sum256(fmt.Append(nil, uses[call.ID], ":", call.ID)))
				}
				tidy[i].Parts[j].Call = &call
				calls, oldIDs = append(calls, &call), append(oldIDs, part.Call.ID)
			}
			if i++; i == len(tidy) {
				if len(calls) == 0 {
					break
				}
				tidy = append(tidy, plugin.Message{Role: plugin.User})
			}
		}
		tidy[i].Parts = answerCalls(calls, oldIDs, tidy[i].Parts)
	}
	return tidy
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
			parts = append(parts, plugin.Part{Text: toolAsText(part)})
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

func toolAsText(part plugin.Part) string {
	var lines []string
	if part.Call != nil {
		lines = append(lines, fmt.Sprintf("(tool call: %s %s)", part.Call.Name, Args(part.Call)))
	}
	if part.Result != nil {
		lines = append(lines, "(tool result: "+ResultText(part.Result)+")")
	}
	return strings.Join(lines, "\n")
}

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

// answerCalls orders a user's parts. The results still carry the calls' old ids.
func answerCalls(calls []*plugin.ToolCall, oldIDs []string, parts []plugin.Part) []plugin.Part {
	waiting := map[string][]int{}
	for i, id := range oldIDs {
		waiting[id] = append(waiting[id], i)
	}
	ordered := make([]plugin.Part, len(calls), len(calls)+len(parts))
	for _, part := range parts {
		if part.Result == nil {
			ordered = append(ordered, part)
			continue
		}
		result := *part.Result
		slots := waiting[result.CallID]
		if len(slots) == 0 {
			ordered = append(append(ordered, plugin.Part{Text: toolAsText(part), Cache: part.Cache}), Images(result.Parts)...)
			continue
		}
		waiting[result.CallID], result.CallID = slots[1:], calls[slots[0]].ID
		ordered[slots[0]] = plugin.Part{Result: &result, Cache: part.Cache}
	}
	for i, call := range calls {
		if ordered[i].Result == nil {
			ordered[i].Result = &plugin.ToolResult{
				CallID: call.ID, IsError: true, Parts: []plugin.Part{{Text: "No result was recorded for this call."}},
			}
		}
	}
	return ordered
}
