package anthropic

import (
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// plainKeywords are those of JSON Schema's draft 7 that hold no other schema.
const plainKeywords = `$ref $comment title description default examples readOnly writeOnly type enum const required format pattern
	minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties`

// takesSchema reports whether Claude would hold its model to a schema. It passes one on as a
// tool's arguments, and silently ignores one with a keyword that its validator lacks.
func takesSchema(schema jsontext.Value) bool {
	var top object
	if plugin.DecodeJSON(schema, &top) != nil {
		return false
	}
	delete(top, "$schema")
	return top["type"] == "object" && top["anyOf"] == nil && top["oneOf"] == nil && top["allOf"] == nil && hasKnownKeywords(top)
}

// hasKnownKeywords takes a schema, or a list of them.
func hasKnownKeywords(schema any) bool {
	if list, isList := schema.([]any); isList {
		return !slices.ContainsFunc(list, func(item any) bool { return !hasKnownKeywords(item) })
	}
	members, _ := schema.(object)
	for keyword, value := range members {
		var known bool
		switch keyword {
		case "properties", "patternProperties", "definitions", "$defs":
			named, _ := value.(object)
			known = hasKnownKeywords(slices.Collect(maps.Values(named)))
		case "items", "additionalProperties", "propertyNames", "contains", "not", "anyOf", "oneOf", "allOf":
			known = hasKnownKeywords(value)
		default:
			known = slices.Contains(strings.Fields(plainKeywords), keyword)
		}
		if !known {
			return false
		}
	}
	return true
}

// withoutDraft leaves out $schema, since Claude knows only one draft by name. The
// other members stay as they are, with their properties in order.
func withoutDraft(schema jsontext.Value) map[string]jsontext.Value {
	var members map[string]jsontext.Value
	// takesSchema has read it already.
	_ = plugin.DecodeJSON(schema, &members)
	delete(members, "$schema")
	return members
}
