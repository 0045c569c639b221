package history

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/plugin"
)

const (
	omittedNote = "(earlier messages did not fit and are left out)"
	summaryNote = "Summary of the conversation so far:"
	// Nudge takes the place of a prompt that a CLI's session already ends with.
	Nudge = "(Your reply to the last message did not arrive. Answer that message now.)"
)

// Flatten writes parts as text. The last attach images are returned, and the
// others are named as left out.
func Flatten(parts []plugin.Part, attach int) (string, []plugin.Image) {
	f := flattener{skip: countImages(parts) - attach}
	return f.text(parts), f.images
}

type flattener struct {
	skip   int
	images []plugin.Image
}

func countImages(parts []plugin.Part) int { return len(plugin.ImagesOf(parts)) }

func (f *flattener) text(parts []plugin.Part) string {
	var lines []string
	for _, part := range parts {
		if part.Call != nil {
			line := "(tool call: " + part.Call.Name + ")"
			if args := string(part.Call.Args); args != "" && args != "{}" {
				line += " " + args
			}
			lines = append(lines, line)
		}
		switch {
		case part.Result != nil && part.Result.IsError:
			lines = append(lines, "(tool result: error: "+f.text(part.Result.Parts)+")")
		case part.Result != nil:
			lines = append(lines, "(tool result: "+f.text(part.Result.Parts)+")")
		case part.Image != nil && f.skip > 0:
			f.skip--
			lines = append(lines, "(image, left out)")
		case part.Image != nil:
			f.images = append(f.images, *part.Image)
			lines = append(lines, "(image, attached)")
		case part.IsText() && part.Text != "":
			lines = append(lines, part.Text)
		}
	}
	return strings.Join(lines, "\n\n")
}

// Compose writes a CLI's prompt: the excerpt in a block, then the input. Of the
// excerpt's images, the newest historyImages go with it; the second result says
// whether any were left out.
func Compose(excerpt Excerpt, input plugin.Message, historyImages int) (prompt plugin.Prompt, dropped bool) {
	var ownImages []plugin.Image
	rest := slices.DeleteFunc(slices.Clone(input.Parts), func(part plugin.Part) bool {
		if part.Image != nil {
			ownImages = append(ownImages, *part.Image)
		}
		return part.Image != nil
	})
	text, resultImages := Flatten(rest, countImages(rest))
	ownImages = append(resultImages, ownImages...)
	if excerpt.Empty() {
		return plugin.Prompt{Text: text, Images: ownImages}, false
	}

	f := flattener{skip: -max(0, historyImages-len(ownImages))}
	for _, message := range excerpt.Messages {
		f.skip += countImages(message.Parts)
	}
	dropped = f.skip > 0
	var b strings.Builder
	b.WriteString("<conversation_history>\n")
	f.write(&b, excerpt)
	b.WriteString("</conversation_history>\n\n<next_user_message>\n" + defuseTags(text) + "\n</next_user_message>")
	return plugin.Prompt{Text: b.String(), Images: append(f.images, ownImages...)}, dropped
}

func (f *flattener) write(b *strings.Builder, excerpt Excerpt) {
	var blocks []string
	if excerpt.Summary != "" {
		blocks = append(blocks, summaryNote+"\n"+defuse(excerpt.Summary))
	}
	if excerpt.Truncated {
		blocks = append(blocks, omittedNote)
	}
	for _, message := range excerpt.Messages {
		label := "User: "
		if message.Role == plugin.Assistant {
			label = "Assistant: "
		}
		blocks = append(blocks, label+defuse(f.text(message.Parts)))
	}
	for i, block := range blocks {
		if i > 0 {
			b.WriteByte('\n')
		}
		b.WriteString(block)
		b.WriteByte('\n')
	}
}

var blockTag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<(\s*/?\s*(?i:conversation_history|next_user_message))`)
})

// defuseTags keeps text from opening or closing a block.
func defuseTags(text string) string {
	if !strings.Contains(text, "<") {
		return text
	}
	return blockTag().ReplaceAllString(text, "&lt;$1")
}

// defuse also keeps it from passing for another speaker.
func defuse(text string) string {
	text = strings.ReplaceAll(defuseTags(text), "\nUser:", "\n\\User:")
	return strings.ReplaceAll(text, "\nAssistant:", "\n\\Assistant:")
}
