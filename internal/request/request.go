// Package request checks what a caller asks of a turn, and holds it in the one
// form that every later step reads.
package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/pinch/internal/answer"
	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

const (
	maxKeyBytes = 512
	// MaxWaiting bounds the turns that wait for one session, and those that wait for a CLI.
	MaxWaiting = 256
)

// ErrBusy refuses a turn that would be one too many in a queue.
var ErrBusy = errors.New("256 turns are already waiting; try again shortly")

// A Caller says whose turn it is, and in which conversation.
type Caller struct {
	// SessionKey is empty for a conversation that its client resends.
	SessionKey string
	Account    string
	Channel    string
	User       string
}

// Check fills in the defaults, and refuses a key that cannot be stored or shown.
func (c *Caller) Check(agent string) error {
	c.Channel = cmp.Or(c.Channel, "library")
	c.SessionKey = ShortKey(agent, c.SessionKey)
	if key := c.SessionKey; len(key) > maxKeyBytes || !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl) {
		return Invalid("a session key is at most %d bytes of text, without control characters", maxKeyBytes)
	}
	return nil
}

// ShortKey accepts OpenClaw's long form of a session key.
func ShortKey(agent, key string) string {
	return cmp.Or(strings.TrimPrefix(key, "agent:"+agent+":"), key)
}

// A Request is a turn as values. The fields are those of pinch.Turn.
type Request struct {
	Agent config.Agent
	Caller
	// Messages end with the one to answer. Their roles alternate once they are checked.
	Messages []plugin.Message

	Plain  bool
	System []plugin.Part
	Tools  []plugin.ToolSpec
	Params plugin.Params
	// Contract is what Params require of the answer.
	Contract answer.Contract

	Model       string
	Fallbacks   []string
	Thinking    plugin.ThinkingLevel
	AuthProfile string
	// Timeout is zero for none once it is checked.
	Timeout                     time.Duration
	NoReset, StreamCalls, Retry bool
}

// Input returns the message to answer.
func (r *Request) Input() plugin.Message { return r.Messages[len(r.Messages)-1] }

// WithTimeout returns a context that ends with the turn's time, with a
// [*plugin.Failure] as its cause. It has no deadline, which a dial would meet first
// and report as the network's fault.
func (r *Request) WithTimeout(parent context.Context) (_ context.Context, stop func()) {
	if r.Timeout == 0 {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancelCause(parent)
	timer := time.AfterFunc(r.Timeout, func() {
		cancel(&plugin.Failure{
			Reason:  plugin.Timeout,
			Message: fmt.Sprintf("no answer within the turn's timeout of %s", r.Timeout),
			Hint:    "raise --timeout or agents.defaults.timeoutSeconds",
		})
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// CheckSettings checks all but the messages, and fills in the defaults.
func (r *Request) CheckSettings() (err error) {
	r.Timeout = max(0, cmp.Or(r.Timeout, r.Agent.Timeout))
	if err := r.Check(r.Agent.ID); err != nil {
		return err
	}
	if r.Thinking != "" {
		level, known := ParseThinking(string(r.Thinking))
		if !known {
			return Invalid("%q is not a thinking level; use one of %s", r.Thinking, ThinkingLevels())
		}
		r.Thinking = level
	}
	if r.Contract, err = answer.NewContract(r.Params, r.Tools); err != nil {
		return Invalid("%v", err)
	}
	return nil
}

// ParseThinking reads a level in any letter case.
func ParseThinking(name string) (level plugin.ThinkingLevel, known bool) {
	level = plugin.ThinkingLevel(strings.ToLower(name))
	return level, slices.Contains(plugin.ThinkingLevels(), level)
}

// ThinkingLevels lists the levels for a message.
func ThinkingLevels() string {
	var names []string
	for _, level := range plugin.ThinkingLevels() {
		names = append(names, string(level))
	}
	return strings.Join(names, ", ")
}
