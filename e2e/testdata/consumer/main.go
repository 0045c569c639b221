// Consumer is built in a module of its own. It answers its last argument with the library.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"example.com/pinch"
	"example.com/pinch/config"
	"example.com/pinch/plugins"
)

func main() {
	if err := answer(os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func answer(message string) error {
	cfg, err := config.Load(config.Source{Environ: os.Environ()})
	if err != nil {
		return err
	}
	engine, err := pinch.New(cfg, pinch.Options{Plugins: plugins.Standard()})
	if err != nil {
		return err
	}
	defer engine.Close()
	result, err := engine.Run(context.Background(), pinch.Turn{Message: message})
	if err == nil {
		fmt.Println(result.Text)
	}
	return err
}
