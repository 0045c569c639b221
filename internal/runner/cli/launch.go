package cli

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"maps"
	"path/filepath"
	"strconv"
	"uuid"

	"example.com/pinch/internal/bridge"
	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/runner"
	"example.com/pinch/internal/skills"
	"example.com/pinch/internal/tools"
	"example.com/pinch/plugin"
)

const (
	// plainSystemPrompt stands in for a caller's, as a CLI given none uses its own persona.
	plainSystemPrompt = "You are a helpful assistant."
	// bridgeURLVariable tells a CLI that has no MCP mode where the bridge is.
	bridgeURLVariable = "OPENCLAW_MCP_URL"
)

// A launchSpec is everything that a CLI's process is started from, but for its session.
type launchSpec struct {
	backend *clirun.Backend
	program clirun.Program
	// model is the candidate's ref.
	model  string
	launch plugin.Launch
	tools  tools.Set
	// inlineSystem is a caller's system prompt, for a CLI that has no other way to take one.
	inlineSystem string
	// skillSecrets are the credentials that skills add to the environment.
	skillSecrets []string
	// fingerprint is what a session depends on, and key what a process does: those
	// with the same key can stand in for each other. Instructions that a process takes
	// with its first prompt are not in the key.
	fingerprint history.Fingerprint
	key         string
	// isLastResort says that the CLI has refused what its plugin said it could take.
	isLastResort bool
}

// withPlainPrompt returns a spec under which the history and the schema go into the prompt's text.
func (s *launchSpec) withPlainPrompt() *launchSpec {
	plain := *s
	plain.launch.Abilities.TakesHistory, plain.launch.Schema, plain.isLastResort = false, nil, true
	if len(s.launch.Schema) > 0 {
		// The key may stand for the schema.
		plain.key = history.Hash(s.key)
	}
	return &plain
}

func (r *Runner) launchSpec(ctx context.Context, brief runner.Brief, schema jsontext.Value) (*launchSpec, error) {
	c := brief.Candidate
	backend, access := c.Backend.CLI, c.Access()
	spec := &launchSpec{backend: backend, program: access.Program, model: c.String(), tools: brief.Tools}
	spec.launch = plugin.Launch{
		Env: access.Program.Env, Dir: r.workingDir(brief), StateDir: c.Backend.StateDir,
		Model: backend.Model(c.Model), Thinking: brief.Thinking, ContextTokens: c.Window,
		SystemPrompt: cmp.Or(plugin.TextOf(brief.System), plainSystemPrompt),
		Policy:       plugin.Policy{Security: plugin.Deny, Ask: plugin.AskOff},
		Plain:        brief.Plain, Stay: r.KeepAlive, Config: backend.Config, Version: access.Version, Schema: schema,
	}
	var policyDigest, skillsDigest string
	if !brief.Plain {
		spec.launch.Policy, policyDigest, skillsDigest = brief.Policy.Launch(), brief.Policy.Fingerprint(), brief.Skills.Fingerprint()
		if err := r.addSkills(ctx, spec, brief.Skills); err != nil {
			return nil, err
		}
	}
	if backend.Abilities != nil {
		spec.launch.Abilities = backend.Abilities(spec.launch)
	}
	if !spec.launch.Abilities.TakesSchema {
		spec.launch.Schema = nil
	}
	if !backend.TakesSystemPrompt() && backend.Config.SystemPromptWhen != "never" {
		spec.inlineSystem = plugin.TextOf(brief.CallerSystem)
	}
	spec.fingerprint = spec.sessionFingerprint(access.Identity, policyDigest, brief.Tools.Fingerprint)
	if r.KeepAlive {
		spec.key = spec.processKey(access.Credential, policyDigest, skillsDigest)
	}
	return spec, nil
}

// schemaOf returns the JSON Schema that an attempt's answer must meet, or nil.
func schemaOf(params plugin.Params) jsontext.Value {
	if params.Format == nil || params.ToolChoice.Required || params.ToolChoice.Name != "" {
		return nil
	}
	return params.Format.Schema
}

func (r *Runner) workingDir(brief runner.Brief) string {
	if brief.Plain {
		return filepath.Join(r.StateDir, "empty")
	}
	return brief.Workspace
}

