package history

import (
	"slices"

	"example.com/pinch/plugin"
)

// An Excerpt is the part of a conversation that a backend is sent.
type Excerpt struct {
	Summary  string
	Messages []plugin.Message
	// Truncated says that something did not fit.
	Truncated bool
	// skippedKnown says that the span's known prompt came first, and was left out.
	skippedKnown bool
}

// Empty reports whether there is nothing to send.
func (e Excerpt) Empty() bool { return e.Summary == "" && len(e.Messages) == 0 && !e.Truncated }

// A span is the part of a record that a backend lacks.
type span struct {
	// after is the Seq after which it starts.
	after int
	// known is the digest of a prompt that the backend holds already, if that comes first.
	known   string
	summary summaryUse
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
	for _, message := range excerpt.Messages {
		budget.Limit -= budget.size(message)
	}
	excerpt.Summary = budget.Cut(record.Summary)
	excerpt.Truncated = excerpt.Truncated || excerpt.Summary != record.Summary
	return excerpt, err
}

// newest reads as many of a span's messages as fit, from its end.
func newest(record Record, s span, budget Budget) (Excerpt, error) {
	// Part of a long message is worth more than none, but a scrap is not.
	const worthKeeping = 200
	var excerpt Excerpt
	if s.after >= record.Last {
		return excerpt, nil
	}
	for entry, err := range record.Newest(s.after) {
		if err != nil {
			return excerpt, err
		}
		if entry.Seq == s.after+1 && s.known != "" && Digest(entry.Message) == s.known {
			excerpt.skippedKnown = true
			break
		}
		size := budget.size(entry.Message)
		if size > budget.Limit {
			excerpt.Truncated = true
			budget.Limit -= labelBytes
			if budget.Limit >= worthKeeping {
				excerpt.Messages = append(excerpt.Messages, plugin.TextMessage(entry.Role, budget.Cut(Flatten(entry.Parts))))
			}
			break
		}
		budget.Limit -= size
		excerpt.Messages = append(excerpt.Messages, entry.Message)
	}
	slices.Reverse(excerpt.Messages)
	return excerpt, nil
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
