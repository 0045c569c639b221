// Package command is the pinch command line. A program calls [Main] with its
// plugins; a test calls [Run].
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

// A Process is all that the command takes from its surroundings.
type Process struct {
	// Args leaves out the program's name.
	Args    []string
	Environ []string
	// The streams must not be nil. One that is an *os.File may be a terminal.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal is the device where a person answers questions, such as
	// /dev/tty. If it is empty or cannot be opened, nobody is asked.
	Terminal string
}

// Main runs the command line of this process and returns its exit status.
func Main(plugins ...plugin.Plugin) int {
	ctx, stop := cancelOnSignal(context.Background())
	defer stop()
	return Run(ctx, Process{
		Args: os.Args[1:], Environ: os.Environ(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Terminal: "/dev/tty",
	}, plugins...)
}

// Run runs one command line and returns its exit status. Cancelling ctx acts
// like Ctrl-C.
func Run(ctx context.Context, process Process, plugins ...plugin.Plugin) int {
	a := &app{Process: process, plugins: plugins}
	a.output = newOutput(process.Stdout, process.Stderr, a.getenv)
	root := a.rootCommand()
	addCompletionCommand(root)
	if len(process.Args) > 0 && strings.HasPrefix(process.Args[0], cobra.ShellCompRequestCmd) {
		a.addCompletions(root)
	}
	// Cobra reads os.Args in place of nil.
	root.SetArgs(append([]string{}, process.Args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !a.started {
		err = usageError{fmt.Errorf("%w\nhint: see %s --help", err, cmd.CommandPath())}
		// Parsing may have stopped before it reached the flag.
		a.json = a.json || slices.Contains(process.Args, "--json")
	}
	return a.report(ctx, err)
}

// An app is one run of the command line.
type app struct {
	Process
	*output
	plugins []plugin.Plugin

	configPath string
	verbose    bool
	json       bool
	// keepAlive is for a command that runs many turns.
	keepAlive bool
	// started says that the command line was accepted, so that any later error
	// is not one of usage.
	started bool
}

func (a *app) rootCommand() *cobra.Command {
	root := group("pinch", "Use the AI CLIs that you already have as model backends",
		a.agentCommand(),
		a.approvalsCommand(),
		a.chatCommand(),
		a.configCommand(),
		a.dashboardCommand(),
		a.doctorCommand(),
		a.gatewayCommand(),
		a.initCommand(),
		a.modelsCommand(),
		a.sessionsCommand(),
		a.usageCommand(),
		a.versionCommand(),
	)
	root.Long = `pinch runs Claude Code, Gemini CLI, Codex or any other AI CLI as a model backend,
alone or as a fallback behind API providers, and keeps the conversation whole.

It needs no config. State lives in $PINCH_HOME (default ~/.pinch).
Exit status: 0 done, 1 failed, 2 bad usage or config, 130 interrupted.`
	root.Example = `  pinch agent -m hi --model echo-cli/demo    # a check that needs no login
  pinch agent -m hi                          # the first AI CLI on your PATH
  pinch init                                 # find your logins, and write a config
  pinch chat                                 # hold a conversation
  pinch doctor                               # when something does not work`
	// Set no template of cobra's: text/template makes the linker keep every method,
	// which costs megabytes of memory in each process.
	root.Version = version()
	root.SetFlagErrorFunc(explainFlagError)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra would check these later, when they no longer count as usage.
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		if cmd.Flags().Changed("config") && a.configPath == "" {
			err = errors.New("--config needs a path")
		}
		a.started = err == nil
		return err
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.configPath, "config", "", "config `file` (default $PINCH_CONFIG, else pinch.json5 in the state folder)")
	flags.BoolVar(&a.verbose, "verbose", false, "log what pinch does on stderr")
	return root
}

// group returns a command that only holds others. Cobra's own would answer a
// mistyped subcommand with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return unknownCommand(cmd, args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// jsonFlag gives a command --json, which also turns its failure into JSON.
func (a *app) jsonFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

func (a *app) getenv(name string) string {
	for _, entry := range slices.Backward(a.Environ) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (a *app) source() config.Source {
	return config.Source{Path: a.configPath, Environ: a.Environ}
}

func (a *app) engineOptions() pinch.Options {
	options := pinch.Options{Plugins: a.plugins, KeepAlive: a.keepAlive, Logger: slog.New(slog.DiscardHandler)}
	if a.verbose {
		options.Logger = slog.New(slog.NewTextHandler(logWriter{a.output}, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	return options
}

// withEngine loads the config and calls use with an engine, which it then closes.
func (a *app) withEngine(use func(*pinch.Engine) error) error {
	cfg, err := config.Load(a.source())
	if err != nil {
		return err
	}
	engine, err := pinch.New(cfg, a.engineOptions())
	if err != nil {
		return err
	}
	defer a.closeEngine(engine)
	return use(engine)
}

// closeEngine does not change the status: the work is done, or has its own error.
func (a *app) closeEngine(engine *pinch.Engine) {
	if err := engine.Close(); err != nil {
		a.notice("while closing: " + err.Error())
	}
}
