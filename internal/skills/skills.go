// Package skills finds an agent's skills: folders with a SKILL.md that tells a
// model how to do one kind of task.
package skills

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// maxSkills is how many skills a model is told of.
const maxSkills = 150

// A Set is the skills that a model may use in one turn. It does not change
// after [Load].
type Set struct {
	// Problems name each skill or setting that was left out by a fault.
	Problems []string
	// Err is set if a skill that the agent selects is not UTF-8. No turn should
	// run then, since it would run without that skill.
	Err error
	// Required names the variables that the skills require, met or not.
	Required []string

	// skills are sorted by name.
	skills []skill
	env    plugin.Env
}

type skill struct {
	frontMatter
	dir   string
	text  string
	entry config.SkillEntry
	// notText is the error for a SKILL.md that is not UTF-8.
	notText error
}

// Load finds the skills that the agent selects and whose requirements are met.
// Of two with one name, the one in the higher location counts.
func Load(cfg *config.Config, agent config.Agent) *Set {
	set := &Set{env: cfg.Env}
	if agent.Skills != nil && len(agent.Skills) == 0 {
		return set
	}
	finder := finder{report: set.report}
	for _, root := range locations(cfg, agent) {
		finder.search(root, 0)
	}
	gate := gate{cfg: cfg, programs: map[string]bool{}}
	taken := map[string]bool{}
	for _, s := range finder.found {
		if taken[s.name] || agent.Skills != nil && !slices.Contains(agent.Skills, s.name) {
			continue
		}
		taken[s.name] = true
		s.entry = cfg.Skills.Entries[s.key()]
		set.Required = append(set.Required, s.needs.Requires.Env...)
		switch {
		case s.entry.Disabled || s.hidden:
		case s.notText != nil:
			set.Err = errors.Join(set.Err, fmt.Errorf("%w, or set skills.entries[%q].enabled to false", s.notText, s.key()))
		case s.entry.Unusable != nil:
			set.report(s.dir, s.entry.Unusable)
		case gate.admits(s):
			set.skills = append(set.skills, s)
			set.Problems = append(set.Problems, s.envProblems()...)
		}
	}
	if extra := len(set.skills) - maxSkills; extra > 0 {
		set.Problems = append(set.Problems, fmt.Sprintf("%d skills, from %q on, are left out: the limit is %d; choose some in agents.defaults.skills",
			extra, set.skills[maxSkills].name, maxSkills))
		set.skills = set.skills[:maxSkills]
	}
	slices.SortFunc(set.skills, func(a, b skill) int { return cmp.Compare(a.name, b.name) })
	return set
}

func (s *Set) report(path string, err error) {
	s.Problems = append(s.Problems, fmt.Sprintf("skill %s is left out: %v", path, err))
}

// key is the skill's name in skills.entries.
func (s skill) key() string { return cmp.Or(s.needs.SkillKey, s.name) }

// body returns the instructions, with {baseDir} filled in.
func (s skill) body() string {
	_, rest, _ := strings.Cut(strings.TrimSpace(s.text), "\n")
	for line := range strings.Lines(rest) {
		rest = rest[len(line):]
		if isFence(line) {
			break
		}
	}
	return strings.ReplaceAll(rest, "{baseDir}", s.dir)
}

// Empty reports whether a model has no skill to use.
func (s *Set) Empty() bool { return len(s.skills) == 0 }

// Plugin returns the skills for a CLI that loads them itself. Their names are
// safe as folder names, and differ in more than letter case.
func (s *Set) Plugin() []plugin.Skill {
	var list []plugin.Skill
	taken := map[string]bool{}
	for _, skill := range s.skills {
		words := strings.FieldsFunc(strings.ToLower(skill.name), func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_'
		})
		base := cmp.Or(strings.Join(words, "-"), "skill")
		name := base
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[name] = true
		list = append(list, plugin.Skill{Name: name, Description: skill.description, Body: skill.body(), Dir: skill.dir})
	}
	return list
}

// Fingerprint changes with the choice of skills and with any of their SKILL.md
// files. It is empty for an empty set.
func (s *Set) Fingerprint() string {
	if s.Empty() {
		return ""
	}
	hash := sha256.New()
	for _, skill := range s.skills {
		fmt.Fprintf(hash, "%q %d %s", skill.dir, len(skill.text), skill.text)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:12])
}
