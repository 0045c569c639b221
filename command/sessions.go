package command

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
)

func (a *app) sessionsCommand() *cobra.Command {
	cmd := group("sessions", "List, read, import and remove conversations", a.sessionsList(), a.sessionsImport())
	for _, sub := range []*cobra.Command{a.sessionsShow(), a.sessionsExport(), a.sessionsReset(), a.sessionsDelete()} {
		sub.ValidArgsFunction = a.completer(sessionChoices)
		cmd.AddCommand(sub)
	}
	cmd.Long = `List, read, import and remove conversations. A SESSION is a key, as given to
--session-key, or an id. One that has been reset is found by its id alone.`
	return cmd
}

// sessionArgument returns the session that a command names, or the default one.
func sessionArgument(args []string) string {
	if len(args) == 0 {
		return "main"
	}
	return args[0]
}

func oneSession(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one session, by key or id; got %d", len(args))
	}
	return nil
}

func (a *app) sessionsList() *cobra.Command {
	var all bool
	var limit uint16
	cmd := a.engineCommand(func(_ context.Context, engine *pinch.Engine, agent string, _ []string) error {
		// A removed agent's sessions are still stored under its id.
		if known, ok := engine.Config().Agent(agent); ok && agent != "" {
			agent = known.ID
		}
		filter := pinch.SessionFilter{Agent: agent, Ended: all}
		if limit > 0 {
			filter.Limit = int(limit) + 1
		}
		sessions, err := engine.Sessions(filter)
		if err != nil {
			return err
		}
		if limit > 0 && len(sessions) > int(limit) {
			sessions = sessions[:limit]
			defer a.notice("there are more; --limit 0 lists them all")
		}
		return a.printSessions(sessions)
	}, &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List conversations, the latest used first",
		Example: "  pinch sessions list\n  pinch sessions list --all --limit 0 --json",
	})
	cmd.Flag("agent").Usage = "list only the sessions of the agent with this `id`"
	cmd.Flags().BoolVar(&all, "all", false, "include sessions that have been reset")
	cmd.Flags().Uint16Var(&limit, "limit", 50, "list at most this `number`; 0 is all")
	return cmd
}

func (a *app) printSessions(sessions []pinch.SessionInfo) error {
	if a.json {
		return a.printJSON(sessions)
	}
	if len(sessions) == 0 {
		a.notice("there are no sessions\nhint: `pinch chat` starts one")
		return nil
	}
	var rows [][]string
	for _, s := range sessions {
		key := s.Key
		if !s.Ended.IsZero() {
			key += " (reset)"
		}
		rows = append(rows, []string{key, s.Agent, strconv.Itoa(s.Messages), s.Model, roughly(time.Since(s.Updated)) + " ago", s.ID})
	}
	return a.printTable("KEY\tAGENT\tMESSAGES\tLAST MODEL\tUSED\tID", rows)
}

func (a *app) sessionsShow() *cobra.Command {
	var last uint16
	cmd := a.engineCommand(func(_ context.Context, engine *pinch.Engine, agent string, args []string) error {
		return a.printTranscript(engine, agent, sessionArgument(args), int(last), overview)
	}, &cobra.Command{
		Use: "show [SESSION]", Short: "Show a conversation's latest messages, and who answered",
		Example: "  pinch sessions show\n  pinch sessions show review --last 4", Args: cobra.MaximumNArgs(1),
	})
	cmd.Flags().Uint16Var(&last, "last", 20, "show this `number` of messages; 0 is all")
	return cmd
}

func (a *app) sessionsExport() *cobra.Command {
	return a.engineCommand(func(_ context.Context, engine *pinch.Engine, agent string, args []string) error {
		return a.printTranscript(engine, agent, sessionArgument(args), 0, markdown)
	}, &cobra.Command{
		Use: "export [SESSION]", Short: "Print a whole conversation as Markdown or JSON",
		Long:    "Print a whole conversation as Markdown. With --json, it also holds the images,\nthe reasoning and each turn's attempts.",
		Example: "  pinch sessions export review >review.md\n  pinch sessions export review --json >review.json", Args: cobra.MaximumNArgs(1),
	})
}

func (a *app) printTranscript(engine *pinch.Engine, agent, name string, last int, render func(*pinch.Transcript) string) error {
	transcript, err := engine.Transcript(agent, name, last)
	switch {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(transcript)
	}
	return a.print(render(transcript))
}

func (a *app) sessionsImport() *cobra.Command {
	from := pinch.Import{Channel: "cli"}
	cmd := a.engineCommand(func(ctx context.Context, engine *pinch.Engine, agent string, args []string) (err error) {
		from.Agent = agent
		if len(args) > 0 {
			from.ID = args[0]
		}
		if from.Dir, err = os.Getwd(); err != nil {
			return err
		}
		session, err := engine.ImportSession(ctx, from)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(session)
		}
		next := a.inSameScope([]string{"pinch", "chat", "--session-key", session.Key}, agent)
		a.notice(fmt.Sprintf("imported %s; go on with this command, adding --model to pick who answers", plural(session.Messages, "message")))
		return a.println(shellWords(next))
	}, &cobra.Command{
		Use: "import [ID]", Short: "Continue, with any model, a session that a CLI ran outside pinch",
		Long: `Copy a session that a CLI ran outside pinch, so that any model can go on with it.
With no ID, take the newest one of this folder. The CLI's own file is only read.`,
		Example: `  cd ~/src/app    # where Claude Code just hit its limit
  pinch sessions import --session-key app
  pinch chat --session-key app --model google-gemini-cli`,
		Args: cobra.MaximumNArgs(1),
	})
	cmd.Flags().StringVar(&from.SessionKey, "session-key", "", "`name` for the copy (default: import- and the start of the id)")
	cmd.Flags().StringVar(&from.Backend, "from", "", "the CLI `backend` that ran it (default: the first that can read its sessions)")
	return cmd
}

