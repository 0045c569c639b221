//go:build manuals

package command

import "github.com/spf13/cobra"

// Tree returns the commands, for internal/cmd/manuals to make man pages from.
// The build tag keeps it, and cobra's types, out of the public API.
func Tree() *cobra.Command { return new(app).rootCommand() }
