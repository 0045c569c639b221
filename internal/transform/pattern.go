package transform

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
)

const (
	// matchTimeout keeps a pattern that backtracks without end from holding a turn.
	matchTimeout = 2 * time.Second
	// backtrackSlots lets a repeated group, such as (.|\n)*, cross a long answer.
	backtrackSlots = 16 << 20
)

// A pattern is a rule written as a JavaScript regular expression.
type pattern struct {
	re *regexp2.Regexp
	to string
	// count is how many matches to replace; -1 is all.
	count int
	// byLine says that rewriting each line alone gives the same text.
	byLine bool
}

// splitPattern takes "/source/flags" apart. A path such as /usr/bin or
// /usr/bin/ is no pattern.
func splitPattern(from string) (source, flags string, ok bool) {
	end := strings.LastIndexByte(from, '/')
	if from[0] != '/' || end < 2 {
		return "", "", false
	}
	source, flags = from[1:end], from[end+1:]
	for _, flag := range flags {
		if !strings.ContainsRune("dgimsuvy", flag) || strings.Count(flags, string(flag)) > 1 {
			return "", "", false
		}
	}
	isPath := flags == "" && strings.Contains(source, "/") && !strings.ContainsAny(source, `\[(|*^$`)
	return source, flags, !isPath
}

func compilePattern(source, flags, to string) (*pattern, error) {
	p := &pattern{count: 1}
	options := regexp2.ECMAScript
	for _, flag := range flags {
		switch flag {
		case 'g':
			p.count = -1
		case 'i':
			options |= regexp2.IgnoreCase
		case 'm':
			options |= regexp2.Multiline
		case 's':
			options |= regexp2.Singleline
		case 'u':
			options |= regexp2.Unicode
		default:
			return nil, fmt.Errorf("the flag %c is not supported: use g, i, m, s or u", flag)
		}
	}
	// Folding case is slow, and a line feed has none.
	tree, err := syntax.Parse(source, syntax.ParseOptions{RegexOptions: syntax.RegexOptions(options &^ regexp2.IgnoreCase)})
	if err != nil {
		return nil, err
	}
	if p.re, err = regexp2.Compile(source, options, regexp2.OptionMaxBacktrackingStackSize(backtrackSlots)); err != nil {
		return nil, err
	}
	p.re.MatchTimeout = matchTimeout
	if p.to, err = translateReplacement(to, p.re); err != nil {
		return nil, err
	}
	quotesSurroundings := strings.Contains(to, "$`") || strings.Contains(to, "$'")
	p.byLine = p.count < 0 && !quotesSurroundings && !looksBeyondLine(tree.Root)
	return p, nil
}

// translateReplacement turns JavaScript's replacement syntax into regexp2's,
// which has no $<name> and gives a meaning to $0, ${name}, $+ and $_.
func translateReplacement(to string, re *regexp2.Regexp) (string, error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(to, "$")
		out.WriteString(before)
		name, afterName, closed := strings.Cut(rest, ">")
		switch {
		case !found:
			return out.String(), nil
		case closed && strings.HasPrefix(name, "<"):
			if re.GroupNumberFromName(name[1:]) < 0 {
				return "", fmt.Errorf(`"to" uses $%s>, but the pattern has no group of that name`, name)
			}
			out.WriteString("${" + name[1:] + "}")
			to = afterName
		case startsWithOneOf(rest, "$&`'123456789"),
			startsWithOneOf(rest, "0") && startsWithOneOf(rest[1:], "123456789") && int(rest[1]-'0') < len(re.GetGroupNumbers()):
			out.WriteString("$" + rest[:1])
			to = rest[1:]
		default:
			out.WriteString("$$")
			to = rest
		}
	}
}

func startsWithOneOf(text, chars string) bool {
	return text != "" && strings.IndexByte(chars, text[0]) >= 0
}

// looksBeyondLine reports whether any part of an expression, lookarounds
// included, can match a line feed or is tied to an end of the whole text.
func looksBeyondLine(node *syntax.RegexNode) bool {
	switch {
	case slices.Contains([]syntax.NodeType{syntax.NtBeginning, syntax.NtStart, syntax.NtEnd, syntax.NtEndZ}, node.T):
		return true
	case node.Set != nil:
		return node.Set.CharIn('\n')
	case node.IsNotoneFamily():
		return node.Ch != '\n'
	}
	return node.Ch == '\n' || slices.Contains(node.Str, '\n') || slices.ContainsFunc(node.Children, looksBeyondLine)
}

func (p *pattern) apply(text string) (string, error) {
	out, err := p.re.Replace(text, p.to, -1, p.count)
	if err != nil {
		// regexp2's own error quotes the whole text.
		return "", fmt.Errorf("text transform /%s/ backtracks too much: simplify the pattern", p.re)
	}
	return out, nil
}

func (p *pattern) stream() stage { return &patternStage{pattern: p} }
