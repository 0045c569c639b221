package pinch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// defaultWindow is assumed of a model whose context window nothing states.
const defaultWindow = 200_000

// A candidate is one model of a chain under one auth profile.
type candidate struct {
	ref
	// named is the ref as configured, before a runtime took its provider's place.
	named ref
	// backend is nil for a ref that names no provider.
	backend *backend
	profile string
	entry   config.ModelEntry
	listed  config.ProviderModel
	// alone says that the chain has no other model.
	alone bool
	// window is zero if unknown.
	window int
	// access is looked up when first needed, as most turns never reach a fallback.
	access func() *access
}

// access is how a candidate is reached just now.
type access struct {
	// failure is why it cannot be tried at all.
	failure *plugin.Failure
	// program and env are a CLI's; endpoint is an API's.
	program  string
	env      plugin.Env
	endpoint plugin.Endpoint
	// identity has only its identity fields set.
	identity history.Fingerprint
	// credential keys cooldowns, which so end when the key, account or program changes.
	credential string
	// secrets are the candidate's own, and configSecrets all that the config knows of.
	secrets       []string
	configSecrets func() []string
	cooldown      *store.Cooldown
}

func (c *candidate) isCLI() bool { return c.backend != nil && c.backend.cli != nil }

func (c *candidate) ownsCompaction() bool {
	return c.isCLI() && *c.backend.cli.Config.OwnsNativeCompaction
}

// candidates expands refs by auth profile.
func (s *setup) candidates(ctx context.Context, in inquirer, agent config.Agent, refs []ref, chosenProfile string) ([]*candidate, error) {
	var all []*candidate
	for _, r := range refs {
		base := candidate{ref: r, named: r, backend: s.serving(agent, r), entry: entry(agent, r)}
		base.measure(s, agent)
		for _, profile := range s.profiles(base.backend, chosenProfile) {
			c := base
			c.profile, c.alone = profile, len(refs) == 1
			c.access = sync.OnceValue(func() *access { return s.reach(ctx, in, &c) })
			all = append(all, &c)
		}
	}
	if chosenProfile != "" && !slices.ContainsFunc(all, func(c *candidate) bool { return c.profile == chosenProfile }) {
		if profile, ok := s.cfg.Auth.Profiles[chosenProfile]; ok {
			return nil, invalid("auth profile %q is for %s, which this turn does not use", chosenProfile, profile.Provider)
		}
		return nil, notFound("there is no auth profile %q; define it under auth.profiles", chosenProfile)
	}
	return all, nil
}

func (c *candidate) measure(s *setup, agent config.Agent) {
	if c.backend == nil {
		return
	}
	settings, model := cmp.Or(s.backends[c.provider], c.backend).settings, c.model
	c.provider = c.backend.id
	if c.isCLI() {
		model = c.backend.cli.Model(model)
	}
	if i := slices.IndexFunc(settings.Models, func(m config.ProviderModel) bool { return m.ID == c.model }); i >= 0 {
		c.listed = settings.Models[i]
	}
	c.listed.MaxTokens = cmp.Or(c.listed.MaxTokens, settings.MaxTokens)
	if c.window = cmp.Or(c.listed.ContextTokens, settings.ContextTokens); c.window == 0 && c.backend.contextWindow != nil {
		c.window = c.backend.contextWindow(model)
	}
	if agent.ContextTokens > 0 {
		c.window = min(cmp.Or(c.window, agent.ContextTokens), agent.ContextTokens)
	}
}

// profiles returns the ids to try in order; "" is the backend's own key or login.
// A CLI gets one only: its logins are never pooled.
func (s *setup) profiles(b *backend, chosen string) []string {
	if b == nil {
		return []string{""}
	}
	if profile, ok := s.cfg.Auth.Profiles[chosen]; ok && profile.Provider == b.id {
		return []string{chosen}
	}
	var ids []string
	for _, id := range s.cfg.Auth.Order[b.id] {
		// A profile of OpenClaw's only routes, and has its secret elsewhere.
		if p := s.cfg.Auth.Profiles[id]; p.APIKey.IsSet() || len(p.Env) > 0 || p.Unusable != nil {
			ids = append(ids, id)
		}
	}
	switch {
	case len(ids) == 0:
		return []string{""}
	case b.cli != nil:
		return ids[:1]
	}
	return ids
}

