package chain

import (
	"errors"

	"example.com/pinch/internal/answer"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/runner"
	"example.com/pinch/plugin"
)

// A repair is a candidate's one chance to mend an answer that broke the caller's contract.
type repair struct {
	// correction shows the model its answer and what is wrong with it.
	correction string
	// session is the CLI's session that gave the answer, until an attempt has gone on in it.
	session *history.Binding
	// usage is what the answer cost.
	usage plugin.Usage
}

// beginRepair reports whether the error of an attempt that the backend finished earns a repair.
func (ch *Chain) beginRepair(t *trial, in runner.Input, outcome runner.Outcome, report attemptReport, err error) bool {
	breach, isBreach := errors.AsType[*answer.Breach](err)
	callerKeepsSome := ch.Request.NoReset && (ch.draft.Shown() != "" || report.streamedCall)
	if !isBreach || t.repair != nil || callerKeepsSome {
		return false
	}
	t.repair = &repair{correction: breach.Correction() + "\n\n" + ch.instruction(in.Brief), usage: outcome.Reply.Usage}
	if outcome.Binding != nil && in.Conversation.Input.Role == plugin.User {
		t.repair.session = new(outcome.Binding.HoldingInput(in.Conversation))
	}
	// Should the repair fail too, no later turn may go on from the answer.
	c := t.candidate
	if stored := ch.Conversation.Session().Bindings[c.Provider]; stored.SessionID != "" && mayReseed(in) {
		stored.Replaced = true
		ch.logError("cannot record a CLI's session", ch.Conversation.NoteBinding(c.Provider, stored))
	}
	return true
}

// addTo makes an attempt's input ask for the repair. It reports whether the attempt
// goes on in a session of which the store knows nothing.
func (r *repair) addTo(in *runner.Input) (sessionIsUnstored bool) {
	if r == nil {
		return false
	}
	in.Contract, in.Notes = "", append(in.Notes, plugin.Part{Text: r.correction})
	if r.session == nil {
		return false
	}
	in.Binding, in.Lost, r.session = *r.session, "", nil
	return true
}

// finish counts both answers, and keeps the exchange about the first from the model's next turn.
func (r *repair) finish(result Result, in runner.Input) {
	if r == nil {
		return
	}
	result.Answer.Usage = result.Answer.Usage.Plus(r.usage)
	if binding := result.Answer.Binding; binding != nil && mayReseed(in) {
		binding.Replaced = true
	}
}

// mayReseed reports whether a CLI's new session would be given the conversation.
// If not, a rejected answer in its session is a smaller harm than losing that session.
func mayReseed(in runner.Input) bool {
	cli := in.Candidate.Backend.CLI
	return in.Conversation.Resent || cli != nil && *cli.Config.ReseedFromRaw
}
