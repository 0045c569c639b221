package plugin_test

import (
	"context"
	"fmt"
	"os"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/plugin"
)

// This plugin makes a backend of tr, which answers a prompt in capitals.
func Example() {
	shout := func(registry plugin.Registry) {
		registry.RegisterCLIBackend(plugin.CLIBackend{
			ID:       "shout",
			Defaults: plugin.CLIConfig{Command: "tr", Args: []string{"a-z", "A-Z"}, Input: "stdin"},
		})
	}

	home, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	cfg, err := config.Load(config.Source{Environ: []string{"HOME=" + home, "PATH=/usr/bin:/bin"}})
	if err != nil {
		panic(err)
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: []plugin.Plugin{shout}})
	if err != nil {
		panic(err)
	}
	defer engine.Close()

	result, err := engine.Run(context.Background(), pinch.Turn{Message: "hello", Model: "shout"})
	if err != nil {
		panic(err)
	}
	fmt.Println(result.Text)
	// Output: HELLO
}
