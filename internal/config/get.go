package config

import (
	"math"
	"net/url"
	"strconv"
	"strings"

	"example.com/pinch/internal/json5"
)

const hidden = "<hidden>"

// Get returns what the file and its includes set under some keys, as plain
// JSON values. Variables are not filled in, and whatever may be a secret is
// replaced by "<hidden>".
func (c *Config) Get(keys ...string) (value any, ok bool) {
	at, secrecy := c.root, public
	for _, key := range keys {
		at, secrecy = at.Child(key), secrecy.below(at, key)
	}
	if at == nil {
		return nil, false
	}
	return export(at, secrecy), true
}

// A secrecy says how much of a value to hide.
type secrecy int

const (
	public secrecy = iota
	// secretValue hides everything below but a reference to a secret.
	secretValue
	// secretTable hides everything below.
	secretTable
)

// below returns the secrecy of a child of parent.
func (s secrecy) below(parent *json5.Value, key string) secrecy {
	lower, child := strings.ToLower(key), valueOr(parent.Child(key), json5.Value{})
	endsWith := func(suffix string) bool { return strings.HasSuffix(lower, suffix) }
	switch {
	case s == secretTable || key == "env" || key == "headers":
		return secretTable
	case parent != nil && parent.Kind == json5.Array:
		if followsSecretFlag(parent, key) {
			return secretValue
		}
		return s
	case child.Get("source") != nil, key == "secrets" && child.Get("providers") != nil:
		// These only say where a secret is kept.
		return public
	case child.Kind == json5.Object && !endsWith("s"), child.Kind == json5.Number && strings.Contains(lower, "tokens"), endsWith("configkey"):
		// These are named like secrets by chance: a server called monkey, or maxTokens.
		return s
	case namesSecret(key):
		return secretValue
	}
	return s
}

func export(v *json5.Value, s secrecy) any {
	switch v.Kind {
	case json5.Object:
		object := make(map[string]any, len(v.Object))
		for _, m := range v.Object {
			object[m.Key.String] = export(m.Value, s.below(v, m.Key.String))
		}
		return object
	case json5.Array:
		list := make([]any, len(v.Array))
		for i, item := range v.Array {
			list[i] = export(item, s.below(v, strconv.Itoa(i)))
		}
		return list
	case json5.String:
		return hideIn(v.String, s)
	case json5.Bool:
		return v.Bool
	case json5.Number:
		if s != public {
			return hidden
		}
		if !math.IsNaN(v.Number) && !math.IsInf(v.Number, 0) {
			return v.Number
		}
	}
	return nil
}

// followsSecretFlag reports whether an item is the value of a flag like --api-key.
func followsSecretFlag(list *json5.Value, index string) bool {
	i, err := strconv.Atoi(index)
	if err != nil || i < 1 || i > len(list.Array) {
		return false
	}
	flag := list.Array[i-1].String
	return strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && namesSecret(flag)
}

func hideIn(text string, s secrecy) string {
	if s != public {
		// A variable's name gives nothing away.
		rest := replaceVariables(strings.TrimPrefix(text, "Bearer "), func(string) string { return "" })
		if rest == "" {
			return text
		}
		return hidden
	}
	if address, err := url.Parse(text); err == nil && address.Host != "" {
		if address.User != nil {
			text = address.Scheme + "://" + hidden + "@" + address.Host + address.RequestURI()
		}
		if before, _, found := strings.Cut(text, "?"); found {
			return before + "?" + hidden
		}
		return text
	}
	// Such as --token=value, API_KEY=value or "Authorization: value".
	if i := strings.IndexAny(text, "=:"); i > 0 && namesSecret(text[:i]) {
		return text[:i+1] + hideIn(text[i+1:], secretValue)
	}
	return text
}
