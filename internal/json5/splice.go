package json5

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Set returns the text of root's file with one value replaced or added, and
// every other byte kept. Keys lead to the value; for a list, a key is an index,
// and its length appends. Missing objects are made. The literal is JSON5.
func Set(root *Value, keys []string, literal string) (string, error) {
	s := newStyle(root)
	at := root
	for i, key := range keys {
		next := at.Child(key)
		switch {
		case next != nil:
			at = next
		case at.Kind == Null:
			return s.replace(at, s.nest(keys[i:], literal)), nil
		case at.Kind == Object:
			return s.add(at, s.key(key)+": "+s.nest(keys[i+1:], literal)), nil
		case at.Kind == Array && key == strconv.Itoa(len(at.Array)):
			return s.add(at, s.nest(keys[i+1:], literal)), nil
		case at.Kind == Array:
			return "", fmt.Errorf("%q is no place in a list of %d; use an index from 0 to %[2]d", key, len(at.Array))
		default:
			return "", fmt.Errorf("%q cannot be set inside %s; set the whole value", key, at.Kind)
		}
	}
	return s.replace(at, literal), nil
}

// Quote writes a string in the form that JSON and JSON5 share.
func Quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case unicode.IsControl(r) || isLineEnd(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// A style is how a file is written. Following it keeps plain JSON plain.
type style struct {
	text, newline, indent string
	quoteKeys             bool
}

func newStyle(root *Value) style {
	s := style{text: root.File.Text, newline: "\n", indent: "  "}
	if strings.Contains(s.text, "\r\n") {
		s.newline = "\r\n"
	}
	// An empty file can only be judged by its name.
	s.quoteKeys = strings.HasSuffix(root.File.Name, ".json")
	if len(root.Object) > 0 {
		first := root.Object[0].Key
		s.quoteKeys = s.text[first.Start] == '"' && (s.quoteKeys || first.String != "$schema")
		if indent := s.indentAt(first.Start); indent != "" {
			s.indent = indent
		}
	}
	return s
}

func (s style) indentAt(offset int) string {
	line := s.text[strings.LastIndexByte(s.text[:offset], '\n')+1 : offset]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (s style) key(key string) string {
	first, _ := utf8.DecodeRuneInString(key)
	if s.quoteKeys || !isNameStart(first) || strings.TrimFunc(key, isNamePart) != "" {
		return Quote(key)
	}
	return key
}

// nest wraps a literal in an object for each key. It marks the line breaks that
// it adds with NUL, which layOut replaces, so that the literal's own stay as they are.
func (s style) nest(keys []string, literal string) string {
	for i := len(keys) - 1; i >= 0; i-- {
		inner := "\x00" + s.key(keys[i]) + ": " + literal
		if !s.quoteKeys {
			inner += ","
		}
		literal = "{" + strings.ReplaceAll(inner, "\x00", "\x00"+s.indent) + "\x00}"
	}
	return literal
}

func (s style) layOut(text, indent string) string {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", s.newline)
	return strings.ReplaceAll(text, "\x00", s.newline+indent)
}

func (s style) replace(old *Value, literal string) string {
	return s.text[:old.Start] + s.layOut(literal, s.indentAt(old.Start)) + s.text[old.End:]
}

// add puts an element last in a list or an object, after any comments there.
func (s style) add(parent *Value, element string) string {
	lastStart, lastEnd := parent.Start, parent.Start+1
	if n := len(parent.Object); n > 0 {
		lastStart, lastEnd = parent.Object[n-1].Key.Start, parent.Object[n-1].Value.End
	} else if n := len(parent.Array); n > 0 {
		lastStart, lastEnd = parent.Array[n-1].Start, parent.Array[n-1].End
	}
	empty, closer := lastStart == parent.Start, parent.End-1
	after := parser{File: parent.File, at: lastEnd}
	after.skipSpace()
	before, tail := s.text[:lastEnd], s.text[lastEnd:closer]
	switch {
	case after.take(",") || empty && !s.quoteKeys && parent.Kind == Object:
		element += ","
	case !empty:
		before += ","
	}

	indent := s.indentAt(parent.Start)
	comments := strings.TrimRight(tail, " \t\r\n")
	gap := tail[len(comments):]
	inline := !strings.ContainsFunc(tail, isLineEnd) && (!empty || parent.Kind == Array)
	switch {
	case inline && empty:
		return before + comments + s.layOut(element, indent) + gap + s.text[closer:]
	case inline:
		return before + comments + " " + s.layOut(element, indent) + gap + s.text[closer:]
	case !strings.ContainsAny(gap, "\r\n"):
		gap = s.newline + indent
	}
	indent += s.indent
	if strings.Contains(s.text[parent.Start:lastStart], "\n") {
		indent = s.indentAt(lastStart)
	}
	return before + comments + s.layOut("\x00"+element, indent) + gap + s.text[closer:]
}
