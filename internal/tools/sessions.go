package tools

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"time"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	maxListedSessions   = 50
	defaultHistoryLimit = 20
	maxHistoryLimit     = 100
	maxHistoryChars     = 2000
)

// Sessions is what the session tools read. The zero value serves where the tools
// are only listed.
type Sessions struct {
	Store *store.Store
	// Own is the session of the turn that calls them.
	Own store.Session
	// Floor returns the last message of a session that the calling model may not read.
	Floor func(*store.Session) int
}

func (s Sessions) tools(agent config.Agent) []plugin.Tool {
	const noArgs = `{"type":"object","properties":{}}`
	const historyArgs = `{"type":"object","properties":{"sessionKey":{"type":"string"},"limit":{"type":"integer"}},"required":["sessionKey"]}`
	visibility := agent.Tools.SessionVisibility
	return []plugin.Tool{
		jsonTool("session_status", "This session's key, model and token usage, and the current time.", noArgs,
			func(grant plugin.Grant, _ jsontext.Value) (any, error) { return s.status(grant), nil }),
		jsonTool("sessions_list", "List this agent's recent sessions.", noArgs,
			func(grant plugin.Grant, _ jsontext.Value) (any, error) { return s.list(s.others(visibility, grant)) }),
		jsonTool("sessions_history", "Read a session's latest messages.", historyArgs,
			func(grant plugin.Grant, args jsontext.Value) (any, error) {
				return s.history(s.others(visibility, grant), args)
			}),
	}
}

func jsonTool(name, description, schema string, run func(plugin.Grant, jsontext.Value) (any, error)) plugin.Tool {
	return plugin.Tool{
		ToolSpec: plugin.ToolSpec{Name: name, Description: description, Schema: jsontext.Value(schema)},
		Run: func(_ context.Context, grant plugin.Grant, args jsontext.Value) ([]plugin.Part, error) {
			value, err := run(grant, args)
			if err != nil {
				return nil, err
			}
			text, err := plugin.EncodeJSON(value)
			return []plugin.Part{{Text: string(text)}}, err
		},
	}
}

// others returns the other conversations that a call may read, or nil for none.
func (s Sessions) others(visibility string, grant plugin.Grant) *store.Scope {
	switch {
	case s.Own.Shared:
		// What one user's model read would stay in a transcript that another uses.
		return nil
	case visibility == "agent":
		return &store.Scope{Account: s.Own.Account, User: s.Own.User, Channel: grant.Channel}
	case visibility == "all":
		return &store.Scope{Account: s.Own.Account, User: s.Own.User}
	}
	return nil
}

func (s Sessions) status(grant plugin.Grant) any {
	return map[string]any{
		"sessionKey": grant.SessionKey, "agent": grant.Agent, "model": grant.Model, "usage": s.Own.Usage,
		"time": time.Now().Format(time.RFC1123Z),
	}
}

func (s Sessions) list(others *store.Scope) (_ any, err error) {
	var sessions []store.Session
	if others != nil {
		sessions, err = s.Store.List(store.Filter{Agent: s.Own.Agent, Scope: others, Limit: maxListedSessions})
	} else if s.Own.Key != "" {
		sessions = []store.Session{s.Own}
	}
	listed := []map[string]any{}
	for _, session := range sessions {
		listed = append(listed, map[string]any{
			"sessionKey": session.Key, "messages": session.Last, "model": session.LastModel, "updated": session.Updated.Format(time.RFC3339),
		})
	}
	return listed, err
}

func (s Sessions) history(others *store.Scope, raw jsontext.Value) (any, error) {
	var args struct {
		SessionKey string `json:"sessionKey"`
		Limit      int    `json:"limit"`
	}
	if plugin.DecodeJSON(raw, &args) != nil {
		return nil, errors.New("sessionKey must be a string, and limit a whole number")
	}
	session, err := s.find(others, cmp.Or(args.SessionKey, s.Own.Key))
	if err != nil {
		return nil, err
	}
	limit := min(max(cmp.Or(args.Limit, defaultHistoryLimit), 1), maxHistoryLimit)
	messages := []map[string]string{}
	for m, err := range s.Store.Newest(session.ID, max(s.Floor(session), session.Last-limit), session.Last) {
		if err != nil {
			return nil, err
		}
		messages = append(messages, map[string]string{"role": string(m.Role), "text": history.Cut(history.Flatten(m.Parts), maxHistoryChars)})
	}
	slices.Reverse(messages)
	return messages, nil
}

// find gives the same error for a session that is hidden as for one that does not exist.
func (s Sessions) find(others *store.Scope, key string) (*store.Session, error) {
	if key == s.Own.Key && key != "" {
		return &s.Own, nil
	}
	if others != nil {
		session, err := s.Store.Named(s.Own.Agent, s.Own.Account, key)
		if err != nil || session != nil && others.Holds(session) {
			return session, err
		}
	}
	return nil, errors.New("there is no such session; sessions_list shows those that you can read")
}
