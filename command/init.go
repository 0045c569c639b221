package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/json5"
)

// An initializer is one run of pinch init.
type initializer struct {
	*app
	model             string
	fallbacks         []string
	yes, force, print bool

	// engine runs on an empty config, since the old one may be what is broken.
	engine *pinch.Engine
	// asked is nil if nobody is to be asked.
	asked    *terminal
	backends []*backend
}

func (a *app) initCommand() *cobra.Command {
	in := &initializer{app: a}
	cmd := &cobra.Command{
		Use: "init", Short: "Find your CLIs, logins and keys, and write a config",
		Long: `Find your AI CLIs, their logins and your API keys, and write a short config with
a chain of models. It names the variables that hold keys, never their values.

The first CLI that is logged in becomes the primary. A paid API or a second vendor
would get your conversations too, so it is added only if you say so: at a terminal,
with --yes, or by name.`,
		Example: `  pinch init
  pinch init --yes --print
  pinch init --model anthropic/claude-sonnet-4-6 --fallback claude-cli`,
		Args: cobra.NoArgs, RunE: in.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&in.model, "model", "", "make this `ref` the primary")
	flags.StringArrayVar(&in.fallbacks, "fallback", nil, "add this `ref` as a fallback (repeatable)")
	flags.BoolVarP(&in.yes, "yes", "y", false, "add every login and key that is found, paid APIs too")
	flags.BoolVar(&in.force, "force", false, "replace an existing config, keeping it under another name")
	flags.BoolVar(&in.print, "print", false, "print the config, and do not write it")
	return cmd
}

func (in *initializer) run(cmd *cobra.Command, _ []string) error {
	ctx := cmd.Context()
	if err := refuseEmpty(cmd, in.fallbacks, "model"); err != nil {
		return err
	}
	cfg, err := config.Parse(nil, in.source())
	if err != nil {
		return err
	}
	if _, err := os.Lstat(cfg.Path); err == nil && !in.force && !in.print {
		return fmt.Errorf("%s exists\nhint: `pinch doctor` checks it, and `pinch init --force` starts again", cfg.Path)
	}
	if !in.yes && in.model == "" && len(in.fallbacks) == 0 {
		in.asked = in.person()
		if in.asked != nil {
			defer in.asked.Close()
		}
	}
	if taken, err := in.offerOpenClaw(ctx, cfg); taken || err != nil {
		return err
	}
	if in.engine, err = pinch.New(cfg, in.engineOptions()); err != nil {
		return err
	}
	defer in.engine.Close()
	if err := in.look(ctx); err != nil {
		return err
	}
	chain, err := in.chooseChain(ctx)
	switch {
	case err != nil:
		return err
	case in.print:
		return in.println(in.configText(chain))
	}
	if err := in.save(cfg.Path, in.configText(chain)); err != nil {
		return err
	}
	return in.println(fmt.Sprintf("Wrote %s, with the chain: %s\n%s", cfg.Path, strings.Join(chain, ", then "), in.nextStep(chain[0])))
}

func (in *initializer) agrees(ctx context.Context, question string) bool {
	in.freshLine()
	return in.asked != nil && in.asked.confirm(ctx, question)
}

// offerOpenClaw points at OpenClaw's file. A copy or an include would lose the
// restrictions in the exec-approvals.json beside it, and its relative paths.
func (in *initializer) offerOpenClaw(ctx context.Context, cfg *config.Config) (taken bool, err error) {
	path := filepath.Join(in.getenv("HOME"), ".openclaw", "openclaw.json")
	if _, err := os.Stat(path); err != nil || path == cfg.Path || !filepath.IsAbs(path) {
		return false, nil
	}
	if _, err := config.Load(config.Source{Path: path, Environ: in.Environ}); err != nil {
		in.notice("found an OpenClaw config that pinch cannot load: " + err.Error())
		return false, nil
	}
	export := "export PINCH_CONFIG=" + shellWords([]string{path})
	if in.agrees(ctx, "pinch can run on your OpenClaw config as it is. Use "+spelledOut(path)+"?") {
		in.notice("nothing was written; add this line to your shell's profile, then run `pinch doctor`:")
		return true, in.println(export)
	}
	if in.asked == nil {
		in.notice("found an OpenClaw config, which pinch can run on as it is\nhint: " + export)
	}
	return false, ctx.Err()
}

// look finds what this machine has, and says so.
func (in *initializer) look(ctx context.Context) (err error) {
	in.progress("looking for CLIs, logins and keys")
	in.backends, err = survey(ctx, in.engine, func(info pinch.BackendInfo) bool {
		return info.Preference > 0 || info.Kind == "api" && len(info.KeyVariables) > 0
	})
	var found strings.Builder
	for _, b := range in.backends {
		state := "not installed"
		switch {
		case b.Kind == "api" && b.Ready:
			state = "API key in " + in.keyVariable(b)
		case b.Kind == "api":
			state = "no API key in " + b.KeyVariables[0]
		case b.askError != nil:
			state = "installed, but cannot be asked: " + oneLine(b.askError.Error())
		case b.Ready:
			state = b.describeLogin() + ", version " + b.versionNumber()
		}
		fmt.Fprintf(&found, "\n  %-18s %s", b.ID, state)
	}
	if err == nil {
		in.notice("on this machine:" + found.String())
	}
	return err
}

