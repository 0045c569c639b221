package google

import (
	"bufio"
	"encoding/json/jsontext"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/pinch/plugin"
)

// A record is the file in which the CLI keeps a session, as lines of JSON.
const (
	// maxRecordBytes fits a message with the most and the largest images.
	maxRecordBytes = 1 << 30
	// recordTailBytes holds the last answer of most records.
	recordTailBytes = 64 << 10
)

func recordPaths(folder string) []string {
	chats := filepath.Join(folder, projectName, "chats")
	entries, _ := os.ReadDir(chats)
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".jsonl") {
			paths = append(paths, filepath.Join(chats, entry.Name()))
		}
	}
	return paths
}

// findRecord returns the newest file in which the model has spoken.
func findRecord(folder string) (string, error) {
	for _, path := range slices.Backward(recordPaths(folder)) {
		for entry := range entries(path, 0) {
			if entry.isResponse() || slices.ContainsFunc(entry.Set.Messages, message.isResponse) {
				return path, nil
			}
		}
	}
	return "", errNoSession
}

type message struct {
	ID        string         `json:"id"`
	Type      string         `json:"type"`
	Time      time.Time      `json:"timestamp"`
	Content   jsontext.Value `json:"content"`
	ToolCalls []struct{}     `json:"toolCalls"`
	Tokens    struct {
		Output   int `json:"output"`
		Thoughts int `json:"thoughts"`
	} `json:"tokens"`
}

// An entry is a line of a record: a message, or a change to earlier ones.
type entry struct {
	message
	RewindTo string `json:"$rewindTo"`
	Patch    struct {
		Remove []string `json:"removeIds"`
	} `json:"$patch"`
	Set struct {
		Messages []message `json:"messages"`
	} `json:"$set"`
}

// entries reads a record from an offset. It skips what it cannot read, as the CLI
// does, and so also a line that the offset cuts.
func entries(path string, offset int64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			return
		}
		lines := bufio.NewScanner(file)
		lines.Buffer(nil, maxRecordBytes)
		for lines.Scan() {
			var e entry
			if plugin.DecodeJSON(lines.Bytes(), &e) == nil && !yield(e) {
				return
			}
		}
	}
}

// isResponse tells the model's messages from those that pinch wrote, which have no time.
func (m message) isResponse() bool { return m.Type == "gemini" && !m.Time.IsZero() }

// isPrompt tells a user's message from tool results and the CLI's own preamble.
func (m message) isPrompt() bool {
	var parts []struct {
		Text     string         `json:"text"`
		Response jsontext.Value `json:"functionResponse"`
	}
	if m.Type != "user" || plugin.DecodeJSON(m.Content, &parts) != nil || len(parts) == 0 {
		return false
	}
	return parts[0].Response == nil && !strings.HasPrefix(parts[0].Text, "<session_context>")
}

type sessionFiles struct{}

func (sessionFiles) Check(ref plugin.SessionRef) error {
	path, err := recordOf(ref)
	if err != nil || ref.Answered.IsZero() {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	// Each turn asks, so a long record is read only as far back as it must be.
	for tail := int64(recordTailBytes); ; tail *= 4 {
		offset := max(0, info.Size()-tail)
		if holdsAnswer(entries(path, offset), ref.Answered) {
			return nil
		}
		if offset == 0 {
			return errors.New("the CLI's record of the session lacks its last answer")
		}
	}
}

// holdsAnswer looks for a response that called no tool, from a time or later. The
// CLI writes a response first without its calls, and then again with them.
func holdsAnswer(record iter.Seq[entry], since time.Time) bool {
	since = since.Truncate(time.Millisecond)
	answers := map[string]bool{}
	for e := range record {
		for _, m := range append(e.Set.Messages, e.message) {
			if m.isResponse() && !m.Time.Before(since) && len(m.ToolCalls) == 0 {
				answers[m.ID] = true
			} else {
				delete(answers, m.ID)
			}
		}
	}
	return len(answers) > 0
}

// Received looks at what stands of the record. The CLI withdraws a prompt whose first
// request fails, but keeps one that got as far as a tool, or whose process was killed.
func (sessionFiles) Received(ref plugin.SessionRef, since time.Time) bool {
	path, err := recordOf(ref)
	if err != nil {
		return false
	}
	since = since.Truncate(time.Millisecond)
	return slices.ContainsFunc(standing(path), func(m outline) bool { return m.isPrompt && !m.time.Before(since) })
}

// An outline is a message without its content.
type outline struct {
	time               time.Time
	isPrompt, hasCalls bool
}

// standing replays a record, and returns the messages that have not been withdrawn.
// It leaves out the preamble, which the CLI adds at the end and then moves.
func standing(path string) (messages []outline) {
	latest := map[string]outline{}
	var order []string
	add := func(m message) {
		if _, known := latest[m.ID]; !known {
			order = append(order, m.ID)
		}
		latest[m.ID] = outline{m.Time, m.isPrompt(), len(m.ToolCalls) > 0}
	}
	for e := range entries(path, 0) {
		switch {
		case e.RewindTo != "":
			order = order[:max(0, slices.Index(order, e.RewindTo))]
		case e.Patch.Remove != nil:
			order = slices.DeleteFunc(order, func(id string) bool { return slices.Contains(e.Patch.Remove, id) })
		case e.Set.Messages != nil:
			order = nil
			clear(latest)
			for _, m := range e.Set.Messages {
				add(m)
			}
		case e.ID != "":
			add(e.message)
		}
	}
	for _, id := range order {
		if id != preambleID {
			messages = append(messages, latest[id])
		}
	}
	return messages
}

func recordOf(ref plugin.SessionRef) (string, error) {
	folder, err := sessionFolder(ref.StateDir, ref.ID)
	if err != nil {
		return "", err
	}
	return findRecord(folder)
}
