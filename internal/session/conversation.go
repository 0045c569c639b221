// Package session holds a conversation for the length of a turn, and writes what
// the turn adds to it. A named session and a history that its client resends are
// one [Conversation] to the rest of pinch.
package session

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"time"
	"uuid"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A Conversation belongs to one turn. Only OwnerID and NoteCLISession may be called
// while another method is running.
type Conversation interface {
	// Session returns a copy of the session as it stands.
	Session() store.Session
	// Past returns the conversation as [history.Decide] reads it.
	Past() history.Conversation
	// OwnerID returns the id of the session with which this one's text is erased.
	OwnerID() string

	// Claim settles which stored session this is. It must come before anything is
	// kept under the session's id, such as a CLI's process.
	Claim() error
	// NoteBinding stores a backend's binding ahead of the turn's end.
	NoteBinding(backend string, binding history.Binding) error
	// NoteCLISession records a session that pinch has started in a CLI, so that it can be erased.
	NoteCLISession(store.CLISession) error

	// EarlierToolRuns returns the tools that ran when this same request was last tried.
	EarlierToolRuns() []plugin.Part
	// NoteToolCall stores a tool's run before it starts, and returns where.
	// NoteToolResult replaces that once it has ended. The author is a model's ref.
	NoteToolCall(author string, run plugin.Part) (seq int, err error)
	NoteToolResult(seq int, author string, run plugin.Part) error

	// Commit stores a turn, answered or not, with its ledger row.
	Commit(Turn) error
	// Close lets the next turn have the session.
	Close()
}

// A Turn is what the attempts at one message came to.
type Turn struct {
	Start time.Time
	// Model is the ref of who answered, or else of who was tried last.
	Model      string
	FailedOver bool
	Attempts   []progress.Attempt
	// ToolRuns are the tools that ran, if nobody answered.
	ToolRuns []plugin.Part
	// Answer is nil if nobody answered.
	Answer *Answer
}

// An Answer is what the transcript keeps of the attempt that succeeded.
type Answer struct {
	// Text and ToolCalls are what the caller is given. Parts also hold the reasoning
	// and the tools that led there.
	Text      string
	ToolCalls []plugin.ToolCall
	Parts     []plugin.Part
	Usage     plugin.Usage
	// ContextTokens is the conversation's size as the model counted it, or zero.
	ContextTokens int
	// Binding, unless nil, is the session that Backend keeps, but for its cursor.
	Backend string
	Binding *history.Binding
}

// Sessions opens the conversations of one store.
type Sessions struct {
	Store *store.Store
	Lanes *lane.Lanes
	Log   *slog.Logger
	// Resets are the config's policies for resetting a session unasked.
	Resets config.Session
}

// Open returns a request's conversation. For a named one it waits for the
// session's earlier turns, and calls onWait once if it has to, with the id of the
// process that is running one, or zero.
func (s Sessions) Open(ctx context.Context, req *request.Request, onWait func(holderPID int)) (Conversation, error) {
	if req.SessionKey == "" {
		return s.openResent(ctx, req)
	}
	named := s.namedFor(req)
	if err := s.enter(ctx, named, onWait); err != nil {
		return nil, err
	}
	return named, nil
}

// Peek returns a request's conversation as it stands, only to be read.
func (s Sessions) Peek(req *request.Request) (Conversation, error) {
	if req.SessionKey == "" {
		return s.resent(req), nil
	}
	named := s.namedFor(req)
	return named, named.load(s.Resets)
}

// A base is what every kind of conversation has.
type base struct {
	db      *store.Store
	log     *slog.Logger
	session *store.Session
	// channel is the turn's, which may differ from the session's.
	channel string
	// record is what came before input.
	record history.Record
	input  plugin.Message
	// earlier is history from the request.
	earlier []plugin.Message
	// request is a digest of earlier and input.
	request string
	// addRequest adds the request's messages that the store lacks, and starts session.LastTurn.
	addRequest func(*store.Change)

	// storedBefore and tokensBefore are the session's Last and ContextTokens without this turn.
	storedBefore, tokensBefore int
	// inputStored says that session.LastTurn is this turn, or an earlier try of its request.
	inputStored     bool
	earlierToolRuns []plugin.Part
	// stored says that the store has this session, and replaces is the one that it ends when first saved.
	stored   bool
	replaces string

	// leave is nil unless the session's lane is held.
	leave func()
}

