package pinch

import (
	"context"
	"maps"
	"slices"
	"time"

	"example.com/pinch/internal/chain"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/route"
	"example.com/pinch/plugin"
)

// A Plan is what a turn would do.
type Plan struct {
	Agent      string `json:"agent"`
	SessionKey string `json:"sessionKey"`
	Workspace  string `json:"workspace"`
	// Command is set, and Steps empty, if the message is a chat command.
	Command string     `json:"command,omitzero"`
	Steps   []PlanStep `json:"chain"`
	Notices []string   `json:"notices,omitzero"`
}

// A PlanStep is what one candidate would be sent.
type PlanStep struct {
	ModelInfo
	Context Context `json:"context,omitzero"`
	// Argv is a CLI's command line, less any secret. The temporary files in it are not kept.
	Argv []string `json:"argv,omitzero"`
	// SetVariables and RemovedVariables name how its environment differs from ours.
	SetVariables     []string `json:"setVariables,omitzero"`
	RemovedVariables []string `json:"removedVariables,omitzero"`
}

// Plan works out a turn without starting a CLI or an MCP server, calling a
// model, or changing the session.
func (e *Engine) Plan(ctx context.Context, turn Turn) (_ *Plan, err error) {
	defer exportError(&err)
	defer panics.Recover(&err)
	table := e.table.Load()
	req, err := turn.request(table)
	if err != nil {
		return nil, err
	}
	call, services, err := e.begin(ctx, table)
	if err != nil {
		return nil, err
	}
	defer call.end()
	plan := &Plan{Agent: req.Agent.ID, SessionKey: req.SessionKey, Workspace: req.Agent.Workspace, Command: parseCommand(table, req).name}
	if plan.Command != "" {
		return plan, nil
	}

	applyInlineThinking(req)
	job := chain.Job{Request: req, Start: time.Now(), Feed: progress.NewFeed(progress.Listener{})}
	if job.Conversation, err = services.Sessions.Peek(req); err != nil {
		return nil, err
	}
	if resetBy(job.Conversation) != "" {
		job.Feed.Notify(resetNotice)
	}
	services.Router.Passive = true
	if err := e.equip(call.ctx, services, &job, job.Conversation.Session().Model); err != nil {
		return nil, err
	}
	models := chain.New(services, job)
	for i, c := range job.Candidates {
		step := planStep(call.ctx, models, c, table.Config.Env)
		step.Role = roleAt(i)
		plan.Steps = append(plan.Steps, step)
	}
	plan.Notices = job.Feed.Notices()
	return plan, nil
}

func planStep(ctx context.Context, models *chain.Chain, c *route.Candidate, ourEnv plugin.Env) PlanStep {
	step := PlanStep{ModelInfo: describeModel(c)}
	if c.Access().Failure != nil {
		return step
	}
	preview, err := models.Preview(ctx, c)
	if err != nil {
		failure := c.Explain(err)
		step.Problem, step.Hint = failure.Message, failure.Hint
	}
	step.Context = Context(preview.Plan.Context)
	for _, arg := range preview.Argv {
		step.Argv = append(step.Argv, c.Redact(arg))
	}
	if preview.Env != nil {
		step.SetVariables, step.RemovedVariables = differences(ourEnv, preview.Env)
	}
	return step
}

func differences(ours, theirs plugin.Env) (set, removed []string) {
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		if value, inherited := ours[name]; !inherited || value != theirs[name] {
			set = append(set, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if _, kept := theirs[name]; !kept {
			removed = append(removed, name)
		}
	}
	return set, removed
}
