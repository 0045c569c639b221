package command

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/proc"
	"example.com/pinch/internal/service"
	"example.com/pinch/plugin"
)

func (a *app) installCommand() *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{
		Use: "install", Short: "Run the gateway as your own service, from each login on",
		Long: `Install and start the gateway as a systemd user unit or a launchd agent. The
service gets this shell's PATH, state folder and config, and none of its secrets:
put keys in .env in the state folder. Run it again after moving pinch or a CLI.`,
		Example: "  pinch gateway install\n  pinch gateway install --print",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withEngine(func(engine *pinch.Engine) error { return a.install(cmd.Context(), engine, printOnly) })
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the service's file, and install nothing")
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use: "uninstall", Short: "Stop and remove the service; sessions and config stay", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			manager, err := a.serviceManager()
			if err != nil {
				return err
			}
			removed, err := manager.Uninstall(cmd.Context())
			if removed {
				a.notice("stopped the service and removed " + manager.Path)
			} else if err == nil {
				a.notice("no service is installed")
			}
			return err
		},
	}
}

// ownEnv is the process's environment, without what the config adds to it.
func (a *app) ownEnv() plugin.Env {
	env := plugin.Env{}
	for _, entry := range a.Environ {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

func (a *app) serviceManager() (*service.Manager, error) {
	return service.For(runtime.GOOS, a.ownEnv())
}

// serviceState is the service's line of the gateway's status.
func (a *app) serviceState(ctx context.Context) string {
	manager, err := a.serviceManager()
	if err != nil {
		return service.Unknown
	}
	state := manager.State(ctx)
	if state != service.NotInstalled && state != service.Running {
		state += "; `pinch gateway install` starts it, and " + describeLog(manager, "gateway.log in the state folder")
	}
	return state
}

func describeLog(manager *service.Manager, file string) string {
	if manager.LogHint != "" {
		return "`" + manager.LogHint + "` shows its log"
	}
	return "its log is " + file
}

func (a *app) install(ctx context.Context, engine *pinch.Engine, printOnly bool) error {
	manager, err := a.serviceManager()
	if err != nil {
		return err
	}
	backends, err := engine.Backends(ctx)
	if err != nil {
		return err
	}
	spec, err := a.serviceSpec(engine.Config(), backends)
	if err != nil {
		return err
	}
	if err := a.warnOfLostVariables(engine, spec); err != nil {
		return err
	}
	if printOnly {
		text, err := manager.Render(spec)
		return cmp.Or(err, a.print(text))
	}
	if err := manager.Install(ctx, spec); err != nil {
		return fmt.Errorf("the service was not installed: %w\nhint: where there is no service manager, as in a container, use `pinch gateway run`", err)
	}
	if manager.Advice != "" {
		a.notice(manager.Advice)
	}
	return a.println(fmt.Sprintf("Installed and started %s.\n`pinch gateway status` shows its state, and %s.", manager.Path, describeLog(manager, spec.Log)))
}

func (a *app) serviceSpec(cfg *config.Config, backends []pinch.BackendInfo) (service.Spec, error) {
	own := a.ownEnv()
	self, err := ownPath(own["PATH"])
	spec := service.Spec{
		Argv: []string{self, "gateway", "run"}, Log: filepath.Join(cfg.StateDir, "gateway.log"),
		Env: map[string]string{"PINCH_HOME": cfg.StateDir, "PATH": servicePath(own["PATH"], backends)},
	}
	if a.configPath != "" || own["PINCH_CONFIG"] != "" {
		spec.Argv = append(spec.Argv, "--config", cfg.Path)
	}
	// By custom, variables with such names tell a CLI where its login is.
	for name, value := range own {
		namesFolder := strings.HasSuffix(name, "_HOME") || strings.HasSuffix(name, "_CONFIG_DIR")
		if _, set := spec.Env[name]; !set && namesFolder && filepath.IsAbs(value) {
			spec.Env[name] = value
		}
	}
	return spec, err
}

// ownPath prefers the name on PATH, which outlives an upgrade that moves the file.
func ownPath(path string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	running, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	named, info, err := proc.Find(filepath.Base(self), path)
	if err == nil && filepath.IsAbs(named) && os.SameFile(running, info) {
		return named, nil
	}
	return self, nil
}

// servicePath is the shell's PATH, then where the folders of the CLIs and of
// node really are: a version manager's links may end with the shell.
func servicePath(path string, backends []pinch.BackendInfo) string {
	node, _, _ := proc.Find("node", path)
	programs := []string{node}
	for _, b := range backends {
		programs = append(programs, b.Program)
	}
	dirs := filepath.SplitList(path)
	for _, program := range programs {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(program)); err == nil {
			dirs = append(dirs, dir)
		}
	}
	var kept []string
	for _, dir := range append(dirs, "/usr/local/bin", "/usr/bin", "/bin") {
		if filepath.IsAbs(dir) && !slices.Contains(kept, dir) {
			kept = append(kept, dir)
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator))
}

// warnOfLostVariables loads the config as the service will, to name what only
// this shell supplies.
func (a *app) warnOfLostVariables(engine *pinch.Engine, spec service.Spec) error {
	cfg := engine.Config()
	dotEnv := filepath.Join(cfg.StateDir, ".env")
	source := a.source()
	source.Path = cmp.Or(source.Path, a.getenv("PINCH_CONFIG"))
	source.Environ = append(plugin.Env(spec.Env).List(), "HOME="+a.getenv("HOME"))
	asService, err := config.Load(source)
	if err != nil {
		return fmt.Errorf("without this shell's variables, the config does not load: %w\nhint: put them in %s", err, dotEnv)
	}
	var lost []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Env)) {
		onlyInShell := cfg.Env[name] != "" && asService.Env[name] == ""
		if onlyInShell && (slices.Contains(cfg.SecretVariables, name) || engine.DependsOn(name)) {
			lost = append(lost, name)
		}
	}
	if len(lost) > 0 {
		a.notice(fmt.Sprintf("the service will not have this shell's %s\nhint: put what it needs in %s, as NAME=value lines",
			strings.Join(lost, ", "), dotEnv))
	}
	for _, warning := range asService.Warnings() {
		a.notice("in the service: " + warning)
	}
	return nil
}
