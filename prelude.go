package pinch

import (
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// A prelude is the conversation as a failed CLI's own transcript has it, with
// the turns that it missed.
type prelude struct {
	record history.Record
	// richer says that the CLI has compacted, or holds turns that we do not.
	richer bool
}

// prelude returns the record to give a candidate in place of ours, or nil. Ours
// serves unless a CLI that failed before it knows more, or ours does not fit.
func (r *run) prelude(next *candidate, budget int) *history.Record {
	conv := r.conversation
	// A CLI's transcript does not show where another's identity changed.
	if conv.resent || floorFor(next, conv.session) > 0 {
		return nil
	}
	for _, c := range r.candidates {
		failed := slices.ContainsFunc(r.attempts, func(a Attempt) bool { return a.Provider == c.provider })
		if !failed || !c.isCLI() || c.provider == next.provider {
			continue
		}
		p, read := r.transcripts[c.provider]
		if !read {
			if r.transcripts == nil {
				r.transcripts = map[string]*prelude{}
			}
			p = r.readPrelude(c)
			r.transcripts[c.provider] = p
		}
		if p != nil && (p.richer || conv.session.SummarySeq == 0 && conv.session.ContextTokens*history.CharsPerToken > budget) {
			return &p.record
		}
	}
	return nil
}

func (r *run) readPrelude(c *candidate) *prelude {
	files, binding := c.backend.cli.Sessions, r.conversation.bindingsBefore[c.provider]
	reader, readable := files.(plugin.TranscriptReader)
	// A session that began at a change of identity lacks all that came before.
	if !readable || binding.SessionID == "" || binding.OpenCall || binding.Floor > 0 || c.access().failure != nil {
		return nil
	}
	ref := sessionRef(r.place(c), binding.SessionID)
	// This turn's own prompt and tools reach the next candidate another way.
	ref.Before = r.start.Truncate(time.Millisecond)
	if files.Check(ref) != nil {
		return nil
	}
	transcript, err := reader.Transcript(ref)
	if err != nil {
		r.engine.log.Warn("cannot read a CLI's transcript", "backend", c.provider, "error", err)
		return nil
	}
	// Ours knows more than a session that was never sent all of it.
	if binding.Partial && transcript.Foreign == 0 {
		return nil
	}
	binding = binding.Settle(func(since time.Time) bool { return files.Received(ref, since) })
	missed, err := history.Select(r.conversation.record, history.Plan{Resume: true, After: binding.Cursor, Known: binding.Unanswered}, MaxMessageBytes)
	if err != nil || missed.Truncated {
		return nil
	}
	return &prelude{
		record: history.RecordOf(transcript.Summary, append(transcript.Messages, missed.Messages...)),
		richer: transcript.Summary != "" || transcript.Foreign > 0,
	}
}
