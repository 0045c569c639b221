package command

// All output goes through this file, which keeps these rules:
//
//   - Stdout holds results and nothing else. In a pipe or a file they are exact.
//   - Diagnostics go to stderr, start with "pinch: " and are in lower case. A
//     line that starts with "hint: " says what to do.
//   - Text from a model, a CLI or a file cannot command a terminal: on stderr,
//     and on a stdout that is a terminal, control characters are spelled out.
//   - Colour and the progress line need a terminal on stderr. NO_COLOR turns
//     colour off, and TERM=dumb both.

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

const (
	red       = "31"
	green     = "32"
	yellow    = "33"
	bold      = "1"
	dim       = "2"
	eraseLine = "\r\x1b[K"
)

// output is safe for concurrent use.
type output struct {
	stdout, stderr io.Writer
	// stdoutIsTerminal also means that a person is watching the result arrive.
	stdoutIsTerminal bool
	animated, colour bool

	mu sync.Mutex
	// midLine says that a result has left the terminal's cursor inside a line.
	midLine       bool
	progressShown bool
	stdoutUsed    bool
	stdoutErr     error
}

func newOutput(stdout, stderr io.Writer, getenv func(string) string) *output {
	animated := isTerminal(stderr) && getenv("TERM") != "dumb"
	return &output{
		stdout: stdout, stderr: stderr, stdoutIsTerminal: isTerminal(stdout),
		animated: animated, colour: animated && getenv("NO_COLOR") == "",
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// print writes a result, or a piece of one.
func (o *output) print(text string) error {
	if o.stdoutIsTerminal {
		text = harmless(text)
	}
	return o.printStyled(text)
}

// styled colours a piece of a result, if that goes to a terminal.
func (o *output) styled(colour, text string) string {
	if !o.stdoutIsTerminal {
		return text
	}
	return o.paint(colour, text)
}

// printStyled writes a result whose only escape sequences are those of styled.
func (o *output) printStyled(text string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if text == "" || o.stdoutErr != nil {
		return o.stdoutErr
	}
	o.eraseProgress()
	o.stdoutUsed = true
	o.midLine = o.stdoutIsTerminal && !strings.HasSuffix(text, "\n")
	_, o.stdoutErr = io.WriteString(o.stdout, text)
	return o.stdoutErr
}

// println writes a result and ends its last line. An empty one prints nothing.
func (o *output) println(text string) error {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return o.print(text)
}

func (o *output) printJSON(value any) error {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return o.println(string(text))
}

// stdoutState reports whether a result has been printed, and whether the reader
// of a pipe has gone, as head does.
func (o *output) stdoutState() (used, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stdoutUsed, errors.Is(o.stdoutErr, syscall.EPIPE)
}

func (o *output) notice(text string) { o.diagnose(dim, text) }
func (o *output) failed(text string) { o.diagnose(red, text) }

func (o *output) diagnose(colour, text string) {
	var out strings.Builder
	for line := range strings.Lines(harmless(strings.TrimSpace(text)) + "\n") {
		if !strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "hint: ") {
			out.WriteString(o.paint(colour, "pinch:") + " ")
		}
		out.WriteString(line)
	}
	o.writeStderr(out.String())
}

func (o *output) paint(colour, text string) string {
	if !o.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// writeStderr writes whole lines, from the start of a line of the screen.
func (o *output) writeStderr(lines string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.eraseProgress()
	o.breakLine()
	fmt.Fprint(o.stderr, lines)
}

// freshLine clears the progress line, and ends a line that a result left open.
func (o *output) freshLine() { o.writeStderr("") }

func (o *output) breakLine() {
	if o.midLine {
		fmt.Fprintln(o.stdout)
		o.midLine = false
	}
}

// progress replaces the progress line. It waits while a result is in mid-line.
func (o *output) progress(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.animated || o.midLine {
		return
	}
	columns, _, err := term.GetSize(int(o.stderr.(*os.File).Fd()))
	if err != nil || columns == 0 {
		columns = 80
	}
	// A line that wraps cannot be erased.
	text = clip(strings.Join(strings.Fields(harmless(text)), " "), columns-1)
	fmt.Fprint(o.stderr, eraseLine+o.paint(dim, text))
	o.progressShown = true
}

func (o *output) eraseProgress() {
	if o.progressShown {
		fmt.Fprint(o.stderr, eraseLine)
		o.progressShown = false
	}
}

// clip cuts text to a number of columns.
func clip(text string, columns int) string {
	for i, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns--
		}
		columns--
		if columns < 0 {
			return text[:i]
		}
	}
	return text
}

// harmless spells out the characters that move the cursor, start an escape
// sequence or reorder a line. It uses JSON's notation, so JSON stays valid.
func harmless(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\r':
			// It is half of a CRLF far more often than anything worth showing.
		case r != '\n' && r != '\t' && unicode.IsControl(r), '\u202a' <= r && r <= '\u202e', '\u2066' <= r && r <= '\u2069':
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// A logWriter keeps the log's lines from running into the progress line.
type logWriter struct{ *output }

func (w logWriter) Write(line []byte) (int, error) {
	w.writeStderr(harmless(string(line)))
	return len(line), nil
}
