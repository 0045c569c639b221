package config

import (
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the JSON Schema of the config file, for editors. Like the
// loader, it allows unknown keys everywhere but in a backend or a secret.
func Schema() *jsonschema.Schema {
	schema := schemaOf(reflect.TypeFor[file](), "", false)
	schema.Schema = "https://json-schema.org/draft/2020-12/schema"
	schema.Title = "pinch configuration"
	return schema
}

func schemaOf(t reflect.Type, tag reflect.StructTag, closed bool) *jsonschema.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), tag, closed)
	case reflect.Struct:
		return structSchema(t, closed)
	case reflect.Map:
		values := schemaOf(t.Elem(), "", closed)
		if t.Elem().Kind() == reflect.String {
			values = &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
		}
		return &jsonschema.Schema{Type: "object", Properties: includeProperty(), AdditionalProperties: values}
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), tag, closed)}
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.String:
		if tag.Get("enum") == "" {
			return &jsonschema.Schema{Type: "string"}
		}
		var choices []any
		for choice := range strings.SplitSeq(tag.Get("enum"), ",") {
			choices = append(choices, choice)
		}
		return &jsonschema.Schema{Type: "string", AnyOf: []*jsonschema.Schema{{Enum: choices}, {Pattern: `\$\{`}}}
	}
	low, high := bounds(tag)
	schema := &jsonschema.Schema{Type: "number", Minimum: &low}
	if t.Kind() == reflect.Int {
		schema.Type = "integer"
	}
	if !math.IsInf(high, 1) {
		schema.Maximum = &high
	}
	return schema
}

func structSchema(t reflect.Type, closed bool) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object", Properties: includeProperty()}
	switch reflect.New(t).Interface().(type) {
	case *anything:
		return &jsonschema.Schema{}
	case shorthand:
		schema.Type, schema.Types = "", []string{"string", "object"}
	}
	s := shapeOf(t)
	closed = closed || s.closed
	if closed {
		schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	for _, f := range s.fields {
		schema.Properties[f.key] = schemaOf(f.typ, f.tag, closed)
	}
	return schema
}

func includeProperty() map[string]*jsonschema.Schema {
	return map[string]*jsonschema.Schema{includeKey: {Types: []string{"string", "array"}}}
}

// typeAt returns the type that the file has under some keys.
func typeAt(keys []string) reflect.Type {
	t := reflect.TypeFor[file]()
	for _, key := range keys {
		switch t.Kind() {
		case reflect.Map, reflect.Slice:
			t = t.Elem()
		case reflect.Struct:
			fields := shapeOf(t).fields
			i := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
			if i < 0 {
				return reflect.TypeFor[anything]()
			}
			t = fields[i].typ
		default:
			return reflect.TypeFor[anything]()
		}
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return t
}
