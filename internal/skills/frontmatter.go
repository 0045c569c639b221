package skills

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"example.com/pinch/internal/json5"
)

const maxNameChars = 64

// frontMatter is what the head of a SKILL.md says. Name and description are
// each one line.
type frontMatter struct {
	name        string
	description string
	// hidden is disable-model-invocation.
	hidden bool
	needs  needs
}

// needs is metadata.openclaw.
type needs struct {
	Always     bool   `yaml:"always"`
	OS         words  `yaml:"os"`
	PrimaryEnv string `yaml:"primaryEnv"`
	SkillKey   string `yaml:"skillKey"`
	Requires   struct {
		Bins    words `yaml:"bins"`
		AnyBins words `yaml:"anyBins"`
		Env     words `yaml:"env"`
		Config  words `yaml:"config"`
	} `yaml:"requires"`
}

// words are a list, or one string with commas.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*w = strings.Fields(strings.ReplaceAll(node.Value, ",", " "))
		return nil
	}
	return node.Decode((*[]string)(w))
}

// parseFrontMatter reads each key by itself, so that one that is not quite
// YAML, such as "description: Use when: asked", spoils no other.
func parseFrontMatter(text, folder string) (frontMatter, error) {
	fields, err := splitFields(text)
	if err != nil {
		return frontMatter{}, err
	}
	front := frontMatter{
		name:        cmp.Or(scalar(fields["name"]), oneLine(folder)),
		description: prose(fields["description"]),
		hidden:      slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(scalar(fields["disable-model-invocation"]))),
	}
	if front.description == "" {
		return front, errors.New("its front matter needs a description that says when to use it")
	}
	if utf8.RuneCountInString(front.name) > maxNameChars {
		return front, fmt.Errorf("its name is longer than %d characters", maxNameChars)
	}
	if front.needs, err = parseMetadata(fields["metadata"]); err != nil {
		return front, fmt.Errorf("its metadata cannot be read: %s", oneLine(err.Error()))
	}
	return front, nil
}

// splitFields returns the text after each top-level key, by lower-case key.
func splitFields(text string) (map[string]string, error) {
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if strings.TrimSpace(first) != "---" {
		return nil, errors.New(`it must start with front matter: a line "---", name and description, and "---" again`)
	}
	fields := map[string]string{}
	key, start, offset, indent := "", 0, 0, -1
	openBraces := 0 // JSON metadata need not be indented.
	for line := range strings.Lines(rest) {
		body := strings.TrimLeft(line, " \t")
		name, _, isField := strings.Cut(body, ":")
		name = strings.Trim(name, " \t\"'")
		isField = isField && name != "" && !strings.ContainsAny(name, " #{}[]") && openBraces <= 0 && (indent < 0 || len(line)-len(body) <= indent)
		isEnd := isFence(line)
		if isField || isEnd {
			fields[key] = rest[start:offset]
		}
		if isEnd {
			return fields, nil
		}
		if isField {
			key, indent, start = strings.ToLower(name), len(line)-len(body), offset+strings.IndexByte(line, ':')+1
		}
		if key == "metadata" && (openBraces > 0 || strings.HasPrefix(strings.TrimSpace(rest[max(start, offset):offset+len(line)]), "{")) {
			openBraces += strings.Count(line, "{") - strings.Count(line, "}")
		}
		offset += len(line)
	}
	return nil, errors.New(`its front matter has no closing "---" line`)
}

func isFence(line string) bool { return strings.TrimRight(line, " \t\n") == "---" }

func decodeField(raw string) (*yaml.Node, error) {
	var field struct{ Value yaml.Node }
	err := yaml.Unmarshal([]byte("value: "+raw), &field)
	return &field.Value, err
}

// scalar returns a field as YAML reads it if that gives a string, else as written.
func scalar(raw string) string {
	if !strings.ContainsAny(raw, `"'|>#`) {
		return oneLine(raw)
	}
	if node, err := decodeField(raw); err == nil && node.Kind == yaml.ScalarNode {
		raw = node.Value
	}
	return oneLine(raw)
}

// prose is like scalar, but keeps the " #12" that YAML would take for a comment.
func prose(raw string) string {
	if text := oneLine(raw); text != "" && !strings.ContainsAny(text[:1], `"'|>`) {
		return text
	}
	return scalar(raw)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func parseMetadata(raw string) (needs, error) {
	// Other programs keep their own metadata here, in any shape.
	if !strings.Contains(raw, "openclaw") && !strings.Contains(raw, "clawdbot") {
		return needs{}, nil
	}
	node, err := metadataNode(raw)
	if err != nil {
		return needs{}, err
	}
	var metadata struct{ OpenClaw, Clawdbot *needs }
	if err := node.Decode(&metadata); err != nil {
		return needs{}, err
	}
	return *cmp.Or(metadata.OpenClaw, metadata.Clawdbot, &needs{}), nil
}

// metadataNode takes JSON5, YAML, or a string that holds JSON5.
func metadataNode(raw string) (*yaml.Node, error) {
	if value, err := json5.Parse("metadata", raw); err == nil && value.Kind == json5.Object {
		return toYAML(value), nil
	}
	node, err := decodeField(raw)
	if err != nil || node.Kind != yaml.ScalarNode {
		return node, err
	}
	value, err := json5.Parse("metadata", node.Value)
	if err != nil {
		return nil, err
	}
	return toYAML(value), nil
}

func toYAML(value *json5.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value.Kind {
	case json5.Object:
		node.Kind = yaml.MappingNode
		for _, member := range value.Object {
			node.Content = append(node.Content, toYAML(member.Key), toYAML(member.Value))
		}
	case json5.Array:
		node.Kind = yaml.SequenceNode
		for _, item := range value.Array {
			node.Content = append(node.Content, toYAML(item))
		}
	case json5.String:
		node.SetString(value.String)
	default:
		node.Value = value.Raw()
	}
	return node
}
