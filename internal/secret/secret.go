// Package secret recognises credentials by their names, and blots them out of text.
package secret

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Likelihood says how strongly a name suggests a credential.
type Likelihood int

// The likelihoods, in rising order.
const (
	Unlikely Likelihood = iota
	// Possible is a name such as MAX_TOKENS or Cookie. Its value is hidden, since
	// hiding a setting costs little.
	Possible
	// Likely is a name such as ACME_API_KEY. Its value counts as an identity.
	// Stored sessions hold a digest of such values, so a change to this rule would
	// look to them like a change of key.
	Likely
)

// ByName judges a variable, a config key, a flag or a header.
func ByName(name string) Likelihood {
	name = strings.ToLower(name)
	endsName := func(word string) bool { return strings.HasSuffix(name, word) }
	inName := func(word string) bool { return strings.Contains(name, word) }
	switch {
	case slices.ContainsFunc([]string{"key", "token", "secret", "password"}, endsName):
		return Likely
	case slices.ContainsFunc([]string{"key", "token", "secret", "passw", "credential", "authorization", "cookie"}, inName):
		return Possible
	}
	return Unlikely
}

const (
	redacted = "[redacted]"
	// A shorter value is a placeholder, and would blot out ordinary words.
	minBytes = 8
)

// Redact blots secrets out of words that an upstream or a child may have quoted
// them in: as they are, escaped, or cut off at the end.
func Redact(text string, secrets ...[]string) string {
	var forms []string
	for _, secret := range slices.Concat(secrets...) {
		if len(secret) >= minBytes {
			quoted := strconv.Quote(secret)
			forms = append(forms, secret, quoted[1:len(quoted)-1], url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// The longest go first, as one secret may hold another.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range forms {
		text = strings.ReplaceAll(text, form, redacted)
	}
	for _, form := range forms {
		if at := strings.LastIndex(text, form[:minBytes]); at >= 0 && strings.HasPrefix(form, text[at:]) {
			return text[:at] + redacted
		}
	}
	return text
}