// keyVariable returns the variable that holds a provider's key, or the usual one.
func (in *initializer) keyVariable(b *backend) string {
	env := in.engine.Config().Env
	return b.KeyVariables[max(0, slices.IndexFunc(b.KeyVariables, func(name string) bool { return env[name] != "" }))]
}

// backendOf returns nil for a ref whose backend init does not look for.
func (in *initializer) backendOf(ref string) *backend {
	id, _, _ := strings.Cut(ref, "/")
	if at := slices.IndexFunc(in.backends, func(b *backend) bool { return b.ID == id }); at >= 0 {
		return in.backends[at]
	}
	return nil
}

func (in *initializer) chooseChain(ctx context.Context) ([]string, error) {
	var chain, left []string
	if first := slices.IndexFunc(in.backends, (*backend).loggedIn); in.model != "" {
		chain = []string{in.model}
	} else if first >= 0 {
		chain = []string{in.backends[first].ID}
	}
	chain = append(chain, in.fallbacks...)
	for i, name := range chain {
		var err error
		if chain[i], err = in.engine.Resolve("", name); err != nil {
			return nil, err
		}
		if slices.Contains(chain[:i], chain[i]) {
			return nil, usagef("%s would be in the chain twice\nhint: name the primary with --model, and each fallback once", chain[i])
		}
	}
	for _, b := range in.backends {
		ref, err := in.engine.Resolve("", strings.TrimSuffix(b.ID+"/"+b.DefaultModel, "/"))
		usable := err == nil && b.Ready && (b.Kind == "api" || b.loggedIn())
		switch {
		case !usable || slices.ContainsFunc(chain, func(chosen string) bool { return in.backendOf(chosen) == b }):
		case in.yes || in.agrees(ctx, proposal(ref, b, chain)):
			chain = append(chain, ref)
		case in.asked == nil:
			left = append(left, ref)
		}
	}
	if len(left) > 0 {
		in.notice("left out, since you did not ask for it: " + strings.Join(left, ", ") + "\nhint: --yes adds all that is found, and --fallback REF adds one")
	}
	if len(chain) == 0 && ctx.Err() == nil {
		return in.lastResort()
	}
	return chain, ctx.Err()
}

func proposal(ref string, b *backend, chain []string) string {
	what := b.describeLogin()
	if b.Kind == "api" {
		what = "an API that is paid by use"
	}
	if len(chain) == 0 {
		return fmt.Sprintf("Use %s, %s?", ref, what)
	}
	return fmt.Sprintf("After %s, fall back to %s, %s?", chain[len(chain)-1], ref, what)
}

// lastResort is a CLI that only lacks its login.
func (in *initializer) lastResort() ([]string, error) {
	problem := "found no AI CLI, so nothing was written"
	for _, b := range in.backends {
		if b.Kind == "cli" && b.Ready {
			ref, err := in.engine.Resolve("", b.ID)
			return []string{ref}, err
		} else if b.Kind == "cli" {
			problem += "\nhint: for " + b.ID + ", " + b.Hint
		}
	}
	return nil, errors.New(problem + "\nhint: or set an API key, and run `pinch init --yes`")
}

func (in *initializer) nextStep(primary string) string {
	switch b := in.backendOf(primary); {
	case b != nil && !b.Ready:
		return "Next, for " + b.ID + ": " + b.Hint
	case b != nil && b.loggedOut():
		return "Next, log in: " + b.LoginHint
	}
	return "Next: `pinch chat` starts a conversation, and `pinch doctor` checks the set-up."
}

func (in *initializer) configText(chain []string) string {
	var fallbacks []string
	var keys strings.Builder
	for _, ref := range chain[1:] {
		fallbacks = append(fallbacks, json5.Quote(ref))
	}
	for _, b := range in.backends {
		if b.Kind == "api" && slices.ContainsFunc(chain, func(ref string) bool { return in.backendOf(ref) == b }) {
			fmt.Fprintf(&keys, "      %s: { apiKey: \"${%s}\" },\n", json5.Quote(b.ID), in.keyVariable(b))
		}
	}
	text := fmt.Sprintf(`// pinch's config, in JSON5. "pinch doctor" checks it.
{
  agents: {
    defaults: {
      model: {
        // A provider/model, or a CLI backend alone for its default model.
        primary: %s,
        // Tried in order when it fails, each with the whole conversation.
        fallbacks: [%s],
      },
    },
  },
`, json5.Quote(chain[0]), strings.Join(fallbacks, ", "))
	if keys.Len() > 0 {
		text += "  models: {\n    // Keys come from the environment, or from .env in the state folder.\n    providers: {\n" + keys.String() + "    },\n  },\n"
	}
	return text + `  // The CLIs' own shell, file and web tools are off. With this, they ask you first:
  // tools: { exec: { security: "allowlist", ask: "on-miss" } },
}
`
}

// save never writes over a file, not even one that has appeared meanwhile.
func (in *initializer) save(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if old, err := os.Lstat(path); err == nil && in.force {
		if !old.Mode().IsRegular() && old.Mode()&os.ModeSymlink == 0 {
			return usagef("%s is not a file; correct --config or PINCH_CONFIG", path)
		}
		kept := path + time.Now().Format(".20060102-150405.000.bak")
		if err := os.Rename(path, kept); err != nil {
			return err
		}
		in.notice("the old config is now " + kept)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
