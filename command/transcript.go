package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/pinch"
	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// overview shows a transcript for reading at a terminal, with each failed
// attempt where it happened.
func overview(t *pinch.Transcript) string {
	var out strings.Builder
	var ended, summary string
	var own []string
	if !t.Ended.IsZero() {
		ended = localTime(t.Ended)
	}
	if t.SummarySeq > 0 {
		summary = "stands for the first " + plural(t.SummarySeq, "message")
	}
	for _, backend := range slices.Sorted(maps.Keys(t.CLISessions)) {
		own = append(own, backend+" "+t.CLISessions[backend])
	}
	out.WriteString(fields("", "session", t.Key, "agent", t.Agent, "id", t.ID, "started", localTime(t.Created), "reset", ended,
		"pinned", t.PinnedModel, "thinking", string(t.Thinking), "summary", summary, "resumes", strings.Join(own, ", "),
		"tokens", fmt.Sprintf("%d in, %d out, %d from cache", t.Usage.Input+t.Usage.CacheWrite, t.Usage.Output, t.Usage.CacheRead)))
	if hidden := t.Messages - len(t.Entries); hidden > 0 {
		fmt.Fprintf(&out, "\n(after %s; --last 0 shows all)\n", plural(hidden, "earlier message"))
	}
	turns := t.Turns
	failuresUpTo := func(seq int) {
		for ; len(turns) > 0 && (turns[0].Seq < seq || turns[0].Seq == seq && turns[0].Answered); turns = turns[1:] {
			out.WriteString(describeFailures(turns[0]))
		}
	}
	for _, entry := range t.Entries {
		failuresUpTo(entry.Seq)
		fmt.Fprintf(&out, "\n%s\n", heading(entry))
		text := history.Flatten(entry.Parts)
		// The margin keeps a message's lines from passing for headings.
		out.WriteString(indent("  ", text))
	}
	failuresUpTo(t.Messages + 1)
	return out.String()
}

func describeFailures(turn pinch.TurnRecord) string {
	var text string
	for _, attempt := range turn.Attempts {
		if attempt.Outcome != pinch.Answered {
			text += fmt.Sprintf("! %s %s (%s): %s\n", attempt.Ref(), attempt.Outcome, attempt.Reason, attempt.Error)
		}
	}
	if !turn.Answered {
		text += "! nobody answered the turn of " + localTime(turn.At) + "\n"
	}
	if text == "" {
		return ""
	}
	return "\n" + text
}

func heading(entry pinch.StoredMessage) string {
	text := speaker(entry) + ", " + localTime(entry.At)
	if entry.Follows > 0 {
		text += fmt.Sprintf(" (a fork, in place of %s above)", plural(entry.Seq-entry.Follows-1, "message"))
	}
	return text
}

func speaker(entry pinch.StoredMessage) string {
	switch {
	case entry.Role == plugin.Assistant:
		return strings.Join(append(slices.Clone(entry.BegunBy), cmp.Or(entry.Model, "assistant")), ", then ")
	case slices.ContainsFunc(entry.Parts, func(p plugin.Part) bool { return p.Result == nil }):
		return "user"
	}
	return "tools"
}

func indent(margin, text string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.TrimRight(text, "\n") + "\n") {
		out.WriteString(margin + line)
	}
	return out.String()
}

// markdown leaves the messages as they were written, since most are Markdown.
func markdown(t *pinch.Transcript) string {
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n\nAgent %s, session %s, started %s.\n", cmp.Or(t.Key, "Conversation"), t.Agent, t.ID, localTime(t.Created))
	for _, entry := range t.Entries {
		fmt.Fprintf(&out, "\n## %s\n", heading(entry))
		for i, part := range entry.Parts {
			switch text := history.Flatten(entry.Parts[i : i+1]); {
			case text == "":
			case part.Call != nil || part.Result != nil:
				out.WriteString("\n" + fenced(text))
			default:
				out.WriteString("\n" + indent("", text))
			}
		}
	}
	return out.String()
}

// fenced uses a fence that is longer than any in the text.
func fenced(text string) string {
	longest, run := 2, 0
	for _, r := range text {
		run++
		if r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1) + "\n"
	return fence + indent("", text) + fence
}
