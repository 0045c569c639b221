// Pinch runs the AI CLIs that you already have as model backends. To build it
// with plugins of your own, copy this file and add them to the list.
package main

import (
	"os"

	"example.com/pinch/command"
	"example.com/pinch/plugins"
)

func main() {
	os.Exit(command.Main(plugins.Standard()...))
}
