package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch"
)

func (a *app) modelsCommand() *cobra.Command {
	list := a.engineCommand(a.modelsList, &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the chain, then the other models that you can pick",
		Long: `List the agent's chain, then the other models that the config or an installed
CLI names. Without an allowlist, --model also takes any other provider/model.`,
		Example: "  pinch models list\n  pinch models list --json | jq -r '.[].ref'",
	})
	status := a.engineCommand(a.modelsStatus, &cobra.Command{
		Use: "status", Short: "Show which models of the chain can answer now, and why not",
		Long: `Show each model of the chain with its login and any cooldown, and what to do
about a problem. It calls no model; "pinch doctor --probe" does.`,
		Example: "  pinch models status\n  pinch models status --agent work --json",
	})
	return group("models", "See the models and their health, and log in",
		list, status, group("auth", "Choose how a provider's models are reached", a.loginCommand()))
}

// An engineAction is the work of a command that needs an engine and an agent.
type engineAction func(ctx context.Context, engine *pinch.Engine, agent string, args []string) error

// engineCommand gives a command --agent and --json, and runs it with an engine.
func (a *app) engineCommand(action engineAction, cmd *cobra.Command) *cobra.Command {
	agent := cmd.Flags().String("agent", "", "the agent's `id` (default: the config's default agent)")
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, args, "agent", "session-key"); err != nil {
			return err
		}
		return a.withEngine(func(engine *pinch.Engine) error { return action(cmd.Context(), engine, *agent, args) })
	}
	return a.jsonFlag(cmd)
}

// refuseEmpty keeps an unset shell variable from turning into a default.
func refuseEmpty(cmd *cobra.Command, args []string, flags ...string) error {
	for _, name := range flags {
		if flag := cmd.Flag(name); flag != nil && flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return usagef("--%s is empty; give it a value, or leave it out", name)
		}
	}
	for _, arg := range args {
		if strings.TrimSpace(arg) == "" {
			return usagef("an argument is empty; give it a value, or leave it out")
		}
	}
	return nil
}

func (a *app) modelsList(ctx context.Context, engine *pinch.Engine, agent string, _ []string) error {
	models, err := engine.Models(ctx, agent)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(models)
	case len(models) == 0:
		a.notice(noModel + "\nhint: " + noModelFix)
		return nil
	}
	var rows [][]string
	for _, m := range models {
		var window, note string
		if m.ContextTokens > 0 {
			window = strconv.Itoa((m.ContextTokens+999)/1000) + "k"
		}
		switch {
		case !m.CoolsUntil.IsZero():
			note = stateCooling
		case m.Problem != "":
			note = stateUnavailable
		case m.Profile != "":
			note = "profile " + m.Profile
		}
		rows = append(rows, []string{m.Ref, m.Role, m.Kind, m.Alias, window, note})
	}
	return a.printTable("MODEL\tROLE\tKIND\tALIAS\tCONTEXT\tNOTE", rows)
}

func (a *app) modelsStatus(ctx context.Context, engine *pinch.Engine, agent string, _ []string) error {
	a.progress("asking each CLI for its login")
	chain, err := chainHealth(ctx, engine, agent)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(chain)
	case len(chain) == 0:
		a.notice(noModel + "\nhint: " + noModelFix)
		return nil
	}
	var rows [][]string
	var problems strings.Builder
	for _, h := range chain {
		var via string
		switch {
		case h.Kind == "api":
			via = "API"
		case h.Program != "" && h.backend != nil:
			via = h.Backend + ", " + h.backend.describeLogin()
		}
		rows = append(rows, []string{h.name(), h.Role, h.State, via})
		if h.State != stateReady {
			fmt.Fprintf(&problems, "\n%s: %s\n  fix: %s\n", h.name(), h.describeProblem(), h.Hint)
		}
	}
	if err := a.printTable("MODEL\tROLE\tSTATE\tVIA", rows); err != nil {
		return err
	}
	return a.print(problems.String())
}
