package pinch

import (
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	redacted = "[redacted]"
	// A shorter value is a placeholder, and would blot out ordinary words.
	minSecretBytes = 8
)

// redact blots secrets out of words that an upstream or a child may have quoted
// them in: as they are, escaped, or cut off at the end.
func redact(text string, secrets ...[]string) string {
	var forms []string
	for _, secret := range slices.Concat(secrets...) {
		if len(secret) >= minSecretBytes {
			quoted := strconv.Quote(secret)
			forms = append(forms, secret, quoted[1:len(quoted)-1], url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// One secret may hold another.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range forms {
		text = strings.ReplaceAll(text, form, redacted)
	}
	for _, form := range forms {
		if at := strings.LastIndex(text, form[:minSecretBytes]); at >= 0 && strings.HasPrefix(form, text[at:]) {
			return text[:at] + redacted
		}
	}
	return text
}

// redact is for whatever this candidate, or a program that it runs, has said.
func (c *candidate) redact(text string, more ...string) string {
	return redact(text, c.access().secrets, c.access().configSecrets(), more)
}

// skillKeys picks from the skills' variables those that came from an apiKey,
// which may be a reference, and may go to a variable of any name.
func (s *setup) skillKeys(env map[string]string) []string {
	keys := maps.Clone(env)
	for _, entry := range s.cfg.Skills.Entries {
		maps.DeleteFunc(keys, func(name, value string) bool { return entry.Env[name] == value })
	}
	return slices.Collect(maps.Values(keys))
}
