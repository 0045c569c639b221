package json5

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// show writes a tree in a form that tells any two values apart.
func show(v *Value) string {
	var parts []string
	for _, item := range v.Array {
		parts = append(parts, show(item))
	}
	for _, m := range v.Object {
		parts = append(parts, show(m.Key)+":"+show(m.Value))
	}
	return [...]string{
		Null: "null", Bool: fmt.Sprint(v.Bool), Number: fmt.Sprint(v.Number), String: fmt.Sprintf("%q", v.String),
		Array: "[" + strings.Join(parts, ",") + "]", Object: "{" + strings.Join(parts, ",") + "}",
	}[v.Kind]
}

func validTexts() map[string]string {
	return map[string]string{
		`{a:1, 'b':"2", $_c9:[true,false,null,],}`:     `{"a":1,"b":"2","$_c9":[true,false,null]}`,
		"\uFEFF// note\r\n{a/*c*/:/*d*/1}\u00a0// end": `{"a":1}`,
		`{ключ:1, \u0061b:2, null:3}`:                  `{"ключ":1,"ab":2,"null":3}`,
		`[+1,-.5,5.,0x1F,-0XA,1e3,1.E-2,0,-0,1e999]`:   `[1,-0.5,5,31,-10,1000,0.01,0,-0,+Inf]`,
		`[Infinity,-Infinity,NaN,+NaN]`:                `[+Inf,-Inf,NaN,NaN]`,
		`'\x41\u00e9\0\b\f\n\r\t\v\'\"\\\q\/'`:         `"Aé\x00\b\f\n\r\t\v'\"\\q/"`,
		`"\ud83e\udd80 \ud83e\u0041"`:                  `"🦀 ` + "\uFFFD" + `A"`,
		"'a\\\nb\\\r\nc\\\u2028d\u2029'":               `"abcd\u2029"`,
		`{a:'// not a comment', a:{}}`:                 `{"a":"// not a comment","a":{}}`,
	}
}

