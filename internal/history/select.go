package history

import (
	"slices"
	"unicode/utf8"

	"example.com/pinch/plugin"
)

const (
	// CharsPerToken is the estimate used wherever no model has counted.
	CharsPerToken = 4
	// imageChars is about what vendors bill for a large image.
	imageChars = 1600 * CharsPerToken
	// labelChars covers a message's role and the space around it.
	labelChars = 13
	cutMark    = "(truncated)"
)

// Cap returns how many characters of history a CLI is sent, given its context
// window in tokens, or zero if that is unknown.
func Cap(window int) int {
	return min(max(window*CharsPerToken/3, 12_288), 1<<20)
}

// Size estimates a message in characters.
func Size(message plugin.Message) int { return labelChars + sizeOfParts(message.Parts) }

func sizeOfParts(parts []plugin.Part) int {
	size := 0
	for _, part := range parts {
		size += utf8.RuneCountInString(part.Text)
		if part.Image != nil {
			size += imageChars
		}
		if part.Call != nil {
			size += labelChars + len(part.Call.Name) + len(part.Call.Args)
		}
		if part.Result != nil {
			size += labelChars + sizeOfParts(part.Result.Parts)
		}
	}
	return size
}

// An Excerpt is the part of a conversation that a backend is sent.
type Excerpt struct {
	Summary  string
	Messages []plugin.Message
	// Truncated says that something did not fit.
	Truncated bool
	// KnownPrompt says that the plan's Known prompt came next in the transcript,
	// and has been left out.
	KnownPrompt bool
}

// Empty reports whether there is nothing to send.
func (e Excerpt) Empty() bool { return e.Summary == "" && len(e.Messages) == 0 && !e.Truncated }

// Select takes what a plan asks for from a record, in at most budget
// characters. The newest messages win, and an oversized summary leaves them half.
func Select(record Record, plan Plan, budget int) (Excerpt, error) {
	if plan.Resume || !plan.Summary {
		excerpt, err := newest(record, plan, budget)
		if err != nil || !excerpt.Truncated || !plan.Summary {
			return excerpt, err
		}
		// The missed turns do not fit, so the summary stands in for the older ones.
		plan.After, plan.Known = max(plan.After, record.SummarySeq), ""
	}
	excerpt, err := newest(record, plan, max(budget/2, budget-utf8.RuneCountInString(record.Summary)))
	for _, message := range excerpt.Messages {
		budget -= Size(message)
	}
	excerpt.Summary = Cut(record.Summary, budget)
	excerpt.Truncated = excerpt.Truncated || excerpt.Summary != record.Summary
	return excerpt, err
}

func newest(record Record, plan Plan, budget int) (Excerpt, error) {
	var excerpt Excerpt
	if plan.After >= record.Last {
		return excerpt, nil
	}
	for entry, err := range record.Newest(plan.After) {
		if err != nil {
			return excerpt, err
		}
		if entry.Seq == plan.After+1 && plan.Known != "" && Digest(entry.Message) == plan.Known {
			excerpt.KnownPrompt = true
			break
		}
		size := Size(entry.Message)
		if size > budget {
			excerpt.Truncated = true
			// Part of a long message is worth more than none, but a scrap is not.
			if room := budget - labelChars; room >= 200 {
				text, _ := Flatten(entry.Parts, 0)
				excerpt.Messages = append(excerpt.Messages, plugin.TextMessage(entry.Role, Cut(text, room)))
			}
			break
		}
		budget -= size
		excerpt.Messages = append(excerpt.Messages, entry.Message)
	}
	slices.Reverse(excerpt.Messages)
	return excerpt, nil
}

// Cut shortens text to at most limit characters, keeping its start and its end
// around a mark.
func Cut(text string, limit int) string {
	if len(text) <= limit || utf8.RuneCountInString(text) <= limit {
		return text
	}
	const gap = "… " + cutMark + " …"
	keep := max(0, limit-utf8.RuneCountInString(gap))
	head, tail := 0, len(text)
	for range keep - keep/4 {
		_, size := utf8.DecodeRuneInString(text[head:])
		head += size
	}
	for range keep / 4 {
		_, size := utf8.DecodeLastRuneInString(text[:tail])
		tail -= size
	}
	return text[:head] + gap + text[tail:]
}
