package history

import (
	"cmp"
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

// A Situation is everything that decides what a CLI is sent.
type Situation struct {
	// Binding has been settled.
	Binding Binding
	Now     Fingerprint
	Record  Record
	// Lost is why the CLI's session is known to be unusable, if it is.
	Lost string
	// RawAllowed is reseedFromRawTranscriptWhenUncompacted.
	RawAllowed bool
	// OutlivesSummary says that a new summary is no reason to end the CLI's session.
	OutlivesSummary bool
	// CanFinishCall says that the process with the open call is alive, and that
	// the prompt answers that call.
	CanFinishCall bool
}

// A Plan is what to send a CLI.
type Plan struct {
	Resume bool
	// Reason is why a session that existed is not resumed.
	Reason string
	// After is the Seq after which messages are sent.
	After int
	// Known is the digest of a prompt that the CLI already holds at that point.
	Known string
	// Summary says that the summary may stand in for the messages that it covers.
	Summary bool
	// Withheld says that messages which the CLI lacks are not sent. NeedsOptIn
	// says that RawAllowed would change that.
	Withheld   bool
	NeedsOptIn bool

	floor int
}

// Decide returns what to send, and why.
func Decide(s Situation) Plan {
	b, record := s.Binding, s.Record
	plan := Plan{floor: b.Floor}
	switch {
	case b.Fingerprint.IdentityChange(s.Now) != "":
		plan.Reason, plan.floor = b.Fingerprint.IdentityChange(s.Now), record.Last
	case b.SessionID == "":
	case b.Fingerprint.settingChange(s.Now) != "":
		plan.Reason = b.Fingerprint.settingChange(s.Now)
	case s.Lost != "":
		plan.Reason = s.Lost
	case b.OpenCall && (!s.CanFinishCall || b.Cursor != record.Last):
		plan.Reason = "orphaned-tool-use"
	case !s.OutlivesSummary && b.SummarySeq != record.SummarySeq:
		plan.Reason = "compacted"
	default:
		plan.Resume, plan.After, plan.Known = true, b.Cursor, b.Unanswered
	}

	held := plan.After
	plan.Summary = record.Summary != "" && (!plan.Resume || held < record.SummarySeq)
	if !plan.Resume && plan.Summary {
		held = record.SummarySeq
	}
	plan.After = max(held, plan.floor)
	if !s.RawAllowed && record.Summary == "" && plan.After < record.Last {
		plan.After, plan.NeedsOptIn = record.Last, true
	}
	plan.Withheld = plan.After > held
	return plan
}

// Bound returns the binding after a turn that was sent by this plan has been
// answered, and the transcript has grown to last.
func (p Plan) Bound(s Situation, sessionID string, last int) Binding {
	now := s.Now
	if p.floor == s.Binding.Floor {
		now.Account = cmp.Or(now.Account, s.Binding.Fingerprint.Account)
	}
	return Binding{SessionID: sessionID, Cursor: last, Floor: p.floor, SummarySeq: s.Record.SummarySeq, Fingerprint: now}
}
