package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/pinch"
	"example.com/pinch/gateway"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/gatewayapi"
)

// drainTime is how long running turns get after a signal to stop.
const drainTime = time.Minute

func (a *app) gatewayCommand() *cobra.Command {
	return group("gateway", "Serve the OpenAI and Anthropic APIs, and keep CLIs running",
		a.gatewayRunCommand(),
		a.installCommand(),
		a.uninstallCommand(),
		a.jsonFlag(&cobra.Command{
			Use: "status", Short: "Show the running gateway; exit 1 if there is none", Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return a.gatewayStatus(cmd.Context()) },
		}),
		&cobra.Command{
			Use: "token", Short: "Print the token that clients send as their API key", Args: cobra.NoArgs,
			Example: `  OPENAI_BASE_URL=http://127.0.0.1:7462/v1 OPENAI_API_KEY=$(pinch gateway token) your-client`,
			RunE:    func(cmd *cobra.Command, _ []string) error { return a.gatewayToken(cmd.Context()) },
		},
	)
}

func (a *app) gatewayRunCommand() *cobra.Command {
	var port int
	cmd := &cobra.Command{
		Use: "run", Short: "Run the gateway in the foreground", Args: cobra.NoArgs,
		SuggestFor: []string{"start", "serve"},
		Long: `Run the gateway in the foreground. It prints its URL on stdout and logs on stderr.

A changed config is reloaded, also on SIGHUP. Ctrl-C or SIGTERM gives running
turns a minute to finish; a second one ends them.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if port < 0 || port > math.MaxUint16 {
				return usagef("--port must be from 0 to 65535")
			}
			cfg, err := config.Load(a.source())
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("port") {
				port = cfg.Gateway.Port
			}
			return a.runGateway(cmd.Context(), cfg, port)
		},
	}
	cmd.Flags().IntVar(&port, "port", 0, "listen on this `port`; 0 is any free one (default: gateway.port, 7462)")
	return cmd
}

func (a *app) runGateway(ctx context.Context, cfg *config.Config, port int) (err error) {
	// Here a hang-up is no reason to stop.
	signal.Reset(syscall.SIGHUP)
	hangUps, stops := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	signal.Notify(stops, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(stops)

	// Garbage would otherwise grow to twice what large requests hold. GOMEMLIMIT comes first.
	const softMemoryLimit = 256 << 20
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(softMemoryLimit))
	}

	options := a.engineOptions()
	options.KeepAlive = true
	if !a.verbose {
		options.Logger = slog.New(slog.NewTextHandler(logWriter{a.output}, nil))
	}
	engine, err := pinch.New(cfg, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	server, err := gateway.New(engine, gateway.Options{
		Logger: options.Logger, Version: version(),
		Load: func() (*config.Config, error) { return config.Load(a.source()) },
	})
	if err != nil {
		return err
	}
	url, err := server.Start(port)
	if err != nil {
		return err
	}
	a.announceGateway(cfg, url)
	for {
		select {
		case <-hangUps:
			_ = server.Reload() // It logs its error.
		case <-ctx.Done():
			return drain(server, stops)
		}
	}
}

func (a *app) announceGateway(cfg *config.Config, url string) {
	// The gateway is of use even if nobody reads this.
	_ = a.println(url)
	if host := cfg.Gateway.Host; !net.ParseIP(host).IsLoopback() {
		a.notice("it listens on " + host + " without TLS, so the network can read its traffic")
	}
	switch {
	case cfg.Gateway.NoAuth:
		a.notice("it asks for no token, so every user of this machine can call it")
	case cfg.Gateway.Token.IsSet():
		a.notice("the token is the configured one; `pinch gateway token` prints it")
	default:
		a.notice("the token is in " + gatewayapi.TokenPath(cfg) + "; `pinch gateway token` prints it")
	}
}

// drain shuts the server down, in haste after the second of the signals.
func drain(server *gateway.Server, signals <-chan os.Signal) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		for range 2 {
			select {
			case <-signals:
			case <-ctx.Done():
			}
		}
	})
	return server.Shutdown(ctx)
}

func (a *app) gatewayToken(ctx context.Context) error {
	cfg, err := config.Load(a.source())
	if err != nil {
		return err
	}
	token, err := gatewayapi.Token(ctx, cfg)
	if err != nil {
		return err
	}
	if client, err := gatewayapi.Find(cfg.StateDir); err == nil {
		client.Token = token
		if _, err := client.Status(ctx); err != nil {
			a.notice("the running gateway did not take this token\nhint: it may have another config or PINCH_GATEWAY_TOKEN; see pinch gateway status")
		}
	}
	return a.println(token)
}

// A gatewayReport is what `gateway status --json` prints.
type gatewayReport struct {
	gatewayapi.Status
	// Service is the state of the user's service, whichever gateway that runs.
	Service string `json:"service"`
	// RunsLocally is why `pinch agent`, started like this command, would not use the gateway.
	RunsLocally string `json:"runsLocally,omitzero"`
}

// runningGateway also finds one that runs on with a config that has gone bad, as loadErr then says.
func (a *app) runningGateway(ctx context.Context) (client *gatewayapi.Client, loadErr, err error) {
	cfg, loadErr := config.Load(a.source())
	if loadErr != nil {
		// An empty config still says where the state folder is.
		cfg, err = config.Parse(nil, a.source())
		if err != nil {
			return nil, nil, loadErr
		}
	} else {
		loadErr = gatewayapi.CheckInputs(ctx, cfg)
	}
	client, err = findGateway(cfg)
	if errors.Is(err, gatewayapi.ErrNotRunning) {
		err = fmt.Errorf("%w for %s\n  service: %s\nhint: start one with pinch gateway run", err, cfg.StateDir, a.serviceState(ctx))
	}
	return client, loadErr, err
}

func (a *app) gatewayStatus(ctx context.Context) error {
	client, loadErr, err := a.runningGateway(ctx)
	if err != nil {
		return err
	}
	report := gatewayReport{Service: a.serviceState(ctx)}
	report.Status, err = client.Status(ctx)
	if err != nil {
		return err
	}
	if loadErr != nil {
		report.RunsLocally = loadErr.Error()
	} else if err := client.Match(ctx); err != nil {
		report.RunsLocally = err.Error()
	}
	if a.json {
		return a.printJSON(report)
	}
	return a.print(report.text())
}

func (r gatewayReport) text() string {
	var out strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&out, "%-9s %s\n", name, fmt.Sprintf(format, args...))
	}
	state := "running"
	if r.Draining {
		state = "stopping"
	}
	row(state, "%s, pid %d, version %s, up %s", r.URL, r.PID, r.Version, time.Duration(r.UptimeSeconds)*time.Second)
	row("service", "%s", r.Service)
	row("config", "%s", r.Config)
	if r.ConfigError != "" {
		row("", "not reloaded: %s", r.ConfigError)
	}
	row("requests", "%d running, %d waiting for approval", r.Requests, r.Questions)
	for _, model := range r.Chain {
		switch {
		case !model.CoolsUntil.IsZero():
			row(model.Role, "%s: cooling down (%s) for %s", model.Ref, model.Reason, time.Until(model.CoolsUntil).Round(time.Second))
		case model.Problem != "":
			row(model.Role, "%s: %s", model.Ref, model.Problem)
		default:
			row(model.Role, "%s", model.Ref)
		}
	}
	for _, process := range r.Tree.Processes {
		about := fmt.Sprintf("%s, pid %d, %s  %s", cmp.Or(process.Model, process.Server, "the gateway"), process.PID, megabytes(process.MemoryBytes), process.SessionKey)
		row(process.State, "%s", strings.TrimSpace(about))
	}
	// A gateway that has run since before an upgrade may report no tree.
	if tree := r.Tree; len(tree.Processes) > 0 {
		row("memory", "%s in all; waiting CLIs take %s of their %s", megabytes(tree.MemoryBytes), megabytes(tree.WaitingBytes), megabytes(tree.BudgetBytes))
	}
	if r.RunsLocally != "" {
		row("note", "from this shell, pinch agent does not use the gateway: %s", r.RunsLocally)
	}
	return out.String()
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.0f MB", float64(bytes)/1e6) }
