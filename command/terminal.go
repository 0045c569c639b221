package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/pinch"
)

// answerTime is how long a question waits. Silence is then a no, and the turn
// can still end with an answer.
const answerTime = 2 * time.Minute

// A terminal is where a person is asked, even while stdin and stdout are pipes.
type terminal struct {
	*os.File
	// asking lets one question show at a time.
	asking sync.Mutex
}

// openTerminal returns nil if nobody is there to ask.
func openTerminal(path string) *terminal {
	file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	// Reading would stop a job that runs in the background.
	if foreground, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP); err == nil && int32(foreground) != int32(syscall.Getpgrp()) {
		file.Close()
		return nil
	}
	return &terminal{File: file}
}

func (t *terminal) approve(ctx context.Context, approval pinch.Approval) bool {
	var question strings.Builder
	fmt.Fprintf(&question, "pinch: %s wants to use %s:\n", spelledOut(approval.Model), spelledOut(approval.Tool))
	// The margin keeps the model's lines from passing for ours.
	for line := range strings.SplitSeq(approval.Action, "\n") {
		question.WriteString("  | " + spelledOut(line) + "\n")
	}
	return t.confirm(ctx, question.String()+"Allow it once?")
}

// spelledOut hides nothing of a line, not even invisible characters.
func spelledOut(line string) string {
	var out strings.Builder
	for _, r := range line {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// confirm asks a question. Anything but a yes, in time, is a no.
func (t *terminal) confirm(ctx context.Context, question string) bool {
	t.asking.Lock()
	defer t.asking.Unlock()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	// What was typed before the question showed is no answer to it.
	for ctx.Err() == nil {
		if typed, err := t.read(0); len(typed) == 0 || err != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return false
	}
	fmt.Fprint(t, question+" [y/N] ")
	for ctx.Err() == nil {
		typed, err := t.read(50 * time.Millisecond)
		if err != nil {
			break
		}
		if len(typed) > 0 {
			answer := string(bytes.ToLower(bytes.TrimSpace(typed)))
			return answer == "y" || answer == "yes"
		}
	}
	fmt.Fprintln(t, "\npinch: no answer, so no")
	return false
}

// read returns a line if one is entered within wait. It uses select, since on
// macOS a terminal takes neither deadlines nor poll.
func (t *terminal) read(wait time.Duration) ([]byte, error) {
	var ready unix.FdSet
	fd, timeout := int(t.Fd()), unix.NsecToTimeval(int64(wait))
	if fd >= unix.FD_SETSIZE {
		return nil, syscall.EMFILE
	}
	ready.Set(fd)
	switch count, err := unix.Select(fd+1, &ready, nil, nil, &timeout); {
	case errors.Is(err, unix.EINTR), err == nil && count == 0:
		return nil, nil
	case err != nil:
		return nil, err
	}
	line := make([]byte, 4096)
	length, err := t.Read(line)
	return line[:length], err
}
