package pinch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// SessionInfo describes a stored conversation.
type SessionInfo struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Key is empty for a conversation that its client resends.
	Key     string    `json:"key,omitzero"`
	Account string    `json:"account,omitzero"`
	Channel string    `json:"channel"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`
	// Ended is when the session was reset.
	Ended    time.Time `json:"ended,omitzero"`
	Messages int       `json:"messages"`
	// Model is who answered last. PinnedModel and Thinking are set by chat commands.
	Model       string               `json:"model,omitzero"`
	PinnedModel string               `json:"pinnedModel,omitzero"`
	Thinking    plugin.ThinkingLevel `json:"thinking,omitzero"`
	Usage       plugin.Usage         `json:"usage"`
	// CLISessions maps a backend to its own id for the conversation.
	CLISessions map[string]string `json:"cliSessions,omitzero"`
}

func describeSession(s *store.Session) SessionInfo {
	info := SessionInfo{
		ID: s.ID, Agent: s.Agent, Key: s.Key, Account: s.Account, Channel: s.Channel, Created: s.Created, Updated: s.Updated, Ended: s.Ended,
		Messages: s.Last, Model: s.LastModel, PinnedModel: s.Model, Thinking: s.Thinking, Usage: s.Usage,
	}
	for backend, binding := range s.Bindings {
		if binding.SessionID != "" && !binding.OpenCall {
			if info.CLISessions == nil {
				info.CLISessions = map[string]string{}
			}
			info.CLISessions[backend] = binding.SessionID
		}
	}
	return info
}

// A SessionFilter chooses sessions. The zero value lists every current one.
type SessionFilter struct {
	Agent string
	// Ended includes sessions that have been reset.
	Ended bool
	Limit int
}

// Sessions lists stored conversations, the latest used first.
func (e *Engine) Sessions(filter SessionFilter) ([]SessionInfo, error) {
	db, done, err := e.use()
	if err != nil {
		return nil, err
	}
	defer done()
	e.sweep(context.Background(), db)
	sessions, err := db.List(store.Filter{Agent: filter.Agent, Ended: filter.Ended, Limit: filter.Limit})
	infos := make([]SessionInfo, len(sessions))
	for i := range sessions {
		infos[i] = describeSession(&sessions[i])
	}
	return infos, err
}

// A Transcript is a stored conversation.
type Transcript struct {
	SessionInfo
	// Summary is what models are sent in place of the messages up to SummarySeq.
	Summary    string          `json:"summary,omitzero"`
	SummarySeq int             `json:"summarySeq,omitzero"`
	Entries    []StoredMessage `json:"entries"`
	// Turns includes those that nobody answered.
	Turns []TurnRecord `json:"turns"`
}

// A StoredMessage is a message of a transcript.
type StoredMessage struct {
	// Seq counts from 1.
	Seq int       `json:"seq"`
	At  time.Time `json:"at"`
	// Model is the ref of the model that wrote it, if that is known.
	Model string `json:"model,omitzero"`
	plugin.Message
}

// A TurnRecord is how one turn went.
type TurnRecord struct {
	At time.Time `json:"at"`
	// Seq is the session's last message once the turn had ended.
	Seq        int          `json:"seq"`
	Model      string       `json:"model"`
	Answered   bool         `json:"answered"`
	DurationMs int64        `json:"durationMs"`
	Usage      plugin.Usage `json:"usage"`
	Attempts   []Attempt    `json:"attempts"`
}

// findSession takes a key of the agent's, or any session's id.
func (e *Engine) findSession(db *store.Store, agent, name string) (*store.Session, error) {
	found, err := e.setup.Load().agent(agent)
	if err != nil {
		return nil, err
	}
	session, err := db.Named(found.ID, "", shortKey(found.ID, name))
	if session == nil && err == nil {
		session, err = db.ByID(name)
	}
	if session == nil && err == nil {
		err = notFound("agent %s has no session %.80q; `pinch sessions list` shows them", found.ID, name)
	}
	return session, err
}

