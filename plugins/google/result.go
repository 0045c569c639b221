package google

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// maxLoneText is the length past which the CLI cuts a result of one part.
const maxLoneText = 40_000

// shapeResult puts a blank part in front of text that the CLI would spoil. It
// takes a first part that is JSON for structured content, and then fails the
// call if that is not an object, as with a list or a number.
func shapeResult(result plugin.ToolResult) plugin.ToolResult {
	first := slices.IndexFunc(result.Parts, func(part plugin.Part) bool { return part.Text != "" })
	if first < 0 {
		return result
	}
	text := strings.TrimSpace(result.Parts[first].Text)
	isJSON := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if isJSON && text[0] != '{' || len(result.Parts[first].Text) > maxLoneText {
		result.Parts = append([]plugin.Part{{Text: "\n"}}, result.Parts...)
	}
	return result
}
