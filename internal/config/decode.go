package config

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/spelling"
)

// A part is a piece of the configuration that can be unusable while the rest
// works: a provider, a backend, a profile, an MCP server, a skill, the gateway.
type part struct {
	origin
	unusable error
}

func (p *part) asPart() *part { return p }

// disable keeps the first reason why the part cannot be used.
func (p *part) disable(why error) { p.unusable = cmp.Or(p.unusable, why) }

// A shorthand is an object that may be written as one string instead.
type shorthand interface{ short() *string }

// anything takes any value, and leaves it unread.
type anything struct{ origin }

// A shape is what the tags of a struct in file.go say about its keys.
type shape struct {
	fields []field
	// foreign are OpenClaw's keys that look like ours but are ignored.
	foreign []string
	// moved maps a key that belongs elsewhere to its place.
	moved map[string]string
	// closed makes any other key an error, here and below.
	closed bool
}

type field struct {
	key   string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

func shapeOf(t reflect.Type) shape {
	s := shape{moved: map[string]string{}}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" {
			s.fields = append(s.fields, field{key, f.Index, f.Type, f.Tag})
		}
		s.foreign = append(s.foreign, strings.Fields(f.Tag.Get("foreign"))...)
		s.closed = s.closed || f.Tag.Get("closed") != ""
		for move := range strings.FieldsSeq(f.Tag.Get("moved")) {
			key, place, _ := strings.Cut(move, "=")
			s.moved[key] = place
		}
	}
	return s
}

// bounds reads a tag such as range:"1,65535" or range:"1". Without one, a
// number may be anything from 0.
func bounds(tag reflect.StructTag) (low, high float64) {
	from, to, _ := strings.Cut(tag.Get("range"), ",")
	low, _ = strconv.ParseFloat(from, 64)
	high, err := strconv.ParseFloat(to, 64)
	if err != nil {
		high = math.Inf(1)
	}
	return low, high
}

func (l *loader) decodeInto(at origin, target any) {
	l.decode(at, reflect.ValueOf(target).Elem(), "", false)
}

// decode fills target from a value. Null leaves it as it is.
func (l *loader) decode(at origin, target reflect.Value, tag reflect.StructTag, closed bool) {
	if at.value.Kind == json5.Null || l.err != nil {
		return
	}
	switch target.Kind() {
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		l.decode(at, target.Elem(), tag, closed)
	case reflect.Struct:
		l.decodeStruct(at, target, closed)
	case reflect.Map:
		l.decodeMap(at, target, closed)
	case reflect.Slice:
		l.expect(at, json5.Array)
		target.Set(reflect.MakeSlice(target.Type(), len(at.value.Array), len(at.value.Array)))
		for i, item := range at.value.Array {
			if item.Kind == json5.Null {
				l.fail(at.item(i).errorf("a list cannot hold null; remove it"))
			}
			l.decode(at.item(i), target.Index(i), tag, closed)
		}
	case reflect.String:
		target.SetString(l.text(at, tag))
	case reflect.Bool:
		l.expect(at, json5.Bool)
		target.SetBool(at.value.Bool)
	case reflect.Int:
		number := l.number(at, tag)
		if number != math.Trunc(number) {
			l.fail(at.errorf("must be a whole number"))
		}
		// Nothing that pinch counts can tell a larger number from this one.
		target.SetInt(int64(min(number, math.MaxInt32)))
	default:
		target.SetFloat(l.number(at, tag))
	}
}

func (l *loader) expect(at origin, kind json5.Kind) {
	if at.value.Kind != kind {
		found := at.value.Kind.String()
		if at.value.Kind == json5.Bool {
			found = at.value.Raw()
		}
		l.fail(at.errorf("must be %s, not %s", kind, found))
	}
}

func (l *loader) text(at origin, tag reflect.StructTag) string {
	l.expect(at, json5.String)
	text, ok := l.expand(at)
	if strings.Contains(text, "\x00") {
		l.fail(at.errorf(`must not hold a NUL character; write \\0 for a backslash and a zero`))
	}
	if choices := strings.Split(tag.Get("enum"), ","); ok && len(choices) > 1 && !slices.Contains(choices, text) {
		l.fail(at.errorf("must be one of %s%s", strings.Join(choices, ", "), spelling.DidYouMean(spelling.Nearest(text, choices))))
	}
	return text
}