func (s *setup) reach(ctx context.Context, in inquirer, c *candidate) *access {
	a := &access{configSecrets: s.secrets}
	profile := s.cfg.Auth.Profiles[c.profile]
	var err error
	switch {
	case c.backend == nil || c.model == "" && !c.isCLI():
		err = fmt.Errorf("no provider or CLI backend serves %q; add it to models.providers, or correct agents.defaults.model", c.ref)
	case c.backend.unusable != nil || profile.Unusable != nil:
		err = cmp.Or(c.backend.unusable, profile.Unusable)
	case c.isCLI():
		err = a.reachCLI(ctx, in, s.cfg, c, profile)
	default:
		err = a.reachAPI(ctx, s.cfg, c, profile)
	}
	if err != nil && !errors.As(err, &a.failure) {
		a.failure = &plugin.Failure{Reason: plugin.Unavailable, Message: err.Error(), Hint: "mend the config; `pinch doctor` checks it"}
	}
	if err == nil {
		// Without its cooldown a candidate is merely tried.
		a.cooldown, _ = in.db.Cooldown(a.credential, c.model)
	}
	return a
}

func (a *access) reachCLI(ctx context.Context, in inquirer, cfg *config.Config, c *candidate, profile config.Profile) error {
	b := c.backend
	program, info, err := proc.Find(b.cli.Config.Command, cfg.Env["PATH"])
	if err != nil {
		install := cmp.Or(b.cli.InstallHint, "install it")
		return &plugin.Failure{Reason: plugin.Unavailable, Message: err.Error(), Hint: install + ", or set " + b.cli.Key("command") + " to its full path"}
	}
	a.program, a.env = program, b.cli.Env(cfg.Env, b.hidden)
	maps.Copy(a.env, profile.Env)
	if profile.APIKey.IsSet() {
		if len(b.keyVariables) == 0 {
			return fmt.Errorf("auth.profiles.%s.apiKey has no variable to go to; use env", c.profile)
		}
		if a.env[b.keyVariables[0]], err = profile.APIKey.Value(ctx); err != nil {
			return err
		}
	}

	var keys []string
	for _, name := range sortedKeys(a.env, profile.Env) {
		_, configured := b.cli.Config.Env[name]
		_, inProfile := profile.Env[name]
		if value := a.env[name]; value != "" && looksSecret(name) {
			a.secrets = append(a.secrets, value)
			if configured || inProfile || slices.Contains(b.keyVariables, name) {
				keys = append(keys, name, value)
			}
		}
	}
	a.identity = history.Fingerprint{Profile: c.profile, Keys: history.Hash(keys...)}
	installed := in.engine.program(b.cli, program, a.env)
	if err := in.checkVersion(ctx, installed, info); err != nil {
		return err
	}
	if a.identity.Account, err = in.account(ctx, installed, c.profile); err != nil {
		return err
	}
	settings, _ := plugin.EncodeJSON(b.cli.Config)
	a.credential = history.Hash(b.id, c.profile, a.identity.Keys, a.identity.Account, program, info.ModTime().String(), string(settings))
	return nil
}

// looksSecret tells a credential's variable from a setting such as MAX_TOKENS.
func looksSecret(name string) bool {
	words := strings.Split(strings.ToUpper(name), "_")
	last := words[len(words)-1]
	return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(word string) bool { return strings.HasSuffix(last, word) })
}

func (a *access) reachAPI(ctx context.Context, cfg *config.Config, c *candidate, profile config.Profile) error {
	b := c.backend
	secret, env := b.settings.APIKey, cfg.Env
	if profile.APIKey.IsSet() || len(profile.Env) > 0 {
		secret, env = profile.APIKey, profile.Env
	}
	key, err := secret.Value(ctx)
	if err != nil {
		return err
	}
	for _, name := range b.keyVariables {
		key = cmp.Or(key, env[name])
	}
	if key = strings.TrimSpace(key); key == "" && b.stockURL && len(b.keyVariables) > 0 {
		return &plugin.Failure{
			Reason: plugin.Auth, Message: "there is no API key",
			Hint: "set " + b.keyVariables[0] + ", or models.providers." + b.id + ".apiKey",
		}
	}
	a.endpoint = plugin.Endpoint{BaseURL: b.settings.BaseURL, Key: key, Bearer: b.settings.AuthHeader, Headers: map[string]string{}}
	a.secrets = []string{key}
	for _, name := range slices.Sorted(maps.Keys(b.settings.Headers)) {
		if a.endpoint.Headers[name], err = b.settings.Headers[name].Value(ctx); err != nil {
			return err
		}
		a.secrets = append(a.secrets, a.endpoint.Headers[name])
	}
	a.credential = history.Hash(append([]string{b.id, b.settings.API, b.settings.BaseURL}, a.secrets...)...)
	return nil
}
