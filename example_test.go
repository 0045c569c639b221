package pinch_test

import (
	"context"
	"fmt"
	"os"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/plugins"
)

func Example() {
	home, err := os.MkdirTemp("", "pinch")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)

	// Pass os.Environ() to use your own config, CLIs and keys.
	cfg, err := config.Load(config.Source{Environ: []string{"HOME=" + home}})
	if err != nil {
		panic(err)
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	if err != nil {
		panic(err)
	}
	defer engine.Close()

	result, err := engine.Run(context.Background(), pinch.Turn{Message: "hi", Model: "echo-cli/demo"})
	if err != nil {
		panic(err)
	}
	fmt.Println(result.Text)
	// Output:
	// [echo-cli is not a model. This is turn 1 of its session, and it was sent:]
	// hi
}
