package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"example.com/pinch/internal/clirun"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/history"
	"example.com/pinch/internal/panics"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/secret"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// Access is how a candidate is reached just now.
type Access struct {
	// Failure is why it cannot be tried at all.
	Failure *plugin.Failure
	// Program is a CLI's, and Endpoint an API's.
	Program  clirun.Program
	Endpoint plugin.Endpoint
	// Version is the CLI's release, or empty if it was not asked.
	Version string
	// Identity says whose login or key a CLI uses. Only its identity fields are set.
	Identity history.Fingerprint
	// Credential is a digest that keys cooldowns, which so end when the key,
	// account, program or backend config changes.
	Credential string
	// Cooldown may have run out.
	Cooldown *store.Cooldown

	binary fs.FileInfo
	// secrets are the candidate's own, and configSecrets all that the config knows of.
	secrets       []string
	configSecrets func() []string
}

// Redact blots out secrets from whatever this candidate, or a program that it
// runs, has said. More are those that it was given for one attempt.
func (c *Candidate) Redact(text string, more ...string) string {
	access := c.Access()
	return secret.Redact(text, access.secrets, access.configSecrets(), more)
}

// reach finds all that a turn needs to know before it tries a candidate.
func (r Router) reach(ctx context.Context, c *Candidate) *Access {
	access := r.locate(ctx, c)
	switch {
	case access.Failure != nil:
	case c.Backend.Kind == CLI:
		access.fail(panics.Catch(func() error { return r.identify(ctx, c, access) }))
	case c.Model == "":
		access.fail(errUnserved(c.Ref))
	}
	if access.Failure == nil {
		// Without its cooldown a candidate is merely tried.
		access.Cooldown, _ = r.Store.Cooldown(access.Credential, c.Model)
	}
	return access
}

// locate finds a candidate's program or key.
func (r Router) locate(ctx context.Context, c *Candidate) *Access {
	access := &Access{configSecrets: r.secrets}
	profile := r.Config.Auth.Profiles[c.Profile]
	switch unusable := cmp.Or(c.Backend.unusable, profile.Unusable); {
	case unusable != nil:
		access.fail(unusable)
	case c.Backend.Kind == CLI:
		access.fail(r.locateCLI(ctx, c, access))
	default:
		access.fail(r.locateAPI(ctx, c.Backend, profile, access))
	}
	return access
}

func (a *Access) fail(err error) {
	if err != nil && !errors.As(err, &a.Failure) {
		a.Failure = &plugin.Failure{Reason: plugin.Unavailable, Message: err.Error(), Hint: "mend the config; `pinch doctor` checks it"}
	}
}

// Program returns a CLI under an auth profile. Its Path is empty, with an error,
// if it is not installed.
func (r Router) Program(b *Backend, profile string) (clirun.Program, fs.FileInfo, error) {
	path, binary, err := proc.Find(b.CLI.Config.Command, r.Config.Env["PATH"])
	return clirun.Program{Supervisor: r.Supervisor, Backend: b.CLI, Path: path, Env: r.CLIEnv(b, profile), StateDir: b.StateDir}, binary, err
}

func (r Router) locateCLI(ctx context.Context, c *Candidate, access *Access) (err error) {
	b, profile := c.Backend, r.Config.Auth.Profiles[c.Profile]
	access.Program, access.binary, err = r.Program(b, c.Profile)
	if err != nil {
		install := cmp.Or(b.CLI.InstallHint, "install it")
		return &plugin.Failure{Reason: plugin.Unavailable, Message: err.Error(), Hint: install + ", or set " + b.CLI.Key("command") + " to its full path"}
	}
	env := access.Program.Env
	if profile.APIKey.IsSet() {
		if len(b.KeyVariables) == 0 {
			return fmt.Errorf("auth.profiles.%s.apiKey has no variable to go to; use env", c.Profile)
		}
		if env[b.KeyVariables[0]], err = profile.APIKey.Value(ctx); err != nil {
			return err
		}
	}

	// Any credential may be quoted in an error, but only those that are meant for this CLI say who it is.
	var keys []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if env[name] == "" || secret.ByName(name) != secret.Likely {
			continue
		}
		access.secrets = append(access.secrets, env[name])
		_, configured := b.CLI.Config.Env[name]
		_, inProfile := profile.Env[name]
		if configured || inProfile || slices.Contains(b.KeyVariables, name) {
			keys = append(keys, name, env[name])
		}
	}
	access.Identity = history.Fingerprint{Profile: c.Profile, Keys: history.Hash(keys...)}
	return nil
}

// identify checks a CLI's release, and finds its account.
func (r Router) identify(ctx context.Context, c *Candidate, access *Access) (err error) {
	if access.Version, err = r.checkVersion(ctx, access.Program, access.binary); err != nil {
		return err
	}
	identity := &access.Identity
	if identity.Account, err = r.account(ctx, access.Program, c.Profile); err != nil {
		return err
	}
	if keysIn := c.Backend.CLI.KeysInSettings; keysIn != nil {
		// Having none has a digest too, so that adding one is a change.
		identity.SettingsKeys = history.Hash(append([]string{"settings"}, keysIn(access.Program.Env)...)...)
	}
	settings, err := plugin.EncodeJSON(c.Backend.CLI.Config)
	access.Credential = history.Hash(c.Backend.ID, c.Profile, identity.Keys, identity.Account, identity.SettingsKeys,
		access.Program.Path, access.binary.ModTime().String(), string(settings))
	return err
}

func (r Router) locateAPI(ctx context.Context, b *Backend, profile config.Profile, access *Access) error {
	configured, env := b.Settings.APIKey, r.Config.Env
	if profile.APIKey.IsSet() || len(profile.Env) > 0 {
		configured, env = profile.APIKey, profile.Env
	}
	key, err := configured.Value(ctx)
	if err != nil {
		return err
	}
	for _, name := range b.KeyVariables {
		key = cmp.Or(key, env[name])
	}
	key = strings.TrimSpace(key)
	if key == "" && b.needsKey {
		return &plugin.Failure{
			Reason: plugin.Auth, Message: "there is no API key",
			Hint: "set " + b.KeyVariables[0] + ", or models.providers." + b.ID + ".apiKey",
		}
	}
	access.Endpoint = plugin.Endpoint{BaseURL: b.Settings.BaseURL, Key: key, Bearer: b.Settings.AuthHeader, Headers: map[string]string{}}
	access.secrets = []string{key}
	for _, name := range slices.Sorted(maps.Keys(b.Settings.Headers)) {
		value, err := b.Settings.Headers[name].Value(ctx)
		if err != nil {
			return err
		}
		access.Endpoint.Headers[name] = value
		access.secrets = append(access.secrets, value)
	}
	access.Credential = history.Hash(append([]string{b.ID, b.Settings.API, b.Settings.BaseURL}, access.secrets...)...)
	return nil
}
