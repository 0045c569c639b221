package command

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"example.com/pinch"
)

// A chooser lists the values that a flag or an argument may take.
type chooser func(ctx context.Context, engine *pinch.Engine, agent string) []cobra.Completion

// addCompletionCommand adds cobra's scripts under a group of ours, so that a
// mistyped shell is an error and not help text in the user's profile.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	stock, _, _ := root.Find([]string{"completion"})
	root.RemoveCommand(stock)
	cmd := group("completion", "Print a shell's completion script", stock.Commands()...)
	cmd.Long = "Print a shell's completion script. It completes commands and flags, and your own\nmodels, agents and sessions."
	cmd.Example = `  source <(pinch completion bash)
  pinch completion zsh >"${fpath[1]}/_pinch"
  pinch completion fish >~/.config/fish/completions/pinch.fish`
	root.AddCommand(cmd)
}

// addCompletions completes flags by their names, wherever in the tree they are.
func (a *app) addCompletions(cmd *cobra.Command) {
	for name, choose := range map[string]chooser{
		"agent": agentChoices, "model": modelChoices, "fallback": modelChoices,
		"session-key": sessionChoices, "auth-profile": profileChoices, "provider": providerChoices,
	} {
		// This fails for a command that has no such flag.
		_ = cmd.RegisterFlagCompletionFunc(name, a.completer(choose))
	}
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
}

// completer offers nothing after an error, since it runs inside a line being typed.
func (a *app) completer(choose chooser) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
		agent, _ := cmd.Flags().GetString("agent")
		_ = a.withEngine(func(engine *pinch.Engine) error {
			choices = choose(cmd.Context(), engine, agent)
			return nil
		})
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

func choice(value, description string) cobra.Completion {
	return cobra.CompletionWithDesc(spelledOut(value), spelledOut(description))
}

func agentChoices(_ context.Context, engine *pinch.Engine, _ string) (choices []cobra.Completion) {
	for _, agent := range engine.Config().Agents {
		choices = append(choices, choice(agent.ID, agent.Name))
	}
	return choices
}

func profileChoices(_ context.Context, engine *pinch.Engine, _ string) []cobra.Completion {
	return slices.Sorted(maps.Keys(engine.Config().Auth.Profiles))
}

func modelChoices(ctx context.Context, engine *pinch.Engine, agent string) (choices []cobra.Completion) {
	models, _ := engine.Models(ctx, agent)
	for _, model := range models {
		choices = append(choices, choice(model.Ref, model.Role))
		if model.Alias != "" {
			choices = append(choices, choice(model.Alias, model.Ref))
		}
	}
	return slices.Compact(choices)
}

func providerChoices(ctx context.Context, engine *pinch.Engine, _ string) (choices []cobra.Completion) {
	infos, _ := engine.Backends(ctx)
	for _, info := range infos {
		if hasLogin(info) {
			choices = append(choices, choice(loginName(info), info.ID))
		}
	}
	return choices
}

func sessionChoices(_ context.Context, engine *pinch.Engine, agentID string) (choices []cobra.Completion) {
	const most = 200
	agent, known := engine.Config().Agent(agentID)
	if !known {
		return nil
	}
	sessions, _ := engine.Sessions(pinch.SessionFilter{Agent: agent.ID, Limit: most})
	for _, session := range sessions {
		if session.Key != "" && session.Account == "" {
			choices = append(choices, choice(session.Key, plural(session.Messages, "message")))
		}
	}
	return choices
}
