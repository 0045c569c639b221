package history

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/pinch/plugin"
)

const (
	omittedNote  = "(earlier messages did not fit and are left out)"
	imageLeftOut = "(image, left out)"
	summaryNote  = "Summary of the conversation so far:"
	draftNote    = "(Your answer to this has been begun, as follows. Any tool in it has run: do not run it again, but go on from its result.)"
	goOnNote     = "(Those tools have run. Do not run them again, but go on from their results.)"
	// nudge takes the place of a prompt that a CLI's session already ends with.
	nudge = "(Your reply to the last message did not arrive. Answer that message now.)"
)

// Flatten writes parts as text, in which images are named as left out.
func Flatten(parts []plugin.Part) string { return new(flattener).text(parts) }

// A flattener writes parts as text. With attach, it gathers their images.
type flattener struct {
	attach bool
	images []plugin.Image
}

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
		case part.Image != nil && !f.attach:
			lines = append(lines, imageLeftOut)
		case part.Image != nil:
			f.images = append(f.images, *part.Image)
			lines = append(lines, "(image, attached)")
		case part.IsText() && part.Text != "":
			lines = append(lines, part.Text)
		}
	}
	return strings.Join(lines, "\n\n")
}

// Message returns all that follows a plan's excerpt as one message, for a CLI: the
// input, the draft, and notes from pinch.
func (p Plan) Message(notes []plugin.Part) plugin.Message {
	parts := slices.Clone(p.Input.Parts)
	if p.InputHeld {
		parts = []plugin.Part{{Text: nudge}}
	}
	if len(p.Draft) > 0 {
		f := flattener{attach: true}
		text := strings.ReplaceAll(f.text(p.Draft), "</answer_so_far", "&lt;/answer_so_far")
		parts = append(parts, plugin.Part{Text: draftNote + "\n\n<answer_so_far>\n" + text + "\n</answer_so_far>"})
		for _, image := range f.images {
			parts = append(parts, plugin.Part{Image: &image})
		}
	}
	return plugin.Message{Role: plugin.User, Parts: append(parts, notes...)}
}

// Compose writes a CLI's prompt: the excerpt in a block, then the input.
func Compose(excerpt Excerpt, input plugin.Message) plugin.Prompt {
	var block strings.Builder
	f := flattener{attach: true}
	if !excerpt.Empty() {
		block.WriteString("<conversation_history>\n")
		f.write(&block, excerpt)
		block.WriteString("</conversation_history>\n\n")
	}
	// The input's own images need no mark in its text.
	text := f.text(slices.DeleteFunc(slices.Clone(input.Parts), func(part plugin.Part) bool { return part.Image != nil }))
	for _, part := range input.Parts {
		if part.Image != nil {
			f.images = append(f.images, *part.Image)
		}
	}
	if !excerpt.Empty() {
		block.WriteString("<next_user_message>\n" + defuseTags(text) + "\n</next_user_message>")
		text = block.String()
	}
	return plugin.Prompt{Text: text, Images: f.images}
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
