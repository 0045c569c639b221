package command

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/config"
)

func (a *app) configCommand() *cobra.Command {
	set := &cobra.Command{
		Use:   "set KEY VALUE [KEY VALUE]...",
		Short: "Change values, keeping the file's comments and layout",
		Long: `Change values, keeping the file's comments and layout. If the result would be
invalid, nothing changes.

A VALUE is JSON5, or text without quotes; null brings back the default. A VALUE
of - is read from stdin, which keeps a secret out of your shell's history.`,
		Example: `  pinch config set agents.defaults.model claude-cli/sonnet
  pinch config set agents.defaults.model.fallbacks '["google-gemini-cli"]'
  pinch config set 'agents.defaults.models["openai/gpt-5.4"].alias' GPT
  pinch config set gateway.auth.token - <token.txt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(args)%2 != 0 {
				return errors.New("give a key and a value, with a space between them")
			}
			return nil
		},
		RunE: a.configSet,
	}
	return group("config", "Read, change and check the config file",
		a.jsonFlag(&cobra.Command{
			Use: "get [KEY]", Short: "Print a value as the file has it, with secrets hidden",
			Example: "  pinch config get agents.defaults.model\n  pinch config get 'agents.list[0]'",
			Args:    cobra.MaximumNArgs(1), RunE: a.configGet,
		}),
		set,
		a.jsonFlag(&cobra.Command{
			Use: "validate", Short: "Check the file, its backends and its model refs", Args: cobra.NoArgs, RunE: a.configValidate,
		}),
		&cobra.Command{
			Use: "schema", Short: "Print the file's JSON Schema, for an editor", Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error { return a.printJSON(config.Schema()) },
		},
	)
}

func (a *app) configGet(_ *cobra.Command, args []string) error {
	cfg, err := config.Load(a.source())
	if err != nil {
		return err
	}
	var keys []string
	if len(args) > 0 {
		if keys, err = config.SplitKey(args[0]); err != nil {
			return err
		}
	}
	value, ok := cfg.Get(keys...)
	if !ok {
		return fmt.Errorf("%s is not set in %s", args[0], cfg.Path)
	}
	if text, ok := value.(string); ok && !a.json {
		return a.println(text)
	}
	return a.printJSON(value)
}

func (a *app) configSet(cmd *cobra.Command, args []string) error {
	const maxValueBytes = 1 << 20
	var edits []config.Edit
	for pair := range slices.Chunk(args, 2) {
		keys, err := config.SplitKey(pair[0])
		if err != nil {
			return err
		}
		value := pair[1]
		if value == "-" {
			if value, err = a.readText(cmd.Context(), "-", maxValueBytes); err != nil {
				return err
			}
			value = strings.TrimSpace(value)
		}
		edits = append(edits, config.Edit{Keys: keys, Value: config.Typed(value)})
	}
	cfg, err := a.editConfig(edits...)
	if err != nil {
		return err
	}
	a.notice("updated " + cfg.Path)
	for _, path := range cfg.Ignored {
		ignored, _ := config.SplitKey(path)
		if slices.ContainsFunc(edits, func(e config.Edit) bool {
			shared := min(len(e.Keys), len(ignored))
			return slices.Equal(e.Keys[:shared], ignored[:shared])
		}) {
			a.notice(path + " is not a key of pinch, and has no effect")
		}
	}
	return nil
}

// faults finds what only the plugins can tell: unknown dialects and model refs.
func (a *app) faults(cfg *config.Config) ([]*config.Error, error) {
	engine, err := pinch.New(cfg, a.engineOptions())
	if err != nil {
		return nil, err
	}
	defer engine.Close()
	return engine.Check(), nil
}

// editConfig refuses edits that add a fault. Those that the file already has,
// such as an OpenClaw provider that pinch lacks, do not stand in the way.
func (a *app) editConfig(edits ...config.Edit) (*config.Config, error) {
	var old []*config.Error
	if cfg, err := config.Load(a.source()); err == nil {
		old, _ = a.faults(cfg)
	}
	cfg, err := config.Set(a.source(), func(cfg *config.Config) error {
		faults, err := a.faults(cfg)
		for _, fault := range faults {
			if !slices.ContainsFunc(old, func(known *config.Error) bool { return sameSubject(known, fault) }) {
				return fault
			}
		}
		return err
	}, edits...)
	if err != nil {
		return nil, fmt.Errorf("%w\nnothing was changed", err)
	}
	return cfg, nil
}

// sameSubject ignores the advice after a semicolon, which may list the providers.
func sameSubject(a, b *config.Error) bool {
	subject, _, _ := strings.Cut(a.Problem, ";")
	return strings.HasPrefix(b.Problem, subject)
}

func (a *app) configValidate(*cobra.Command, []string) error {
	cfg, err := config.Load(a.source())
	if err != nil {
		return err
	}
	faults, err := a.faults(cfg)
	for _, fault := range faults {
		err = errors.Join(err, fault)
	}
	if err != nil {
		return err
	}
	warnings := cfg.Warnings()
	if a.json {
		return a.printJSON(map[string]any{"valid": true, "path": cfg.Path, "warnings": warnings, "ignored": cfg.Ignored})
	}
	for _, warning := range warnings {
		a.notice(warning)
	}
	if len(cfg.Ignored) > 0 {
		a.notice("these keys have no effect in pinch: " + strings.Join(cfg.Ignored, ", "))
	}
	if _, err := os.Stat(cfg.Path); errors.Is(err, fs.ErrNotExist) {
		return a.println(cfg.Path + " does not exist, so the defaults apply")
	}
	return a.println(cfg.Path + " is valid")
}
