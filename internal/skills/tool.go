package skills

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	maxCatalogChars = 18_000
	catalogHead     = "# Skills\n\nWhen a task fits one of these skills, first get its instructions with the skill_read tool, then follow them.\n"
)

// Catalog lists the skills for a system prompt, or is empty. If they do not
// fit, the longest descriptions are shortened, so that no skill goes unnamed.
func (s *Set) Catalog() string {
	if s.Empty() {
		return ""
	}
	limit := s.descriptionLimit()
	var out strings.Builder
	out.WriteString(catalogHead)
	for _, skill := range s.skills {
		description := skill.description
		if utf8.RuneCountInString(description) > limit {
			description = fmt.Sprintf("%.*s…", limit-1, description)
		}
		fmt.Fprintf(&out, "\n- %s: %s", skill.name, description)
	}
	return out.String()
}

// descriptionLimit returns the greatest length of description at which the catalog fits.
func (s *Set) descriptionLimit() int {
	room := maxCatalogChars - len(catalogHead)
	var sizes []int
	for _, skill := range s.skills {
		room -= utf8.RuneCountInString(skill.name) + len("\n- : ")
		sizes = append(sizes, utf8.RuneCountInString(skill.description))
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return maxCatalogChars
}

// Tool returns skill_read, by which a model follows the [Set.Catalog].
func (s *Set) Tool() plugin.Tool {
	return plugin.Tool{
		Name:        "skill_read",
		Description: "Returns the instructions of a listed skill, or a text file in that skill's folder.",
		Schema: jsontext.Value(`{"type":"object","properties":{"name":{"type":"string","description":"The skill's name."},` +
			`"path":{"type":"string","description":"A file in the skill's folder. Omit it for the instructions."}},"required":["name"]}`),
		Run: func(_ context.Context, _ plugin.Grant, raw jsontext.Value) ([]plugin.Part, error) {
			var args struct {
				Name string `json:"name"`
				Path string `json:"path"`
			}
			if plugin.DecodeJSON(raw, &args) != nil {
				return nil, errors.New("give name, and optionally path, as strings")
			}
			text, err := s.read(args.Name, args.Path)
			if err != nil {
				return nil, err
			}
			return []plugin.Part{{Text: text}}, nil
		},
	}
}

func (s *Set) read(name, path string) (string, error) {
	i := slices.IndexFunc(s.skills, func(skill skill) bool { return skill.name == name })
	if i < 0 {
		return "", fmt.Errorf("no skill is called %q: use a name from the list of skills", name)
	}
	skill := s.skills[i]
	path = strings.TrimPrefix(strings.TrimPrefix(path, "{baseDir}/"), skill.dir+"/")
	if path == "" || strings.EqualFold(filepath.Clean(path), "SKILL.md") {
		return strings.ReplaceAll(skill.text, "{baseDir}", skill.dir), nil
	}
	return readInside(skill.dir, filepath.Clean(path))
}

func readInside(dir, path string) (string, error) {
	// A skill may keep its keys beside it, in a file such as .env.
	if !filepath.IsLocal(path) || strings.Contains("/"+path, "/.") {
		return "", fmt.Errorf("%q is hidden, or is not a file in the skill's folder", path)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	info, err := root.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%q is not a file", path)
	}
	file, err := root.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return textfile.ReadFrom(file, path, maxFileBytes)
}
