package clirun

import (
	"errors"
	"io"
	"strings"

	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

// eachLine reads to the end of output.
func eachLine(child plugin.Child, handle func(line []byte)) error {
	for {
		line, err := child.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		handle(textfile.TrimBOM(line))
	}
}

// exitFailure returns nil if the CLI exited well. A CLI may explain itself on
// stdout, so that counts when stderr is empty.
func exitFailure(child plugin.Child, l layout, stdout string, answered bool) error {
	exit := child.Wait()
	// In these formats, a line that is no JSON need not be astray.
	exit.Stray = ""
	quiet := strings.TrimSpace(exit.Stderr) == ""
	if exit.Code == 0 && (answered || quiet) {
		return nil
	}
	if quiet {
		exit.Stderr = stripEscapes(stdout)
	}
	// Some CLIs end stderr with the error as JSON.
	for r := range records([]byte(exit.Stderr)) {
		if failure := l.failure(r); failure != nil {
			return failure
		}
	}
	return exit.Failure()
}

func emitText(host plugin.Host, text string) {
	if text != "" {
		host.Emit(plugin.Event{Kind: plugin.TextDelta, Text: text})
	}
}

func unreadable(what string) *plugin.Failure {
	return &plugin.Failure{
		Reason: plugin.Format, Message: what,
		Hint: "run the CLI by hand with the arguments that `pinch agent --dry-run` shows, and check the backend's args and output",
	}
}

// readText takes stdout, less the blank lines around it, as the answer.
func readText(child plugin.Child, host plugin.Host, l layout) (plugin.Reply, error) {
	var lastLine string
	blankLines, binary := 0, false
	err := eachLine(child, func(line []byte) {
		child.CountAsDelta(len(line) + 1)
		binary = binary || !textfile.IsText(string(line))
		text := stripEscapes(string(line))
		if binary || strings.TrimSpace(text) == "" {
			blankLines++
			return
		}
		if lastLine != "" {
			emitText(host, strings.Repeat("\n", blankLines+1))
		}
		emitText(host, text)
		lastLine, blankLines = text, 0
	})
	if err == nil {
		err = exitFailure(child, l, lastLine, lastLine != "" || binary)
	}
	if err == nil && binary {
		err = unreadable("printed bytes that are not UTF-8 text")
	}
	return plugin.Reply{}, err
}
