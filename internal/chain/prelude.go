package chain

import (
	"slices"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/route"
	"example.com/pinch/internal/runner"
)

// past returns the conversation for a candidate, with what the CLIs that failed before it know of it.
func (ch *Chain) past(next *route.Candidate) history.Conversation {
	past := ch.Conversation.Past()
	past.Draft = ch.draft.Parts()
	if !past.Resent {
		past.Preludes = ch.preludesFor(next, past)
	}
	return past
}

// preludes holds what the failed CLIs of one turn know of the conversation.
type preludes struct {
	// bindings are as the turn found them, since its own prompt and tools reach the
	// next candidate another way. It is nil once our record is newer than any CLI's.
	bindings map[string]history.Binding
	// read is keyed by backend, and holds nil for one that has no prelude.
	read map[string]*history.Prelude
}

func (ch *Chain) preludesFor(next *route.Candidate, past history.Conversation) (found []*history.Prelude) {
	for _, c := range ch.Candidates {
		failed := slices.ContainsFunc(ch.attempts, func(a progress.Attempt) bool { return a.Provider == c.Provider })
		if !failed || c.Provider == next.Provider {
			continue
		}
		prelude, known := ch.preludes.read[c.Provider]
		if !known {
			prelude = ch.readPrelude(c, past)
			if ch.preludes.read == nil {
				ch.preludes.read = map[string]*history.Prelude{}
			}
			ch.preludes.read[c.Provider] = prelude
		}
		if prelude != nil {
			found = append(found, prelude)
		}
	}
	return found
}

func (ch *Chain) readPrelude(c *route.Candidate, past history.Conversation) *history.Prelude {
	keeper, keepsSession := ch.Runners[c.Backend.Kind].(runner.SessionKeeper)
	if !keepsSession || c.Access().Failure != nil {
		return nil
	}
	in := runner.Input{
		Brief:        runner.Brief{Candidate: c, Plain: ch.Request.Plain, Workspace: ch.Request.Agent.Workspace},
		Conversation: past, Binding: ch.preludes.bindings[c.Provider],
	}
	var prelude *history.Prelude
	err := panics.Catch(func() (err error) {
		prelude, err = keeper.Prelude(in, ch.Start)
		return err
	})
	if err != nil {
		ch.Log.Warn("cannot read a CLI's transcript", "backend", c.Provider, "error", err)
	}
	return prelude
}
