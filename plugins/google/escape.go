package google

import (
	"strings"
	"unicode"
)

// escape keeps the CLI from acting on a message.
func escape(prompt string, live bool) string {
	if !live {
		prompt = escapeFileReferences(prompt)
	}
	// Some of these starts run a command, also after spaces. The rest make the
	// CLI leave the message out when it resumes the session.
	start := strings.TrimLeftFunc(prompt, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
	for _, special := range []string{"/", "?", "<session_context>", "<hook_context>"} {
		if strings.HasPrefix(start, special) {
			return zeroWidthSpace + prompt
		}
	}
	if live && strings.HasPrefix(start, "$") {
		return zeroWidthSpace + prompt
	}
	return prompt
}

const zeroWidthSpace = "\u200B"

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
