package session

import (
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// grow adds a turn to the session, and returns the change that stores its
// messages, its binding and its ledger row together. With no answer messages, the
// transcript stays as it is.
func (b *base) grow(turn Turn, answer []plugin.Message) store.Change {
	session := b.session
	change := store.Change{Session: session}
	if len(answer) > 0 {
		session.Updated = time.Now()
		b.add(&change, "", b.earlier[min(session.Last, len(b.earlier)):]...)
		b.add(&change, "", b.input)
		b.add(&change, turn.Model, answer...)
	}
	if answered := turn.Answer; answered != nil {
		session.LastModel, session.Usage = turn.Model, session.Usage.Plus(answered.Usage)
		session.ContextTokens = max(session.ContextTokens, answered.ContextTokens)
		if answered.Binding != nil {
			binding := *answered.Binding
			binding.Cursor = session.Last
			b.bind(answered.Backend, binding)
		}
	}
	row := b.ledgerRow(turn, session.ID)
	change.Turn = &row
	return change
}

// add counts messages into the session. The author is a model's ref, or "".
func (b *base) add(change *store.Change, author string, messages ...plugin.Message) {
	session := b.session
	for _, message := range messages {
		session.Last++
		session.ContextTokens += history.Tokens(history.Size(message))
		entry := history.Entry{Seq: session.Last, Message: message}
		change.Messages = append(change.Messages, store.Message{Entry: entry, At: session.Updated, Model: author})
	}
}

// withToolRuns puts the tools that failed attempts ran at the start of an answer,
// but after its reasoning, which an API wants back first.
func withToolRuns(answer []plugin.Message, toolRuns []plugin.Part) []plugin.Message {
	answer = slices.Clone(answer)
	parts, at := answer[0].Parts, 0
	for at < len(parts) && parts[at].Thinking != nil {
		at++
	}
	answer[0].Parts = slices.Concat(parts[:at], toolRuns, parts[at:])
	return answer
}

// count puts a turn that changed no transcript into the ledger.
func (b *base) count(turn Turn) {
	if len(turn.Attempts) == 0 {
		return
	}
	sessionID := ""
	if b.session.Last > 0 {
		sessionID = b.session.ID
	}
	if err := b.db.Count(b.ledgerRow(turn, sessionID)); err != nil {
		b.log.Error("cannot write the usage ledger", "error", err)
	}
}

// ledgerRow returns a turn's row, which belongs to a stored session unless the id
// is empty. An upstream's error may quote a message, so the row keeps only those
// that erasing its session will take with it.
func (b *base) ledgerRow(turn Turn, sessionID string) store.Turn {
	attempts := slices.Clone(turn.Attempts)
	for i, attempt := range attempts {
		if sessionID == "" {
			attempts[i].Error = ""
		} else if attempt.Outcome == progress.Skipped && !attempt.CoolsUntil.IsZero() {
			// It quotes the error that began the cooldown, in whichever session that was.
			attempts[i].Error = "cooling down"
		}
	}
	// Nothing in an attempt can fail to encode.
	encoded, _ := plugin.EncodeJSON(attempts)
	row := store.Turn{
		At: turn.Start, SessionID: sessionID, Seq: b.session.Last, Agent: b.session.Agent, Channel: b.channel, Model: turn.Model,
		DurationMs: time.Since(turn.Start).Milliseconds(), Attempts: encoded,
	}
	if turn.Answer != nil {
		row.Answered, row.FailedOver, row.Usage = true, turn.FailedOver, turn.Answer.Usage
	}
	return row
}
