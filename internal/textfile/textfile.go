// Package textfile reads the text files that people write.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// ErrTooLarge is wrapped by the error for text past its limit.
	ErrTooLarge = errors.New("is too large")
	// ErrNotUTF8 is wrapped by the error for binary data, and for text in
	// another encoding that no byte order mark names.
	ErrNotUTF8 = errors.New("is not UTF-8 text")
)

// Read returns the text of a regular file of at most limit bytes. Anything
// else is refused, since a pipe or a device could block a turn for ever.
func Read(path string, limit int64) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	return ReadFrom(file, path, limit)
}

// ReadFrom returns at most limit bytes as text: UTF-8, or the UTF-16 that a byte
// order mark names. The name is for errors.
func ReadFrom(r io.Reader, name string, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("%s %w: the limit is %d bytes", name, ErrTooLarge, limit)
	}
	decoded, _, err := transform.Bytes(byMark(), data)
	if err != nil {
		return "", err
	}
	text := string(decoded)
	if err := Check(name, text); err != nil {
		return "", err
	}
	return text, nil
}

// NewReader drops a stream's byte order mark, and converts the UTF-16 that it
// may name. The caller passes what it reads to [Check].
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, byMark()) }

// byMark leaves the bytes of unmarked text as they are, so that [Check] sees them.
func byMark() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Check returns an error that wraps [ErrNotUTF8] unless text is UTF-8. It never
// quotes the text, which may be a secret.
func Check(name, text string) error {
	if IsText(text) {
		return nil
	}
	number := 1
	for line := range strings.Lines(text) {
		if !IsText(line) {
			break
		}
		number++
	}
	where, advice := "", "convert it to UTF-8"
	if strings.Contains(text, "\n") {
		where = fmt.Sprintf(" at line %d", number)
	}
	if strings.Contains(text, "\x00") {
		advice = "it holds NUL bytes, so remove them or convert it to UTF-8"
	}
	return fmt.Errorf("%s %w%s; %s", name, ErrNotUTF8, where, advice)
}

// IsText reports whether text is valid UTF-8 without a NUL, which only binary
// data and unmarked UTF-16 hold.
func IsText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// UnixLines turns CRLF and CR line ends into LF.
func UnixLines(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// TrimBOM drops a UTF-8 byte order mark, for data that does not come through
// [Read], [ReadFrom] or [NewReader].
func TrimBOM[Text string | []byte](text Text) Text {
	const mark = "\uFEFF"
	if len(text) >= len(mark) && string(text[:len(mark)]) == mark {
		return text[len(mark):]
	}
	return text
}
