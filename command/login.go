package command

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/config"
)

type loginFlags struct {
	provider, method string
	setDefault       bool
}

func (a *app) loginCommand() *cobra.Command {
	var f loginFlags
	cmd := &cobra.Command{
		Use: "login --provider ID [--method cli] [--set-default]", Short: "Use a CLI's own login for a provider's models",
		Long: `Check that the provider's CLI is logged in, and record in the config that the
provider's models go through it. At a terminal, offer to run the CLI's own login
command if it is needed. The login stays with the CLI: pinch copies no token.`,
		Example: `  pinch models auth login --provider anthropic --method cli --set-default
  pinch models auth login --provider openai`,
		Args: cobra.NoArgs, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withEngine(func(engine *pinch.Engine) error { return a.login(cmd.Context(), engine, f) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.provider, "provider", "", "the `id` of a provider, or of its CLI backend")
	flags.StringVar(&f.method, "method", "cli", "the `way` to log in; only cli is known")
	flags.BoolVar(&f.setDefault, "set-default", false, "also make the CLI the primary model")
	return a.jsonFlag(cmd)
}

func (a *app) login(ctx context.Context, engine *pinch.Engine, f loginFlags) error {
	cli, err := a.findCLI(ctx, engine, f.provider)
	if err != nil {
		return err
	}
	cfg := engine.Config()
	if f.method != "cli" {
		return usagef("--method %q is not known; the only one is cli\nhint: an API key needs no login: set its variable, or put it in %s",
			f.method, filepath.Join(cfg.StateDir, ".env"))
	}
	if err := a.ensureLogin(ctx, engine, cli); err != nil {
		return err
	}
	edits, routed := routeEdits(cfg, cli)
	edits = append(edits, config.Edit{
		Keys: []string{"auth", "profiles", cli.ID + ":login"}, Value: config.Typed(fmt.Sprintf(`{ provider: %q, mode: "cli" }`, cli.ID)),
	})
	was, primary := cfg.Agents[0].Primary, ""
	if f.setDefault {
		primary = primaryFor(engine, cli)
		edits = append(edits, config.Edit{Keys: []string{"agents", "defaults", "model", "primary"}, Value: primary})
	}
	if cfg, err = a.editConfig(edits...); err != nil {
		return err
	}
	if agent := cfg.Agents[0]; f.setDefault && agent.Primary != primary {
		a.notice(fmt.Sprintf("agent %s has a model of its own, %s, which it keeps", agent.ID, agent.Primary))
	}
	a.notice("updated " + cfg.Path + "; no token was copied")
	if a.json {
		return a.printJSON(map[string]any{"backend": cli.ID, "login": cli.Login, "routed": routed, "primary": cfg.Agents[0].Primary, "path": cfg.Path})
	}
	text := fmt.Sprintf("%s is %s.\n", cli.ID, cli.describeLogin())
	if len(routed) > 0 {
		text += fmt.Sprintf("It now serves %s, in place of the API.\n", strings.Join(routed, ", "))
	}
	switch {
	case !f.setDefault:
		text += fmt.Sprintf("Use it with --model %s, or run this again with --set-default.\n", cli.ID)
	case was != "" && was != primary:
		text += fmt.Sprintf("The primary model is %s (it was %s).\n", primary, was)
	default:
		text += fmt.Sprintf("The primary model is %s.\n", primary)
	}
	return a.print(text)
}

func hasLogin(info pinch.BackendInfo) bool { return info.LoginHint != "" }

func (a *app) findCLI(ctx context.Context, engine *pinch.Engine, name string) (*backend, error) {
	var names []string
	found, err := survey(ctx, engine, func(info pinch.BackendInfo) bool {
		if !hasLogin(info) {
			return false
		}
		names = append(names, loginName(info))
		return name != "" && (strings.EqualFold(info.Provider, name) || strings.EqualFold(info.ID, name))
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		slices.Sort(names)
		return nil, usagef("--provider must name one that has a CLI: %s", strings.Join(names, ", "))
	case !found[0].Ready:
		return nil, fmt.Errorf("%s\nhint: %s", found[0].Problem, found[0].Hint)
	}
	return found[0], nil
}

func loginName(info pinch.BackendInfo) string {
	if info.Provider == "" {
		return info.ID
	}
	return info.Provider
}

// person returns the terminal if the command was typed at one, else nil.
func (a *app) person() *terminal {
	if !isTerminal(a.Stdin) {
		return nil
	}
	return openTerminal(a.Terminal)
}

func (a *app) ensureLogin(ctx context.Context, engine *pinch.Engine, cli *backend) error {
	if cli.loggedOut() {
		if err := a.offerLogin(ctx, engine, cli); err != nil {
			return err
		}
	}
	switch {
	case cli.askError != nil:
		return fmt.Errorf("cannot check the login of %s: %w\nhint: run `pinch doctor`", cli.ID, cli.askError)
	case !cli.loggedIn():
		return fmt.Errorf("%s is not logged in, so nothing was changed\nhint: %s", cli.ID, cli.LoginHint)
	}
	return nil
}

// offerLogin hands the terminal to the CLI's own login, and then asks it again.
func (a *app) offerLogin(ctx context.Context, engine *pinch.Engine, cli *backend) error {
	person := a.person()
	if person == nil {
		return nil
	}
	defer person.Close()
	words := shellWords(append([]string{filepath.Base(cli.Program)}, cli.LoginArgs...))
	if !person.confirm(ctx, fmt.Sprintf("%s is not logged in. Run `%s` now?", cli.ID, words)) {
		return nil
	}
	cmd := exec.CommandContext(ctx, cli.Program, cli.LoginArgs...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = cli.Env.List(), a.Stdin, a.Stderr, a.Stderr
	if a.stdoutIsTerminal {
		cmd.Stdout = a.Stdout
	}
	// A full-screen CLI needs a moment to put the terminal back.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Second
	if err := cmd.Run(); err != nil {
		a.notice(fmt.Sprintf("`%s` ended with %v", words, err))
	}
	cli.ask(ctx, engine)
	return ctx.Err()
}

// routeEdits has the CLI serve its provider's refs. The table that says so is
// also the allowlist, and these edits neither narrow nor widen that.
func routeEdits(cfg *config.Config, cli *backend) (edits []config.Edit, routed []string) {
	if cli.Provider == "" {
		return nil, nil
	}
	allowKey := []string{"agents", "defaults", "modelPolicy", "allow"}
	allow, _ := cfg.Get(allowKey...)
	listed, _ := cfg.Get("agents", "defaults", "models")
	table, _ := listed.(map[string]any)
	switch {
	case allow != nil:
		routed = []string{cli.Provider + "/*"}
	case !slices.ContainsFunc(cfg.Agents, func(agent config.Agent) bool { return len(agent.Allow) > 0 }):
		routed = []string{cli.Provider + "/*"}
		edits = append(edits, config.Edit{Keys: allowKey, Value: []string{}})
	default:
		routed = slices.DeleteFunc(slices.Sorted(maps.Keys(table)), func(ref string) bool { return !strings.HasPrefix(ref, cli.Provider+"/") })
	}
	for _, ref := range routed {
		edits = append(edits, config.Edit{Keys: []string{"agents", "defaults", "models", ref, "agentRuntime", "id"}, Value: cli.ID})
	}
	return edits, routed
}

// primaryFor keeps the model's name if the primary is already this provider's.
func primaryFor(engine *pinch.Engine, cli *backend) string {
	ref, err := engine.Resolve("", engine.Config().Agents[0].Primary)
	if provider, model, _ := strings.Cut(ref, "/"); err == nil && model != "" && (provider == cli.Provider || provider == cli.ID) {
		return cli.ID + "/" + model
	}
	return cli.ID
}
