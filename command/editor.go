package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"example.com/pinch"
	"example.com/pinch/internal/textfile"
)

const (
	promptText = "> "
	// fullLineRunes is the length of line at which x/term drops a key.
	fullLineRunes = 4096
	// maxInlinePaste is the longest paste that goes into the line as it is.
	maxInlinePaste = 800

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	ctrlC                = 3
	// clearLine is Ctrl-E, Ctrl-U.
	clearLine = "\x05\x15"
)

// An editor reads messages at a terminal, which is raw only while it does.
type editor struct {
	keyboard *terminal
	screen   io.Writer
	lines    *term.Terminal
	recall   *recall
	keys     keys
	// read waits for keys, under the context of the message being read.
	read func() ([]byte, error)
}

func newEditor(keyboard *os.File, screen io.Writer, recall *recall) *editor {
	e := &editor{keyboard: &terminal{File: keyboard}, screen: screen, recall: recall}
	e.lines = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{e, screen}, promptText)
	e.lines.History = recall
	e.lines.AutoCompleteCallback = growFullLine
	return e
}

// growFullLine inserts the key that x/term would drop. It takes a longer line's keys itself.
func growFullLine(line string, at int, key rune) (newLine string, newAt int, inserted bool) {
	if utf8.RuneCountInString(line) != fullLineRunes || unsafeInLine(key) || !utf8.ValidRune(key) {
		return "", 0, false
	}
	return line[:at] + string(key) + line[at:], at + utf8.RuneLen(key), true
}

func (e *editor) close() { e.lines.SetBracketedPasteMode(false) }

// readMessage returns io.EOF for Ctrl-D.
func (e *editor) readMessage(ctx context.Context) (string, error) {
	e.recall.nextPrompt()
	line, err := e.readLine(ctx)
	if err != nil {
		fmt.Fprintln(e.screen)
		return "", err
	}
	return e.keys.expand(line), nil
}

func (e *editor) readLine(ctx context.Context) (line string, err error) {
	fd := int(e.keyboard.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { err = cmp.Or(err, term.Restore(fd, before)) }()
	// It stays on during a turn, so that a paste made meanwhile is still one message.
	e.lines.SetBracketedPasteMode(true)
	e.read = func() ([]byte, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		typed, err := e.keyboard.read(100 * time.Millisecond)
		return typed, errors.Join(err, e.fit())
	}
	if err := e.fit(); err != nil {
		return "", err
	}
	return e.lines.ReadLine()
}

// fit follows the window's size.
func (e *editor) fit() error {
	if width, height, err := term.GetSize(int(e.keyboard.Fd())); err == nil && width > 0 {
		return e.lines.SetSize(width, height)
	}
	return nil
}

// Read gives x/term its keys.
func (e *editor) Read(into []byte) (int, error) {
	for e.keys.ready.Len() == 0 {
		typed, err := e.read()
		if err != nil {
			return 0, err
		}
		e.keys.feed(typed)
	}
	return e.keys.ready.Read(into)
}

// keys rewrites what a terminal sends, where x/term would take Ctrl-C for the
// end of input and each line of a paste for a message. A long paste shows in
// the line as a label, which stands for its exact text.
type keys struct {
	ready bytes.Buffer
	// pending is the paste so far, or what may be the start of a paste or a character.
	pending []byte
	pasting bool
	// labels alternates each label and its text.
	labels []string
}

func (k *keys) feed(typed []byte) {
	for _, b := range typed {
		k.pending = append(k.pending, b)
		switch {
		case k.pasting:
			if text, ended := bytes.CutSuffix(k.pending, []byte(pasteEnd)); ended {
				k.paste(string(text))
				k.pending, k.pasting = nil, false
			} else if len(k.pending) > 2*pinch.MaxMessageBytes {
				// Enough is kept for the engine to refuse it, and to find its end.
				k.pending = slices.Delete(k.pending, pinch.MaxMessageBytes+1, len(k.pending)-len(pasteEnd))
			}
		case string(k.pending) == pasteStart:
			k.pending, k.pasting = nil, true
		case !strings.HasPrefix(pasteStart, string(k.pending)) && utf8.FullRune(k.pending):
			k.release()
		}
	}
}

// release passes on keys that start no paste, though the last of them still may.
func (k *keys) release() {
	// x/term would drop a byte that is not UTF-8. As a paste it stays in the
	// message, which is then refused.
	if r, size := utf8.DecodeRune(k.pending); r == utf8.RuneError {
		rest := k.pending[size:]
		k.paste(string(k.pending[:size]))
		k.pending = nil
		k.feed(rest)
		return
	}
	last := len(k.pending) - 1
	switch k.pending[last] {
	case ctrlC:
		k.ready.WriteString(clearLine)
		k.pending = nil
	case pasteStart[0]:
		k.pending = k.pending[last:]
	default:
		k.ready.Write(k.pending)
		k.pending = nil
	}
}

func (k *keys) paste(text string) {
	text = textfile.UnixLines(text)
	if len(text) <= maxInlinePaste && !strings.ContainsFunc(text, unsafeInLine) {
		k.ready.WriteString(text)
		return
	}
	label := fmt.Sprintf("[paste %d: %s]", len(k.labels)/2+1, plural(strings.Count(strings.TrimSuffix(text, "\n"), "\n")+1, "line"))
	k.labels = append(k.labels, label, text)
	k.ready.WriteString(label)
}

// unsafeInLine reports what x/term would act on, or stall at.
func unsafeInLine(r rune) bool { return unicode.IsControl(r) || r == utf8.RuneError }

func (k *keys) expand(line string) string { return strings.NewReplacer(k.labels...).Replace(line) }
