package openai

import (
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func TestOnlyAStrictSchemaGoesToCodex(t *testing.T) {
	holding := func(property string) string {
		return `{"type":"object","properties":{"a":` + property + `},"required":["a"],"additionalProperties":false}`
	}
	withDefinition := func(definition string) string {
		return `{"$defs":{"d":` + definition + `},` + holding(`{"$ref":"#/$defs/d"}`)[1:]
	}
	deep := `{"type":"string"}`
	for range maxStrictDepth {
		deep = holding(deep)
	}
	for schema, want := range map[string]bool{
		holding(`{"type":["string","null"],"enum":["x",null],"description":"d"}`): true,
		holding(`{"type":"array","items":{"$ref":"#"},"maxItems":3}`):             true,
		holding(`{"anyOf":[{"type":"string","format":"date"},{"type":"null"}]}`):  true,
		withDefinition(holding(`{"type":"integer","minimum":1}`)):                 true,

		``: false,
		`{"type":"array","items":{"type":"string"}}`:                                          false,
		`{"type":"object","properties":{"a":{"type":"string"}},"required":["a"]}`:             false,
		`{"type":"object","properties":{"a":{"type":"string"}},"additionalProperties":false}`: false,
		holding(`{}`):                                    false,
		holding(`true`):                                  false,
		holding(`{"type":["object","null"]}`):            false,
		holding(`{"type":"string","maxLength":9}`):       false,
		holding(`{"type":"array"}`):                      false,
		holding(`{"type":"string","format":"uri"}`):      false,
		holding(`{"type":"string","pattern":"^(?!x)"}`):  false,
		holding(`{"type":"string","not":{"const":"x"}}`): false,
		holding(`{"$ref":"#/$defs/missing"}`):            false,
		holding(`{"$ref":"#","description":"d"}`):        false,
		holding(`{"type":"integer","enum":[` + strings.Repeat("1,", maxStrictEnum) + `1]}`): false,
		withDefinition(`{"type":"object"}`):                                                 false,
		deep:                                                                                false,
	} {
		if got := isStrictSchema([]byte(schema)); got != want {
			t.Errorf("got %t for %s", got, schema)
		}
	}
	if codexAbilities(plugin.Launch{Model: "ft:gpt-5:mine", Schema: []byte(holding(`{"type":"integer","minimum":1}`))}).TakesSchema {
		t.Error("a fine-tuned model is sent a bound")
	}
}
