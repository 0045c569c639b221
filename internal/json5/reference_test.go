//go:build e2e

package json5

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"slices"
	"testing"
)

// The reference reports each number as its bits, which JSON can carry exactly.
const referenceScript = `
const JSON5 = require("../../e2e/node_modules/json5");
console.warn = () => {};
const bits = (n) => new BigUint64Array(new Float64Array([n]).buffer)[0];
const plain = (v) => typeof v == "number" ? "#" + (Number.isNaN(v) ? "NaN" : bits(v))
	: Array.isArray(v) ? v.map(plain)
	: v && typeof v == "object" ? Object.fromEntries(Object.entries(v).map(([k, x]) => [k, plain(x)])) : v;
const texts = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(texts.map((text) => { try { return [plain(JSON5.parse(text))] } catch { return [] } })));
`

func plain(v *Value) any {
	switch v.Kind {
	case Bool:
		return v.Bool
	case String:
		return v.String
	case Number:
		if math.IsNaN(v.Number) {
			return "#NaN"
		}
		return fmt.Sprint("#", math.Float64bits(v.Number))
	case Array:
		list := []any{}
		for _, item := range v.Array {
			list = append(list, plain(item))
		}
		return list
	case Object:
		object := map[string]any{}
		for _, m := range v.Object {
			object[m.Key.String] = plain(m.Value)
		}
		return object
	}
	return nil
}

func TestAgreesWithTheReferenceParser(t *testing.T) {
	seeds := slices.Concat(slices.Sorted(maps.Keys(validTexts())), slices.Sorted(maps.Keys(invalidTexts())))
	letters := []rune("{}[],:'\"\\/*+-.01289aeExXuIN_$ \t\n\r\v\x00é\u0301\u200d\u2028\u00a0\u0085\uFEFF🦀")
	random := rand.New(rand.NewPCG(1, 2))
	texts := slices.Clone(seeds)
	for range 50_000 {
		text := []rune(seeds[random.IntN(len(seeds))])
		for range 1 + random.IntN(2) {
			at := random.IntN(len(text) + 1)
			letter := random.IntN(len(letters))
			text = slices.Replace(text, at, min(len(text), at+random.IntN(2)), letters[letter:letter+random.IntN(2)]...)
		}
		texts = append(texts, string(text))
	}
	input, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	node := exec.Command("node", "-e", referenceScript)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	var want [][]any
	if err := json.Unmarshal(output, &want); err != nil {
		t.Fatal(err)
	}
	accepted := 0
	for i, text := range texts {
		got := []any{}
		if value, err := Parse("f", text); err == nil {
			got = append(got, plain(value))
			accepted++
		}
		if !reflect.DeepEqual(got, want[i]) {
			t.Fatalf("%q gave %q, and the reference %q", text, got, want[i])
		}
	}
	if accepted < len(texts)/20 {
		t.Errorf("only %d of %d texts were valid, too few to compare values", accepted, len(texts))
	}
}
