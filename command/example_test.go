package command_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"example.com/pinch/command"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins"
)

// A build of pinch is a main function that passes its plugins.
func ExampleMain() {
	os.Exit(command.Main(plugins.Standard()...))
}

// This runs `echo "piped text" | pinch agent -m shout` with a provider of its own.
func ExampleRun() {
	shouter := func(r plugin.Registry) {
		r.RegisterProvider(plugin.Provider{ID: "loud", API: "loud", BaseURL: "http://127.0.0.1"})
		r.RegisterAPI("loud", func(_ context.Context, _ plugin.Endpoint, request *plugin.Request, emit func(plugin.Event)) (plugin.Reply, error) {
			last := request.Messages[len(request.Messages)-1]
			emit(plugin.Event{Kind: plugin.TextDelta, Text: strings.ToUpper(plugin.TextOf(last.Parts))})
			return plugin.Reply{}, nil
		})
	}
	state, err := os.MkdirTemp("", "pinch")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state)

	status := command.Run(context.Background(), command.Process{
		Args:    []string{"agent", "-m", "shout", "--model", "loud/any"},
		Environ: []string{"PINCH_HOME=" + state},
		Stdin:   strings.NewReader("piped text\n"),
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
	}, shouter)
	fmt.Println("exit status", status)
	// Output:
	// SHOUT
	//
	// PIPED TEXT
	// exit status 0
}
