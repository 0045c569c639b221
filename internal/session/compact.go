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
}

// A Summariser folds messages into the summary of those before them.
type Summariser func(summary string, messages []plugin.Message) (string, error)

// Compact replaces the older turns with a summary, in what models are sent. The
// transcript keeps them, and after an error nothing has changed.
func (n *Named) Compact(asked Compaction, summarise Summariser) error {
	var messages []plugin.Message
	for entry, err := range n.record.Newest(n.session.SummarySeq) {
		if err != nil {
			return err
		}
		messages = append(messages, entry.Message)
	}
	slices.Reverse(messages)
	cut, keptBytes := splitForSummary(messages, asked)
	if cut == 0 || n.session.Last == 0 {
		return ErrNothingToCompact
	}
	summary, err := summarise(n.record.Summary, messages[:cut])
	if err != nil {
		return err
	}

	session := *n.session
	session.SummarySeq += cut
	session.ContextTokens = history.Tokens(len(summary) + keptBytes)
	session.SummaryRoom = asked.Room
	if asked.ByPerson {
		session.SummaryRoom = 0
	}
	if err := n.db.Save(store.Change{Session: &session, Summary: summary}); err != nil {
		return err
	}
	*n.session = session
	n.record.Summary, n.record.SummarySeq = summary, session.SummarySeq
	return nil
}

// ExtendSummaryTo makes the summary serve models of up to this room, one of which
// has turned out to need it.
func (n *Named) ExtendSummaryTo(room int) { n.session.SummaryRoom = room }

// splitForSummary returns where the newest whole turns start that the settings let stay.
func splitForSummary(messages []plugin.Message, asked Compaction) (cut, keptBytes int) {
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
	return cut, keptBytes
}
