package bridge

import (
	"encoding/json/jsontext"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	anyObject = `{"type":"object"}`
	// maxSchemaDepth bounds the work on a schema. What lies deeper is left as it is.
	maxSchemaDepth = 32
)

// ObjectSchema returns a tool's schema in a shape that every CLI takes. For one in
// another, a CLI leaves out the tool or the whole list, and says nothing. So the result
// is a plain object at the top, and is written in JSON Schema 2020-12 throughout.
// Its properties keep their order.
func ObjectSchema(schema jsontext.Value) jsontext.Value {
	schema = schema.Clone()
	if schema.Kind() != '{' || schema.Compact(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) != nil {
		return jsontext.Value(anyObject)
	}
	root := objectOf(mend(jsontext.Value(strings.ToValidUTF8(string(schema), "\uFFFD")), 0))
	flatten(root)
	root.set("type", encode("object"))
	return root.encode()
}

// mend rewrites the forms of older drafts, and drops the keywords whose values mean nothing.
func mend(schema jsontext.Value, depth int) jsontext.Value {
	switch {
	case schema.Kind() == 'f':
		return jsontext.Value(`{"not":{}}`)
	case schema.Kind() != '{':
		return jsontext.Value("{}")
	case depth > maxSchemaDepth:
		return schema
	}
	o := objectOf(schema)
	gatherRequired(o)
	rewriteTuple(o)
	rewriteBound(o, "exclusiveMinimum", "minimum")
	rewriteBound(o, "exclusiveMaximum", "maximum")
	for keyword, value := range o.all() {
		o.set(keyword, mendKeyword(keyword, value, depth))
	}
	return o.encode()
}

// mendKeyword returns nil for a keyword that is to be dropped.
func mendKeyword(keyword string, value jsontext.Value, depth int) jsontext.Value {
	ifKind := func(kinds ...jsontext.Kind) jsontext.Value {
		if slices.Contains(kinds, value.Kind()) {
			return value
		}
		return nil
	}
	switch keyword {
	case "type":
		return mendType(value)
	case "properties", "patternProperties", "$defs", "definitions":
		schemas := objectOf(value)
		for name, schema := range schemas.all() {
			if schema.Kind() == 'f' && keyword == "properties" {
				schemas.set(name, nil)
			} else {
				schemas.set(name, mend(schema, depth+1))
			}
		}
		return schemas.encode()
	case "anyOf", "oneOf", "allOf", "prefixItems":
		schemas := itemsOf(value)
		for i, schema := range schemas {
			schemas[i] = mend(schema, depth+1)
		}
		if len(schemas) == 0 {
			return nil
		}
		return encode(schemas)
	case "items", "additionalProperties":
		if value.Kind() == '{' || value.Kind() == 't' && keyword == "items" {
			return mend(value, depth+1)
		}
		return ifKind('t', 'f')
	case "description", "title", "format", "pattern", "$ref":
		return ifKind('"')
	case "enum", "examples":
		return ifKind('[')
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return ifKind('0')
	case "minLength", "maxLength", "minItems", "maxItems":
		if count, err := strconv.ParseFloat(string(value), 64); err != nil || count < 0 || count != math.Trunc(count) {
			return nil
		}
	}
	return value
}

// mendType takes names in any letter case. Any other name allows every type.
func mendType(value jsontext.Value) jsontext.Value {
	names := stringsOf(value)
	if value.Kind() == '"' {
		names = []string{stringOf(value)}
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
		if !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, names[i]) {
			return nil
		}
	}
	switch {
	case len(names) == 0:
		return nil
	case value.Kind() == '"':
		return encode(names[0])
	}
	return encode(distinct(names))
}

// gatherRequired makes "required" a list of names, with those of the properties that say "required": true.
func gatherRequired(schema *object) {
	names := stringsOf(schema.get("required"))
	for name, property := range objectOf(schema.get("properties")).all() {
		if objectOf(property).get("required").Kind() == 't' {
			names = append(names, name)
		}
	}
	setRequired(schema, names)
}

func setRequired(schema *object, names []string) {
	if len(names) > 0 {
		schema.set("required", encode(distinct(names)))
	} else {
		schema.set("required", nil)
	}
}

// rewriteTuple moves a list of "items" to "prefixItems". It leaves "items" open, since
// some CLIs know only that, and take an array without it for one of strings.
func rewriteTuple(schema *object) {
	if items := schema.get("items"); items.Kind() == '[' {
		schema.set("prefixItems", items)
		schema.set("items", jsontext.Value("{}"))
	}
}

// rewriteBound turns "exclusiveMinimum": true, or the like, into the bound itself.
func rewriteBound(schema *object, exclusive, inclusive string) {
	if schema.get(exclusive).Kind() == 't' {
		schema.set(exclusive, schema.get(inclusive))
		schema.set(inclusive, nil)
	}
}
