package sse

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readAll(source io.Reader, limit int) (events []string, stray string, err error) {
	reader := NewReader(source, limit)
	for {
		event, err := reader.Next()
		if err != nil {
			return events, string(reader.Stray()), err
		}
		events = append(events, event.Name+"|"+string(event.Data))
	}
}

func TestReader(t *testing.T) {
	long := strings.Repeat("x", 50_000)
	for _, c := range []struct {
		name, stream string
		want         []string
		stray        string
		err          error
	}{
		{"named and unnamed", "event: a\ndata: 1\n\ndata:2\n\n", []string{"a|1", "|2"}, "", io.EOF},
		{"BOM and CRLF", "\uFEFFdata: 1\r\n\r\n", []string{"|1"}, "", io.EOF},
		{"several lines", "data: 1\ndata:  2\n\n", []string{"|1\n 2"}, "", io.EOF},
		{"comments and empty events", ": hi\n\nevent: a\ndata:\n\nid: 4\nretry: 1\ndata: 1\n\n", []string{"|1"}, "", io.EOF},
		{"longer than the buffer", "data: " + long + "\n\n", []string{"|" + long}, "", io.EOF},
		{"no last blank line", "data: 1\n", []string{"|1"}, "", io.EOF},
		{"cut in a line", "data: 1\n\ndata: {\"a", []string{"|1"}, "", io.ErrUnexpectedEOF},
		{"bare JSON", "data: 1\n\n{\"error\":1}", []string{"|1"}, "{\"error\":1}\n", io.EOF},
		{"too large in all", strings.Repeat("data: "+long+"\n", 3), nil, "", ErrTooLarge},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.stream), iotest.OneByteReader(strings.NewReader(c.stream))} {
			got, stray, err := readAll(source, 100_000)
			if !slices.Equal(got, c.want) || stray != c.stray || !errors.Is(err, c.err) {
				t.Errorf("%s: got %.80q, stray %q, %v", c.name, got, stray, err)
			}
		}
	}
}

func FuzzDataStaysOneEvent(f *testing.F) {
	for _, seed := range []string{"{}", "a\n\nevent: b\ndata: c", "a\r\rb", " lead", "a\r\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		_, _, _ = readAll(strings.NewReader(data), 64)
		want := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace("x" + data + "x")
		stream := Append(AppendComment(nil), "name", []byte("x"+data+"x"))
		if got, _, _ := readAll(strings.NewReader(string(stream)), 2*len(stream)); !slices.Equal(got, []string{"name|" + want}) {
			t.Fatalf("%q came back as %q", data, got)
		}
	})
}
