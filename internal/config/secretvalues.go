package config

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch/internal/json5"
)

// SecretValues returns what must be blotted out of another program's words: the
// credentials in the environment and in the file, with variables filled in. It
// looks up no file or exec reference.
func (c *Config) SecretValues() []string {
	var values []string
	for name, value := range c.Env {
		values = append(values, secretsIn(value, namesSecret(name) || slices.Contains(c.SecretVariables, name))...)
	}
	if c.root != nil {
		values = append(values, c.secretsUnder(c.root, public)...)
	}
	return values
}

func (c *Config) secretsUnder(v *json5.Value, s secrecy) (values []string) {
	for i, item := range v.Array {
		values = append(values, c.secretsUnder(item, s.below(v, strconv.Itoa(i)))...)
	}
	for _, m := range v.Object {
		below := s.below(v, m.Key.String)
		if m.Key.String == "env" {
			// Most variables are settings, which an error is better for showing.
			below = public
		}
		values = append(values, c.secretsUnder(m.Value, below)...)
	}
	text := replaceVariables(v.String, func(name string) string { return c.Env[name] })
	return append(values, secretsIn(text, s != public)...)
}

// secretsIn returns the secret parts of a value, which may be one as a whole.
func secretsIn(text string, whole bool) (values []string) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	if address, err := url.Parse(text); err == nil && address.Host != "" {
		values = secretsInURL(address)
	} else if i := strings.IndexAny(text, "=:"); !whole && i > 0 && namesSecret(text[:i]) {
		return secretsIn(text[i+1:], true)
	}
	if whole && !isPath(text) {
		// The last word is what follows a scheme such as Bearer.
		values = append(values, text, text[strings.LastIndexByte(text, ' ')+1:])
	}
	return values
}

func secretsInURL(address *url.URL) (values []string) {
	if address.User != nil {
		password, _ := address.User.Password()
		values = append(values, address.User.String(), address.User.Username()+":"+password, address.User.Username(), password)
	}
	for name, given := range address.Query() {
		if namesSecret(name) {
			values = append(values, given...)
		}
	}
	return values
}

// isPath tells the name of a key's file from a key.
func isPath(text string) bool {
	if !filepath.IsAbs(text) {
		return false
	}
	_, err := os.Stat(text)
	return err == nil
}
