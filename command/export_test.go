package command

import "github.com/spf13/cobra"

// NewRoot lets the tests of the docs parse a command line without running it.
func NewRoot() *cobra.Command { return new(app).rootCommand() }
