package json5

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth is how deeply lists and objects may nest.
const maxDepth = 128

const end = -1

// Parse reads one JSON5 value. The name is for positions, and any error is a
// [*SyntaxError].
func Parse(name, text string) (*Value, error) {
	p := parser{File: &File{name, text}}
	value := p.value(0)
	p.skipSpace()
	if p.peek() != end {
		p.expected("the end of the text")
	}
	if p.err != nil {
		return nil, p.err
	}
	return value, nil
}

// IsBlank reports whether text holds only white space and comments.
func IsBlank(text string) bool {
	p := parser{File: &File{Text: text}}
	p.skipSpace()
	return p.err == nil && p.peek() == end
}

// A parser keeps its first error and then acts as if the text had ended, so
// that every loop stops without checking for one.
type parser struct {
	*File
	at  int
	err *SyntaxError
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = &SyntaxError{p.position(offset), fmt.Sprintf(format, args...)}
	}
	p.at = len(p.Text)
}

func (p *parser) expected(what string) {
	switch r := p.peek(); r {
	case end:
		p.fail(p.at, "expected %s, but the text ends here", what)
	case '“', '”', '‘', '’':
		p.fail(p.at, "expected %s, found the curly quote %c; use a straight one", what, r)
	case '#':
		p.fail(p.at, "expected %s, found '#'; comments start with //", what)
	default:
		p.fail(p.at, "expected %s, found %q", what, r)
	}
}

func (p *parser) peek() rune {
	if p.at == len(p.Text) {
		return end
	}
	r, _ := utf8.DecodeRuneInString(p.Text[p.at:])
	return r
}

func (p *parser) next() rune {
	r := p.peek()
	_, size := utf8.DecodeRuneInString(p.Text[p.at:])
	p.at += size
	return r
}

func (p *parser) take(word string) bool {
	found := strings.HasPrefix(p.Text[p.at:], word)
	if found {
		p.at += len(word)
	}
	return found
}

func (p *parser) takeWhile(match func(rune) bool) string {
	start := p.at
	for r := p.peek(); r != end && match(r); r = p.peek() {
		p.next()
	}
	return p.Text[start:p.at]
}

func (p *parser) skipSpace() {
	for {
		p.takeWhile(isSpace)
		switch start := p.at; {
		case p.take("//"):
			p.takeWhile(func(r rune) bool { return !isLineEnd(r) })
		case p.take("/*"):
			length := strings.Index(p.Text[p.at:], "*/")
			if length < 0 {
				p.fail(start, "this comment is never closed with */")
				return
			}
			p.at += length + len("*/")
		default:
			return
		}
	}
}

func (p *parser) value(depth int) *Value {
	p.skipSpace()
	v := &Value{File: p.File, Start: p.at}
	switch r := p.peek(); {
	case (r == '{' || r == '[') && depth == maxDepth:
		p.fail(p.at, "nested more than %d levels deep", maxDepth)
	case p.take("{"):
		v.Kind = Object
		p.elements("}", func() { v.Object = append(v.Object, p.member(depth+1)) })
	case p.take("["):
		v.Kind = Array
		p.elements("]", func() { v.Array = append(v.Array, p.value(depth+1)) })
	case r == '"' || r == '\'':
		v.Kind, v.String = String, p.quoted()
	case isDigit(r) || r == '+' || r == '-' || r == '.':
		v.Kind, v.Number = Number, p.number()
	case isNameStart(r):
		p.word(v)
	default:
		p.expected("a value")
	}
	v.End = p.at
	return v
}

func (p *parser) elements(closer string, element func()) {
	for p.skipSpace(); p.err == nil && !p.take(closer); p.skipSpace() {
		element()
		p.skipSpace()
		if p.take(closer) {
			return
		}
		if !p.take(",") {
			p.expected("',' or '" + closer + "'")
		}
	}
}

func (p *parser) member(depth int) Member {
	key := &Value{Kind: String, File: p.File, Start: p.at}
	if r := p.peek(); r == '"' || r == '\'' {
		key.String = p.quoted()
	} else {
		key.String = p.name()
	}
	key.End = p.at
	if r := p.peek(); r == '-' || r == '.' {
		p.fail(key.Start, "a key with %q in it needs quotes", r)
	}
	p.skipSpace()
	if !p.take(":") {
		p.expected("':'")
	}
	return Member{key, p.value(depth)}
}

