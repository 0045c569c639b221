package anthropic

import (
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

const (
	imageLeftOut    = "(image, left out)"
	documentLeftOut = "(document, left out)"
	// interruptionMark starts the row that Claude writes for a turn that was cut off.
	interruptionMark = "[Request interrupted"
	// silenceMark starts the row that Claude writes after a response with no text,
	// which gets no row itself.
	silenceMark = "[Your previous response had no visible output"
)

// Check also finds a transcript that was deleted under a running Claude, which
// then starts a new file in mid-conversation.
func (sessionFiles) Check(ref plugin.SessionRef) error {
	hasStart := false
	err := eachRow(ref, func(r *row) bool {
		hasStart = r.Parent == ""
		return false
	})
	switch {
	case err != nil:
		return err
	case !hasStart:
		return errors.New("the transcript lacks its start")
	case ref.Answered.IsZero():
		return nil
	}
	return checkAnswered(ref)
}

// checkAnswered looks for the prompt that was sent at ref.Answered, and for the
// model's last word before any further prompt.
func checkAnswered(ref plugin.SessionRef) error {
	prompted, answered := false, false
	err := eachRowSince(ref, ref.Answered, func(r *row) bool {
		content := r.Message.Content
		switch {
		case !prompted:
			prompted = r.isOwnPrompt()
		case r.isOwnPrompt() || r.isUsersOwn():
			return false
		case content.calls(answerTool):
			answered = true
			return false
		case r.isMessage():
			answered = r.Type == "assistant" && content.has("text") && !content.has("tool_use") && r.Message.StopReason != "tool_use"
		case r.Meta && strings.HasPrefix(content.text(), silenceMark):
			answered = true
		}
		return true
	})
	if err == nil && !answered {
		return errors.New("the transcript lacks its last answer")
	}
	return err
}

func (sessionFiles) Received(ref plugin.SessionRef, since time.Time) (received bool) {
	// A transcript that cannot be read will not be resumed.
	_ = eachRowSince(ref, since, func(r *row) bool {
		received = r.isOwnPrompt()
		return !received
	})
	return received
}

func (sessionFiles) Transcript(ref plugin.SessionRef) (_ *plugin.Transcript, err error) {
	if ref.ID == "" {
		ref.ID, err = newestSession(ref)
		if err != nil {
			return nil, err
		}
	}
	var c conversation
	if err := eachRow(ref, c.add); err != nil {
		return nil, err
	}
	return c.transcript(ref.ID), nil
}

// A conversation collects the rows since the last compaction.
type conversation struct {
	summary string
	// kept are the links that the compaction preserved: they lie before its
	// boundary, and are not in its summary.
	kept  []link
	links []link
}

type link struct {
	id, parent string
	plugin.Message
}

func (c *conversation) add(r *row) bool {
	l := link{id: r.UUID, parent: r.Parent}
	switch {
	case r.Subtype == "compact_boundary":
		preserved := map[string]bool{}
		for _, id := range r.Compact.Preserved.UUIDs {
			preserved[id] = true
		}
		c.kept = slices.DeleteFunc(append(c.kept, c.links...), func(l link) bool { return !preserved[l.id] })
		c.links = nil
	case r.Summary:
		c.summary = r.Message.Content.text()
	case r.Attachment.Mode == "prompt":
		l.Message = plugin.Message{Role: plugin.User, Parts: partsOf(r.Attachment.Prompt)}
	case r.isMessage():
		l.Message = plugin.Message{Role: plugin.Role(r.Type), Parts: partsOf(r.Message.Content)}
	}
	c.links = append(c.links, l)
	return true
}

func partsOf(content blocks) (parts []plugin.Part) {
	for _, b := range content {
		switch b.Type {
		case "text":
			if !isLocalText(b.Text) {
				parts = append(parts, plugin.Part{Text: b.Text})
			}
		case "image":
			parts = append(parts, b.Source.part())
		case "document":
			parts = append(parts, plugin.Part{Text: documentLeftOut})
		case "tool_use":
			parts = append(parts, plugin.Part{Call: &plugin.ToolCall{ID: b.ID, Name: b.Name, Args: b.Input}})
		case "tool_result":
			parts = append(parts, plugin.Part{Result: b.wholeResult()})
		}
	}
	return parts
}

// wholeResult is [block.result] with the images.
func (b block) wholeResult() *plugin.ToolResult {
	result := &plugin.ToolResult{CallID: b.ToolUseID, IsError: b.IsError}
	for _, inner := range b.Content {
		if inner.Type == "image" {
			result.Parts = append(result.Parts, inner.Source.part())
		} else {
			result.Parts = append(result.Parts, plugin.Part{Text: inner.text()})
		}
	}
	return result
}

func (s source) part() plugin.Part {
	image := &plugin.Image{MediaType: s.MediaType}
	if plugin.DecodeJSON(s.Data, &image.Data) != nil || len(image.Data) == 0 {
		return plugin.Part{Text: imageLeftOut}
	}
	return plugin.Part{Image: image}
}

// isLocalText recognises what Claude Code writes of its own commands.
func isLocalText(text string) bool {
	return text == "" || slices.ContainsFunc([]string{"<command-name>", "<command-message>", "<local-command-", interruptionMark},
		func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// current returns the links without the branches that the user has rewound.
// Parallel tool calls branch too, so only a prompt off the main line starts one.
func (c *conversation) current() []link {
	// The first message can be rewound too, and has no parent.
	onLine := map[string]bool{"": true}
	var next string
	for i, l := range slices.Backward(c.links) {
		if i == len(c.links)-1 || l.id == next {
			onLine[l.id], next = true, l.parent
		}
	}
	rewound := map[string]bool{}
	return slices.DeleteFunc(c.links, func(l link) bool {
		if !onLine[l.id] && (rewound[l.parent] || onLine[l.parent] && (l.isPrompt() || l.isBookmark())) {
			rewound[l.id] = true
		}
		return rewound[l.id]
	})
}

func (l link) isBookmark() bool { return len(l.Parts) == 0 && versionOf(l.id) == ownHistoryVersion }

func (l link) isPrompt() bool {
	return l.Role == plugin.User && len(l.Parts) > 0 && l.Parts[0].Result == nil
}

// transcript joins each answer's rows, with its tools and their results, into one message.
func (c *conversation) transcript(id string) *plugin.Transcript {
	t := &plugin.Transcript{ID: id, Summary: c.summary}
	calls := map[string]int{}
	for _, l := range append(c.kept, c.current()...) {
		last := len(t.Messages) - 1
		switch {
		case len(l.Parts) == 0:
		case l.isPrompt():
			t.Messages = append(t.Messages, l.Message)
			clear(calls)
			if !isOwnID(l.id) {
				t.Foreign++
			}
		default:
			if last < 0 || t.Messages[last].Role != plugin.Assistant {
				t.Messages, last = append(t.Messages, plugin.Message{Role: plugin.Assistant}), last+1
			}
			t.Messages[last].Parts = joinParts(t.Messages[last].Parts, l.Parts, calls)
		}
	}
	return t
}

func joinParts(parts, more []plugin.Part, calls map[string]int) []plugin.Part {
	for _, part := range more {
		if part.Result != nil {
			if at, called := calls[part.Result.CallID]; called {
				parts[at].Result = part.Result
				continue
			}
		} else if part.Call != nil {
			calls[part.Call.ID] = len(parts)
		}
		parts = append(parts, part)
	}
	return parts
}
