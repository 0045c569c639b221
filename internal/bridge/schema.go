package bridge

import (
	"encoding/json/jsontext"

	"example.com/pinch/plugin"
)

const anyObject = `{"type":"object"}`

// ObjectSchema returns a tool's schema in the shape that MCP requires, since a
// client rejects the whole list for one tool that differs: of type "object",
// with an object for each property and strings for "required". A schema in
// that shape is returned as it is, so its properties keep their order.
func ObjectSchema(schema jsontext.Value) jsontext.Value {
	var members map[string]jsontext.Value
	if plugin.DecodeJSON(schema, &members) != nil || members == nil {
		return jsontext.Value(anyObject)
	}
	sound := schema.IsValid()
	if string(members["type"]) != `"object"` {
		members["type"], sound = jsontext.Value(`"object"`), false
	}
	if required, ok := members["required"]; ok && (required.Kind() != '[' || !allStrings(required)) {
		delete(members, "required")
		sound = false
	}
	if properties, ok := members["properties"]; ok {
		if mended, changed := objectProperties(properties); changed {
			members["properties"], sound = mended, false
		}
	}
	if sound {
		return schema
	}
	mended, err := plugin.EncodeJSON(members)
	if err != nil {
		return jsontext.Value(anyObject)
	}
	return mended
}

func allStrings(list jsontext.Value) bool {
	var items []jsontext.Value
	if plugin.DecodeJSON(list, &items) != nil {
		return false
	}
	for _, item := range items {
		if item.Kind() != '"' {
			return false
		}
	}
	return true
}

// objectProperties spells the schema true as {}, and leaves out a property
// whose schema is false.
func objectProperties(properties jsontext.Value) (mended jsontext.Value, changed bool) {
	var schemas map[string]jsontext.Value
	if plugin.DecodeJSON(properties, &schemas) != nil || schemas == nil {
		return jsontext.Value("{}"), true
	}
	for name, schema := range schemas {
		switch schema.Kind() {
		case '{':
			continue
		case 'f':
			delete(schemas, name)
		default:
			schemas[name] = jsontext.Value("{}")
		}
		changed = true
	}
	if !changed {
		return properties, false
	}
	mended, err := plugin.EncodeJSON(schemas)
	if err != nil {
		return jsontext.Value("{}"), true
	}
	return mended, true
}
