package anthropic

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

const (
	// maxRowBytes leaves room for a row of twenty images.
	maxRowBytes = 640 << 20
	// firstTailBytes holds a usual turn, and the end of the one before it.
	firstTailBytes = 64 << 10
)

// A row is a line of a transcript.
type row struct {
	Type      string    `json:"type"`
	Subtype   string    `json:"subtype"`
	UUID      string    `json:"uuid"`
	Parent    string    `json:"parentUuid"`
	Time      time.Time `json:"timestamp"`
	Slug      string    `json:"slug"`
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
	// Attachment holds, in the mode "prompt", what the user typed while Claude was working.
	Attachment struct {
		Mode   string `json:"commandMode"`
		Prompt blocks `json:"prompt"`
	} `json:"attachment"`
}

// isMessage reports whether the user, the model or a tool wrote the row, not Claude Code.
func (r *row) isMessage() bool {
	return (r.Type == "user" || r.Type == "assistant") && !r.Meta && !r.Summary && !r.APIError && r.Message.Model != syntheticModel
}

// The UUID versions that mark pinch's messages in a transcript, where Claude's own are version 4.
const (
	ownPromptVersion  = 7
	ownHistoryVersion = 8
)

func (r *row) isOwnPrompt() bool { return r.Type == "user" && versionOf(r.UUID) == ownPromptVersion }

func isOwnID(id string) bool {
	return versionOf(id) == ownPromptVersion || versionOf(id) == ownHistoryVersion
}

// versionOf returns zero for what is no UUID.
func versionOf(id string) byte {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return 0
	}
	return parsed[6] >> 4 // RFC 9562, section 4.2.
}

// isUsersOwn reports whether the row is a prompt or a command that did not come through pinch.
func (r *row) isUsersOwn() bool {
	content := r.Message.Content
	return r.Type == "user" && r.isMessage() && !isOwnID(r.UUID) &&
		!content.has("tool_result") && !strings.HasPrefix(content.text(), interruptionMark)
}

func (b blocks) has(kind string) bool {
	return slices.ContainsFunc(b, func(b block) bool { return b.Type == kind })
}

func (b blocks) calls(tool string) bool {
	return slices.ContainsFunc(b, func(b block) bool { return b.Type == "tool_use" && b.Name == tool })
}

// eachRow visits the rows that are links of the conversation, until visit
// returns false or the ref's time is reached.
func eachRow(ref plugin.SessionRef, visit func(*row) bool) error {
	file, err := openTranscript(ref)
	if err != nil {
		return err
	}
	defer file.Close()
	return scanRows(file, ref.Before, visit)
}

// eachRowSince is [eachRow] for the rows from a time on. It reads only the end
// of the file, going back until it meets an older message.
func eachRowSince(ref plugin.SessionRef, since time.Time, visit func(*row) bool) error {
	file, err := openTranscript(ref)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := func(length int64) io.Reader { return io.NewSectionReader(file, max(0, size-length), length) }
	length := int64(firstTailBytes)
	for length < size && !startsBefore(tail(length), since) {
		length *= 4
	}
	return scanRows(tail(length), ref.Before, func(r *row) bool { return r.Time.Before(since) || visit(r) })
}

// startsBefore reports whether the first whole message is older than a time.
func startsBefore(rows io.Reader, when time.Time) (older bool) {
	// The caller reads these rows again, and meets any error then.
	_ = scanRows(rows, time.Time{}, func(r *row) bool {
		older = r.isMessage() && r.Time.Before(when)
		return !r.isMessage()
	})
	return older
}

func scanRows(r io.Reader, before time.Time, visit func(*row) bool) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 16<<10), maxRowBytes)
	for lines.Scan() {
		// Most bytes are in rows that are no links, which are passed over unparsed.
		if !bytes.Contains(lines.Bytes(), []byte(`"parentUuid"`)) {
			continue
		}
		var r row
		// A line that Claude was killed in the middle of is no row.
		if plugin.DecodeJSON(lines.Bytes(), &r) != nil || r.UUID == "" || r.Sidechain {
			continue
		}
		tooLate := !before.IsZero() && !r.Time.Before(before)
		if tooLate || !visit(&r) {
			break
		}
	}
	return lines.Err()
}
