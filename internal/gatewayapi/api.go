// Package gatewayapi is the gateway's own protocol under /pinch/v1/: its
// messages, a client, and the files in the state folder by which commands find a
// gateway, its token and its config's inputs.
package gatewayapi

import (
	"context"
	"errors"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// MaxBodyBytes bounds every request to a gateway.
const MaxBodyBytes = 32 << 20

// A Turn is the body of POST /pinch/v1/turn. Its fields are those of [pinch.Turn].
type Turn struct {
	Agent       string               `json:"agent,omitzero"`
	SessionKey  string               `json:"sessionKey,omitzero"`
	Message     string               `json:"message,omitzero"`
	Images      []plugin.Image       `json:"images,omitzero"`
	Model       string               `json:"model,omitzero"`
	Fallbacks   []string             `json:"fallbacks,omitzero"`
	Thinking    plugin.ThinkingLevel `json:"thinking,omitzero"`
	AuthProfile string               `json:"authProfile,omitzero"`
	TimeoutMs   int64                `json:"timeoutMs,omitzero"`
	Account     string               `json:"account,omitzero"`
	Channel     string               `json:"channel,omitzero"`

	// CanAsk says that the client puts questions to a person.
	CanAsk bool `json:"canAsk,omitzero"`
	// Caller, if set, makes the gateway refuse a turn that it would not run as
	// the caller's own engine would.
	Caller *Caller `json:"caller,omitzero"`
}

// A Line is one line of a turn's response, with one field set. The last has
// Result or Error, or both for an answer that could not be stored.
type Line struct {
	Event    *pinch.Event `json:"event,omitzero"`
	Question *Question    `json:"question,omitzero"`
	// Settled is the id of a question that no longer waits.
	Settled string        `json:"settled,omitzero"`
	Result  *pinch.Result `json:"result,omitzero"`
	Error   *Error        `json:"error,omitzero"`
}

// A Question is an approval that waits for a person.
type Question struct {
	ID string `json:"id"`
	pinch.Approval
	// Expires is when silence denies it.
	Expires time.Time `json:"expires"`
}

// Questions is the response of GET /pinch/v1/approvals, and each line of
// /pinch/v1/approvals/watch.
type Questions struct {
	Pending []Question `json:"pending"`
}

// An Answer is the body of POST /pinch/v1/approvals/{id}.
type Answer struct {
	Allow bool `json:"allow"`
}

// A SignIn is the response of POST /pinch/v1/signin/code, and the body of POST /pinch/v1/signin.
type SignIn struct {
	Code string `json:"code,omitzero"`
	// File takes the place of Code in a response to ?as=file. It is the path of a
	// private page that leads to the [PageLink].
	File string `json:"file,omitzero"`
}

// PageLink is the address at which a code signs a browser in. No browser sends a
// fragment, so the code is in no proxy's log.
func PageLink(gatewayURL, code string) string { return gatewayURL + "/#code=" + code }

// Status is the response of GET /pinch/v1/status.
type Status struct {
	Version       string `json:"version"`
	PID           int    `json:"pid"`
	URL           string `json:"url,omitzero"`
	UptimeSeconds int64  `json:"uptimeSeconds"`
	Config        string `json:"config"`
	// ConfigError is why the file on disk is not the config in use.
	ConfigError string `json:"configError,omitzero"`
	Draining    bool   `json:"draining,omitzero"`
	// Requests counts those for models that are being served.
	Requests  int               `json:"requests"`
	Questions int               `json:"questions"`
	Agent     string            `json:"agent"`
	Chain     []pinch.ModelInfo `json:"chain"`
	// Processes are the CLIs that wait. Tree has them too, with the rest and their memory.
	Processes []pinch.LiveProcess `json:"processes"`
	Tree      pinch.ProcessTree   `json:"tree"`
}

// An Error carries one of the engine's across the wire. [errors.Is] and
// [errors.As] find in it what they would have found in the original.
type Error struct {
	// Kind is "request", "chain", "config", "not_stored", "busy", "stopped",
	// "closed", "timeout", "cancelled" or "failed".
	Kind    string              `json:"kind"`
	Message string              `json:"message"`
	Request *pinch.RequestError `json:"request,omitzero"`
	Chain   *pinch.ChainError   `json:"chain,omitzero"`
	Config  *config.Error       `json:"config,omitzero"`
}

type sentinel struct {
	kind string
	err  error
}

func sentinels() []sentinel {
	return []sentinel{
		{"not_stored", pinch.ErrNotStored}, {"busy", pinch.ErrBusy}, {"stopped", pinch.ErrStopped}, {"closed", pinch.ErrClosed},
		{"timeout", context.DeadlineExceeded}, {"cancelled", context.Canceled},
	}
}

// ErrorOf returns nil for nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Kind: "failed", Message: err.Error()}
	switch {
	case errors.As(err, &e.Chain):
		e.Kind = "chain"
	case errors.As(err, &e.Config):
		e.Kind = "config"
	case errors.As(err, &e.Request):
		e.Kind = "request"
	default:
		for _, s := range sentinels() {
			if errors.Is(err, s.err) {
				e.Kind = s.kind
				break
			}
		}
	}
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error {
	switch {
	case e.Chain != nil:
		return e.Chain
	case e.Config != nil:
		return e.Config
	case e.Request != nil:
		return e.Request
	}
	for _, s := range sentinels() {
		if s.kind == e.Kind {
			return s.err
		}
	}
	return nil
}
