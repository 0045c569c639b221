package anthropic

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"example.com/pinch/plugin"
)

const (
	skillsPlugin = "pinch-skills"
	skillFile    = "SKILL.md"
)

// addSkills gives Claude the skills as a plugin.
func addSkills(launch *plugin.Launch) error {
	if len(launch.Skills) == 0 {
		return nil
	}
	for _, skill := range launch.Skills {
		if err := writeSkill(launch, skill); err != nil {
			return fmt.Errorf("skill %s: %w", skill.Name, err)
		}
	}
	launch.Args = append(launch.Args, "--plugin-dir", filepath.Join(launch.TempDir, skillsPlugin))
	return nil
}

// writeSkill writes a SKILL.md anew, beside links to the skill's other files.
// Claude is stricter than pinch about the original's name and syntax, and would
// take hooks, permissions and a model from its front matter.
func writeSkill(launch *plugin.Launch, skill plugin.Skill) error {
	description, err := plugin.EncodeJSON(skill.Description)
	if err != nil {
		return err
	}
	if !launch.Policy.Unrestricted() {
		skill.Body = escapeMentions(skill.Body, launch.Dir)
	}
	text := fmt.Sprintf("---\nname: %q\ndescription: %s\n---\n%s\n", skill.Name, description, skill.Body)
	path, writeErr := launch.WriteFile(filepath.Join(skillsPlugin, "skills", skill.Name, skillFile), []byte(text))
	entries, readErr := os.ReadDir(skill.Dir)
	if err := errors.Join(writeErr, readErr); err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.EqualFold(name, skillFile) {
			if err := os.Symlink(filepath.Join(skill.Dir, name), filepath.Join(filepath.Dir(path), name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// escapeMentions keeps Claude from attaching the files that a skill names as
// "@path", which it does without asking. A word that can name no file, such as
// a decorator or an npm scope, is left as it is.
func escapeMentions(text, workspace string) string {
	return regexp.MustCompile(`\B@[^\s\pZ@]+`).ReplaceAllStringFunc(text, func(mention string) string {
		name := mention[1:]
		if end := strings.IndexFunc(name, func(r rune) bool { return r != '_' && !unicode.In(r, unicode.Letter, unicode.Digit) }); end >= 0 {
			name = name[:end]
		}
		inWorkspace, _ := fs.Glob(os.DirFS(workspace), name+"*")
		if name == "" || len(inWorkspace) > 0 || strings.Contains(mention, "..") || strings.Contains(mention, "$") {
			return `\` + mention
		}
		return mention
	})
}
