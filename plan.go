package pinch

import (
	"context"
	"maps"
	"slices"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/mcpclient"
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
func (e *Engine) Plan(ctx context.Context, turn Turn) (*Plan, error) {
	r, end, err := e.begin(ctx, turn)
	if err != nil {
		return nil, err
	}
	defer end()
	r.dry = true
	plan := &Plan{Agent: r.agent.ID, SessionKey: r.turn.SessionKey, Workspace: r.agent.Workspace}
	if command := r.parseCommand(); command != nil {
		plan.Command = command.name
		return plan, nil
	}
	if r.conversation = r.newConversation(); !r.conversation.resent {
		if err := r.loadSession(); err != nil {
			return nil, err
		}
	}
	if err := r.route(); err != nil {
		return nil, err
	}
	for i, c := range r.candidates {
		step := PlanStep{ModelInfo: describe(c, roleAt(i))}
		if c.access().failure == nil {
			if err := r.newAttempt(c, &patience{}, "").preview(&step); err != nil {
				failure := explain(c, err)
				step.Problem, step.Hint = failure.Message, failure.Hint
			}
		}
		plan.Steps = append(plan.Steps, step)
	}
	plan.Notices = r.notices
	return plan, nil
}

func (a *attempt) preview(step *PlanStep) error {
	r, c := a.run, a.candidate
	defer func() { step.Context = a.context }()
	defer a.tellCaveats()
	if !c.isCLI() {
		_, err := a.replay()
		return err
	}
	var tools toolset
	if !r.turn.Plain && *c.backend.cli.Config.BundleMCP {
		tools.fingerprint = mcpclient.Fingerprint(r.setup.cfg.MCP, r.agent.Workspace, r.setup.cfg.Env)
	}
	recipe, err := r.recipe(c, tools)
	if err != nil {
		return err
	}
	t, err := a.decide(recipe, false, false)
	if err != nil {
		return err
	}
	resumeID := ""
	if t.plan.Resume {
		resumeID = t.situation.Binding.SessionID
	}
	launch := recipe.launchFor(resumeID, &t.prompt)
	if *recipe.backend.Config.BundleMCP {
		giveBridge(&launch, "http://127.0.0.1:0/mcp", "unused")
	}
	args, prepared, err := clirun.Preview(r.engine.supervisor, recipe.backend, launch, t.prompt)
	step.Argv = []string{recipe.program}
	for _, arg := range args {
		step.Argv = append(step.Argv, c.redact(arg))
	}
	ours := r.setup.cfg.Env
	for _, name := range slices.Sorted(maps.Keys(prepared.Env)) {
		if value, inherited := ours[name]; !inherited || value != prepared.Env[name] {
			step.SetVariables = append(step.SetVariables, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if _, kept := prepared.Env[name]; !kept {
			step.RemovedVariables = append(step.RemovedVariables, name)
		}
	}
	return err
}

// Warm starts spares, in the background, for the first CLI of the default
// agent's chain: one for its own turns, and one for plain calls.
func (e *Engine) Warm() {
	e.WarmFor(Turn{})
	e.WarmFor(Turn{Plain: true})
}

// WarmFor starts a spare, in the background, for the first CLI that a turn like
// this one would use. The turn needs no message.
func (e *Engine) WarmFor(turn Turn) {
	if !e.options.KeepAlive {
		return
	}
	turn.Message, turn.Messages = "unsent", nil
	r, end, err := e.begin(context.Background(), turn)
	if err != nil {
		return
	}
	r.conversation = r.newConversation()
	untrack := e.track(r)
	go func() {
		defer end()
		defer untrack()
		r.warm()
	}()
}

func (r *run) warm() {
	if r.route() != nil {
		return
	}
	for _, c := range r.candidates {
		if c.isCLI() && c.access().failure == nil {
			if recipe, err := r.recipe(c, r.toolset(c)); err == nil {
				r.engine.prepareSpare(recipe)
			}
			break
		}
	}
	r.dropMCP()
}
