package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// probeTime outlasts the retries of a model that has no fallback.
const probeTime = 90 * time.Second

// checkChain returns a section for each candidate, and whether the primary
// works under any of its auth profiles.
func checkChain(ctx context.Context, engine *pinch.Engine, agent config.Agent, probe bool) (sections []*section, primaryWorks bool) {
	chain, err := chainHealth(ctx, engine, agent.ID)
	if err != nil || len(chain) == 0 {
		s := &section{Subject: "Models"}
		if err != nil {
			s.add(levelFail, oneLine(err.Error()), "correct agents.defaults.model")
		} else {
			s.add(levelFail, noModel, noModelFix)
		}
		return []*section{s}, false
	}
	sections = make([]*section, len(chain))
	var checking sync.WaitGroup
	for i, h := range chain {
		checking.Go(func() {
			s := &section{Subject: h.name() + ", " + h.Role}
			checkAccess(s, h)
			if h.Kind == "cli" && h.backend != nil && h.backend.Ready {
				checkSettings(s, h.backend)
			}
			if probe && h.State != stateUnavailable {
				probeModel(ctx, s, engine, agent.ID, h)
			}
			sections[i] = s
		})
	}
	checking.Wait()
	for i, h := range chain {
		primaryWorks = primaryWorks || h.Ref == chain[0].Ref && sections[i].count(levelFail) == 0
	}
	if len(chain) == 1 {
		sections[0].add(levelNote, "there is no fallback, so a turn fails when this model does", `pinch config set agents.defaults.model.fallbacks '["REF"]'`)
	}
	return sections, primaryWorks
}

func checkAccess(s *section, h health) {
	if h.State == stateUnavailable {
		s.add(levelFail, h.Problem, h.Hint)
		return
	}
	switch b := h.backend; {
	case h.Kind == "api":
		s.ok("the provider is set up")
	case !hasLogin(b.BackendInfo):
		s.ok("program %s", b.Program)
	default:
		s.ok("program %s, version %s", b.Program, b.versionNumber())
		switch {
		case b.loggedIn():
			s.ok("%s", b.describeLogin())
		case b.loggedOut():
			s.add(levelFail, h.Problem, h.Hint)
		default:
			s.add(levelWarn, "its login cannot be checked: "+oneLine(fmt.Sprint(b.askError)), "update the CLI; `pinch doctor --probe` shows whether it answers")
		}
	}
	if h.State == stateCooling {
		// Waiting does not mend a refused key, an empty account or a wrong name.
		severity := levelWarn
		if slices.Contains([]plugin.Reason{plugin.Auth, plugin.Billing, plugin.ModelNotFound, plugin.Unavailable}, h.Reason) {
			severity = levelFail
		}
		s.add(severity, h.describeProblem(), h.Hint+"; an answer to `pinch doctor --probe` ends the cooldown")
	}
}

func checkSettings(s *section, b *backend) {
	c, key := b.Config, "agents.defaults.cliBackends."+b.ID+"."
	reseeds := c.ReseedFromRaw != nil && *c.ReseedFromRaw
	switch {
	case !reseeds:
		s.add(levelWarn, "a fresh session of it is not given the earlier conversation, so it loses the thread as a fallback",
			"pinch config set "+shellWords([]string{key + "reseedFromRawTranscriptWhenUncompacted"})+" true")
	case b.Resumes:
		s.ok("it resumes its own sessions, and is given the turns that it missed")
	default:
		s.add(levelNote, "it has no sessions, so the history is sent again with each turn", "if the CLI has them, set "+key+"sessionArg and resumeArgs")
	}
	if b.EnforcesPolicy {
		return
	}
	s.add(levelWarn, "it runs with its own permissions: tools.exec does not apply to it", "turn its tools off in "+key+"args, if you have not")
	if !b.TakesSystemPrompt {
		s.add(levelNote, "it has no way to take a system prompt", "if the CLI takes one, set "+key+"systemPromptArg or systemPromptFileArg")
	}
	if c.ImageArg == "" && (c.LiveSession == "" || c.LiveSession == "none") {
		s.add(levelNote, "images reach it only as file paths in the prompt", "if the CLI has a flag for them, set "+key+"imageArg")
	}
}

// probeModel runs a plain turn. An answer outweighs what was inferred before it.
func probeModel(ctx context.Context, s *section, engine *pinch.Engine, agent string, h health) {
	result, err := engine.Run(ctx, pinch.Turn{
		Agent: agent, Model: h.Ref, AuthProfile: h.Profile, Plain: true, Channel: "cli",
		Message: "Reply with the one word: ready", Timeout: probeTime,
	})
	if chain, ok := errors.AsType[*pinch.ChainError](err); ok && len(chain.Attempts) > 0 {
		last := chain.Attempts[len(chain.Attempts)-1]
		s.add(levelFail, fmt.Sprintf("a real turn failed (%s): %s", last.Reason, last.Error), last.Hint)
		return
	} else if err != nil {
		s.add(levelFail, "a real turn failed: "+oneLine(err.Error()), "`pinch agent -m hi --verbose --model "+shellWords([]string{h.Ref})+"` shows more")
		return
	}
	s.Findings = slices.DeleteFunc(s.Findings, func(f finding) bool { return h.Hint != "" && strings.HasPrefix(f.Fix, h.Hint) })
	s.ok("it answered a real turn in %s", milliseconds(result.DurationMs))
	if result.SessionID != "" {
		// One that stays is dropped with the other unnamed conversations.
		_ = engine.DeleteSession(ctx, agent, result.SessionID)
	}
}
