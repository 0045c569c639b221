package command

import (
	"context"
	"errors"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/gatewayapi"
)

// findGateway returns a client whose turns the gateway takes only if it would
// run them as an engine with this config would.
func findGateway(cfg *config.Config) (*gatewayapi.Client, error) {
	client, err := gatewayapi.Find(cfg.StateDir)
	if err == nil {
		client.Caller = gatewayapi.NewCaller(version(), cfg)
	}
	return client, err
}

// A handoff is a runner that offers each turn to the gateway, and runs it in this
// process only if the gateway certainly has not.
type handoff struct {
	cfg     *config.Config
	options pinch.Options
	local   bool
	// engine is built for the first turn that needs it.
	engine *pinch.Engine
}

// withRunner loads the config and calls use with a runner, which it then closes.
// With local, no gateway is used.
func (a *app) withRunner(local bool, options pinch.Options, use func(runner) error) error {
	cfg, err := config.Load(a.source())
	if err != nil {
		return err
	}
	h := &handoff{cfg: cfg, options: options, local: local}
	defer func() {
		if h.engine != nil {
			a.closeEngine(h.engine)
		}
	}()
	return use(h)
}

func (h *handoff) Run(ctx context.Context, turn pinch.Turn) (*pinch.Result, error) {
	if !h.local {
		client, err := findGateway(h.cfg)
		if err == nil {
			var result *pinch.Result
			result, err = client.Run(ctx, turn)
			if !errors.As(err, new(*gatewayapi.DeclinedError)) {
				h.options.Logger.Debug("the gateway took the turn", "url", client.URL)
				return result, err
			}
		}
		h.options.Logger.Debug("running without a gateway", "reason", err)
	}
	if h.engine == nil {
		// The gateway also declines when this process has read a file in mid-save.
		if err := gatewayapi.CheckInputs(ctx, h.cfg); err != nil {
			return nil, err
		}
		engine, err := pinch.New(h.cfg, h.options)
		if err != nil {
			return nil, err
		}
		h.engine = engine
	}
	return h.engine.Run(ctx, turn)
}
