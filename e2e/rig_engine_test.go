//go:build e2e

package e2e

import (
	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/plugins"
)

// engine builds an engine in this process from the world's config and
// environment as they are now. The standard plugins are added to any in
// options. It is closed when the test ends.
func (w *world) engine(options pinch.Options) *pinch.Engine {
	w.t.Helper()
	cfg, err := config.Load(config.Source{Environ: w.environ()})
	w.must(err)
	options.Plugins = append(plugins.Standard(), options.Plugins...)
	engine, err := pinch.New(cfg, options)
	w.must(err)
	w.t.Cleanup(func() { w.must(engine.Close()) })
	return engine
}
