package bridge

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func oddSchemas() map[string]string {
	ordered := `{"type":"object","properties":{"z":{},"a":{"x-mcp-header":7}},"required":["z"]}`
	return map[string]string{
		"": anyObject, "null": anyObject, "true": anyObject, "[]": anyObject, "{": anyObject, "{}": anyObject,
		`{"type":["object","null"]}`:          anyObject,
		`{"type":"string","type":"object"}`:   anyObject,
		`{"type":"object","required":null}`:   anyObject,
		`{"type":"object","required":[null]}`: anyObject,
		`{"properties":[]}`:                   `{"properties":{},"type":"object"}`,
		`{"properties":{"a":true,"b":false}}`: `{"properties":{"a":{}},"type":"object"}`,
		`{"properties":{"a":{"type":"STRING","required":true},"b":{"type":"int","description":null,"minItems":-1}}}`: `{"properties":{"a":{"type":"string"},"b":{}},"required":["a"],"type":"object"}`,
		`{"properties":{"a":{"items":[true]},"b":{"minimum":0,"exclusiveMinimum":true}}}`:                            `{"properties":{"a":{"items":{},"prefixItems":[{}]},"b":{"exclusiveMinimum":0}},"type":"object"}`,
		`{"$ref":"#/$defs/a","$defs":{"a":{"$ref":"#/$defs/a","properties":{"n":{}}}}}`:                              `{"$defs":{"a":{"$ref":"#/$defs/a","properties":{"n":{}}}},"properties":{"n":{}},"type":"object"}`,
		ordered: ordered,
	}
}

func TestObjectSchema(t *testing.T) {
	for schema, want := range oddSchemas() {
		if got := ObjectSchema(jsontext.Value(schema)); string(got) != want {
			t.Errorf("%s: got %s, want %s", schema, got, want)
		}
	}
}

func TestAChoiceAtTheTopBecomesOneObject(t *testing.T) {
	const branches = `[{"properties":{"kind":{"const":1},"a":{}},"required":["kind","a"]},` +
		`{"allOf":[{"$ref":"#/$defs/b"}],"properties":{"kind":{"const":2},"again":{"$ref":"#/oneOf/0/properties/a"}},"required":["kind"]}]`
	schema := objectOf(ObjectSchema(jsontext.Value(`{"oneOf":` + branches + `,"$defs":{"b":{"properties":{"b":{}}}}}`)))
	for keyword, want := range map[string]string{
		"oneOf":      "",
		"required":   `["kind"]`,
		"properties": `{"kind":{"anyOf":[{"const":1},{"const":2}]},"a":{},"again":{"$ref":"#/$defs/oneOf_0/properties/a"},"b":{}}`,
	} {
		if got := string(schema.get(keyword)); got != want {
			t.Errorf("%s: got %s, want %s", keyword, got, want)
		}
	}
	if !strings.Contains(stringOf(schema.get("description")), branches) || objectOf(schema.get("$defs")).get("oneOf_0") == nil {
		t.Errorf("the branches are lost in %s", schema.encode())
	}
}

func FuzzAnySchemaIsListed(f *testing.F) {
	for schema := range oddSchemas() {
		f.Add("a name/with odd letters", schema)
	}
	f.Add("", "{\"title\":\"\xff\"}")
	f.Fuzz(func(t *testing.T, name, schema string) {
		request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "*/*")
		recorder := httptest.NewRecorder()
		newPass(New(), []plugin.ToolSpec{{Name: name, Schema: jsontext.Value(schema)}}).serve(recorder, request)
		var reply struct {
			Result struct {
				Tools []struct {
					Schema map[string]jsontext.Value `json:"inputSchema"`
				} `json:"tools"`
			} `json:"result"`
		}
		err := json.Unmarshal(recorder.Body.Bytes(), &reply, jsontext.AllowDuplicateNames(true))
		if err != nil || len(reply.Result.Tools) != 1 || string(reply.Result.Tools[0].Schema["type"]) != `"object"` {
			t.Errorf("got %s, %v", recorder.Body, err)
		}
	})
}