func (p *parser) name() string {
	var name []rune
	for allowed := isNameStart; ; allowed = isNamePart {
		switch start := p.at; {
		case p.take(`\u`):
			r := p.hex(4)
			if !allowed(r) {
				p.fail(start, "a key with this character in it needs quotes")
			}
			name = append(name, r)
		case allowed(p.peek()):
			name = append(name, p.next())
		default:
			if len(name) == 0 {
				p.expected("a key or '}'")
			}
			return string(name)
		}
	}
}

func (p *parser) word(v *Value) {
	switch word := p.takeWhile(isNamePart); word {
	case "null":
	case "true", "false":
		v.Kind, v.Bool = Bool, word == "true"
	case "Infinity", "NaN":
		p.at = v.Start
		v.Kind, v.Number = Number, p.number()
	default:
		p.fail(v.Start, "expected a value; text needs quotes, and true, false and null are lower case")
	}
}

func (p *parser) number() float64 {
	sign := 1.0
	if !p.take("+") && p.take("-") {
		sign = -1
	}
	var literal string
	switch start := p.at; {
	case p.take("Infinity"):
		return sign * math.Inf(1)
	case p.take("NaN"):
		return math.NaN()
	case p.take("0x") || p.take("0X"):
		if p.takeWhile(isHexDigit) == "" {
			p.expected("a hexadecimal digit")
		}
		literal = p.Text[start:p.at] + "p0"
	default:
		p.decimal()
		literal = p.Text[start:p.at]
	}
	// The syntax is checked, and an overflow gives infinity, as in JavaScript.
	number, _ := strconv.ParseFloat(literal, 64)
	return sign * number
}

func (p *parser) decimal() {
	start := p.at
	digits := p.takeWhile(isDigit)
	if len(digits) > 1 && digits[0] == '0' {
		p.fail(start, "a number cannot start with 0")
	}
	if p.take(".") {
		digits += p.takeWhile(isDigit)
	}
	if digits != "" && (p.take("e") || p.take("E")) {
		_ = p.take("+") || p.take("-")
		digits = p.takeWhile(isDigit)
	}
	if digits == "" {
		p.expected("a digit")
	}
}

func (p *parser) quoted() string {
	start := p.at
	quote := p.next()
	plain := func(r rune) bool { return r != quote && r != '\\' && r != '\n' && r != '\r' }
	var text strings.Builder
	for {
		text.WriteString(p.takeWhile(plain))
		switch p.next() {
		case quote:
			return text.String()
		case '\\':
			text.WriteString(p.escape())
		default:
			p.fail(start, "this string is not closed on its line")
			return ""
		}
	}
}

func (p *parser) escape() string {
	start := p.at - 1
	r := p.next()
	if i := strings.IndexRune("bfnrtv", r); i >= 0 {
		return "\b\f\n\r\t\v"[i : i+1]
	}
	switch {
	case r == '0' && !isDigit(p.peek()):
		return "\x00"
	case isDigit(r):
		p.fail(start, `a digit cannot follow a backslash; write \\ for a backslash`)
	case r == 'x':
		return string(p.hex(2))
	case r == 'u':
		return string(p.codePoint())
	case r == '\r':
		p.take("\n")
	case !isLineEnd(r):
		return string(r)
	}
	return ""
}

// codePoint reads the digits of a \u escape, and the next escape too if the
// two are a surrogate pair. A lone surrogate becomes U+FFFD in a Go string.
func (p *parser) codePoint() rune {
	first := p.hex(4)
	if after := p.at; utf16.IsSurrogate(first) && p.take(`\u`) {
		if r := utf16.DecodeRune(first, p.hex(4)); r != unicode.ReplacementChar || p.err != nil {
			return r
		}
		p.at = after
	}
	return first
}

func (p *parser) hex(digits int) rune {
	start := p.at
	for range digits {
		if !isHexDigit(p.peek()) {
			p.expected("a hexadecimal digit")
			return 0
		}
		p.next()
	}
	code, _ := strconv.ParseInt(p.Text[start:p.at], 16, 32)
	return rune(code)
}

func isDigit(r rune) bool    { return '0' <= r && r <= '9' }
func isHexDigit(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'f' || 'A' <= r && r <= 'F' }
func isLineEnd(r rune) bool  { return r == '\n' || r == '\r' || r == '\u2028' || r == '\u2029' }

func isSpace(r rune) bool {
	return isLineEnd(r) || r == '\t' || r == '\v' || r == '\f' || r == '\uFEFF' || unicode.Is(unicode.Zs, r)
}

func isNameStart(r rune) bool {
	return r == '$' || r == '_' || unicode.IsLetter(r) || unicode.Is(unicode.Nl, r)
}

func isNamePart(r rune) bool {
	return isNameStart(r) || r == '\u200C' || r == '\u200D' || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc, unicode.Pc)
}
