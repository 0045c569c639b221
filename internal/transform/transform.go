// Package transform applies text transforms, to whole texts and to streams.
package transform

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strings"

	"example.com/pinch/plugin"
)

// Rules are compiled transforms, safe for concurrent use. A nil *Rules
// changes nothing.
type Rules struct {
	rules []rule
}

type rule interface {
	apply(text string) (string, error)
	// stream returns a stage whose joined output equals apply of its joined input.
	stream() stage
}

// Compile checks and compiles transforms. It returns nil if there are none.
func Compile(transforms []plugin.Transform) (*Rules, error) {
	if len(transforms) == 0 {
		return nil, nil
	}
	compiled := &Rules{}
	for _, t := range transforms {
		if t.From == "" {
			return nil, errors.New(`a text transform has an empty "from": give the text or /pattern/ to replace`)
		}
		source, flags, isPattern := splitPattern(t.From)
		if !isPattern {
			compiled.rules = append(compiled.rules, literal(t))
			continue
		}
		p, err := compilePattern(source, flags, t.To)
		if err != nil {
			return nil, fmt.Errorf("text transform %s: %w", t.From, err)
		}
		compiled.rules = append(compiled.rules, p)
	}
	return compiled, nil
}

// Apply rewrites a whole text; each rule sees the output of the one before.
// It fails only if a pattern backtracks for too long.
func (r *Rules) Apply(text string) (string, error) {
	if r == nil {
		return text, nil
	}
	for _, rule := range r.rules {
		var err error
		if text, err = rule.apply(text); err != nil {
			return "", err
		}
	}
	return text, nil
}

// ApplyJSON rewrites the string values of a JSON value. Keys and numbers stay
// as they are written.
func (r *Rules) ApplyJSON(value jsontext.Value) (jsontext.Value, error) {
	if r == nil || len(value) == 0 {
		return value, nil
	}
	lenient := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
	var out bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(value), lenient...), jsontext.NewEncoder(&out, lenient...)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(out.Bytes()), nil
		}
		if err != nil {
			return nil, err
		}
		parent, position := decoder.StackIndex(decoder.StackDepth())
		if isKey := parent == '{' && position%2 == 1; token.Kind() == '"' && !isKey {
			text, err := r.Apply(token.String())
			if err != nil {
				return nil, err
			}
			token = jsontext.String(text)
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}

type literal plugin.Transform

func (l literal) apply(text string) (string, error) {
	return strings.ReplaceAll(text, l.From, l.To), nil
}

func (l literal) stream() stage { return &literalStage{literal: l} }
