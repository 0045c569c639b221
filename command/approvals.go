package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch/internal/config"
	"example.com/pinch/internal/policy"
	"example.com/pinch/plugin"
)

// approvals holds the flags of pinch approvals.
type approvals struct {
	*app
	agent      string
	argPattern string
}

// An approval is an allowlist entry and the file that holds it.
type approval struct {
	policy.Entry
	File string `json:"file"`
}

func (a *app) approvalsCommand() *cobra.Command {
	c := &approvals{app: a}
	list := &cobra.Command{Use: "list", Short: "Show the allowlist", Args: cobra.NoArgs, RunE: c.list}
	add := &cobra.Command{
		Use: "add PATTERN", Short: "Let a program run without asking", Args: cobra.ExactArgs(1), RunE: c.add,
		Long: `Let a program run without asking, while tools.exec.security is "allowlist".

A PATTERN without a slash is a name, and matches only a program found on PATH.
With a slash it is a path; a relative one starts at the workspace. Both take *,
and a path takes ** and ~. A program that runs others (sh, env, xargs, python)
can then run anything, unless --arg-pattern narrows it.`,
		Example: `  pinch approvals add rg
  pinch approvals add git --arg-pattern '^(status|diff)$'
  pinch approvals add '~/.local/bin/*' --agent main`,
	}
	remove := &cobra.Command{Use: "remove PATTERN", Short: "Take a program off the allowlist", Args: cobra.ExactArgs(1), RunE: c.remove}
	add.Flags().StringVar(&c.argPattern, "arg-pattern", "", "JavaScript `regexp` that the arguments, joined by spaces, must match")
	remove.Flags().StringVar(&c.argPattern, "arg-pattern", "", "remove only the entry with this `regexp`")
	cmd := group("approvals", "Manage the programs that a CLI may run without asking", a.jsonFlag(list), a.jsonFlag(add), a.jsonFlag(remove))
	cmd.PersistentFlags().StringVar(&c.agent, "agent", "", "the agent's `id` (default: every agent)")
	return cmd
}

// load returns the config and the agents that --agent selects.
func (c *approvals) load(cmd *cobra.Command) (*config.Config, []config.Agent, error) {
	// An unset shell variable must not widen what an entry allows.
	if err := refuseEmpty(cmd, nil, "agent", "arg-pattern"); err != nil {
		return nil, nil, err
	}
	cfg, err := config.Load(c.source())
	if err != nil {
		return nil, nil, err
	}
	if c.agent == "" || c.agent == policy.EveryAgent {
		return cfg, cfg.Agents, nil
	}
	return cfg, slices.DeleteFunc(slices.Clone(cfg.Agents), func(agent config.Agent) bool { return agent.ID != c.agent }), nil
}

func (c *approvals) entry(pattern string) policy.Entry {
	return policy.Entry{Agent: cmp.Or(c.agent, policy.EveryAgent), Pattern: pattern, ArgPattern: c.argPattern}
}

func listApprovals(cfg *config.Config, agent string) ([]approval, error) {
	var all []approval
	for _, path := range cfg.ApprovalFiles {
		entries, err := policy.List(path, agent)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			all = append(all, approval{entry, path})
		}
	}
	return all, nil
}

func (c *approvals) unknownAgent(cfg *config.Config) error {
	var ids []string
	for _, agent := range cfg.Agents {
		ids = append(ids, agent.ID)
	}
	return usagef("there is no agent %q\nhint: the agents are %s", c.agent, strings.Join(ids, ", "))
}

func (c *approvals) list(cmd *cobra.Command, _ []string) error {
	cfg, agents, err := c.load(cmd)
	if err != nil {
		return err
	}
	if len(agents) == 0 {
		return c.unknownAgent(cfg)
	}
	all, err := listApprovals(cfg, c.agent)
	switch {
	case err != nil:
		return err
	case c.json:
		return c.printJSON(all)
	case len(all) == 0:
		c.notice("the allowlist is empty\nhint: pinch approvals add PATTERN")
		return nil
	}
	var rows [][]string
	for _, row := range all {
		rows = append(rows, []string{row.Agent, row.Pattern, cmp.Or(row.ArgPattern, "(any)"), row.File})
	}
	return c.printTable("AGENT\tPATTERN\tARGUMENTS\tFILE", rows)
}

func (c *approvals) add(cmd *cobra.Command, args []string) error {
	cfg, agents, err := c.load(cmd)
	if err != nil {
		return err
	}
	if len(agents) == 0 {
		return c.unknownAgent(cfg)
	}
	entry := c.entry(args[0])
	if words := strings.Fields(entry.Pattern); len(words) > 1 && !strings.Contains(words[0], "/") {
		return usagef("%q is more than a program's name\nhint: give the program alone, and its arguments with --arg-pattern", entry.Pattern)
	}
	if err := entry.Check(); err != nil {
		return usageError{err}
	}
	added, err := policy.Add(cmd.Context(), cfg.ApprovalFiles[0], entry)
	if err != nil {
		return err
	}
	if added {
		c.notice(fmt.Sprintf("added %q to %s", entry.Pattern, cfg.ApprovalFiles[0]))
	} else {
		c.notice(fmt.Sprintf("%q is already on the allowlist", entry.Pattern))
	}
	if !slices.ContainsFunc(agents, func(agent config.Agent) bool { return agent.Tools.Security != plugin.Deny }) {
		c.notice("the allowlist has no effect while tools.exec.security is deny\nhint: pinch config set tools.exec.security allowlist")
	}
	return c.printEdit(approval{entry, cfg.ApprovalFiles[0]}, added)
}

// remove takes any agent id, since an entry may outlive its agent.
func (c *approvals) remove(cmd *cobra.Command, args []string) error {
	cfg, _, err := c.load(cmd)
	if err != nil {
		return err
	}
	entry, own := c.entry(args[0]), cfg.ApprovalFiles[0]
	removed, err := policy.Remove(cmd.Context(), own, entry)
	if err != nil {
		return err
	}
	left, err := listApprovals(cfg, c.agent)
	if err != nil {
		return err
	}
	var hints strings.Builder
	for _, other := range left {
		switch {
		case other.Pattern != entry.Pattern:
		case other.File != own:
			fmt.Fprintf(&hints, "\nhint: %s lists it, and pinch only reads that file", other.File)
		case other.Agent != entry.Agent:
			fmt.Fprintf(&hints, "\nhint: it is listed for --agent %q", other.Agent)
		}
	}
	if !removed {
		return fmt.Errorf("%s has no such entry for agent %q%s", own, entry.Agent, &hints)
	}
	c.notice(fmt.Sprintf("removed %q from %s%s", entry.Pattern, own, &hints))
	return c.printEdit(approval{entry, own}, true)
}

func (c *approvals) printEdit(entry approval, changed bool) error {
	if !c.json {
		return nil
	}
	return c.printJSON(map[string]any{"entry": entry, "changed": changed})
}
