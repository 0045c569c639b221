package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Digest is equal for configs that say the same, from the same file and for the
// same state folder. It leaves out comments, layout and the values of variables.
func (c *Config) Digest() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q\n", c.Path, c.StateDir)
	for at := range (origin{value: c.root}).walk {
		fmt.Fprintf(hash, "%q %d %q %v %t\n", at.path, at.value.Kind, at.value.String, at.value.Number, at.value.Bool)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// TurnVariables names the variables that the file fills in or draws a secret
// from, other than for the gateway itself.
func (c *Config) TurnVariables() []string {
	var names, gateways []string
	for at := range (origin{value: c.root}).walk {
		into := &names
		if strings.HasPrefix(at.path, "gateway.") {
			into = &gateways
		}
		replaceVariables(at.value.String, func(name string) string {
			*into = append(*into, name)
			return ""
		})
	}
	for _, name := range c.SecretVariables {
		if !slices.Contains(gateways, name) {
			names = append(names, name)
		}
	}
	return names
}
