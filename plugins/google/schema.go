package google

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"strings"
)

// dollarVariable holds a dollar sign. The CLI expands variables in each value of its
// settings and has no escape, so a caller's "$GEMINI_API_KEY" would become the key.
const dollarVariable = "PINCH_DOLLAR"

// schemaOverrides hold each answer to a JSON Schema, if there is one.
func schemaOverrides(schema jsontext.Value) ([]object, error) {
	if len(schema) == 0 {
		return nil, nil
	}
	schema, err := escapeDollars(schema)
	return []object{
		modelOverride("chat-base", object{"responseMimeType": "application/json", "responseJsonSchema": schema}),
		// The CLI takes such a model in place of one that the login may not use.
		modelOverride("chat-base-2.5", object{"responseMimeType": nil, "responseJsonSchema": nil}),
	}, err
}

// escapeDollars changes the strings that are values. The CLI leaves names alone.
func escapeDollars(value jsontext.Value) (jsontext.Value, error) {
	var escaped bytes.Buffer
	decoder, encoder := jsontext.NewDecoder(bytes.NewReader(value)), jsontext.NewEncoder(&escaped)
	for {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return escaped.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
		container, tokensRead := decoder.StackIndex(decoder.StackDepth())
		isName := container == '{' && tokensRead%2 == 1
		if token.Kind() == '"' && !isName {
			token = jsontext.String(strings.ReplaceAll(token.String(), "$", "${"+dollarVariable+"}"))
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