func (r *Runner) addSkills(ctx context.Context, spec *launchSpec, set *skills.Set) error {
	if set.Empty() {
		return nil
	}
	added, err := set.Env(ctx)
	if err != nil {
		return err
	}
	for name, value := range added {
		if !r.isSkillSetting(name, value) {
			spec.skillSecrets = append(spec.skillSecrets, value)
		}
	}
	// The backend's own variables, and so its identity, win over a skill's.
	env := plugin.Env{}
	maps.Copy(env, added)
	for _, name := range spec.backend.Config.ClearEnv {
		delete(env, name)
	}
	maps.Copy(env, spec.launch.Env)
	spec.launch.Env = env
	if spec.backend.LoadsSkills {
		spec.launch.Skills = set.Plugin()
	}
	return nil
}

// isSkillSetting tells a skill's env from its apiKey, which may be a reference
// that the config has not looked up, and may go to a variable of any name.
func (r *Runner) isSkillSetting(name, value string) bool {
	for _, entry := range r.config.Load().Skills.Entries {
		if entry.Env[name] == value {
			return true
		}
	}
	return false
}

// sessionFingerprint leaves out what the CLI never sees, and what it is sent anew
// on every turn: its session outlives a change to those.
func (s *launchSpec) sessionFingerprint(identity history.Fingerprint, policy, servers string) history.Fingerprint {
	fingerprint, config := identity, s.backend.Config
	fingerprint.Dir = history.Hash(s.launch.Dir)
	if s.backend.EnforcesPolicy || *config.BundleMCP {
		fingerprint.Policy, fingerprint.MCP = policy, servers
	}
	switch {
	case s.backend.DeliversSystemPrompt || s.backend.TakesSystemPrompt() && config.SystemPromptWhen == "first":
		fingerprint.System = history.Hash(s.launch.SystemPrompt)
	case s.inlineSystem != "":
		fingerprint.System = history.Hash(s.inlineSystem)
	}
	return fingerprint
}

// withoutLateInstructions leaves out what a process can take with its first prompt.
func withoutLateInstructions(launch plugin.Launch) plugin.Launch {
	if launch.Abilities.LateInstructions {
		launch.SystemPrompt = ""
		if !launch.Abilities.SchemaAtLaunch {
			launch.Schema = nil
		}
	}
	return launch
}

func (s *launchSpec) processKey(credential, policy, skills string) string {
	launch := withoutLateInstructions(s.launch)
	values := append(launch.Env.List(), credential, launch.Dir, launch.Model, launch.SystemPrompt, string(launch.Schema), string(launch.Thinking),
		strconv.Itoa(launch.ContextTokens), strconv.FormatBool(launch.Plain), policy, skills)
	for _, tool := range s.tools.Specs {
		values = append(values, tool.Name, tool.Description, string(tool.Schema))
	}
	return history.Hash(values...)
}

func (s *launchSpec) dispatch(plan history.Plan) runner.Dispatch {
	return runner.Dispatch{
		Plan: plan, Env: s.launch.Env, Dir: s.launch.Dir, Secrets: s.skillSecrets,
		// Starting afresh helps only a CLI that may be given the history.
		CrashMayMeanLostSession: s.backend.Sessions == nil && *s.backend.Config.ReseedFromRaw,
	}
}

// launchFor returns the launch of a session to resume, or of a new one.
func (s *launchSpec) launchFor(resumeID string, prompt *plugin.Prompt) plugin.Launch {
	launch := s.launch
	launch.Env = maps.Clone(launch.Env)
	// A token that we inherited is another pinch's.
	delete(launch.Env, bridge.TokenVariable)
	launch.SessionID, launch.Resume = resumeID, resumeID != ""
	launch.Images = prompt != nil && len(prompt.Images) > 0
	if prompt == nil && !launch.Resume {
		launch = withoutLateInstructions(launch)
	}
	if !launch.Resume && clirun.TakesNewID(s.backend.Config) {
		launch.SessionID = uuid.New().String()
	}
	return launch
}

func (s *launchSpec) giveBridge(launch *plugin.Launch, url, token string) {
	launch.MCP = &plugin.MCPServer{Name: bridge.Name, URL: url, TokenVariable: bridge.TokenVariable, NoTools: len(s.tools.Specs) == 0}
	launch.Env[bridge.TokenVariable], launch.Env[bridgeURLVariable] = token, url
}
