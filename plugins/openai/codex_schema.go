package openai

import (
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"

	"example.com/pinch/plugin"
)

// These keep a schema well within OpenAI's limits on its depth, its properties and its enums.
const (
	maxStrictDepth = 10
	maxStrictBytes = 15_000
	maxStrictEnum  = 1000
)

// isStrictSchema reports whether OpenAI's strict mode, in which Codex always sends an
// output schema, is sure to take a schema. It refuses the whole request for any other.
// The subset is that of https://developers.openai.com/api/docs/guides/structured-outputs#supported-schemas.
func isStrictSchema(schema jsontext.Value) bool {
	var root table
	if len(schema) > maxStrictBytes || plugin.DecodeJSON(schema, &root) != nil || root["type"] != "object" {
		return false
	}
	check := strictCheck{root: root}
	return check.passes(root, 1) && check.enumValues <= maxStrictEnum
}

type strictCheck struct {
	root       table
	enumValues int
}

func (c *strictCheck) passes(value any, depth int) bool {
	schema, _ := value.(table)
	if ref, isRef := schema["$ref"].(string); isRef {
		return len(schema) == 1 && c.resolves(ref)
	}
	types, isList := schema["type"].([]any)
	if !isList {
		types = []any{schema["type"]}
	}
	switch {
	case depth > maxStrictDepth,
		(schema["type"] == nil) == (schema["anyOf"] == nil),
		slices.Contains(types, "object") && !isClosedObject(schema),
		slices.Contains(types, "array") && schema["items"] == nil:
		return false
	}
	for keyword, argument := range schema {
		if !c.keywordPasses(keyword, argument, depth) {
			return false
		}
	}
	return true
}

func (c *strictCheck) keywordPasses(keyword string, argument any, depth int) bool {
	list, isList := argument.([]any)
	allPass := func(schemas []any) bool {
		return !slices.ContainsFunc(schemas, func(schema any) bool { return !c.passes(schema, depth+1) })
	}
	switch keyword {
	case "properties", "$defs", "definitions":
		named, isTable := argument.(table)
		return isTable && allPass(slices.Collect(maps.Values(named)))
	case "items":
		return c.passes(argument, depth+1)
	case "anyOf":
		return len(list) > 0 && allPass(list)
	case "enum":
		c.enumValues += len(list)
		return isList
	case "format":
		return slices.Contains([]any{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}, argument)
	case "pattern":
		// It has no lookaround.
		pattern, _ := argument.(string)
		return !strings.Contains(pattern, "(?")
	case "$schema", "title", "description", "type", "const", "required", "additionalProperties", "minItems", "maxItems",
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return true
	}
	return false
}

// resolves reports whether a reference is to the root, or to one of its definitions.
func (c *strictCheck) resolves(ref string) bool {
	path := strings.Split(ref, "/")
	if len(path) != 3 || path[0] != "#" || path[1] == "properties" {
		return ref == "#"
	}
	definitions, _ := c.root[path[1]].(table)
	return definitions[path[2]] != nil
}

// isClosedObject reports whether a schema requires all of its properties, and allows no other.
func isClosedObject(schema table) bool {
	properties, hasProperties := schema["properties"].(table)
	required, _ := schema["required"].([]any)
	for name := range properties {
		if !slices.Contains(required, any(name)) {
			return false
		}
	}
	return hasProperties && len(required) == len(properties) && schema["additionalProperties"] == false
}