// Transcript returns a session, by key or id, with its last so many messages,
// or all for zero.
func (e *Engine) Transcript(agent, name string, last int) (*Transcript, error) {
	db, done, err := e.use()
	if err != nil {
		return nil, err
	}
	defer done()
	e.sweep(context.Background(), db)
	session, err := e.findSession(db, agent, name)
	if err != nil {
		return nil, err
	}
	t := &Transcript{SessionInfo: describeSession(session), SummarySeq: session.SummarySeq}
	if t.Summary, err = db.Summary(session); err != nil {
		return nil, err
	}
	after := max(0, session.Last-cmp.Or(last, session.Last))
	for m, err := range db.Newest(session.ID, after, session.Last) {
		if err != nil {
			return nil, err
		}
		t.Entries = append(t.Entries, StoredMessage{Seq: m.Seq, At: m.At, Model: m.Model, Message: m.Message})
	}
	slices.Reverse(t.Entries)

	rows, err := db.Turns(session.ID, last)
	for _, row := range rows {
		turn := TurnRecord{At: row.At, Seq: row.Seq, Model: row.Model, Answered: row.Answered, DurationMs: row.DurationMs, Usage: row.Usage}
		if err := plugin.DecodeJSON(row.Attempts, &turn.Attempts); err != nil {
			return nil, err
		}
		if row.Seq > after || after == 0 {
			t.Turns = append(t.Turns, turn)
		}
	}
	return t, err
}

// ResetSession starts a named session anew, like /new. The old transcript is kept.
func (e *Engine) ResetSession(ctx context.Context, agent, name string) error {
	return e.withSession(ctx, agent, name, func(db *store.Store, old *store.Session) error {
		if old.Key == "" || !old.Ended.IsZero() {
			return invalid("only a current session with a key can be reset")
		}
		renewed := newSession(old.Agent, Turn{Account: old.Account, Channel: old.Channel, SessionKey: old.Key})
		renewed.AfterReset = true
		return db.Save(store.Change{Replaces: old.ID, Session: renewed})
	})
}

// DeleteSession erases a session: its transcript, its idle processes, and the
// sessions that pinch made for it in the CLIs.
func (e *Engine) DeleteSession(ctx context.Context, agent, name string) error {
	return e.withSession(ctx, agent, name, func(db *store.Store, session *store.Session) error {
		e.supervisor.EndLabelled(session.ID)
		if err := db.Erase(session.ID); err != nil {
			return err
		}
		e.sweeping.Lock()
		defer e.sweeping.Unlock()
		return errors.Join(db.Rewrite(), e.removeCLISessions(ctx, db))
	})
}

// withSession changes a session between its turns, with its processes ended.
func (e *Engine) withSession(ctx context.Context, agent, name string, change func(*store.Store, *store.Session) error) error {
	db, done, err := e.use()
	if err != nil {
		return err
	}
	defer done()
	session, err := e.findSession(db, agent, name)
	if err != nil {
		return err
	}
	leave, err := e.lanes.Enter(ctx, laneOf(session), func() {})
	if err != nil {
		return err
	}
	defer leave()
	if session, err = e.findSession(db, agent, name); err != nil {
		return err
	}
	e.endProcesses(session.ID)
	return change(db, session)
}

// UsageTotal sums one model's turns on one day.
type UsageTotal struct {
	// Day is YYYY-MM-DD in local time.
	Day   string `json:"day"`
	Model string `json:"model"`
	Turns int    `json:"turns"`
	// Failed counts turns that nobody answered, under the model tried last.
	Failed int `json:"failed"`
	// Failovers counts turns that this model answered in another's place.
	Failovers int          `json:"failovers"`
	Usage     plugin.Usage `json:"usage"`
	MeanMs    int64        `json:"meanMs"`
	MaxMs     int64        `json:"maxMs"`
}

// Usage returns the ledger since a time, by day and model.
func (e *Engine) Usage(since time.Time) ([]UsageTotal, error) {
	db, done, err := e.use()
	if err != nil {
		return nil, err
	}
	defer done()
	rows, err := db.Totals(since)
	totals := make([]UsageTotal, len(rows))
	for i, row := range rows {
		totals[i] = UsageTotal(row)
	}
	return totals, err
}
