package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/pinch"
	"example.com/pinch/plugin"
)

// askTime is ample for a CLI to start and print one line on a busy machine.
const askTime = 45 * time.Second

// A backend is what pinch knows of a CLI or a provider, with what the CLI says
// of itself.
type backend struct {
	pinch.BackendInfo
	pinch.CLIStatus
	// askError is why the CLI said nothing, or not all.
	askError error
}

func (b *backend) ask(ctx context.Context, engine *pinch.Engine) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	b.CLIStatus, b.askError = engine.AskCLI(ctx, b.BackendInfo)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		b.askError = fmt.Errorf("no reply within %s", askTime)
	}
}

func (b *backend) loggedIn() bool  { return b.Login != nil && b.Login.LoggedIn }
func (b *backend) loggedOut() bool { return b.Login != nil && !b.Login.LoggedIn }

// versionNumber leaves out the name that a CLI may print around it.
func (b *backend) versionNumber() string {
	for word := range strings.FieldsSeq(b.Version) {
		if '0' <= word[0] && word[0] <= '9' {
			return word
		}
	}
	return b.Version
}

func (b *backend) describeLogin() string {
	switch {
	case b.loggedOut():
		return "not logged in"
	case !b.loggedIn():
		return "login unknown"
	case b.Login.Method == "":
		return "logged in"
	}
	return "logged in (" + b.Login.Method + ")"
}

// survey returns the wanted backends: first the CLIs that pinch may pick, in its
// order of preference. It asks all their CLIs at once.
func survey(ctx context.Context, engine *pinch.Engine, wanted func(pinch.BackendInfo) bool) ([]*backend, error) {
	infos, err := engine.Backends(ctx)
	if err != nil {
		return nil, err
	}
	var backends []*backend
	var asking sync.WaitGroup
	for _, info := range infos {
		if wanted(info) {
			b := &backend{BackendInfo: info}
			backends = append(backends, b)
			asking.Go(func() { b.ask(ctx, engine) })
		}
	}
	asking.Wait()
	const last = 1 << 30
	slices.SortStableFunc(backends, func(a, b *backend) int { return cmp.Or(a.Preference, last) - cmp.Or(b.Preference, last) })
	return backends, ctx.Err()
}

// A health is the state of one candidate of a chain.
type health struct {
	pinch.ModelInfo
	pinch.CLIStatus
	// State is "ready", "cooling", "logged-out" or "unavailable".
	State string `json:"state"`
	// backend is nil if the ref names none.
	backend *backend
}

const (
	stateReady       = "ready"
	stateCooling     = "cooling"
	stateLoggedOut   = "logged-out"
	stateUnavailable = "unavailable"
)

// chainHealth calls no model.
func chainHealth(ctx context.Context, engine *pinch.Engine, agent string) ([]health, error) {
	models, err := chainOf(ctx, engine, agent)
	if err != nil {
		return nil, err
	}
	backends, err := survey(ctx, engine, func(info pinch.BackendInfo) bool {
		return slices.ContainsFunc(models, func(m pinch.ModelInfo) bool { return m.Backend == info.ID })
	})
	if err != nil {
		return nil, err
	}
	// What the CLIs have just said may show that one was updated.
	models, err = chainOf(ctx, engine, agent)
	chain := make([]health, len(models))
	for i, model := range models {
		chain[i].ModelInfo = model
		if at := slices.IndexFunc(backends, func(b *backend) bool { return b.ID == model.Backend }); at >= 0 {
			chain[i].backend, chain[i].CLIStatus = backends[at], backends[at].CLIStatus
		}
		chain[i].judge()
	}
	return chain, err
}

func chainOf(ctx context.Context, engine *pinch.Engine, agent string) ([]pinch.ModelInfo, error) {
	models, err := engine.Models(ctx, agent)
	return slices.DeleteFunc(models, func(m pinch.ModelInfo) bool { return m.Role == "" }), err
}

func (h *health) judge() {
	outdated, _ := errors.AsType[*plugin.Failure](h.askError())
	switch b := h.backend; {
	case h.Outdated && outdated != nil:
		h.State, h.Problem, h.Hint = stateUnavailable, outdated.Message, outdated.Hint
	case b == nil || h.Problem != "" && h.CoolsUntil.IsZero():
		h.State = stateUnavailable
	case b.askError != nil && b.Version == "":
		h.State, h.Problem = stateUnavailable, fmt.Sprintf("%s does not run: %s", b.Program, oneLine(b.askError.Error()))
		h.Hint = "try `" + shellWords([]string{b.Program, "--version"}) + "`, and install it again if that fails"
	case b.loggedOut():
		h.State, h.Problem, h.Hint = stateLoggedOut, b.describeLogin(), b.LoginHint
	case !h.CoolsUntil.IsZero():
		h.State = stateCooling
	default:
		h.State = stateReady
	}
}

func (h *health) askError() error {
	if h.backend == nil {
		return nil
	}
	return h.backend.askError
}

func (h *health) name() string {
	if h.Profile != "" {
		return h.Ref + " (profile " + h.Profile + ")"
	}
	return h.Ref
}

func (h *health) describeProblem() string {
	if h.State == stateCooling {
		return fmt.Sprintf("cooling down for %s more, until %s, after %s: %s", roughly(time.Until(h.CoolsUntil)), localTime(h.CoolsUntil), h.Reason, h.Problem)
	}
	return h.Problem
}

func oneLine(text string) string {
	const longest = 300
	return clip(strings.Join(strings.Fields(text), " "), longest)
}

// What to say of a chain that is empty.
const (
	noModel    = "no model is configured, and no AI CLI is on PATH"
	noModelFix = "`pinch init` shows what to install, and writes a config"
)
