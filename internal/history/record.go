package history

import (
	"iter"
	"slices"

	"example.com/pinch/plugin"
)

// An Entry is a message and its place in the transcript, counted from 1.
type Entry struct {
	Seq int
	plugin.Message
}

// A Record is a conversation before the current prompt.
type Record struct {
	// Last is the Seq of the newest message.
	Last int
	// Summary covers the messages up to SummarySeq.
	Summary    string
	SummarySeq int
	// Newest yields the messages after a Seq, newest first, so that a reader
	// can stop when it has enough.
	Newest func(after int) iter.Seq2[Entry, error]
}

// RecordOf returns the record of messages in memory.
func RecordOf(summary string, messages []plugin.Message) Record {
	return Record{Last: len(messages), Summary: summary, Newest: func(after int) iter.Seq2[Entry, error] {
		return func(yield func(Entry, error) bool) {
			for i, message := range slices.Backward(messages) {
				if i < after || !yield(Entry{i + 1, message}, nil) {
					return
				}
			}
		}
	}}
}

// A Conversation is what a turn knows of its own past.
type Conversation struct {
	Record Record
	// Input is the message to answer, or the assistant's that is to be continued.
	Input plugin.Message
	// Draft is what earlier attempts have done of the answer: tools that ran, and text that stands.
	Draft []plugin.Part
	// Resent says that the client sends the whole history with each request.
	// Record is then that history, and Heads holds its digest through each message.
	Resent bool
	Heads  []string
	// Tokens is about what the summary and the messages after it take.
	Tokens int
	// SummaryRoom is the room of the model that the summary had to be written
	// for. It is zero if a person asked for the summary.
	SummaryRoom int
	// Preludes come from the CLIs that have failed in this turn, in the chain's order.
	Preludes []*Prelude
}

// Outgrows reports whether the summary was written for a smaller model than one
// with this room. One turn on a small fallback must not cost the others their detail.
func (c Conversation) Outgrows(room int) bool { return c.SummaryRoom > 0 && room > c.SummaryRoom }

// NeedsSummary reports whether older turns should be summarised before a model
// with this room is asked. The floor is the last message that it may not read.
func (c Conversation) NeedsSummary(room, floor int) bool {
	overflows := c.Tokens+Tokens(Size(c.Input)) > room
	return overflows && c.prelude(floor, Budget{}) == nil
}

// ResultsOf returns the tool results among a message's parts.
func ResultsOf(message plugin.Message) (results []*plugin.ToolResult) {
	for _, part := range message.Parts {
		if part.Result != nil {
			results = append(results, part.Result)
		}
	}
	return results
}

// IsToolRun reports whether a part is a tool that ran within an answer.
func IsToolRun(part plugin.Part) bool { return part.Call != nil && part.Result != nil }

// ToolRunsOf returns the tools that ran among an answer's parts.
func ToolRunsOf(parts []plugin.Part) []plugin.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(part plugin.Part) bool { return !IsToolRun(part) })
}

// withInputAsDraft turns a conversation that ends with the assistant into one that
// ends with the user, and whose answer has been begun.
func (c Conversation) withInputAsDraft() (Conversation, error) {
	begun, whole := c.Input.Parts, c.Record
	for entry, err := range whole.Newest(whole.Last - 1) {
		if err != nil {
			return c, err
		}
		c.Input = entry.Message
	}
	c.Record.Last--
	c.Record.Newest = func(after int) iter.Seq2[Entry, error] {
		return func(yield func(Entry, error) bool) {
			for entry, err := range whole.Newest(after) {
				if entry.Seq != whole.Last && !yield(entry, err) {
					return
				}
			}
		}
	}
	if last := len(begun) - 1; last >= 0 && len(c.Draft) > 0 && begun[last].IsText() && c.Draft[0].IsText() {
		joined := plugin.Part{Text: begun[last].Text + c.Draft[0].Text}
		c.Draft = slices.Concat(begun[:last], []plugin.Part{joined}, c.Draft[1:])
	} else {
		c.Draft = slices.Concat(begun, c.Draft)
	}
	return c, nil
}

// startsWith reports whether the conversation's first messages are those of a digest.
// Only a resent history can have others than it once had.
func (c Conversation) startsWith(count int, head string) bool {
	return count <= c.Record.Last && (!c.Resent || c.headAt(count) == head)
}

// headAt returns the digest of a resent history's first messages, or "".
func (c Conversation) headAt(count int) string {
	if count == 0 || count > len(c.Heads) {
		return ""
	}
	return c.Heads[count-1]
}

// first returns so many messages from the conversation's start.
func (c Conversation) first(count int) ([]plugin.Message, error) {
	messages := make([]plugin.Message, count)
	for entry, err := range c.Record.Newest(0) {
		if err != nil {
			return nil, err
		}
		if entry.Seq <= count {
			messages[entry.Seq-1] = entry.Message
		}
	}
	return messages, nil
}

// messageAfter returns the message that follows so many, which may be the input.
func (c Conversation) messageAfter(count int) (plugin.Message, error) {
	next := c.Input
	for entry, err := range c.Record.Newest(count) {
		if err != nil {
			return next, err
		}
		next = entry.Message
	}
	return next, nil
}
