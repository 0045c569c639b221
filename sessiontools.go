package pinch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

const (
	maxListedSessions = 50
	maxHistoryLimit   = 100
	maxHistoryChars   = 2000
)

// sessionTools returns the tools that read the store. They see the turn's own
// session, and the others of its agent, account and channel.
func (r *run) sessionTools(c *candidate) []plugin.Tool {
	const noArgs = `{"type":"object","properties":{}}`
	tool := func(name, description, schema string, run func(args jsontext.Value) (any, error)) plugin.Tool {
		return plugin.Tool{
			ToolSpec: plugin.ToolSpec{Name: name, Description: description, Schema: jsontext.Value(schema)},
			Run: func(_ context.Context, _ plugin.Grant, args jsontext.Value) ([]plugin.Part, error) {
				value, err := run(args)
				if err != nil {
					return nil, err
				}
				text, err := plugin.EncodeJSON(value)
				return []plugin.Part{{Text: string(text)}}, err
			},
		}
	}
	usage := r.conversation.session.Usage
	return []plugin.Tool{
		tool("session_status", "This session's key, model and token usage, and the current time.", noArgs, func(jsontext.Value) (any, error) {
			return map[string]any{
				"sessionKey": r.turn.SessionKey, "agent": r.agent.ID, "model": c.String(), "usage": usage,
				"time": time.Now().Format(time.RFC1123Z),
			}, nil
		}),
		tool("sessions_list", "List this agent's recent sessions.", noArgs, func(jsontext.Value) (any, error) { return r.listSessions() }),
		tool("sessions_history", "Read a session's latest messages.",
			`{"type":"object","properties":{"sessionKey":{"type":"string"},"limit":{"type":"integer"}},"required":["sessionKey"]}`,
			func(args jsontext.Value) (any, error) { return r.readSession(c, args) }),
	}
}

func (r *run) listSessions() (any, error) {
	var sessions []store.Session
	var err error
	if scope := r.visibleScope(); scope != nil {
		sessions, err = r.db.List(store.Filter{Agent: r.agent.ID, Scope: scope, Limit: maxListedSessions})
	} else if !r.conversation.resent {
		sessions = []store.Session{*r.conversation.session}
	}
	listed := []map[string]any{}
	for _, s := range sessions {
		listed = append(listed, map[string]any{"sessionKey": s.Key, "messages": s.Last, "model": s.LastModel, "updated": s.Updated.Format(time.RFC3339)})
	}
	return listed, err
}

func (r *run) readSession(c *candidate, raw jsontext.Value) (any, error) {
	var args struct {
		SessionKey string `json:"sessionKey"`
		Limit      int    `json:"limit"`
	}
	if err := plugin.DecodeJSON(raw, &args); err != nil {
		return nil, errors.New("sessionKey must be a string, and limit a whole number")
	}
	key := cmp.Or(args.SessionKey, r.turn.SessionKey)
	session, err := r.db.Named(r.agent.ID, r.turn.Account, key)
	if err != nil {
		return nil, err
	}
	if key == r.turn.SessionKey && key != "" {
		session = r.conversation.session
	} else if scope := r.visibleScope(); session == nil || scope == nil || !scope.Holds(session) {
		return nil, errors.New("there is no such session; sessions_list shows those that you can read")
	}
	limit := min(max(cmp.Or(args.Limit, 20), 1), maxHistoryLimit)
	messages := []map[string]string{}
	for m, err := range r.db.Newest(session.ID, max(floorFor(c, session), session.Last-limit), session.Last) {
		if err != nil {
			return nil, err
		}
		text, _ := history.Flatten(m.Parts, 0)
		messages = append(messages, map[string]string{"role": string(m.Role), "text": history.Cut(text, maxHistoryChars)})
	}
	slices.Reverse(messages)
	return messages, nil
}

// visibleScope returns the other conversations that the tools may read, or nil for none.
func (r *run) visibleScope() *store.Scope {
	scope := &store.Scope{Account: r.turn.Account, User: r.turn.User}
	switch visibility := r.agent.Tools.SessionVisibility; {
	case r.conversation.session.Shared:
		return nil
	case visibility == "agent":
		scope.Channel = r.turn.Channel
	case visibility != "all":
		return nil
	}
	return scope
}
