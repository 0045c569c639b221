package history

import (
	"slices"

	"example.com/pinch/plugin"
)

// shortResultBytes is what stays of a tool's result where there is no room for all of it.
const shortResultBytes = 4000

// An Excerpt is the part of a conversation that a backend is sent.
type Excerpt struct {
	Summary  string
	Messages []plugin.Message
	// Truncated says that something did not fit, and LeftOut how many whole messages.
	Truncated bool
	LeftOut   int
	// resultsCut says that long tool results were shortened, so that more messages fit.
	resultsCut bool
}

// Empty reports whether there is nothing to send.
func (e Excerpt) Empty() bool { return e.Summary == "" && len(e.Messages) == 0 && !e.Truncated }

// A span is the part of a record that a backend lacks.
type span struct {
	// after is the Seq after which it starts.
	after int
	// heldPrompt is the digest of a prompt that the backend holds already, if that comes first.
	heldPrompt string
	summary    summaryUse
}

// A summaryUse says when a record's summary is part of a span.
type summaryUse int

const (
	noSummary summaryUse = iota
	// summaryIfNeeded lets it stand in for the messages that it covers, if they do not fit.
	summaryIfNeeded
	// summaryFirst puts it before the messages.
	summaryFirst
)

// take reads the span within a budget. The newest messages win, and an oversized
// summary leaves them half.
func (s span) take(record Record, budget Budget) (Excerpt, error) {
	if record.Summary == "" || s.summary == noSummary {
		return newest(record, s, budget)
	}
	if s.summary == summaryIfNeeded {
		excerpt, err := newest(record, s, budget)
		if err != nil || !excerpt.Truncated {
			return excerpt, err
		}
		s = span{after: max(s.after, record.SummarySeq)}
	}
	forMessages := budget
	forMessages.Limit = max(budget.Limit/2, budget.Limit-budget.length(record.Summary))
	excerpt, err := newest(record, s, forMessages)
	used := 0
	for _, message := range excerpt.Messages {
		used += budget.size(message)
	}
	// The mark in a message that was cut may take a few bytes more than its share.
	budget.Limit -= min(used, forMessages.Limit)
	excerpt.Summary = budget.Cut(record.Summary)
	excerpt.Truncated = excerpt.Truncated || excerpt.Summary != record.Summary
	return excerpt, err
}

// newest reads as many of a span's messages as fit, from its end. What was said is
// worth more than the whole of an old tool result, so outside the newest half of the
// budget results are shortened, and made whole again if room is left.
func newest(record Record, s span, budget Budget) (Excerpt, error) {
	var excerpt Excerpt
	if s.after >= record.Last {
		return excerpt, nil
	}
	half := budget.Limit / 2
	var shortened []shortenedMessage
	for entry, err := range record.Newest(s.after) {
		if err != nil {
			return excerpt, err
		}
		if entry.Seq == s.after+1 && s.heldPrompt != "" && Digest(entry.Message) == s.heldPrompt {
			break
		}
		message, wholeSize := entry.Message, budget.size(entry.Message)
		size := wholeSize
		if budget.Limit-wholeSize < half {
			message.Parts = cutResults(message.Parts, shortResultBytes)
			size = budget.size(message)
		}
		if size > budget.Limit {
			excerpt.endWithPartOf(message, entry.Seq-s.after, budget)
			budget.Limit = 0
			break
		}
		if extra := wholeSize - size; extra > budget.Limit-size {
			excerpt.resultsCut = true
		} else if extra > 0 {
			shortened = append(shortened, shortenedMessage{len(excerpt.Messages), entry.Message, extra})
		}
		budget.Limit -= size
		excerpt.Messages = append(excerpt.Messages, message)
	}
	excerpt.restore(shortened, budget.Limit)
	slices.Reverse(excerpt.Messages)
	return excerpt, nil
}

// A shortenedMessage is one of an excerpt's, which would take extra bytes whole.
type shortenedMessage struct {
	index int
	whole plugin.Message
	extra int
}

// restore makes as many messages whole again as fit into so many bytes, the newest first.
func (e *Excerpt) restore(shortened []shortenedMessage, room int) {
	for _, m := range shortened {
		if m.extra > room {
			e.resultsCut = true
			continue
		}
		room -= m.extra
		e.Messages[m.index] = m.whole
	}
}

// shortenToolRuns cuts the results of tools that ran within answers, the oldest first,
// until the excerpt fits into so many bytes.
func (e *Excerpt) shortenToolRuns(room int) {
	const tersestResultBytes = 200
	for _, message := range e.Messages {
		room -= Size(message)
	}
	for _, limit := range []int{shortResultBytes, tersestResultBytes} {
		for i, message := range e.Messages {
			if room >= 0 {
				return
			}
			if message.Role == plugin.Assistant {
				e.Messages[i].Parts = cutResults(message.Parts, limit)
				saved := Size(message) - Size(e.Messages[i])
				room, e.resultsCut = room+saved, e.resultsCut || saved > 0
			}
		}
	}
}

// endWithPartOf takes what fits of the newest of so many messages that are left.
func (e *Excerpt) endWithPartOf(message plugin.Message, left int, budget Budget) {
	// Part of a long message is worth more than none, but a scrap is not.
	const worthKeeping = 200
	e.Truncated, e.LeftOut = true, left
	budget.Limit -= labelBytes
	if budget.Limit >= worthKeeping {
		e.Messages = append(e.Messages, plugin.TextMessage(message.Role, budget.Cut(Flatten(message.Parts))))
		e.LeftOut--
	}
}

// fitDraft shortens a draft's results, all alike, if it is larger than so many bytes.
func fitDraft(draft []plugin.Part, limit int) (_ []plugin.Part, cut bool) {
	fitted, size := draft, Budget{}.sizeOfParts(draft)
	for each := limit; each >= shortResultBytes && (Budget{}).sizeOfParts(fitted) > limit; each = each * 3 / 4 {
		fitted = cutResults(draft, each)
	}
	return fitted, Budget{}.sizeOfParts(fitted) < size
}

// cutResults returns parts in which no text of a tool's result has more than so many bytes.
func cutResults(parts []plugin.Part, limit int) []plugin.Part {
	if !slices.ContainsFunc(parts, func(part plugin.Part) bool { return part.Result != nil }) {
		return parts
	}
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part.Result == nil {
			continue
		}
		result := *part.Result
		result.Parts = slices.Clone(result.Parts)
		for j := range result.Parts {
			result.Parts[j].Text = Budget{Limit: limit}.Cut(result.Parts[j].Text)
		}
		parts[i].Result = &result
	}
	return parts
}

// withoutImages returns a copy of parts in which the first count images are text,
// and how many more would have had to be.
func withoutImages(parts []plugin.Part, count int) (_ []plugin.Part, more int) {
	parts = slices.Clone(parts)
	for i, part := range parts {
		switch {
		case count == 0:
			return parts, 0
		case part.Image != nil:
			parts[i] = plugin.Part{Text: imageLeftOut}
			count--
		case part.Result != nil:
			result := *part.Result
			result.Parts, count = withoutImages(result.Parts, count)
			parts[i].Result = &result
		}
	}
	return parts, count
}