// scalar reads a value of a table of strings, such as env, where people leave
// the quotes off numbers and booleans.
func (l *loader) scalar(at origin) string {
	switch at.value.Kind {
	case json5.Null:
		return ""
	case json5.Number, json5.Bool:
		return at.value.Raw()
	}
	return l.text(at, "")
}

func (l *loader) number(at origin, tag reflect.StructTag) float64 {
	l.expect(at, json5.Number)
	number := at.value.Number
	switch low, high := bounds(tag); {
	case math.IsNaN(number) || math.IsInf(number, 0):
		l.fail(at.errorf("must be a finite number"))
	case number < low && math.IsInf(high, 1):
		l.fail(at.errorf("must be at least %v", low))
	case number < low || number > high:
		l.fail(at.errorf("must be from %v to %v", low, high))
	}
	return number
}

// members returns an object's members. A repeated key is a fault, since the
// first value, which may be a restriction, would be dropped in silence.
func (l *loader) members(at origin) []json5.Member {
	l.expect(at, json5.Object)
	seen := make(map[string]*json5.Value, len(at.value.Object))
	for _, m := range at.value.Object {
		if first := seen[m.Key.String]; first != nil {
			l.fail(origin{m.Key, at.member(m).path}.errorf("is already set on line %d; join the two", first.Position().Line))
			return nil
		}
		seen[m.Key.String] = m.Key
	}
	return at.value.Object
}

func (l *loader) decodeMap(at origin, target reflect.Value, closed bool) {
	target.Set(reflect.MakeMap(target.Type()))
	for _, m := range l.members(at) {
		if m.Value.Kind == json5.Null {
			continue
		}
		element := reflect.New(target.Type().Elem()).Elem()
		if element.Kind() == reflect.String {
			element.SetString(l.scalar(at.member(m)))
		} else {
			l.decode(at.member(m), element, "", closed)
		}
		target.SetMapIndex(reflect.ValueOf(m.Key.String), element)
	}
}

func (l *loader) decodeStruct(at origin, target reflect.Value, closed bool) {
	pointer := target.Addr().Interface()
	if placed, ok := pointer.(interface{ setOrigin(origin) }); ok {
		placed.setOrigin(at)
	}
	if scope, ok := pointer.(interface{ asPart() *part }); ok {
		defer func(outer *part) { l.scope = outer }(l.scope)
		l.scope = scope.asPart()
	}
	switch pointer := pointer.(type) {
	case *anything:
		return
	case shorthand:
		if at.value.Kind == json5.String {
			*pointer.short() = l.text(at, "")
			return
		}
		if at.value.Kind != json5.Object {
			l.fail(at.errorf("must be a string or an object"))
		}
	}
	s := shapeOf(target.Type())
	s.closed = s.closed || closed
	for _, m := range l.members(at) {
		if i := slices.IndexFunc(s.fields, func(f field) bool { return f.key == m.Key.String }); i >= 0 {
			l.decode(at.member(m), target.FieldByIndex(s.fields[i].index), s.fields[i].tag, s.closed)
		} else if l.err == nil {
			l.unknownKey(origin{m.Key, at.member(m).path}, s)
		}
	}
}

// unknownKey ignores a key, unless it looks like a slip for one of ours.
func (l *loader) unknownKey(at origin, s shape) {
	key := at.value.String
	keys := make([]string, len(s.fields))
	for i, f := range s.fields {
		keys[i] = f.key
	}
	meant := s.moved[key]
	if meant == "" && !slices.Contains(s.foreign, key) {
		meant = spelling.Nearest(key, keys)
	}
	switch {
	case meant != "":
		l.fail(at.errorf("unknown key%s", spelling.DidYouMean(meant)))
	case s.closed:
		l.fail(at.errorf("unknown key; the keys here are %s", strings.Join(keys, ", ")))
	default:
		l.Ignored = append(l.Ignored, at.path)
	}
}
