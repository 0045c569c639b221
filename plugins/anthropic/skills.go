package anthropic

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	// Older releases attach the files even while the Read tool is denied.
	if !launch.Policy.Unrestricted() {
		skill.Body = escapeMentions(skill.Body, launch.Dir)
	}
	entries, err := os.ReadDir(skill.Dir)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return strings.EqualFold(entry.Name(), skillFile) })
	text := fmt.Sprintf("---\nname: %q\ndescription: %s\n---\n%s\n", skill.Name, description, skill.Body)
	// Claude's own read tool is off, or may be held to the workspace.
	if len(others) > 0 && launch.MCP != nil && !launch.Policy.Unrestricted() {
		text += fmt.Sprintf("\nTo read another file of this skill, call skill_read with the name %q and the file's path within the skill's folder.\n", skill.Name)
	}
	path, err := launch.WriteFile(filepath.Join(skillsPlugin, "skills", skill.Name, skillFile), []byte(text))
	if err != nil {
		return err
	}
	for _, entry := range others {
		if err := os.Symlink(filepath.Join(skill.Dir, entry.Name()), filepath.Join(filepath.Dir(path), entry.Name())); err != nil {
			return err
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
