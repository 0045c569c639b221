package bridge

import (
	"bytes"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/plugin"
)

const (
	// MaxNameLength leaves room in a tool's name for the longest prefix that a CLI adds.
	MaxNameLength = maxVendorLength - len("mcp__"+Name+"__")
	// maxVendorLength is the longest name of a tool or an argument that every vendor takes.
	maxVendorLength = 64
	// reservedArgument is a boolean that one CLI adds to every tool for its own use, and passes on with the call.
	reservedArgument = "wait_for_previous"
)

// A Catalog lists tools under names that every CLI keeps as they are, and translates
// calls both ways. A CLI would change any other name, and drop one of two that then
// match. The zero value changes nothing.
type Catalog struct {
	tools []*listing
	// byName holds the first tool of each name, and byAlias every tool by its name on the bridge.
	byName, byAlias map[string]*listing
}

type listing struct {
	plugin.ToolSpec
	alias string
	// arguments is worked out on first use, as most turns neither list nor call the tool.
	arguments func() argumentNames
}

// argumentNames are those of a tool's arguments that have another on the bridge.
type argumentNames struct{ toAlias, fromAlias map[string]string }

// NewCatalog names the tools, each after a prefix that may be empty. A name that is
// safe is kept. Any other gets a hash, so that it is the same from turn to turn.
func NewCatalog(specs []plugin.ToolSpec, prefixOf func(name string) string) Catalog {
	c := Catalog{byName: map[string]*listing{}, byAlias: map[string]*listing{}}
	for _, spec := range specs {
		first := c.byName[spec.Name]
		if first != nil && first.Description == spec.Description && slices.Equal(first.Schema, spec.Schema) {
			continue
		}
		tool := &listing{ToolSpec: spec, alias: prefixOf(spec.Name) + spec.Name}
		tool.arguments = sync.OnceValue(func() argumentNames { return nameArguments(spec.Schema) })
		c.tools = append(c.tools, tool)
		if first == nil {
			c.byName[spec.Name] = tool
		}
	}
	taken := names{}
	for _, tool := range c.tools {
		if isSafe := len(tool.alias) <= MaxNameLength && tool.alias == ValidLetters(tool.alias); !isSafe || !taken.claim(tool.alias) {
			tool.alias = taken.claimAlias(tool.alias, MaxNameLength)
		}
		c.byAlias[tool.alias] = tool
	}
	return c
}

// names counts the claims to each name.
type names map[string]int

// claim reports whether a name was free. To some CLIs a dash is an underscore.
func (n names) claim(name string) bool {
	folded := strings.ReplaceAll(name, "-", "_")
	n[folded]++
	return name != "" && n[folded] == 1
}

// claimAlias returns a free name that has both ends of another, and a hash.
func (n names) claimAlias(name string, maxLength int) string {
	const hashBytes = 3
	stem := ValidLetters(name)
	if half := (maxLength-2*hashBytes)/2 - 1; len(stem) > 2*half {
		stem = stem[:half] + "_" + stem[len(stem)-half:]
	}
	for {
		// No name that is claimed has a zero byte, so this key counts the tries.
		tries := "\x00" + name
		n[tries]++
		hash := sha256.Sum256(fmt.Append(nil, name, " ", n[tries]))
		if alias := fmt.Sprintf("%s_%x", stem, hash[:hashBytes]); n.claim(alias) {
			return alias
		}
	}
}

// ValidLetters replaces the letters of a name that some vendor refuses.
func ValidLetters(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

func nameArguments(schema jsontext.Value) argumentNames {
	arguments := argumentNames{map[string]string{}, map[string]string{}}
	taken := names{}
	var unsafe []string
	for name := range objectOf(objectOf(ObjectSchema(schema)).get("properties")).all() {
		undotted := strings.ReplaceAll(name, ".", "_")
		if name == "" || name == reservedArgument || len(name) > maxVendorLength || undotted != ValidLetters(undotted) {
			unsafe = append(unsafe, name)
		} else {
			taken.claim(name)
		}
	}
	for _, name := range unsafe {
		alias := taken.claimAlias(name, maxVendorLength)
		arguments.toAlias[name], arguments.fromAlias[alias] = alias, name
	}
	return arguments
}

// Specs returns the tools as the bridge lists them. A description gives the names
// that were changed, by which a system prompt may know them.
func (c Catalog) Specs() (specs []plugin.ToolSpec) {
	for _, tool := range c.tools {
		spec := tool.ToolSpec
		if tool.alias != spec.Name {
			spec.Name, spec.Description = tool.alias, alsoCalled(spec.Name, spec.Description)
		}
		if aliases := tool.arguments().toAlias; len(aliases) > 0 {
			spec.Schema = renameProperties(ObjectSchema(spec.Schema), aliases)
		}
		specs = append(specs, spec)
	}
	return specs
}

func alsoCalled(name, description string) string {
	return strings.TrimSpace(fmt.Sprintf("(Also called %q.) %s", name, description))
}

func renameProperties(schema jsontext.Value, aliases map[string]string) jsontext.Value {
	root := objectOf(schema)
	properties, required := objectOf(root.get("properties")), stringsOf(root.get("required"))
	for name := range aliases {
		property := objectOf(properties.get(name))
		property.set("description", encode(alsoCalled(name, stringOf(property.get("description")))))
		properties.set(name, property.encode())
	}
	for i, name := range required {
		required[i] = lookUp(aliases, name)
	}
	root.set("properties", properties.renamed(aliases).encode())
	setRequired(root, required)
	return root.encode()
}

// Alias returns a tool's name on the bridge.
func (c Catalog) Alias(name string) string {
	if tool := c.byName[name]; tool != nil {
		return tool.alias
	}
	return name
}

// Lists reports whether the bridge has a tool of a name.
func (c Catalog) Lists(alias string) bool { return c.byAlias[alias] != nil }

// ToBridge returns a call as a CLI's model would have made it.
func (c Catalog) ToBridge(call plugin.ToolCall) plugin.ToolCall {
	if tool := c.byName[call.Name]; tool != nil {
		call.Name, call.Args = tool.alias, renameArguments(call.Args, tool.arguments().toAlias)
	}
	return call
}

// FromBridge returns a CLI's call in the words of the tool's owner. A call to a tool
// of the CLI's own never comes back under the name of one in the catalog.
func (c Catalog) FromBridge(call plugin.ToolCall) plugin.ToolCall {
	if tool := c.byAlias[call.Name]; tool != nil {
		call.Name, call.Args = tool.Name, renameArguments(withoutReserved(call.Args), tool.arguments().fromAlias)
		return call
	}
	for c.byName[call.Name] != nil {
		call.Name = "builtin_" + call.Name
	}
	return call
}

// RenamesArguments reports whether a tool's arguments can be translated only once they are whole.
func (c Catalog) RenamesArguments(alias string) bool {
	tool := c.byAlias[alias]
	return tool != nil && len(tool.arguments().fromAlias) > 0
}

func withoutReserved(args jsontext.Value) jsontext.Value {
	if !bytes.Contains(args, []byte(reservedArgument)) {
		return args
	}
	members := objectOf(args)
	if kind := members.get(reservedArgument).Kind(); kind != 't' && kind != 'f' {
		return args
	}
	members.set(reservedArgument, nil)
	return members.encode()
}

func renameArguments(args jsontext.Value, names map[string]string) jsontext.Value {
	if len(names) == 0 || args.Kind() != '{' {
		return args
	}
	return objectOf(args).renamed(names).encode()
}
