package session

import (
	"errors"
	"slices"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// ErrNothingToCompact is returned when every turn is to be kept as it is.
var ErrNothingToCompact = errors.New("there is nothing to compact")

// A Compaction is what is asked of a summary.
type Compaction struct {
	Settings config.Compaction
	// Room is that of the model which is to read the summary.
	Room int
	// Eager leaves at most half of the turns as they are.
	Eager bool
	// ByPerson says that a person asked for the summary, which then binds every model.
	ByPerson bool
	// MaxSteps bounds the calls to the summariser, unless it is zero. A later compaction goes on from there.
	MaxSteps int
}

// A Summariser folds the first of some messages, at least one, into the summary of
// those before them, and says how many.
type Summariser func(summary string, messages []plugin.Message) (_ string, folded int, _ error)

// Compact replaces the older turns with a summary, in what models are sent. The
// transcript keeps them. Each step is stored, so an error loses only the last.
func (n *Named) Compact(asked Compaction, summarise Summariser) error {
	var messages []plugin.Message
	for entry, err := range n.record.Newest(n.session.SummarySeq) {
		if err != nil {
			return err
		}
		messages = append(messages, entry.Message)
	}
	slices.Reverse(messages)
	cut := splitForSummary(messages, asked)
	if cut == 0 || n.storedBefore == 0 {
		return ErrNothingToCompact
	}
	for step := 0; cut > 0 && (asked.MaxSteps == 0 || step < asked.MaxSteps); step++ {
		summary, folded, err := summarise(n.record.Summary, messages[:cut])
		if err != nil {
			return err
		}
		messages, cut = messages[folded:], cut-folded
		if err := n.storeSummary(summary, folded, messages, asked); err != nil {
			return err
		}
	}
	return nil
}

// storeSummary stores one that covers so many more messages, and leaves the rest.
func (n *Named) storeSummary(summary string, folded int, rest []plugin.Message, asked Compaction) error {
	size := len(summary)
	for _, message := range rest {
		size += history.Size(message)
	}
	session, tokens := n.session, history.Tokens(size)
	err := n.update(n.db.Save, func(change *store.Change) {
		change.Summary = summary
		session.SummarySeq += folded
		session.ContextTokens += tokens - n.tokensBefore
		if n.inputStored {
			session.LastTurn.TokensBefore = tokens
		}
		session.SummaryRoom = asked.Room
		if asked.ByPerson {
			session.SummaryRoom = 0
		}
	})
	if err == nil {
		n.record.Summary, n.record.SummarySeq, n.tokensBefore = summary, session.SummarySeq, tokens
	}
	return err
}

// ExtendSummaryTo makes the summary serve models of up to this room, one of which
// has turned out to need it.
func (n *Named) ExtendSummaryTo(room int) { n.session.SummaryRoom = room }

// splitForSummary returns where the newest whole turns start that the settings let stay.
func splitForSummary(messages []plugin.Message, asked Compaction) (cut int) {
	var turnStarts []int
	for i, message := range messages {
		if message.Role == plugin.User && len(history.ResultsOf(message)) == 0 {
			turnStarts = append(turnStarts, i)
		}
	}
	keep := min(asked.Settings.RecentTurnsPreserve, len(turnStarts))
	if asked.Eager {
		keep = min(keep, len(turnStarts)/2)
	}
	budget := history.BudgetOf(min(asked.Settings.KeepRecentTokens, asked.Room/3))
	cut = len(messages)
	keptBytes := 0
	for _, start := range slices.Backward(turnStarts[len(turnStarts)-keep:]) {
		size := 0
		for _, message := range messages[start:cut] {
			size += history.Size(message)
		}
		if keptBytes+size > budget.Limit {
			break
		}
		cut, keptBytes = start, keptBytes+size
	}
	return cut
}
