package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"example.com/pinch/internal/json5"
	"example.com/pinch/internal/secret"
	"example.com/pinch/internal/textfile"
)

// setDefault sets a variable unless an earlier source gave it a value.
func (l *loader) setDefault(name, value string) {
	if l.Env[name] == "" {
		l.Env[name] = value
	}
}

func (l *loader) readDotEnv() {
	path := filepath.Join(l.StateDir, ".env")
	l.Files = append(l.Files, path)
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			l.fail(asError(err))
		}
		return
	}
	// godotenv expands $NAME, which would cut a key that holds a dollar sign. A
	// NUL can stand in for it, since textfile refuses a file that holds one.
	const dollar = "\x00"
	text = strings.ReplaceAll(textfile.UnixLines(text), "$", dollar)
	variables, err := godotenv.Unmarshal(text + "\n")
	if err != nil {
		// The library's message quotes the file.
		l.fail(&Error{File: path, Line: firstBadLine(text), Column: 1, Problem: "expected NAME=value, with any quote closed"})
	}
	delete(variables, "")
	for name, value := range variables {
		l.setDefault(name, strings.ReplaceAll(value, dollar, "$"))
	}
}

// firstBadLine returns the line where the first unreadable statement starts.
func firstBadLine(text string) int {
	// A quoted value may span lines, but one this long was never closed.
	const maxValueLines = 200
	lines := strings.Split(text, "\n")
	start := 0
	for end := 1; end <= min(len(lines), start+maxValueLines); end++ {
		if _, err := godotenv.Unmarshal(strings.Join(lines[start:end], "\n") + "\n"); err == nil {
			start = end
		}
	}
	return start + 1
}

// readEnvBlock applies env.NAME and env.vars.NAME. One that is built from an
// unset variable stays unset, and so fails only what uses it.
func (l *loader) readEnvBlock(at origin) {
	if at.value == nil {
		return
	}
	for _, m := range at.value.Object {
		switch name := m.Key.String; {
		case name == "vars" && m.Value.Kind == json5.Object:
			l.readEnvBlock(at.member(m))
		case name == "shellEnv":
			l.Ignored = append(l.Ignored, at.member(m).path)
		default:
			l.scope = &part{}
			if value := l.scalar(at.member(m)); l.scope.unusable == nil && value != "" {
				l.setDefault(name, value)
			}
			l.scope = nil
		}
	}
}

// expand fills in a string's ${NAME}s. An unset or empty variable makes the
// part around it unusable, and outside any part fails the whole file.
func (l *loader) expand(at origin) (text string, ok bool) {
	ok = true
	text = replaceVariables(at.value.String, func(name string) string {
		if l.Env[name] == "" && ok {
			ok = false
			if l.scope == nil {
				l.fail(l.unsetError(at, name))
			} else if l.scope.unusable == nil {
				l.scope.unusable = l.unsetError(at, name)
			}
		}
		return l.Env[name]
	})
	return text, ok
}

func (l *loader) unsetError(at origin, name string) *Error {
	return at.errorf("the variable %s is not set; export it, or add it to %s", name, filepath.Join(l.StateDir, ".env"))
}

// replaceVariables replaces each ${NAME}, and turns $${NAME} into ${NAME}.
// What it puts in is not read again.
func replaceVariables(text string, lookUp func(name string) string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text
		}
		name := after[:len(after)-len(strings.TrimLeft(after, variableLetters))]
		rest, closed := strings.CutPrefix(after[len(name):], "}")
		switch {
		case !closed || !isVariableName(name):
			out.WriteString(before + "${")
			rest = after
		case strings.HasSuffix(before, "$"):
			out.WriteString(before + "{" + name + "}")
		default:
			out.WriteString(before + lookUp(name))
		}
		text = rest
	}
}

const variableLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

func isVariableName(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') && strings.Trim(name, variableLetters) == ""
}

// noteSecretVariables records the variables that a string draws on: all of
// them if the string is known to be secret, else those named like secrets.
func (l *loader) noteSecretVariables(value *json5.Value, secret bool) {
	replaceVariables(value.String, func(name string) string {
		// Children cannot do without these, whatever else they are used for.
		ordinary := slices.Contains([]string{"HOME", "PATH", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG"}, name)
		if !ordinary && (secret || namesSecret(name)) {
			l.SecretVariables = append(l.SecretVariables, name)
		}
		return ""
	})
}

func (l *loader) noteSecretsInEnv(owner origin) {
	if env := owner.value.Get("env"); env != nil {
		for _, m := range env.Object {
			l.noteSecretVariables(m.Value, namesSecret(m.Key.String))
		}
	}
}

// namesSecret reports whether a key or a variable is named like a credential.
func namesSecret(name string) bool {
	return secret.ByName(name) >= secret.Possible
}
