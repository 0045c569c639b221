package session

import (
	"context"
	"slices"
	"strings"
	"time"

	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
)

// List returns the stored sessions, less those that have expired and wait to be erased.
func (s Sessions) List(filter store.Filter) ([]store.Session, error) {
	sessions, err := s.Store.List(filter)
	return slices.DeleteFunc(sessions, func(session store.Session) bool { return expired(&session) }), err
}

func expired(session *store.Session) bool {
	return session.Key == "" && time.Since(session.Updated) > resentLife
}

// Find returns a session by its id, or by a key of the agent's. A key means the
// session without an account if there is one, and else that of the one account that has it.
func (s Sessions) Find(agent, name string) (*store.Session, error) {
	key := request.ShortKey(agent, name)
	session, err := s.Store.Named(agent, "", key)
	if session == nil && err == nil {
		session, err = s.Store.ByID(name)
	}
	if session != nil && !expired(session) || err != nil {
		return session, err
	}
	matches, err := s.Store.ByKey(agent, key)
	switch {
	case err != nil:
		return nil, err
	case len(matches) == 0:
		return nil, request.NotFound("agent %s has no session %.80q; `pinch sessions list` shows them", agent, name)
	case len(matches) == 1:
		return &matches[0], nil
	}
	var ids []string
	for _, match := range matches {
		ids = append(ids, match.ID)
	}
	return nil, request.Invalid("several accounts have a session %.80q; name one by its id, such as %s", name, strings.Join(ids[:2], " or "))
}

// hold finds a session, and keeps its turns out until leave is called.
func (s Sessions) hold(ctx context.Context, agent, name string) (session *store.Session, leave func(), err error) {
	if session, err = s.Find(agent, name); err != nil {
		return nil, nil, err
	}
	if leave, err = s.Lanes.Enter(ctx, laneOf(session), nil); err != nil {
		return nil, nil, err
	}
	// The turn that we waited for may have reset it.
	if session, err = s.Find(agent, name); err != nil {
		leave()
		return nil, nil, err
	}
	return session, leave, nil
}

// Reset starts a named session anew between its turns, and returns the id of the old one.
func (s Sessions) Reset(ctx context.Context, agent, name string) (endedID string, err error) {
	old, leave, err := s.hold(ctx, agent, name)
	if err != nil {
		return "", err
	}
	defer leave()
	if old.Key == "" || !old.Ended.IsZero() {
		return "", request.Invalid("only a current session with a key can be reset")
	}
	renewed := newSession(old.Agent, request.Caller{SessionKey: old.Key, Account: old.Account, Channel: old.Channel, User: old.User})
	renewed.AfterReset = true
	return old.ID, s.Store.Save(store.Change{Replaces: old.ID, Session: renewed})
}
