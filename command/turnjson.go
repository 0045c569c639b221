package command

import (
	"example.com/pinch"
	"example.com/pinch/plugin"
)

// turnJSON is a result in the shape of `openclaw agent --local --json`, so that
// scripts written for that keep working.
type turnJSON struct {
	Payloads []payload `json:"payloads"`
	Meta     turnMeta  `json:"meta"`
}

type payload struct {
	Text string `json:"text"`
}

type turnMeta struct {
	DurationMs     int64             `json:"durationMs"`
	AgentMeta      *agentMeta        `json:"agentMeta,omitzero"`
	ExecutionTrace executionTrace    `json:"executionTrace"`
	StopReason     plugin.StopReason `json:"stopReason,omitzero"`
	Notices        []string          `json:"notices,omitempty"`
}

type agentMeta struct {
	AgentID           string       `json:"agentId"`
	SessionKey        string       `json:"sessionKey"`
	SessionID         string       `json:"sessionId"`
	Provider          string       `json:"provider"`
	Model             string       `json:"model"`
	Usage             plugin.Usage `json:"usage"`
	CLISessionBinding cliBinding   `json:"cliSessionBinding,omitzero"`
}

type cliBinding struct {
	SessionID string `json:"sessionId"`
}

type executionTrace struct {
	WinnerProvider *string         `json:"winnerProvider,omitzero"`
	WinnerModel    *string         `json:"winnerModel,omitzero"`
	FallbackUsed   bool            `json:"fallbackUsed"`
	Attempts       []pinch.Attempt `json:"attempts"`
}

func newTurnJSON(r *pinch.Result) turnJSON {
	return turnJSON{Payloads: []payload{{r.Text}}, Meta: turnMeta{
		DurationMs: r.DurationMs,
		AgentMeta: &agentMeta{
			AgentID: r.Agent, SessionKey: r.SessionKey, SessionID: r.SessionID,
			Provider: r.Provider, Model: r.Model, Usage: r.Usage, CLISessionBinding: cliBinding{r.CLISessionID},
		},
		ExecutionTrace: executionTrace{&r.Provider, &r.Model, r.FallbackUsed, r.Attempts},
		StopReason:     r.Stop,
		Notices:        r.Notices,
	}}
}

func failedTurnMeta(chain *pinch.ChainError) *turnMeta {
	meta := &turnMeta{ExecutionTrace: executionTrace{Attempts: chain.Attempts}}
	for _, attempt := range chain.Attempts {
		meta.DurationMs = attempt.StartMs + attempt.DurationMs
		meta.ExecutionTrace.FallbackUsed = meta.ExecutionTrace.FallbackUsed || attempt.Ref() != chain.Attempts[0].Ref()
	}
	return meta
}
