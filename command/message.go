package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/pinch"
	"example.com/pinch/internal/config"
	"example.com/pinch/internal/textfile"
)

// stdinPatience is how long a stdin that nobody asked for may stay silent. Many
// programs start a child with an open pipe that they never write to.
const stdinPatience = 3 * time.Second

const slowStdinHint = "hint: -m TEXT --message-file - waits for a slow command; </dev/null does not wait at all"

// A message is the text of an agent command, from its flags and its stdin.
type message struct {
	text string
	// abandoned is the stdin that stayed silent for too long, or nil.
	abandoned *stdinWatch
}

// readMessage joins piped text to what -m or --message-file gave.
func (a *app) readMessage(ctx context.Context, f *agentFlags, hasText, hasFile bool) (m message, err error) {
	m.text = f.turn.Message
	if err := textfile.Check("the message", m.text); err != nil {
		return m, usageError{err}
	}
	wantsStdin := f.messageFile == "-" || !hasText && !hasFile && !isTerminal(a.Stdin)
	if hasFile && !wantsStdin {
		if hasText {
			return m, usagef("give the message with -m or with --message-file, not both\nhint: to add a file's text to -m, redirect it: <FILE")
		}
		if m.text, err = a.readText(ctx, f.messageFile, pinch.MaxMessageBytes); err != nil {
			return m, err
		}
	}
	var piped string
	switch {
	case wantsStdin:
		piped, err = a.readText(ctx, "-", pinch.MaxMessageBytes)
	case a.stdinMayAddText(append([]string{f.messageFile, a.configPath, a.getenv("PINCH_CONFIG")}, f.images...)):
		piped, m.abandoned, err = a.readUnaskedStdin(ctx)
	}
	switch {
	case err != nil || strings.TrimSpace(piped) == "":
		return m, err
	case strings.TrimSpace(m.text) == "":
		m.text = piped
	case a.isBareChatCommand(m.text):
		return m, usagef("%s is a command, and takes no text from stdin\nhint: send it with </dev/null, and the text as a message of its own", strings.TrimSpace(m.text))
	default:
		m.text = strings.TrimRight(m.text, "\r\n") + "\n\n" + piped
	}
	return m, nil
}

// stdinMayAddText is false for a device, such as a terminal or /dev/null, and
// for a stdin that is one of the files that the command line names.
func (a *app) stdinMayAddText(named []string) bool {
	file, ok := a.Stdin.(*os.File)
	if !ok {
		return true
	}
	stdin, err := file.Stat()
	if err != nil || stdin.Mode()&os.ModeDevice != 0 {
		return false
	}
	return !slices.ContainsFunc(named, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(info, stdin)
	})
}

// readUnaskedStdin reads stdin to its end, unless it stays silent. It then
// returns the watch on it, by which the caller can tell if text comes late.
func (a *app) readUnaskedStdin(ctx context.Context) (text string, abandoned *stdinWatch, err error) {
	watch := watchStdin(a.Stdin)
	if !a.inTypedPipeline() {
		select {
		case <-watch.stirred:
		case <-ctx.Done():
			return "", nil, ctx.Err()
		case <-time.After(stdinPatience):
			a.notice(fmt.Sprintf("stdin sent nothing for %s, so the message goes without it\n%s", stdinPatience, slowStdinHint))
			return "", watch, nil
		}
	}
	reminder := time.AfterFunc(stdinPatience, func() { a.notice("waiting for stdin to end") })
	defer reminder.Stop()
	text, err = readInput(ctx, watch.readAll)
	return text, nil, err
}

// inTypedPipeline reports whether a person typed `COMMAND | pinch`, and so wants
// that command's output however long it takes. An interactive shell puts a
// pipeline in a process group apart from its own, led by the first command.
func (a *app) inTypedPipeline() bool {
	group := syscall.Getpgrp()
	parentGroup, err := syscall.Getpgid(os.Getppid())
	return err == nil && isTerminal(a.Stderr) && group != parentGroup && group != os.Getpid()
}

// A stdinWatch waits for stdin's first byte. Such a read cannot be cancelled, so
// it is left to end with the process.
type stdinWatch struct {
	reader *bufio.Reader
	// stirred is closed at the first byte, at the end, or at an error.
	stirred chan struct{}
	// err is nil if there was a byte. It is set before stirred is closed.
	err error
}

func watchStdin(stdin io.Reader) *stdinWatch {
	watch := &stdinWatch{reader: bufio.NewReader(stdin), stirred: make(chan struct{})}
	go func() {
		defer close(watch.stirred)
		_, watch.err = watch.reader.Peek(1)
	}()
	return watch
}

func (w *stdinWatch) readAll() (string, error) {
	<-w.stirred
	switch {
	case errors.Is(w.err, io.EOF):
		return "", nil
	case w.err != nil:
		return "", w.err
	}
	return textfile.ReadFrom(w.reader, "stdin", pinch.MaxMessageBytes)
}

// lateText returns an error if text has come on a stdin that was given up on,
// so that a script does not take the answer for one about that text.
func (m message) lateText() error {
	if m.abandoned == nil {
		return nil
	}
	select {
	case <-m.abandoned.stirred:
		if m.abandoned.err == nil {
			return errors.New("text came on stdin after the message had gone, so the model did not see it\n" + slowStdinHint)
		}
	default:
	}
	return nil
}

// isBareChatCommand reports whether text is a chat command that more text would
// turn into something else. /compact and /think LEVEL do take text.
func (a *app) isBareChatCommand(text string) bool {
	text = strings.TrimSpace(text)
	name, argument, _ := strings.Cut(text, " ")
	switch strings.ToLower(name) {
	case "/new", "/reset", "/model":
		return !strings.ContainsAny(strings.TrimSpace(argument), " \t\n")
	case "/status", "/stop", "/think", "/thinking", "/t":
		return argument == ""
	}
	// A config that does not load is reported when the turn starts.
	cfg, err := config.Load(a.source())
	return err == nil && slices.ContainsFunc(cfg.Session.ResetTriggers, func(trigger string) bool { return strings.EqualFold(trigger, text) })
}
