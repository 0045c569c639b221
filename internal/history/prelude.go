package history

import (
	"math"
	"slices"

	"example.com/pinch/plugin"
)

// A Prelude is the conversation as a failed CLI's own transcript has it,
// followed by the turns that this CLI missed.
type Prelude struct {
	record Record
	// foreign counts the prompts that the user gave to the CLI outside pinch.
	foreign int
}

// NewPrelude joins a CLI's transcript with what its settled binding has missed of
// our record. It returns nil if our record knows more than the result would.
func NewPrelude(transcript *plugin.Transcript, binding Binding, ours Record) (*Prelude, error) {
	// A session that began at a change of identity lacks all that came before.
	if binding.Floor > 0 || binding.Partial && transcript.Foreign == 0 {
		return nil, nil
	}
	missed, err := newest(ours, span{after: binding.Cursor, heldPrompt: binding.Unanswered}, Budget{Limit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	messages := slices.Concat(transcript.Messages, missed.Messages)
	return &Prelude{record: RecordOf(transcript.Summary, messages), foreign: transcript.Foreign}, nil
}

// prelude returns the prelude that serves a backend better than our own record,
// or nil. One does if its CLI has compacted or holds turns that we lack, or if our
// record has no summary and does not fit.
func (c Conversation) prelude(floor int, budget Budget) *Prelude {
	// A CLI's transcript does not show where another backend's identity changed.
	if c.Resent || floor > 0 {
		return nil
	}
	oursOverflows := c.Record.SummarySeq == 0 && c.Tokens > Tokens(budget.Limit)
	for _, p := range c.Preludes {
		if p.record.Summary != "" || p.foreign > 0 || oursOverflows {
			return p
		}
	}
	return nil
}
