package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"example.com/pinch"
)

// A level says how much a finding matters.
type level string

const (
	levelOK level = "ok"
	// levelNote is worth knowing, and may be just what the owner wants.
	levelNote level = "note"
	levelWarn level = "warn"
	levelFail level = "fail"
)

type finding struct {
	Level   level  `json:"level"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitzero"`
}

// A section holds the findings about one subject.
type section struct {
	Subject  string    `json:"subject"`
	Findings []finding `json:"findings"`
}

func (s *section) ok(format string, args ...any) { s.add(levelOK, fmt.Sprintf(format, args...), "") }

func (s *section) add(level level, message, fix string) {
	s.Findings = append(s.Findings, finding{level, message, fix})
}

func (s *section) count(wanted level) (count int) {
	for _, f := range s.Findings {
		if f.Level == wanted {
			count++
		}
	}
	return count
}

func (a *app) doctorCommand() *cobra.Command {
	var probe bool
	cmd := a.engineCommand(func(ctx context.Context, engine *pinch.Engine, agent string, _ []string) error {
		return a.doctor(ctx, engine, agent, probe)
	}, &cobra.Command{
		Use: "doctor", Short: "Check the set-up, and say how to fix what is wrong",
		Long: `Check the config, the store, file permissions, tools, MCP servers and skills, and
each model of the chain: its program, login, cooldown and settings. It repairs
nothing, and calls no model without --probe.

Exit status: 1 if the primary cannot work, 2 if the config does not load, else 0.`,
		Example: "  pinch doctor\n  pinch doctor --probe\n  pinch doctor --agent work --json",
	})
	cmd.Flags().BoolVar(&probe, "probe", false, "also send each model one short message, which uses its quota")
	return cmd
}

func (a *app) doctor(ctx context.Context, engine *pinch.Engine, agentID string, probe bool) error {
	cfg := engine.Config()
	agent, known := cfg.Agent(agentID)
	if !known {
		// The engine words this for every command.
		_, err := engine.Resolve(agentID, "")
		return err
	}
	a.progress("checking")
	state, storeWorks := checkState(engine)
	sections := []*section{checkConfig(engine, agent), state}
	works := false
	if storeWorks {
		var tools *section
		var agentLoads bool
		var checking sync.WaitGroup
		checking.Go(func() { tools, agentLoads = checkTools(ctx, engine, agent) })
		models, primaryWorks := checkChain(ctx, engine, agent, probe)
		checking.Wait()
		sections, works = slices.Concat(sections, []*section{tools}, models), agentLoads && primaryWorks
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := a.printFindings(sections, works, probe); err != nil || works {
		return err
	}
	return errors.New("the primary model cannot work; the findings marked fail say why")
}

func (a *app) printFindings(sections []*section, works, probed bool) error {
	if a.json {
		return a.printJSON(map[string]any{"ok": works, "sections": sections})
	}
	colours := map[level]string{levelOK: green, levelNote: dim, levelWarn: yellow, levelFail: red}
	var out strings.Builder
	var failures, warnings int
	for _, s := range sections {
		out.WriteString(a.styled(bold, spelledOut(s.Subject)) + "\n")
		for _, f := range s.Findings {
			fmt.Fprintf(&out, "  %s  %s\n", a.styled(colours[f.Level], fmt.Sprintf("%-4s", f.Level)), spelledOut(f.Message))
			if f.Fix != "" {
				fmt.Fprintf(&out, "        fix: %s\n", spelledOut(f.Fix))
			}
		}
		out.WriteString("\n")
		failures, warnings = failures+s.count(levelFail), warnings+s.count(levelWarn)
	}
	out.WriteString(plural(failures, "failure") + ", " + plural(warnings, "warning") + ".")
	if works && !probed {
		out.WriteString(" `pinch doctor --probe` also tries a real turn.")
	}
	return a.printStyled(out.String() + "\n")
}
