package history

import (
	"unicode/utf8"

	"example.com/pinch/plugin"
)

const (
	// DefaultWindow is assumed of a model whose context window nothing states.
	DefaultWindow = 200_000
	// bytesPerToken is the estimate wherever no model has counted. It counts UTF-8
	// bytes and not characters, since a script that needs more bytes also needs
	// more tokens.
	bytesPerToken = 4
	// imageBytes stands for about the tokens that vendors bill for a large image.
	imageBytes = 1600 * bytesPerToken
	// labelBytes covers a message's role and the space around it.
	labelBytes = 13
)

// Tokens estimates the tokens in so many bytes of text.
func Tokens(bytes int) int {
	if bytes <= 0 {
		return 0
	}
	return (bytes-1)/bytesPerToken + 1
}

// Size returns the bytes of text that a message is worth.
func Size(message plugin.Message) int { return Budget{}.size(message) }

// A Budget is how much history may be sent.
type Budget struct {
	// Limit is in bytes, as [Size] counts them, unless InCharacters is set.
	Limit        int
	InCharacters bool
}

// BudgetOf returns a budget of about so many tokens.
func BudgetOf(tokens int) Budget { return Budget{Limit: tokens * bytesPerToken} }

func (b Budget) length(text string) int {
	if b.InCharacters {
		return utf8.RuneCountInString(text)
	}
	return len(text)
}

func (b Budget) size(message plugin.Message) int { return labelBytes + b.sizeOfParts(message.Parts) }

func (b Budget) sizeOfParts(parts []plugin.Part) (size int) {
	for _, part := range parts {
		size += b.length(part.Text)
		if part.Image != nil {
			size += imageBytes
		}
		if part.Call != nil {
			size += labelBytes + len(part.Call.Name) + len(part.Call.Args)
		}
		if part.Result != nil {
			size += labelBytes + b.sizeOfParts(part.Result.Parts)
		}
	}
	return size
}

// Cut shortens text to about the budget, as [Cut] does.
func (b Budget) Cut(text string) string {
	length := b.length(text)
	if length <= b.Limit {
		return text
	}
	return Cut(text, max(0, b.Limit)*utf8.RuneCountInString(text)/length)
}

// Cut shortens text to at most limit characters, keeping its start and its end
// around a mark.
func Cut(text string, limit int) string {
	if len(text) <= limit || utf8.RuneCountInString(text) <= limit {
		return text
	}
	const mark = "… (truncated) …"
	head, tail := HeadAndTail(text, max(0, limit-utf8.RuneCountInString(mark)))
	return head + mark + tail
}

// HeadAndTail returns keep characters of a longer text, three quarters of them
// from its start and the rest from its end.
func HeadAndTail(text string, keep int) (head, tail string) {
	headEnd, tailStart := 0, len(text)
	for range keep - keep/4 {
		_, width := utf8.DecodeRuneInString(text[headEnd:])
		headEnd += width
	}
	for range keep / 4 {
		_, width := utf8.DecodeLastRuneInString(text[:tailStart])
		tailStart -= width
	}
	return text[:headEnd], text[tailStart:]
}
