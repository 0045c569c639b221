package google

import (
	"slices"
	"strings"
	"unicode"
)

const zeroWidthSpace = "\u200B"

// escape keeps the CLI from acting on a message that it reads from stdin. ACP
// carries text unchanged.
func escape(prompt string, live bool) string {
	if live {
		return prompt
	}
	prompt = escapeFileReferences(prompt)
	if isDroppedOnResume(trimLeadingSpace(prompt)) {
		return zeroWidthSpace + prompt
	}
	return prompt
}

// isDroppedOnResume reports whether the CLI would leave a message out when it
// resumes the session. That includes every message which it might run as a command.
func isDroppedOnResume(prompt string) bool {
	starts := []string{"/", "?", "<session_context>", "<hook_context>"}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(prompt, start) })
}

// trimLeadingSpace counts a byte order mark as white space, as JavaScript does.
func trimLeadingSpace(text string) string {
	return strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

// escapeFileReferences puts a backslash before each @ that could start a path.
// An invisible character would not do: the CLI reads "@x/../notes" as "notes".
func escapeFileReferences(text string) string {
	var escaped strings.Builder
	for {
		before, after, found := strings.Cut(text, "@")
		escaped.WriteString(before)
		if !found {
			return escaped.String()
		}
		if after != "" && !strings.ContainsAny(after[:1], " \t\r\n,;!?()[]{}'`") && !strings.HasSuffix(before, `\`) {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte('@')
		text = after
	}
}
