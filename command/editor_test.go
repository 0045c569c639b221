package command

import (
	"slices"
	"strings"
	"testing"
)

func TestKeys(t *testing.T) {
	for _, c := range []struct{ typed, line, message string }{
		{"a\x1b[Db", "a\x1b[Db", "a\x1b[Db"},
		{"é茶", "é茶", "é茶"},
		{"caf\xe9\r", "caf[paste 1: 1 line]\r", "caf\xe9\r"},
		{"a\x03b", "a" + clearLine + "b", "a" + clearLine + "b"},
		{"\x1b" + pasteStart + "short" + pasteEnd, "short", "short"},
		{"see " + pasteStart + "a\r\tb\x03\r\n" + pasteEnd + "!", "see [paste 1: 2 lines]!", "see a\n\tb\x03\n!"},
	} {
		var k keys
		for piece := range slices.Chunk([]byte(c.typed), 1) {
			k.feed(piece)
		}
		if line := k.ready.String(); line != c.line || k.expand(line) != c.message {
			t.Errorf("%q gave the line %q and the message %q", c.typed, line, k.expand(line))
		}
	}
}

// FuzzPaste checks that a paste arrives whole, and presses no key.
func FuzzPaste(f *testing.F) {
	for _, seed := range []string{"", "one", "a\nb", "\x03\x04\x1b[A", "\xff", "[paste 1: 1 line]\n", strings.Repeat("long ", 2000)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\r", "", "~", "").Replace(text)
		var k keys
		k.feed([]byte(pasteStart + text + pasteEnd))
		if line := k.ready.String(); k.expand(line) != text || strings.ContainsFunc(line, unsafeInLine) {
			t.Errorf("%q gave the line %q", text, line)
		}
	})
}
