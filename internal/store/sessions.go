package store

import (
	"cmp"
	"database/sql"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// A Session is one conversation. Only the holder of its lane may save it.
type Session struct {
	ID      string
	Agent   string
	Account string
	Channel string
	// Key is empty for a conversation that its client resends.
	Key string
	// Head is the digest of such a conversation as its client had it after the last turn.
	Head                    string
	Created, Updated, Ended time.Time
	// Last is the Seq of the newest message, and SummarySeq of the newest that
	// the summary covers.
	Last       int
	SummarySeq int
	State
}

// State is the part of a session that is never searched.
type State struct {
	// Model and Thinking are pinned by chat commands.
	Model    string               `json:"model,omitzero"`
	Thinking plugin.ThinkingLevel `json:"thinking,omitzero"`
	// User is the caller's name for the person whose conversation this is. Shared
	// says that turns have come under another name too.
	User   string `json:"user,omitzero"`
	Shared bool   `json:"shared,omitzero"`
	// AfterReset says that the session took the place of another of its key.
	AfterReset bool `json:"afterReset,omitzero"`
	// LastModel is who answered last.
	LastModel string       `json:"lastModel,omitzero"`
	Usage     plugin.Usage `json:"usage,omitzero"`
	// ContextTokens is about what the summary and the messages after it take.
	ContextTokens int `json:"contextTokens,omitzero"`
	// SummaryRoom is how many tokens the model could take that the summary had
	// to be written for. It is zero for a summary that a person asked for.
	SummaryRoom int `json:"summaryRoom,omitzero"`
	// HasToolRuns says that a resent conversation has answers with tool runs that its client lacks.
	HasToolRuns bool `json:"hasToolRuns,omitzero"`
	// Bindings is keyed by backend.
	Bindings map[string]history.Binding `json:"bindings,omitzero"`
	LastTurn LastTurn                   `json:"lastTurn,omitzero"`
}

// LastTurn describes the turn with which a transcript ends, so that its request
// is known if it comes again.
type LastTurn struct {
	// Request is a digest of the request's messages, and System of a resent one's system prompt.
	Request string `json:"request"`
	System  string `json:"system,omitzero"`
	// Seq is the message after which the turn's tools and answer are stored. That is its
	// input, unless it regenerated the answer to an earlier message, which Regenerates then names.
	Seq         int `json:"seq"`
	Regenerates int `json:"regenerates,omitzero"`
	// TokensBefore is the session's ContextTokens without this turn.
	TokensBefore int `json:"tokensBefore,omitzero"`
	// Unfinished says that the messages after Seq hold the tools that ran, and no answer.
	Unfinished bool `json:"unfinished,omitzero"`
}

// InputSeq returns the place of the turn's input.
func (l LastTurn) InputSeq() int { return cmp.Or(l.Regenerates, l.Seq) }

const selectSessions = `SELECT id, agent, account, channel, key, head, created_at, updated_at, ended_at, last_seq, summary_seq, state
	FROM sessions `

func (s *Store) sessions(clause string, args ...any) (found []Session, err error) {
	err = s.read(func(rows *sql.Rows) error {
		var session Session
		var state []byte
		if err := rows.Scan(&session.ID, &session.Agent, &session.Account, &session.Channel, &session.Key, &session.Head,
			millis{&session.Created}, millis{&session.Updated}, millis{&session.Ended},
			&session.Last, &session.SummarySeq, &state); err != nil {
			return err
		}
		err := plugin.DecodeJSON(state, &session.State)
		found = append(found, session)
		return err
	}, selectSessions+clause, args...)
	return found, err
}

func first(sessions []Session, err error) (*Session, error) {
	if err != nil || len(sessions) == 0 {
		return nil, err
	}
	return &sessions[0], nil
}

// Named returns the current session of a key, or nil.
func (s *Store) Named(agent, account, key string) (*Session, error) {
	return first(s.sessions(`WHERE agent = ? AND account = ? AND key = ? AND key <> '' AND ended_at = 0`, agent, account, key))
}

// ByKey returns the newest few current sessions of a key, whatever their account.
func (s *Store) ByKey(agent, key string) ([]Session, error) {
	return s.sessions(`WHERE agent = ? AND key = ? AND key <> '' AND ended_at = 0 ORDER BY updated_at DESC LIMIT 32`, agent, key)
}

// ByID returns a session, or nil.
func (s *Store) ByID(id string) (*Session, error) { return first(s.sessions(`WHERE id = ?`, id)) }

// ByHead returns the newest few resent conversations that end with a digest, and
// were used since a time.
func (s *Store) ByHead(head string, since time.Time) ([]Session, error) {
	return s.sessions(`WHERE head = ? AND head <> '' AND updated_at >= ? ORDER BY rowid DESC LIMIT 32`, head, since.UnixMilli())
}

// A Scope holds the named sessions that belong to one person alone.
type Scope struct {
	Account, User string
	// Channel is empty for all.
	Channel string
}

// Holds reports whether a session is within the scope.
func (s Scope) Holds(session *Session) bool {
	return session.Key != "" && session.Account == s.Account && session.User == s.User && !session.Shared &&
		(s.Channel == "" || session.Channel == s.Channel)
}

// A Filter chooses sessions.
type Filter struct {
	// Agent is empty for all.
	Agent string
	// Scope, unless nil, keeps only the named sessions within it.
	Scope *Scope
	// Ended includes sessions that have been reset.
	Ended bool
	// Limit is zero for all.
	Limit int
}

// List returns sessions, the latest used first.
func (s *Store) List(f Filter) ([]Session, error) {
	if f.Limit <= 0 {
		f.Limit = -1
	}
	scope := cmp.Or(f.Scope, &Scope{})
	return s.sessions(`WHERE (?1 = '' OR agent = ?1) AND (?2 OR ended_at = 0)
		AND (NOT ?3 OR key <> '' AND account = ?4 AND coalesce(state ->> 'user', '') = ?5 AND state ->> 'shared' IS NULL AND ?6 IN ('', channel))
		ORDER BY updated_at DESC, rowid DESC LIMIT ?7`,
		f.Agent, f.Ended, f.Scope != nil, scope.Account, scope.User, scope.Channel, f.Limit)
}

// A Change is what is written together, or not at all.
type Change struct {
	// Replaces is the id of a session that ends as this one starts.
	Replaces string
	// Session already counts Messages.
	Session  *Session
	Messages []Message
	// The messages from DropFrom through DropThrough go first, unless DropFrom is zero.
	DropFrom, DropThrough int
	// Summary is empty if it has not changed.
	Summary string
	Turn    *Turn
	// RetiresCLISessions has those of the session that no binding names removed soon.
	RetiresCLISessions bool
}

// Save writes a change, and returns once it is on the disk.
func (s *Store) Save(c Change) error { return s.save(c, synced) }

// Note writes a change that nobody is told of, and so need not wait for the disk.
func (s *Store) Note(c Change) error { return s.save(c, unsynced) }

func (s *Store) save(c Change, durability durability) error {
	session := c.Session
	state, err := plugin.EncodeJSON(session.State)
	if err != nil {
		return err
	}
	return s.write(durability, func(t *tx) {
		if c.Replaces != "" {
			t.exec(`UPDATE sessions SET ended_at = ? WHERE id = ?`, time.Now().UnixMilli(), c.Replaces)
		}
		t.exec(`INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9, ?10, ?11)
			ON CONFLICT (id) DO UPDATE SET head = ?6, updated_at = ?8, last_seq = ?9, summary_seq = ?10, state = ?11`,
			session.ID, session.Agent, session.Account, session.Channel, session.Key, session.Head,
			session.Created.UnixMilli(), session.Updated.UnixMilli(), session.Last, session.SummarySeq, string(state))
		if c.DropFrom > 0 {
			t.dropMessages(session.ID, c.DropFrom, c.DropThrough)
		}
		for _, m := range c.Messages {
			t.addMessage(session, m)
		}
		if c.Summary != "" {
			t.exec(`REPLACE INTO summaries VALUES (?, ?)`, session.ID, c.Summary)
		}
		if c.Turn != nil {
			t.addTurn(*c.Turn)
		}
		if c.RetiresCLISessions {
			t.retireCLISessions(session.ID)
		}
	})
}

// Summary returns a session's summary, or "".
func (s *Store) Summary(session *Session) (text string, err error) {
	if session.SummarySeq == 0 {
		return "", nil
	}
	err = s.read(func(rows *sql.Rows) error { return rows.Scan(&text) }, `SELECT text FROM summaries WHERE session_id = ?`, session.ID)
	return text, err
}
