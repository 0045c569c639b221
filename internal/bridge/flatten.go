package bridge

import (
	"bytes"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"strings"
)

// flatten takes anyOf, oneOf, allOf and $ref from the top of a mended schema, where the
// vendors refuse them. The schema gains the properties of every branch, and its
// description says how they combine.
func flatten(root *object) {
	rules := newObject()
	for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
		rules.set(keyword, root.get(keyword))
	}
	stated := rules.encode()
	hasRules := string(stated) != "{}"
	if !hasRules && root.get("$ref") == nil {
		return
	}
	merged := newMerger(root).fieldsOf(root, 0)
	root.set("properties", merged.properties.encode())
	setRequired(root, merged.required)
	root.set("$ref", nil)
	for keyword := range rules.all() {
		root.set(keyword, nil)
	}
	if hasRules {
		description := stringOf(root.get("description")) + "\nThe arguments must also match this schema: " + string(stated)
		root.set("description", encode(strings.TrimSpace(description)))
		keepTargets(root, rules)
	}
}

// keepTargets moves the branches into $defs if a $ref points into them.
func keepTargets(root, rules *object) {
	for keyword, branches := range rules.all() {
		from, to := []byte(`"$ref":"#/`+keyword+`/`), []byte(`"$ref":"#/$defs/`+keyword+`_`)
		if !bytes.Contains(root.encode(), from) {
			continue
		}
		defs := objectOf(root.get("$defs"))
		for i, branch := range itemsOf(branches) {
			defs.set(keyword+"_"+strconv.Itoa(i), branch)
		}
		root.set("$defs", defs.encode())
		for name, value := range root.all() {
			root.set(name, bytes.ReplaceAll(value, from, to))
		}
	}
}

// fields are the properties that a schema names, and those that it always requires.
type fields struct {
	properties *object
	required   []string
}

// add joins the fields of another schema that must hold too. The first to name a property describes it.
func (f *fields) add(other fields) {
	for name, schema := range other.properties.all() {
		if f.properties.get(name) == nil {
			f.properties.set(name, schema)
		}
	}
	f.required = append(f.required, other.required...)
}

// A merger gathers the fields of a schema's branches.
type merger struct {
	// definitions are keyed by $ref. Each is taken out as it is used, which ends any cycle.
	definitions map[string]jsontext.Value
}

func newMerger(root *object) merger {
	m := merger{definitions: map[string]jsontext.Value{}}
	for _, keyword := range []string{"$defs", "definitions"} {
		for name, schema := range objectOf(root.get(keyword)).all() {
			m.definitions["#"+string(jsontext.Pointer("").AppendToken(keyword).AppendToken(name))] = schema
		}
	}
	return m
}

func (m merger) fieldsOf(schema *object, depth int) fields {
	merged := fields{objectOf(schema.get("properties")), stringsOf(schema.get("required"))}
	if depth > maxSchemaDepth {
		return merged
	}
	ref := stringOf(schema.get("$ref"))
	parts := itemsOf(schema.get("allOf"))
	if target := m.definitions[ref]; target != nil {
		parts = append(parts, target)
		delete(m.definitions, ref)
	}
	for _, part := range parts {
		merged.add(m.fieldsOf(objectOf(part), depth+1))
	}
	merged.add(m.fieldsOfAny(itemsOf(schema.get("anyOf")), depth))
	merged.add(m.fieldsOfAny(itemsOf(schema.get("oneOf")), depth))
	return merged
}

// fieldsOfAny lets a property have the schema of any branch, and requires what they all do.
func (m merger) fieldsOfAny(branches []jsontext.Value, depth int) fields {
	merged := fields{properties: newObject()}
	choices, requiredBy := map[string][]jsontext.Value{}, map[string]int{}
	for _, branch := range branches {
		own := m.fieldsOf(objectOf(branch), depth+1)
		for name, schema := range own.properties.all() {
			merged.properties.set(name, schema)
			choices[name] = append(choices[name], schema)
		}
		merged.required = distinct(own.required)
		for _, name := range merged.required {
			requiredBy[name]++
		}
	}
	for name, schemas := range choices {
		if schemas = distinct(schemas); len(schemas) > 1 {
			merged.properties.set(name, slices.Concat([]byte(`{"anyOf":`), encode(schemas), []byte("}")))
		}
	}
	merged.required = slices.DeleteFunc(merged.required, func(name string) bool { return requiredBy[name] < len(branches) })
	return merged
}
