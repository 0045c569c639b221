package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"example.com/pinch/config"
)

func ExampleLoad() {
	home, err := os.MkdirTemp("", "pinch")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)

	// Pass os.Environ() to load your own. With no file there, the defaults apply.
	cfg, err := config.Load(config.Source{Environ: []string{"HOME=" + home}})
	if err != nil {
		panic(err)
	}
	fmt.Println(filepath.Rel(home, cfg.Path))
	// Output: .pinch/pinch.json5 <nil>
}

func ExampleParse() {
	stateDir, err := os.MkdirTemp("", "pinch")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(stateDir)

	cfg, err := config.Parse([]byte(`{
		agents: {defaults: {model: "${MODEL}"}},
		channels: {telegram: {}}, // OpenClaw's
	}`), config.Source{StateDir: stateDir, Environ: []string{"MODEL=echo-cli/demo"}})
	if err != nil {
		panic(err)
	}
	fmt.Println("ignored:", cfg.Ignored)
	// Output: ignored: [channels]
}

func ExampleError() {
	stateDir, err := os.MkdirTemp("", "pinch")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(stateDir)

	_, err = config.Parse([]byte(`{agents: {defaults: {mdel: "echo-cli"}}}`), config.Source{StateDir: stateDir})
	if fault, ok := errors.AsType[*config.Error](err); ok {
		fmt.Printf("line %d, %s: %s\n", fault.Line, fault.Key, fault.Problem)
	}
	// Output: line 1, agents.defaults.mdel: unknown key; did you mean model?
}
