package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/wire"
)

// autoModel is a plain call to the default chain.
const autoModel = "auto"

// agentOfModel reads a model name that asks for an agent turn. The id is empty
// for the default agent.
func agentOfModel(model string) (id string, ok bool) {
	if id, ok := strings.CutPrefix(model, "agent:"); ok {
		return id, true
	}
	name, id := model, ""
	if at := strings.IndexAny(model, "/:"); at >= 0 {
		name, id = model[:at], model[at+1:]
	}
	if !strings.EqualFold(name, "pinch") && !strings.EqualFold(name, "openclaw") {
		return "", false
	}
	return id, true
}

// turnOf decides from the model's name and the headers what kind of turn a
// request is, for whom, and in which session.
func (a *modelAPIs) turnOf(header http.Header, exchange *wire.Exchange) (pinch.Turn, error) {
	if exchange.Model == "" {
		return pinch.Turn{}, &pinch.RequestError{Problem: `the request needs a model: "pinch" for the agent, "auto" for a plain call, or one of /v1/models`}
	}
	// Each round of such a loop would start one more process.
	if a.engine.IsAnswering(header.Get("X-Claude-Code-Session-Id")) {
		return pinch.Turn{}, &pinch.RequestError{Problem: "this CLI is a backend of the gateway that it calls; take the gateway's URL out of the CLI's settings, and set it for one command instead"}
	}
	agentID, isAgent := agentOfModel(exchange.Model)
	agent, err := a.agent(cmp.Or(header.Get("X-Openclaw-Agent-Id"), agentID))
	if err != nil {
		return pinch.Turn{}, err
	}
	turn := pinch.Turn{
		Agent: agent.ID, SessionKey: cmp.Or(header.Get("X-Pinch-Session"), header.Get("X-Openclaw-Session-Key")),
		Messages: exchange.Messages, System: exchange.System, Tools: exchange.Tools, Params: exchange.Params, Thinking: exchange.Thinking,
		Plain: !isAgent, NoReset: exchange.Stream, HideThinking: exchange.HideThinking, Channel: "http",
		StreamCalls: exchange.Stream, Retry: isRetry(header),
	}
	model := exchange.Model
	if isAgent {
		model, turn.Approve, turn.User = autoModel, a.approve, exchange.User
		// A caller that resends its history may hold many conversations as one user.
		// The prefix keeps a user's name from being that of another session.
		if turn.SessionKey == "" && exchange.User != "" && len(exchange.Messages) == 1 {
			turn.SessionKey = "openai-user:" + exchange.User
		}
	}
	turn.Model, err = a.chosenModel(agent, cmp.Or(header.Get("X-Openclaw-Model"), model))
	return turn, err
}

// isRetry reads the count that the vendors' libraries send with each try.
func isRetry(header http.Header) bool {
	count, err := strconv.Atoi(header.Get("X-Stainless-Retry-Count"))
	return err == nil && count > 0
}

// agent finds an agent by id. With no id, or "default", it is the first.
func (a *modelAPIs) agent(id string) (*config.Agent, error) {
	agents := a.engine.Config().Agents
	if i := slices.IndexFunc(agents, func(agent config.Agent) bool { return strings.EqualFold(agent.ID, id) }); i >= 0 {
		return &agents[i], nil
	}
	if id == "" || id == "default" {
		return &agents[0], nil
	}
	return nil, &pinch.RequestError{NotFound: true, Problem: "there is no such agent; /v1/models lists each as pinch/<agent>"}
}

// chosenModel returns the ref that replaces the agent's chain, or "" to keep it.
func (a *modelAPIs) chosenModel(agent *config.Agent, name string) (string, error) {
	if name == autoModel || name == agent.Primary {
		return "", nil
	}
	ref, err := a.engine.Resolve(agent.ID, name)
	if err != nil || agent.Primary == "" {
		return ref, err
	}
	if primary, err := a.engine.Resolve(agent.ID, agent.Primary); err == nil && primary == ref {
		return "", nil
	}
	return ref, nil
}
