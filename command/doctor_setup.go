package command

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/plugin"
)

func checkConfig(engine *pinch.Engine, agent config.Agent) *section {
	s, cfg := &section{Subject: "Config"}, engine.Config()
	if _, err := os.Stat(cfg.Path); err != nil {
		s.add(levelNote, cfg.Path+" does not exist, so the defaults apply", "`pinch init` writes one")
	} else {
		s.ok("%s loads", cfg.Path)
	}
	for _, fault := range engine.Check() {
		s.add(levelWarn, fault.Error(), "correct the ref, or define its provider under models.providers")
	}
	// Each agent's restrictions have their own finding, among its tools.
	parts := *cfg
	parts.Agents = nil
	for _, warning := range parts.Warnings() {
		s.add(levelWarn, warning, "supply the value, in the environment or in "+filepath.Join(cfg.StateDir, ".env")+", or remove that part")
	}
	if len(cfg.Ignored) > 0 {
		s.add(levelNote, "these keys have no effect in pinch: "+strings.Join(cfg.Ignored, ", "), "remove them, unless OpenClaw reads this file too")
	}
	if len(cfg.Agents) > 1 {
		s.add(levelNote, fmt.Sprintf("the rest is about agent %s, one of %d", agent.ID, len(cfg.Agents)), "--agent ID checks another")
	}
	return s
}

func checkState(engine *pinch.Engine) (s *section, storeWorks bool) {
	s, cfg := &section{Subject: "State"}, engine.Config()
	store := filepath.Join(cfg.StateDir, "pinch.db")
	_, err := engine.Sessions(pinch.SessionFilter{Limit: 1})
	if err != nil {
		s.add(levelFail, "the store cannot be used: "+oneLine(err.Error()),
			"check the owner and free space of "+cfg.StateDir+"; if "+store+" is damaged, move it away and pinch starts a new one")
	} else {
		s.ok("the store opens: %s", store)
	}
	for _, path := range slices.Concat([]string{cfg.StateDir}, cfg.Files, cfg.ApprovalFiles) {
		// Nobody else reaches a file in a private folder, unless it is a link to elsewhere.
		target, _ := filepath.EvalSymlinks(path)
		if isShared(target) && isShared(filepath.Dir(target)) || path == cfg.StateDir && isShared(path) {
			s.add(levelWarn, path+" is open to other users", shellWords([]string{"chmod", "go-rwx", path}))
		}
	}
	if s.count(levelWarn) == 0 {
		s.ok("its folder and the config are private")
	}
	return s, err == nil
}

func isShared(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Perm()&0o077 != 0
}

func checkTools(ctx context.Context, engine *pinch.Engine, agent config.Agent) (s *section, agentLoads bool) {
	s = &section{Subject: "Tools"}
	info, err := engine.Tools(ctx, agent.ID)
	if err != nil {
		s.add(levelFail, oneLine(err.Error()), "mend that file or folder; every turn of the agent needs it")
		return s, false
	}
	switch {
	case len(agent.Tools.Unenforceable) > 0:
		s.add(levelWarn, "the CLIs' own tools are off, since pinch cannot enforce "+strings.Join(agent.Tools.Unenforceable, " or "),
			`to have them, remove that restriction and set tools.exec.security to "allowlist"`)
	case info.Security == plugin.Deny:
		s.ok("the CLIs' own shell, file and web tools are off")
	case info.Security == plugin.Full && info.Ask != plugin.AskAlways:
		s.add(levelNote, "a model may run any command as you, without asking", "to be asked: pinch config set tools.exec.security allowlist tools.exec.ask on-miss")
	default:
		s.ok("the CLIs' own tools run under security %s, ask %s", info.Security, info.Ask)
	}
	s.ok("pinch offers models %s", plural(len(info.Tools), "tool"))
	for _, name := range slices.Sorted(maps.Keys(engine.Config().MCP.Servers)) {
		if !slices.ContainsFunc(info.Problems, func(problem string) bool { return isAboutServer(problem, name) }) {
			s.ok("MCP server %s answers", name)
		}
	}
	if len(info.Skills) > 0 {
		s.ok("%s: %s", plural(len(info.Skills), "skill"), oneLine(strings.Join(info.Skills, ", ")))
	}
	for _, problem := range info.Problems {
		fix := "mend or remove what it names; turns go on without it"
		if strings.Contains(problem, "MCP server") {
			fix = "correct its entry in mcp.servers, or set enabled: false there; turns go on without it"
		}
		s.add(levelWarn, problem, fix)
	}
	return s, true
}

func isAboutServer(problem, name string) bool {
	return strings.Contains(problem, fmt.Sprintf("MCP server %q", name))
}
