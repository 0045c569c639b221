package pinch

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/pinch/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// resentLife is how long a conversation that its client resends is kept after its last turn.
const resentLife = 7 * 24 * time.Hour

// A conversation is a turn's session, held under its lane.
type conversation struct {
	engine  *Engine
	db      *store.Store
	session *store.Session
	// replaces is the session that this one ends when it is first saved.
	replaces string
	// record is what came before input.
	record history.Record
	input  plugin.Message
	// earlier is history from the request, of which the store lacks all after session.Last.
	earlier []plugin.Message
	// bindingsBefore are the bindings as the turn found them.
	bindingsBefore map[string]history.Binding

	// resent says that the request holds the whole conversation. Its session is
	// then looked up only if a CLI or the transcript needs one.
	resent bool
	// scope starts its digests, so that no other agent or account can match them.
	scope string
	// head is the digest of earlier, once attached.
	head string
	// ephemeral is pinch's own question to a model, of which nothing is kept.
	ephemeral bool
	// parent is the id of the session that an ephemeral conversation is about.
	parent string
	leave  func()
}

func newSession(agent string, turn Turn) *store.Session {
	now := time.Now()
	return &store.Session{ID: uuid.NewString(), Agent: agent, Account: turn.Account, Channel: turn.Channel, Key: turn.SessionKey, Created: now, Updated: now, State: store.State{User: turn.User}}
}

func laneOf(session *store.Session) string {
	if session.Key == "" {
		return "resent\x00" + session.ID
	}
	return strings.Join([]string{"session", session.Agent, session.Account, session.Key}, "\x00")
}

func (r *run) newConversation() *conversation {
	last := len(r.turn.Messages) - 1
	return &conversation{
		engine: r.engine, db: r.db, session: newSession(r.agent.ID, r.turn),
		input: r.turn.Messages[last], earlier: r.turn.Messages[:last], record: history.RecordOf("", r.turn.Messages[:last]),
		resent: r.turn.SessionKey == "", scope: scopeOf(r.agent.ID, r.turn),
	}
}

func scopeOf(agent string, turn Turn) string {
	values := []string{agent, turn.Account, strconv.FormatBool(turn.Plain)}
	if turn.User != "" {
		values = append(values, turn.User)
	}
	return history.Hash(values...)
}

// openConversation waits for a named session's lane, and loads it.
func (r *run) openConversation() (err error) {
	c := r.newConversation()
	r.conversation = c
	if c.resent {
		return nil
	}
	// Turns that wait for a session count against the queue like any others.
	admitted, err := r.engine.slots.admit()
	if err != nil {
		return err
	}
	c.leave, err = r.engine.lanes.Enter(r.ctx, laneOf(c.session), func() { r.notify("waiting for this session's earlier turn") })
	if admitted(); err != nil {
		return err
	}
	if err = r.loadSession(); err != nil {
		c.close()
	}
	return err
}

func (r *run) loadSession() error {
	c := r.conversation
	stored, err := r.db.Named(r.agent.ID, r.turn.Account, r.turn.SessionKey)
	if err != nil || stored == nil {
		return err
	}
	c.session = stored
	if stored.Last > 0 && expired(r.setup.cfg.Session, r.turn.Channel, stored.Updated, r.start) {
		r.notify("the session was reset by session.reset; its transcript is kept")
		c.renew(r.turn)
		// Nobody asked for this reset, so a conversation that was pinned to a local model stays there.
		c.session.Model, c.session.Thinking = stored.Model, stored.Thinking
		return nil
	}
	if stored.Last == 0 {
		stored.User = r.turn.User
	}
	stored.Shared = stored.Shared || stored.User != r.turn.User
	c.bindingsBefore = maps.Clone(stored.Bindings)
	// A client goes on resending the turns from before a reset.
	if stored.Last > 0 || stored.AfterReset {
		c.earlier = nil
		c.record, err = r.db.Record(stored)
	}
	return err
}

// expired applies the explicit reset policies.
func expired(policies config.Session, channel string, updated, now time.Time) bool {
	policy, specific := policies.ResetByChannel[channel]
	if !specific {
		policy = policies.Reset
	}
	boundary := time.Date(now.Year(), now.Month(), now.Day(), policy.AtHour, 0, 0, 0, now.Location())
	if boundary.After(now) {
		boundary = boundary.AddDate(0, 0, -1)
	}
	return policy.Daily && updated.Before(boundary) || policy.Idle > 0 && now.Sub(updated) > policy.Idle
}

// renew replaces the session with an empty one of the same key.
func (c *conversation) renew(turn Turn) {
	c.endProcesses()
	c.replaces, c.session = c.session.ID, newSession(c.session.Agent, turn)
	c.session.AfterReset = true
	c.bindingsBefore, c.earlier, c.record = nil, nil, history.RecordOf("", nil)
}

func (c *conversation) endProcesses() { c.engine.endProcesses(c.session.ID) }

func (e *Engine) endProcesses(sessionID string) {
	owned := func(key string) bool { return strings.HasPrefix(key, sessionID+"\x00") }
	e.live.Drop(owned)
	e.live.Await(owned)
	e.mcp.Drop(sessionID)
}

func (c *conversation) workerKey(candidate *candidate) string {
	return c.session.ID + "\x00" + candidate.provider
}

// attach finds the session that holds the longest start of a resent history. One
// that is in use belongs to another conversation from here on.
func (c *conversation) attach() (err error) {
	if !c.resent || c.ephemeral || c.leave != nil {
		return nil
	}
	heads := make([]string, len(c.earlier))
	c.head = c.scope
	for i, message := range c.earlier {
		c.head = history.Chain(c.head, message)
		heads[i] = c.head
	}
	for i, head := range slices.Backward(heads) {
		if c.earlier[i].Role == plugin.Assistant {
			if err := c.claim(head); err != nil || c.leave != nil {
				return err
			}
		}
	}
	c.leave, err = c.engine.lanes.TryEnter(laneOf(c.session))
	return err
}

func (c *conversation) claim(head string) error {
	matches, err := c.db.ByHead(head, time.Now().Add(-resentLife))
	for _, match := range matches {
		leave, err := c.engine.lanes.TryEnter(laneOf(&match))
		if err != nil {
			return err
		} else if leave == nil {
			continue
		}
		// It may have moved on before the lane was ours.
		session, err := c.db.ByID(match.ID)
		if session != nil && session.Head == head {
			c.session, c.leave = session, leave
			return nil
		}
		if leave(); err != nil {
			return err
		}
	}
	return err
}

func (c *conversation) bind(backend string, binding history.Binding) {
	if c.session.Bindings == nil {
		c.session.Bindings = map[string]history.Binding{}
	}
	c.session.Bindings[backend] = binding
}

// save writes the session's own fields.
func (c *conversation) save() error {
	return c.db.Save(store.Change{Replaces: c.replaces, Session: c.session})
}

func (c *conversation) close() {
	if c.leave != nil {
		c.leave()
		c.leave = nil
	}
}
