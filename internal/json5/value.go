// Package json5 parses JSON5 into a tree that remembers where each value was
// written, so that errors can point at it and edits can leave the rest of the
// text alone.
package json5

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/pinch/internal/textfile"
)

// A Kind is the type of a [Value].
type Kind int

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// String names the kind for a message, with its article.
func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// A File is a parsed text.
type File struct {
	Name string
	Text string
}

// A Value is a node of the tree. The field named like its Kind holds its content.
type Value struct {
	Kind   Kind
	Bool   bool
	Number float64
	String string
	Array  []*Value
	// Object keeps the order of the text, and repeated keys.
	Object []Member

	// File.Text[Start:End] is the value as written.
	File       *File
	Start, End int
}

// A Member is a key, which is always a string, and its value.
type Member struct {
	Key, Value *Value
}

// Get returns the value of a key, the last if it is repeated. It returns nil
// if there is none, or if v is nil or no object.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	for i := len(v.Object) - 1; i >= 0; i-- {
		if v.Object[i].Key.String == key {
			return v.Object[i].Value
		}
	}
	return nil
}

// Child is [Value.Get] for an object, and takes an index for a list.
func (v *Value) Child(key string) *Value {
	if i, err := strconv.Atoi(key); err == nil && v != nil && i >= 0 && i < len(v.Array) {
		return v.Array[i]
	}
	return v.Get(key)
}

// Raw returns the value as it was written.
func (v *Value) Raw() string { return v.File.Text[v.Start:v.End] }

// Position returns where the value starts.
func (v *Value) Position() Position { return v.File.position(v.Start) }

// A Position is a place in a file. Lines and columns count from 1, in characters.
type Position struct {
	File         string
	Line, Column int
}

func (f *File) position(offset int) Position {
	before := textfile.TrimBOM(f.Text[:offset])
	line := 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	column := 1 + utf8.RuneCountInString(before[strings.LastIndexAny(before, "\r\n")+1:])
	return Position{f.Name, line, column}
}

// A SyntaxError is text that is not JSON5. It quotes at most one character,
// since the text may hold secrets.
type SyntaxError struct {
	Position
	Problem string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Problem)
}