func (a *app) sessionsReset() *cobra.Command {
	return a.engineCommand(func(ctx context.Context, engine *pinch.Engine, agent string, args []string) error {
		old, err := engine.Transcript(agent, sessionArgument(args), 1)
		if err == nil {
			err = engine.ResetSession(ctx, agent, sessionArgument(args))
		}
		if err != nil {
			return err
		}
		a.notice(fmt.Sprintf("reset %s; `pinch sessions show %s` shows the old transcript", old.Key, old.ID))
		if old.PinnedModel != "" {
			a.notice("it now uses the agent's models; /model " + old.PinnedModel + " pins it again")
		}
		return a.printChanged(old)
	}, &cobra.Command{
		Use: "reset [SESSION]", Short: "Start a conversation afresh, keeping its old transcript",
		Example: "  pinch sessions reset review", Args: cobra.MaximumNArgs(1),
	})
}

func (a *app) sessionsDelete() *cobra.Command {
	var yes bool
	cmd := a.engineCommand(func(ctx context.Context, engine *pinch.Engine, agent string, args []string) error {
		session, err := engine.Transcript(agent, args[0], 1)
		if err != nil {
			if known, ok := engine.Config().Agent(agent); ok {
				a.nameEarlierTranscripts(engine, pinch.SessionInfo{Agent: known.ID, Key: args[0]}, agent)
			}
			return err
		}
		what := fmt.Sprintf("%s (%s)", spelledOut(cmp.Or(session.Key, session.ID)), plural(session.Messages, "message"))
		if !yes {
			if err := a.confirmDelete(ctx, what); err != nil {
				return err
			}
		}
		defer a.nameEarlierTranscripts(engine, session.SessionInfo, agent)
		// By id, since the key may have passed to a new session while we asked.
		if err := engine.DeleteSession(ctx, agent, session.ID); err != nil {
			return err
		}
		a.notice("deleted " + what)
		return a.printChanged(session)
	}, &cobra.Command{
		Use: "delete SESSION", Aliases: []string{"rm"}, Short: "Remove a conversation for good",
		Long: `Remove a conversation for good: its transcript, the lines that chat recalls from
it, its idle CLI processes, and the sessions that pinch made for it in each CLI.
A CLI session that you started or worked in outside pinch stays. The transcripts
from before its resets are sessions of their own; sessions list --all shows them.`,
		Example: "  pinch sessions delete review\n  pinch sessions delete review --yes", Args: oneSession,
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// nameEarlierTranscripts tells of the sessions that had a key before its resets, which
// a plain list hides. AgentFlag is the value of --agent.
func (a *app) nameEarlierTranscripts(engine *pinch.Engine, of pinch.SessionInfo, agentFlag string) {
	sessions, err := engine.Sessions(pinch.SessionFilter{Agent: of.Agent, Ended: true})
	if err != nil {
		return
	}
	var commands []string
	for _, s := range sessions {
		if s.Key != of.Key || s.Account != of.Account || s.Ended.IsZero() || s.ID == of.ID {
			continue
		}
		words := a.inSameScope([]string{"pinch", "sessions", "delete", s.ID}, agentFlag)
		commands = append(commands, fmt.Sprintf("  %s  # %s, used %s ago", shellWords(words), plural(s.Messages, "message"), roughly(time.Since(s.Updated))))
	}
	if len(commands) > 0 {
		a.notice(fmt.Sprintf("%s still has %s from before a reset; to delete:\n%s",
			spelledOut(of.Key), plural(len(commands), "transcript"), strings.Join(commands, "\n")))
	}
}

// inSameScope adds to a suggested command the agent and config that this one was given.
func (a *app) inSameScope(words []string, agentFlag string) []string {
	if agentFlag != "" {
		words = append(words, "--agent", agentFlag)
	}
	if a.configPath != "" {
		words = append(words, "--config", a.configPath)
	}
	return words
}

func (a *app) confirmDelete(ctx context.Context, what string) error {
	person := a.person()
	if person == nil {
		return usagef("deleting %s cannot be undone, and there is no terminal to ask at\nhint: add --yes", what)
	}
	defer person.Close()
	if !person.confirm(ctx, "pinch: its transcript, its chat lines and the CLI sessions that pinch made for it all go.\nDelete "+what+" for good?") {
		return fmt.Errorf("kept %s", what)
	}
	return nil
}

func (a *app) printChanged(session *pinch.Transcript) error {
	if !a.json {
		return nil
	}
	return a.printJSON(session.SessionInfo)
}
