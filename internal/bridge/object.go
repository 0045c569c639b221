package bridge

import (
	"bytes"
	"encoding/json/jsontext"
	"iter"
	"slices"

	"example.com/pinch/plugin"
)

// An object is a JSON object that keeps the order of its members, since a model
// writes a tool's arguments in the order of the schema.
type object struct {
	names  []string
	values map[string]jsontext.Value
}

func newObject() *object { return &object{values: map[string]jsontext.Value{}} }

// objectOf reads an object. Any other value gives an empty one.
func objectOf(value jsontext.Value) *object {
	o := newObject()
	if value.Kind() != '{' {
		return o
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, _ = decoder.ReadToken()
	for {
		token, err := decoder.ReadToken()
		if token.Kind() == '}' {
			return o
		} else if err != nil {
			return newObject()
		}
		name := token.String()
		member, err := decoder.ReadValue()
		if err != nil {
			return newObject()
		}
		o.set(name, member.Clone())
	}
}

func (o *object) get(name string) jsontext.Value { return o.values[name] }

// set keeps a member's place. A nil value removes the member.
func (o *object) set(name string, value jsontext.Value) {
	if _, hasPlace := o.values[name]; !hasPlace {
		o.names = append(o.names, name)
	}
	o.values[name] = value
}

func (o *object) all() iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		for _, name := range o.names {
			if value := o.values[name]; value != nil && !yield(name, value) {
				return
			}
		}
	}
}

// renamed returns the object with the names that a map replaces.
func (o *object) renamed(names map[string]string) *object {
	renamed := newObject()
	for name, value := range o.all() {
		renamed.set(lookUp(names, name), value)
	}
	return renamed
}

// lookUp returns what a map has in the place of a name, or else that name.
func lookUp(names map[string]string, name string) string {
	if other, found := names[name]; found {
		return other
	}
	return name
}

func (o *object) encode() jsontext.Value {
	encoded := []byte{'{'}
	for name, value := range o.all() {
		if len(encoded) > 1 {
			encoded = append(encoded, ',')
		}
		encoded = append(append(append(encoded, encode(name)...), ':'), value...)
	}
	return append(encoded, '}')
}

// encode takes only what cannot fail to encode: strings, and values that have been read.
func encode[T string | []string | []jsontext.Value](value T) jsontext.Value {
	encoded, _ := plugin.EncodeJSON(value)
	return encoded
}

// itemsOf reads an array. Any other value gives no items.
func itemsOf(value jsontext.Value) (items []jsontext.Value) {
	_ = plugin.DecodeJSON(value, &items)
	return items
}

// stringOf reads a string. Any other value gives "".
func stringOf(value jsontext.Value) (text string) {
	_ = plugin.DecodeJSON(value, &text)
	return text
}

// stringsOf returns the strings among an array's items.
func stringsOf(value jsontext.Value) (texts []string) {
	for _, item := range itemsOf(value) {
		if item.Kind() == '"' {
			texts = append(texts, stringOf(item))
		}
	}
	return texts
}

// distinct drops the items that repeat an earlier one.
func distinct[T ~string | ~[]byte](items []T) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		isRepeat := seen[string(item)]
		seen[string(item)] = true
		return isRepeat
	})
}
