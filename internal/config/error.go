package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/internal/json5"
)

// An Error is a fault in the configuration, which its owner must mend. It
// never quotes a secret.
type Error struct {
	// File, Line and Column say where, as far as that is known.
	File   string `json:"file,omitzero"`
	Line   int    `json:"line,omitzero"`
	Column int    `json:"column,omitzero"`
	// Key is a key path, such as agents.list[0].model.
	Key string `json:"key,omitzero"`
	// Problem says what is wrong and what to do.
	Problem string `json:"problem"`
}

func (e *Error) Error() string {
	text := e.Problem
	if e.Key != "" {
		text = e.Key + ": " + text
	}
	switch {
	case e.Line > 0:
		return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, text)
	case e.File != "":
		return e.File + ": " + text
	}
	return text
}

// Errorf returns an error about the value under some keys. It points at that
// value, or at the nearest thing around it that the file has.
func (c *Config) Errorf(keys []string, format string, args ...any) *Error {
	return origin{value: c.root}.find(keys...).errorf(format, args...)
}

// RefErrorf returns an error about a model ref, at the first place where an
// agent's settings name it.
func (c *Config) RefErrorf(ref, format string, args ...any) *Error {
	agents := origin{c.root.Get("agents"), "agents"}
	for at := range agents.walk {
		if at.value.String == ref && strings.Contains(at.path+".", ".model.") {
			return at.errorf(format, args...)
		}
	}
	return agents.errorf(format, args...)
}

// An origin is where something was written. The value may be nil.
type origin struct {
	value *json5.Value
	path  string
}

func (o *origin) setOrigin(at origin) { *o = at }

func (o origin) member(m json5.Member) origin {
	return origin{m.Value, joinKey(o.path, m.Key.String)}
}

func (o origin) item(i int) origin {
	return origin{o.value.Array[i], fmt.Sprintf("%s[%d]", o.path, i)}
}

// walk yields a value and all that it holds, in the order written.
func (o origin) walk(yield func(origin) bool) { o.all(yield) }

func (o origin) all(test func(origin) bool) bool {
	if o.value == nil || !test(o) {
		return false
	}
	for i := range o.value.Array {
		if !o.item(i).all(test) {
			return false
		}
	}
	return !slices.ContainsFunc(o.value.Object, func(m json5.Member) bool { return !o.member(m).all(test) })
}

// find follows keys as far as the file has them.
func (o origin) find(keys ...string) origin {
	value := o.value
	for _, key := range keys {
		if value != nil && value.Kind == json5.Array {
			o.path += "[" + key + "]"
		} else {
			o.path = joinKey(o.path, key)
		}
		value = value.Child(key)
		if value != nil {
			o.value = value
		}
	}
	return o
}

func (o origin) errorf(format string, args ...any) *Error {
	err := &Error{Key: o.path, Problem: fmt.Sprintf(format, args...)}
	if o.value != nil {
		at := o.value.Position()
		err.File, err.Line, err.Column = at.File, at.Line, at.Column
	}
	return err
}

// asError turns a failure to read or parse a file into an [*Error].
func asError(err error) *Error {
	if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
		return &Error{File: syntax.File, Line: syntax.Line, Column: syntax.Column, Problem: syntax.Problem}
	}
	return &Error{Problem: err.Error()}
}
