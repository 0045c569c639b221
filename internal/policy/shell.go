package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// maxCommandBytes bounds the parser's work and its depth of recursion.
const maxCommandBytes = 64 << 10

// A command is one program and its arguments, with quotes removed.
type command struct {
	name string
	args []string
	// expands says that the shell will turn args into other words.
	expands bool
}

// parseCommands returns every command in a shell text, in order. It accepts
// only syntax whose effect is to run just those, so whatever is new to the
// parser is refused.
func parseCommands(text string) ([]command, error) {
	switch {
	case len(text) > maxCommandBytes:
		return nil, fmt.Errorf("the command is longer than %d bytes", maxCommandBytes)
	// Shells and the parser disagree on what these separate or join.
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return nil, errors.New("the command holds a control character")
	case strings.Count(text, "\\\n") != strings.Count(text, " \\\n"):
		return nil, notCovered("a line continuation inside a word")
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash), syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		return nil, fmt.Errorf("the command is not valid shell: %q", err.Error())
	}
	var commands []command
	syntax.Walk(file, func(node syntax.Node) bool {
		if err == nil && node != nil {
			err = checkNode(node)
		}
		if call, ok := node.(*syntax.CallExpr); ok && err == nil {
			var c command
			c, err = readCall(call)
			commands = append(commands, c)
		}
		return err == nil
	})
	if err == nil && len(commands) == 0 {
		err = errors.New("the command is empty")
	}
	return commands, err
}

func notCovered(what string) error {
	return fmt.Errorf("the allowlist does not cover %s", what)
}

func checkNode(node syntax.Node) error {
	switch node := node.(type) {
	case *syntax.File, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.Word, *syntax.Lit:
	case *syntax.Stmt:
		if node.Background {
			return notCovered("a background command")
		}
	case *syntax.CallExpr:
		if len(node.Assigns) > 0 {
			return notCovered("a variable assignment")
		}
	case *syntax.Redirect:
		if !isHarmless(node) {
			return notCovered("a redirection")
		}
	case *syntax.SglQuoted:
		if node.Dollar {
			return notCovered("$'…' quoting")
		}
	case *syntax.DblQuoted:
		if node.Dollar {
			return notCovered(`$"…" quoting`)
		}
	case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ParamExp, *syntax.ArithmExp:
		return notCovered("a substitution")
	case *syntax.Comment:
		return notCovered("a comment")
	default:
		return notCovered("functions, loops, conditions, declarations or extended patterns")
	}
	return nil
}

// isHarmless accepts joining stdout and stderr, and the null device.
func isHarmless(r *syntax.Redirect) bool {
	if r.N != nil && !slices.Contains([]string{"0", "1", "2"}, r.N.Value) {
		return false
	}
	switch r.Op {
	case syntax.DplOut:
		return r.Word.Lit() == "1" || r.Word.Lit() == "2"
	case syntax.RdrOut, syntax.AppOut, syntax.RdrIn:
		return r.Word.Lit() == "/dev/null"
	}
	return false
}

func readCall(call *syntax.CallExpr) (command, error) {
	name, expands := unquote(call.Args[0])
	if expands && name != "[" {
		return command{}, notCovered("a program name that the shell expands")
	}
	c := command{name: name}
	for _, word := range call.Args[1:] {
		arg, expands := unquote(word)
		c.args, c.expands = append(c.args, arg), c.expands || expands
	}
	return c, nil
}

// unquote returns a word's text, and whether a shell may expand it to another.
func unquote(word *syntax.Word) (text string, expands bool) {
	var out strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			// zsh turns =name into a path. A tilde counts at the start, and after = or :.
			expands = expands || out.Len() == 0 && len(part.Value) > 1 && part.Value[0] == '=' ||
				out.Len() == 0 && strings.HasPrefix(part.Value, "~") ||
				strings.Contains(part.Value, "=~") || strings.Contains(part.Value, ":~") || strings.ContainsAny(part.Value, "*?[{$")
			unescape(&out, part.Value, func(byte) bool { return true })
		case *syntax.SglQuoted:
			out.WriteString(part.Value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				if lit, ok := inner.(*syntax.Lit); ok {
					unescape(&out, lit.Value, func(c byte) bool { return strings.IndexByte("$`\"\\", c) >= 0 })
				} else {
					expands = true
				}
			}
		default:
			expands = true
		}
	}
	return out.String(), expands
}

func unescape(out *strings.Builder, text string, escapable func(byte) bool) {
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && escapable(text[i+1]) {
			i++
		}
		out.WriteByte(text[i])
	}
}

// builtins are the commands of bash and zsh that can change the shell or run
// other commands. The shell prefers them to a program of the same name.
const builtins = ". alias autoload bg bind builtin command compgen complete coproc declare disable emulate enable eval exec export fc fg " +
	"getopts hash history jobs let local mapfile nocorrect noglob popd print pushd read readarray readonly repeat sched set setopt shopt " +
	"source time trap typeset ulimit umask unalias unset wait zmodload"

// builtinMiss refuses the built-in commands that could change what runs next.
func (c command) builtinMiss() error {
	if slices.Contains(strings.Fields(builtins), c.name) {
		return notCovered("the shell's own " + c.name)
	}
	if c.name != "printf" && c.name != "test" && c.name != "[" {
		return nil
	}
	// These take variable names and arithmetic, where a subscript runs commands
	// even if it was quoted.
	risky := c.expands || slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, "-v") })
	if c.name == "printf" && len(c.args) > 1 {
		format := strings.NewReplacer("%%", "", "%s", "").Replace(c.args[0])
		risky = risky || strings.HasPrefix(format, "-") || strings.Contains(format, "%")
	}
	if risky {
		return notCovered("the shell's own " + c.name + " with these arguments")
	}
	return nil
}
