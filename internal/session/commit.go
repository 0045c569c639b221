package session

import (
	"slices"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// grow adds a turn to the session and to a change: its messages, its binding and its
// ledger row. A turn that nobody answered enters the transcript only if tools ran,
// so that the next does not run them again unknowingly.
func (b *base) grow(change *store.Change, turn Turn) {
	session := b.session
	// A regenerate that failed before it did anything leaves the old answer in place.
	keepsOldAnswer := b.inputStored && !session.LastTurn.Unfinished
	switch {
	case turn.Answer != nil:
		b.endTurnWith(change, turn, turn.Answer.Parts)
	case len(turn.ToolRuns) > 0 && !keepsOldAnswer:
		b.endTurnWith(change, turn, append(slices.Clip(turn.ToolRuns), plugin.Part{Text: "(This turn ended before an answer.)"}))
	case !b.inputStored && !session.LastTurn.Unfinished:
		// A retry would be of this turn, even if the last one had the same words.
		session.LastTurn.Request = ""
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
}

func (b *base) endTurnWith(change *store.Change, turn Turn, answer []plugin.Part) {
	b.session.Updated = time.Now()
	b.addInput(change)
	if b.inputStored {
		b.dropAnswer(change)
	}
	b.session.LastTurn.Unfinished = turn.Answer == nil
	b.add(change, turn.Model, plugin.Message{Role: plugin.Assistant, Parts: answer})
}

// add counts a message into the session, and returns it as the change has it until the
// next is added. The author is a model's ref, or "".
func (b *base) add(change *store.Change, author string, message plugin.Message) *store.Message {
	session := b.session
	session.Last++
	session.ContextTokens += history.Tokens(history.Size(message))
	entry := history.Entry{Seq: session.Last, Message: message}
	change.Messages = append(change.Messages, store.Message{Entry: entry, At: session.Updated, Model: author})
	return &change.Messages[len(change.Messages)-1]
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
