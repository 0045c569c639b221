package pinch

import (
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// commit stores an answered turn, its binding and its ledger row together.
func (r *run) commit(won *attempt) error {
	c, model := r.conversation, won.candidate.String()
	row := r.ledgerRow(model)
	row.Answered, row.FailedOver, row.Usage = true, won.candidate != r.candidates[0], won.result.Usage
	// Only a CLI has any use for a plain call's history, which its client keeps.
	if c.ephemeral || c.input.Role != plugin.User || c.resent && r.turn.Plain && c.leave == nil {
		r.count(row)
		return nil
	}
	if err := c.attach(); err != nil {
		return err
	}

	answer := won.messages
	if c.resent {
		// The transcript must match what the client will send back.
		answer = []plugin.Message{assistantMessage(nil, won.result.Text, won.result.ToolCalls)}
		c.session.Head = history.Chain(history.Chain(c.head, c.input), answer[0])
	} else {
		answer[0].Parts = insertToolRuns(answer[0].Parts, r.toolRuns)
	}
	change := r.grow(answer, model, row)
	session := c.session
	session.LastModel, session.Usage = model, session.Usage.Plus(won.result.Usage)
	if !won.candidate.ownsCompaction() {
		session.ContextTokens = max(session.ContextTokens, won.contextTokens)
	}
	if won.bind != nil {
		c.bind(won.candidate.provider, won.bind(session.Last))
	}
	return r.db.Save(change)
}

// insertToolRuns puts them first, but after reasoning, which an API wants back at the start.
func insertToolRuns(parts, toolRuns []plugin.Part) []plugin.Part {
	at := 0
	for at < len(parts) && parts[at].Thinking != nil {
		at++
	}
	return slices.Concat(parts[:at], toolRuns, parts[at:])
}

// commitFailure counts a turn that nobody answered. If tools ran, it also keeps
// the turn, so that the next one does not run them again unknowingly.
func (r *run) commitFailure() {
	c := r.conversation
	model := r.candidates[0].String()
	if len(r.attempts) > 0 {
		model = r.attempts[len(r.attempts)-1].Ref()
	}
	row := r.ledgerRow(model)
	if c.resent {
		if len(r.attempts) > 0 {
			r.count(row)
		}
		return
	}
	row.SessionID, row.Seq = c.session.ID, c.session.Last
	change := store.Change{Replaces: c.replaces, Session: c.session, Turn: &row}
	if len(r.toolRuns) > 0 {
		change = r.grow([]plugin.Message{assistantMessage(r.toolRuns, "(This turn ended before an answer.)", nil)}, model, row)
	} else if len(r.attempts) == 0 {
		return
	}
	if err := r.db.Save(change); err != nil {
		r.engine.log.Error("cannot store a failed turn", "error", err)
	}
}

// grow adds the turn's messages to the session, and returns the change to save.
func (r *run) grow(answer []plugin.Message, model string, row store.Turn) store.Change {
	c, session := r.conversation, r.conversation.session
	session.Updated = time.Now()
	change := store.Change{Replaces: c.replaces, Session: session, Turn: &row}
	add := func(message plugin.Message, author string) {
		change.Messages = append(change.Messages, appendMessage(session, message, author))
	}
	for _, message := range c.earlier[min(session.Last, len(c.earlier)):] {
		add(message, "")
	}
	add(c.input, "")
	for _, message := range answer {
		add(message, model)
	}
	row.SessionID, row.Seq = session.ID, session.Last
	return change
}

// appendMessage counts a message into its session.
func appendMessage(session *store.Session, message plugin.Message, model string) store.Message {
	session.Last++
	session.ContextTokens += history.Size(message) / history.CharsPerToken
	return store.Message{Entry: history.Entry{Seq: session.Last, Message: message}, At: session.Updated, Model: model}
}

func (r *run) ledgerRow(model string) store.Turn {
	kept := slices.Clone(r.attempts)
	for i, a := range kept {
		if a.Outcome == Skipped && !a.CoolsUntil.IsZero() {
			kept[i].Error = "cooling down"
		}
	}
	attempts, _ := plugin.EncodeJSON(kept)
	return store.Turn{
		At: r.start, Agent: r.agent.ID, Channel: r.turn.Channel, Model: model,
		DurationMs: time.Since(r.start).Milliseconds(), Attempts: attempts,
	}
}

func (r *run) count(row store.Turn) {
	kept := slices.Clone(r.attempts)
	for i := range kept {
		kept[i].Error = ""
	}
	row.Attempts, _ = plugin.EncodeJSON(kept)
	if err := r.db.Count(row); err != nil {
		r.engine.log.Error("cannot write the usage ledger", "error", err)
	}
}
