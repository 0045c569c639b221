package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"example.com/pinch"
)

func (a *app) dryRun(ctx context.Context, engine *pinch.Engine, turn pinch.Turn) error {
	plan, err := engine.Plan(ctx, turn)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(plan)
	}
	for _, notice := range plan.Notices {
		a.notice(notice)
	}
	text := fields("", "agent", plan.Agent, "session", plan.SessionKey, "workspace", plan.Workspace, "command", plan.Command)
	for i, step := range plan.Steps {
		var cools string
		if !step.CoolsUntil.IsZero() {
			cools = "until " + step.CoolsUntil.Local().Format(time.DateTime)
		}
		text += fmt.Sprintf("\n%d. %s (%s, %s)\n", i+1, step.Ref, step.Role, step.Kind) + fields("   ",
			"profile", step.Profile, "context", describeContext(step.Context), "argv", shellWords(step.Argv),
			"sets", strings.Join(step.SetVariables, " "), "removes", strings.Join(step.RemovedVariables, " "),
			"problem", step.Problem, "cooling", cools, "hint", step.Hint)
	}
	return a.print(text)
}

// fields lines up pairs of a label and a value, and leaves out the empty ones.
func fields(indent string, pairs ...string) string {
	var out strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fmt.Fprintf(&out, "%s%-10s %s\n", indent, pairs[i]+":", pairs[i+1])
		}
	}
	return out.String()
}

func describeContext(c pinch.Context) string {
	text := c.How
	if c.Reason != "" {
		text += " (" + c.Reason + ")"
	}
	if c.Summary {
		text += ", with a summary"
	}
	if c.Truncated {
		text += ", truncated"
	}
	if c.Withheld && c.How != "withheld" {
		text += ", some withheld"
	}
	return text
}

// shellWords quotes an argv so that each argument's bounds show.
func shellWords(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		var err error
		if words[i], err = syntax.Quote(arg, syntax.LangBash); err != nil {
			words[i] = strconv.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}