func (s Sessions) newBase(agent string, caller request.Caller, messages []plugin.Message) base {
	b := base{db: s.Store, log: s.Log, session: newSession(agent, caller), channel: caller.Channel}
	if last := len(messages) - 1; last >= 0 {
		b.earlier, b.input = messages[:last], messages[last]
	}
	b.record = history.RecordOf("", b.earlier)
	return b
}

func newSession(agent string, caller request.Caller) *store.Session {
	now := time.Now()
	return &store.Session{
		ID: uuid.New().String(), Agent: agent, Account: caller.Account, Channel: caller.Channel, Key: caller.SessionKey,
		Created: now, Updated: now, State: store.State{User: caller.User},
	}
}

func laneOf(session *store.Session) string {
	if session.Key == "" {
		return "resent\x00" + session.ID
	}
	return strings.Join([]string{"session", session.Agent, session.Account, session.Key}, "\x00")
}

func (b *base) Session() store.Session {
	session := *b.session
	session.Bindings = maps.Clone(session.Bindings)
	return session
}

func (b *base) Past() history.Conversation {
	return history.Conversation{
		Record: b.record, Input: b.input, Resent: b.session.Key == "",
		Tokens: b.tokensBefore, SummaryRoom: b.session.SummaryRoom,
	}
}

// adopt makes a stored session this conversation's.
func (b *base) adopt(session *store.Session) {
	b.session, b.stored, b.storedBefore, b.tokensBefore = session, true, session.Last, session.ContextTokens
}

// update changes the session and writes that. After an error the session is as it was.
func (b *base) update(write func(store.Change) error, edit func(*store.Change)) error {
	before := b.Session()
	change := store.Change{Session: b.session, Replaces: b.replaces}
	edit(&change)
	for i, message := range change.Messages {
		// Each try of a regenerate writes its first message anew.
		if last := b.session.LastTurn; last.Regenerates > 0 && message.Seq == last.Seq+1 {
			change.Messages[i].Follows = last.Regenerates
		}
	}
	if err := write(change); err != nil {
		*b.session = before
		return err
	}
	b.stored, b.replaces = true, ""
	return nil
}

func unchanged(*store.Change) {}

func (b *base) OwnerID() string { return b.session.ID }

func (b *base) bind(backend string, binding history.Binding) {
	if b.session.Bindings == nil {
		b.session.Bindings = map[string]history.Binding{}
	}
	b.session.Bindings[backend] = binding
}

func (b *base) NoteBinding(backend string, binding history.Binding) error {
	b.bind(backend, binding)
	return b.update(b.db.Note, unchanged)
}

func (b *base) NoteCLISession(cli store.CLISession) error {
	// If the conversation is never stored, its CLI's session lasts as long as it would have.
	return b.db.AddCLISession(cli, time.Now().Add(resentLife))
}

func (b *base) Close() {
	if b.leave != nil {
		b.leave()
		b.leave = nil
	}
}

// An aside is a question of pinch's own to a model, about another conversation.
type aside struct {
	base
	ownerID string
}

// Aside returns a conversation of which only the ledger row is kept. What a CLI
// keeps of it is erased with the owner.
func (s Sessions) Aside(req *request.Request, ownerID string) Conversation {
	return &aside{s.newBase(req.Agent.ID, req.Caller, req.Messages), ownerID}
}

func (a *aside) OwnerID() string { return a.ownerID }

func (a *aside) Claim() error { return nil }

func (a *aside) Commit(turn Turn) error {
	a.count(turn)
	return nil
}
