//go:build manuals

// Manuals writes pinch's man pages and shell completions into a share folder. It
// is a program of its own to keep the Markdown renderer out of pinch.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"example.com/pinch/command"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manuals SHARE-FOLDER VERSION")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "manuals:", err)
		os.Exit(1)
	}
}

func write(share, version string) error {
	var failures []error
	folder := func(name string) string {
		path := filepath.Join(share, name)
		failures = append(failures, os.MkdirAll(path, 0o755))
		return path
	}
	root := command.Tree()
	root.InitDefaultCompletionCmd()
	root.DisableAutoGenTag = true
	quoteHelp(root)
	err := errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(folder("bash-completion/completions"), "pinch"), true),
		root.GenZshCompletionFile(filepath.Join(folder("zsh/site-functions"), "_pinch")),
		root.GenFishCompletionFile(filepath.Join(folder("fish/vendor_completions.d"), "pinch.fish"), true),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "pinch " + version, Manual: "pinch"}, folder("man/man1")),
	)
	return errors.Join(append(failures, err)...)
}

// quoteHelp keeps help text as a terminal shows it. Cobra would read it as
// Markdown, which drops <words> and joins the lines of a list.
func quoteHelp(cmd *cobra.Command) {
	if cmd.Long != "" {
		cmd.Long = "```\n" + cmd.Long + "\n```"
	}
	quote := strings.NewReplacer("`", "", "<", `\<`, "*", `\*`, "_", `\_`)
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage = quote.Replace(flag.Usage) })
	for _, sub := range cmd.Commands() {
		quoteHelp(sub)
	}
}
