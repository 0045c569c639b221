package anthropic

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/pinch/plugin"
)

const (
	// maxRowBytes leaves room for a row of twenty images.
	maxRowBytes = 640 << 20
	// maxToolChars is what a prelude keeps of a tool's arguments or result.
	maxToolChars = 1000
	imageLeftOut = "(image, left out)"
)

// A row is a line of a transcript.
type row struct {
	Type      string    `json:"type"`
	Subtype   string    `json:"subtype"`
	UUID      string    `json:"uuid"`
	Parent    string    `json:"parentUuid"`
	Time      time.Time `json:"timestamp"`
	Sidechain bool      `json:"isSidechain"`
	Meta      bool      `json:"isMeta"`
	APIError  bool      `json:"isApiErrorMessage"`
	Summary   bool      `json:"isCompactSummary"`
	Message   message   `json:"message"`
	Compact   struct {
		Preserved struct {
			UUIDs []string `json:"uuids"`
		} `json:"preservedMessages"`
	} `json:"compactMetadata"`
}

// eachRow visits the rows that are links of the conversation, until visit
// returns false or the ref's time is reached. Most bytes are in other rows,
// which are passed over unparsed.
func eachRow(ref plugin.SessionRef, visit func(*row) bool) error {
	file, err := openTranscript(ref)
	if err != nil {
		return err
	}
	defer file.Close()
	return scanRows(file, ref.Before, visit)
}

func scanRows(r io.Reader, before time.Time, visit func(*row) bool) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 16<<10), maxRowBytes)
	for lines.Scan() {
		var r row
		// A line that Claude was killed in the middle of is no row.
		if !bytes.Contains(lines.Bytes(), []byte(`"parentUuid"`)) || plugin.DecodeJSON(lines.Bytes(), &r) != nil || r.UUID == "" || r.Sidechain {
			continue
		}
		if !before.IsZero() && !r.Time.Before(before) || !visit(&r) {
			break
		}
	}
	return lines.Err()
}

// Check also finds a transcript that was deleted under a running Claude, which
// then starts a new file in mid-conversation.
func (sessionFiles) Check(ref plugin.SessionRef) error {
	whole := false
	err := eachRow(ref, func(r *row) bool {
		whole = r.Parent == ""
		return false
	})
	if err == nil && !whole {
		err = errors.New("the transcript lacks its start")
	}
	return err
}

func (sessionFiles) Received(ref plugin.SessionRef, since time.Time) (received bool) {
	_ = eachRow(ref, func(r *row) bool {
		received = r.Type == "user" && isOwnPrompt(r.UUID) && !r.Time.Before(since)
		return !received
	})
	return received
}

func isOwnPrompt(id string) bool {
	parsed, err := uuid.Parse(id)
	return err == nil && parsed.Version() == ownPromptVersion
}

func (sessionFiles) Transcript(ref plugin.SessionRef) (_ *plugin.Transcript, err error) {
	if ref.ID == "" {
		if ref.ID, err = newestSession(ref); err != nil {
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
	case (r.Type == "user" || r.Type == "assistant") && !r.Meta && !r.APIError && r.Message.Model != syntheticModel:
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
		case "tool_use":
			call := &plugin.ToolCall{ID: b.ID, Name: b.Name}
			if len(b.Input) <= maxToolChars {
				call.Args = b.Input
			}
			parts = append(parts, plugin.Part{Call: call})
		case "tool_result":
			result := b.result()
			if text := result.Parts[0].Text; len(text) > maxToolChars {
				result.Parts[0].Text = strings.ToValidUTF8(text[:maxToolChars], "") + " … (truncated)"
			}
			parts = append(parts, plugin.Part{Result: result})
		}
	}
	return parts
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
	return text == "" || slices.ContainsFunc([]string{"<command-name>", "<command-message>", "<local-command-", "[Request interrupted"},
		func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// current returns the links without the branches that the user has rewound.
// Parallel tool calls branch too, so only a prompt off the main line starts one.
func (c *conversation) current() []link {
	onLine := map[string]bool{}
	var next string
	for i, l := range slices.Backward(c.links) {
		if i == len(c.links)-1 || l.id == next {
			onLine[l.id], next = true, l.parent
		}
	}
	rewound := map[string]bool{}
	return slices.DeleteFunc(c.links, func(l link) bool {
		if !onLine[l.id] && (rewound[l.parent] || onLine[l.parent] && l.isPrompt()) {
			rewound[l.id] = true
		}
		return rewound[l.id]
	})
}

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
			if clear(calls); !isOwnPrompt(l.id) {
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
