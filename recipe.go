package pinch

import (
	"cmp"
	"maps"
	"path/filepath"
	"strconv"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/plugin"
)

// plainSystemPrompt stands in for a caller's, as a CLI given none uses its own persona.
const plainSystemPrompt = "You are a helpful assistant."

// A recipe is everything that a CLI's process is started from, but for its session.
type recipe struct {
	backend *clirun.Backend
	model   string
	program string
	launch  plugin.Launch
	tools   []plugin.ToolSpec
	// inlineSystem is a caller's system prompt, for a CLI that has no other way to take one.
	inlineSystem string
	// skillSecrets are the credentials that skills add to the environment.
	skillSecrets []string
	// key is equal for recipes whose processes can stand in for each other.
	key         string
	fingerprint history.Fingerprint
}

func (r *run) recipe(c *candidate, tools toolset) (*recipe, error) {
	cli, access := c.backend.cli, c.access()
	system, err := r.system(c)
	if err != nil {
		return nil, err
	}
	p := &recipe{backend: cli, model: c.String(), program: access.program, tools: tools.specs, fingerprint: access.identity}
	p.launch = r.place(c)
	launch := &p.launch
	launch.Model, launch.Thinking, launch.ContextTokens = cli.Model(c.model), r.thinking(c), c.window
	launch.SystemPrompt = cmp.Or(plugin.TextOf(system), plainSystemPrompt)
	launch.Policy = plugin.Policy{Security: plugin.Deny, Ask: plugin.AskOff}
	launch.Plain, launch.Stay = r.turn.Plain, r.engine.options.KeepAlive

	var rules, skills string
	if !r.turn.Plain {
		policy := r.policyFor(c)
		launch.Policy, rules = policy.Launch(), policy.Fingerprint()
		if skills, err = r.addSkills(p); err != nil {
			return nil, err
		}
	}

	// A session outlives a change to something that its CLI never sees, or is
	// sent anew on every turn.
	p.fingerprint.Dir = history.Hash(launch.Dir)
	if cli.EnforcesPolicy || *cli.Config.BundleMCP {
		p.fingerprint.Policy, p.fingerprint.MCP = rules, tools.fingerprint
	}
	switch {
	case cli.Prepare != nil || clirun.TakesSystemPrompt(cli.Config) && cli.Config.SystemPromptWhen == "first":
		p.fingerprint.System = history.Hash(launch.SystemPrompt)
	case !clirun.TakesSystemPrompt(cli.Config) && cli.Config.SystemPromptWhen != "never" && len(r.turn.System) > 0:
		p.inlineSystem = plugin.TextOf(system[len(system)-len(r.turn.System):])
		p.fingerprint.System = history.Hash(p.inlineSystem)
	}

	if launch.Stay {
		values := append(launch.Env.List(), access.credential, launch.Dir, launch.Model, launch.SystemPrompt, string(launch.Thinking),
			strconv.Itoa(launch.ContextTokens), strconv.FormatBool(launch.Plain), rules, skills)
		for _, tool := range p.tools {
			values = append(values, tool.Name, tool.Description, string(tool.Schema))
		}
		p.key = history.Hash(values...)
	}
	return p, nil
}

// place returns a launch that says only where and in what environment a CLI runs.
func (r *run) place(c *candidate) plugin.Launch {
	launch := plugin.Launch{Env: c.access().env, Dir: r.agent.Workspace, StateDir: r.engine.backendDir(c.provider)}
	if r.turn.Plain {
		launch.Dir = filepath.Join(r.engine.stateDir, "empty")
	}
	return launch
}

func (e *Engine) backendDir(id string) string {
	return filepath.Join(e.stateDir, "backends", filepath.Base(filepath.Join("/", id)))
}

func (r *run) addSkills(p *recipe) (fingerprint string, err error) {
	cli, launch := p.backend, &p.launch
	if r.skills.Empty() {
		return "", nil
	}
	env, err := r.skills.Env(r.ctx)
	if err != nil {
		return "", err
	}
	p.skillSecrets = r.setup.skillKeys(env)
	// The backend's own variables, and so its identity, win over a skill's.
	merged := plugin.Env{}
	maps.Copy(merged, env)
	for _, name := range cli.Config.ClearEnv {
		delete(merged, name)
	}
	maps.Copy(merged, launch.Env)
	launch.Env = merged
	if cli.LoadsSkills {
		launch.Skills = r.skills.Plugin()
	}
	return r.skills.Fingerprint(), nil
}

func (p *recipe) sessionRef(id string) plugin.SessionRef { return sessionRef(p.launch, id) }

func sessionRef(launch plugin.Launch, id string) plugin.SessionRef {
	return plugin.SessionRef{ID: id, Dir: launch.Dir, StateDir: launch.StateDir, Env: launch.Env}
}
