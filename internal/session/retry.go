package session

import (
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// This file keeps a tool from running twice. Each call is written to the transcript
// before it runs, after the turn's input. If the same request comes again, its turn
// takes the place of that one, and goes on from those tools.

const (
	// retryWindow is how long after a turn the same request counts as a retry or a
	// regenerate. Later it asks for the work anew.
	retryWindow = time.Hour
	// lostAnswerWindow takes its place where the turn was answered, and only the client's
	// word says that this is a retry. A client library retries within seconds.
	lostAnswerWindow = time.Minute
)

// repeatLastTurn makes this turn take the place of the one with which the transcript ends.
func (b *base) repeatLastTurn() error {
	session, last := b.session, b.session.LastTurn
	for m, err := range b.db.Newest(session.ID, last.Seq, session.Last) {
		if err != nil {
			return err
		}
		b.earlierToolRuns = append(history.ToolRunsOf(m.Parts), b.earlierToolRuns...)
	}
	b.inputStored, b.storedBefore, b.tokensBefore = true, last.Seq-1, last.TokensBefore
	for backend, binding := range session.Bindings {
		if session.Key != "" && binding.Cursor >= last.Seq {
			// That CLI's session holds the answer which is being replaced. A resent history shows that itself.
			binding.Replaced = true
			b.bind(backend, binding)
		}
	}
	return nil
}

func (b *base) EarlierToolRuns() []plugin.Part { return b.earlierToolRuns }

// addInput adds the request's messages, unless they are stored.
func (b *base) addInput(change *store.Change) {
	if !b.inputStored {
		b.addRequest(change)
	}
}

func (b *base) NoteToolCall(author string, run plugin.Part) (seq int, err error) {
	if b.input.Role != plugin.User || b.leave == nil {
		// Such a turn is never stored.
		return 0, nil
	}
	err = b.update(b.db.Save, func(change *store.Change) {
		session := b.session
		session.Updated = time.Now()
		b.addInput(change)
		if b.inputStored && !session.LastTurn.Unfinished {
			b.dropAnswer(change)
			for _, earlier := range b.earlierToolRuns {
				b.add(change, "", plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{earlier}})
			}
		}
		session.LastTurn.Unfinished = true
		if session.Key == "" {
			session.Head = b.request
			if !b.inputStored && len(change.Messages) > 0 {
				change.Messages[len(change.Messages)-1].Head = b.request
			}
		}
		b.add(change, author, plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{run}})
	})
	if err != nil {
		return 0, err
	}
	b.inputStored = true
	return b.session.Last, nil
}

func (b *base) NoteToolResult(seq int, author string, run plugin.Part) error {
	if seq == 0 {
		return nil
	}
	entry := history.Entry{Seq: seq, Message: plugin.Message{Role: plugin.Assistant, Parts: []plugin.Part{run}}}
	return b.update(b.db.Note, func(change *store.Change) {
		change.DropFrom, change.DropThrough = seq, seq
		change.Messages = []store.Message{{Entry: entry, At: time.Now(), Model: author}}
	})
}

// dropAnswer removes all that follows the stored input.
func (b *base) dropAnswer(change *store.Change) {
	session := b.session
	change.DropFrom, change.DropThrough = session.LastTurn.Seq+1, session.Last
	session.Last = session.LastTurn.Seq
	session.ContextTokens = session.LastTurn.TokensBefore + history.Tokens(history.Size(b.input))
}