func invalidTexts() map[string]string {
	return map[string]string{
		``:                    "1:1: expected a value, but the text ends here",
		"{\n  a: 1\n  b: 2}":  "3:3: expected ',' or '}', found 'b'",
		"{\r\n  é: 1 2}":      "2:8: expected ',' or '}'",
		"{\r\r?}":             "3:1: expected a key or '}'",
		"\uFEFF{,}":           "1:2: expected a key or '}'",
		`{my-cli: 1}`:         "1:2: a key with '-' in it needs quotes",
		`{a: secret}`:         "1:5: expected a value; text needs quotes",
		`{a: “b”}`:            "1:5: expected a value, found the curly quote",
		"{ # note\n}":         "1:3: expected a key or '}', found '#'; comments start with //",
		"{a: 'b\n'}":          "1:5: this string is not closed",
		`'a\`:                 "1:1: this string is not closed",
		`{} /* open`:          "1:4: this comment is never closed",
		`{} {}`:               "1:4: expected the end of the text",
		`[1,,2]`:              "1:4: expected a value",
		`[1`:                  "1:3: expected ',' or ']', but the text ends here",
		`{a 1}`:               "1:4: expected ':'",
		`{\u0020:1}`:          "1:2: a key with this character in it needs quotes",
		`010`:                 "1:1: a number cannot start with 0",
		`[.]`:                 "1:3: expected a digit",
		`1e+`:                 "1:4: expected a digit",
		`+-1`:                 "1:2: expected a digit",
		`0x`:                  "1:3: expected a hexadecimal digit",
		`"C:\users"`:          "1:6: expected a hexadecimal digit",
		`"\ud83e\uzzzz"`:      "1:10: expected a hexadecimal digit",
		`"\1"`:                "1:2: a digit cannot follow a backslash",
		`{a: 'x', b: falsey}`: "1:13: expected a value",
	}
}

func TestParse(t *testing.T) {
	for text, want := range validTexts() {
		if value, err := Parse("f", text); err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := show(value); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
	for text, want := range invalidTexts() {
		if _, err := Parse("f", text); err == nil || !strings.HasPrefix(err.Error(), "f:"+want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestNestingLimit(t *testing.T) {
	if _, err := Parse("f", strings.Repeat("[", maxDepth)+strings.Repeat("]", maxDepth)); err != nil {
		t.Error(err)
	}
	_, err := Parse("f", strings.Repeat("[", 1<<20))
	if want := "f:1:129: nested more than 128 levels deep"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSet(t *testing.T) {
	for _, c := range []struct{ text, keys, want string }{
		{"{a: 1 /* one */, b: 2}", "a", "{a: 7 /* one */, b: 2}"},
		{"{ a: 1 }", "b", "{ a: 1, b: 7 }"},
		{"{\n  a: 1 // one\n}", "b", "{\n  a: 1, // one\n  b: 7\n}"},
		{"{\r\n\ta: 1, // one\r\n\t// last\r\n}", "b c", "{\r\n\ta: 1, // one\r\n\t// last\r\n\tb: {\r\n\t\tc: 7,\r\n\t},\r\n}"},
		{"{\n    \"a\": {}\n}", "a b c", "{\n    \"a\": {\n        \"b\": {\n            \"c\": 7\n        }\n    }\n}"},
		{"\uFEFF{}\n", "x-y", "\uFEFF{\n  \"x-y\": 7,\n}\n"},
		{"{a: [1]}", "a 1", "{a: [1, 7]}"},
		{"{a: []}", "a 0", "{a: [7]}"},
		{"{a: [{b: 1}]}", "a 0 b", "{a: [{b: 7}]}"},
		{"{a: null}", "a b", "{a: {\n  b: 7,\n}}"},
		{"{a: 1 // one\u2028}", "b", "{a: 1, // one\u2028\n  b: 7\n}"},
		{"{a: [1]}", "a 2", `error: "2" is no place in a list of 1; use an index from 0 to 1`},
		{"{a: 1}", "a b", `error: "b" cannot be set inside a number; set the whole value`},
	} {
		root, err := Parse("f", c.text)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Set(root, strings.Fields(c.keys), "7")
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != c.want {
			t.Errorf("setting %s in %q\n got %q\nwant %q", c.keys, c.text, got, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range []map[string]string{validTexts(), invalidTexts()} {
		for text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse("f", text)
		if err != nil {
			if syntax, ok := errors.AsType[*SyntaxError](err); !ok || syntax.Line < 1 || syntax.Column < 1 {
				t.Fatalf("error without a place: %v", err)
			}
			return
		}
		values := append([]*Value{root}, root.Array...)
		for _, m := range root.Object {
			values = append(values, m.Value)
		}
		for _, value := range values {
			if again, err := Parse("f", value.Raw()); err != nil || show(again) != show(value) {
				t.Fatalf("the span %q is not its value: %v", value.Raw(), err)
			}
		}
	})
}

func FuzzSet(f *testing.F) {
	for text := range validTexts() {
		f.Add(text, "new key", "a \"value\"\n")
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		root, err := Parse("f", text)
		if err != nil || root.Kind != Object || root.Get(key) != nil || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return
		}
		edited, err := Set(root, []string{key, key}, Quote(value))
		if err != nil {
			t.Fatal(err)
		}
		after, err := Parse("f", edited)
		if err != nil || after.Get(key).Get(key) == nil || after.Get(key).Get(key).String != value {
			t.Fatalf("%q does not hold the value: %v", edited, err)
		}
		if after.Object = after.Object[:len(after.Object)-1]; show(after) != show(root) {
			t.Fatalf("%q changed another value", edited)
		}
		rest := edited
		for i := range len(text) {
			at := strings.IndexByte(rest, text[i])
			if at < 0 {
				t.Fatalf("%q lost a byte", edited)
			}
			rest = rest[at+1:]
		}
	})
}
