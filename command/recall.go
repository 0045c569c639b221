package command

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"example.com/pinch"
	"example.com/pinch/internal/textfile"
	"example.com/pinch/plugin"
)

const (
	maxRecalledLines = 1000
	// maxRecalledBytes leaves out the stored messages that nobody typed.
	maxRecalledBytes = 16 << 10
)

// A recall is the [term.History] of a chat. It writes no file, but reads the
// stored transcripts, so that deleting a session also deletes its lines. It is a
// convenience, so what cannot be read does not stop a chat.
type recall struct {
	engine     *pinch.Engine
	agent, key string
	// typed holds this chat's lines, oldest first. Commands and messages that
	// nobody answered are only here.
	typed []typedLine
	// lines holds all that can be recalled, newest first. It is nil until Up is
	// pressed at a prompt.
	lines []string
}

type typedLine struct {
	text string
	// session is the id of the session that the line went to, if there was one.
	session string
}

// Add implements [term.History].
func (r *recall) Add(line string) { r.typed = append(r.typed, typedLine{text: line}) }

// Len implements [term.History].
func (r *recall) Len() int {
	if r.lines == nil {
		r.lines = r.gather()
	}
	return len(r.lines)
}

// At implements [term.History].
func (r *recall) At(back int) string { return r.lines[back] }

// nextPrompt ties the new lines to the session that has now taken them, and has
// the next Up read the store afresh.
func (r *recall) nextPrompt() {
	r.lines = nil
	current, err := r.engine.Transcript(r.agent, r.key, 1)
	if err != nil {
		return
	}
	for i, line := range r.typed {
		r.typed[i].session = cmp.Or(line.session, current.ID)
	}
}

// gather returns each line once: this chat's, then those stored under its
// session key, also from before a reset, then those of the old history file.
func (r *recall) gather() []string {
	var lines []string
	add := func(line string) {
		fits := len(line) <= maxRecalledBytes && !strings.ContainsFunc(line, unsafeInLine)
		if fits && len(lines) < maxRecalledLines && strings.TrimSpace(line) != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	sessions, _ := r.engine.Sessions(pinch.SessionFilter{Agent: r.agent, Ended: true})
	sessions = slices.DeleteFunc(sessions, func(s pinch.SessionInfo) bool { return s.Key != r.key || s.Account != "" })
	for _, line := range slices.Backward(r.typed) {
		if line.session == "" || slices.ContainsFunc(sessions, func(s pinch.SessionInfo) bool { return s.ID == line.session }) {
			add(line.text)
		}
	}
	for _, session := range sessions {
		if len(lines) == maxRecalledLines {
			return lines
		}
		for _, line := range r.storedLines(session.ID) {
			add(line)
		}
	}
	old, _ := textfile.Read(oldHistoryPath(r.engine), 64<<20)
	for _, line := range slices.Backward(strings.Split(old, "\n")) {
		add(strings.TrimSuffix(line, "\r"))
	}
	return lines
}

// storedLines returns what the user said in a session, newest first. Like a
// shell, it leaves out a line that starts with a space.
func (r *recall) storedLines(id string) (lines []string) {
	transcript, err := r.engine.Transcript(r.agent, id, maxRecalledLines)
	if err != nil {
		return nil
	}
	for _, entry := range slices.Backward(transcript.Entries) {
		if text := plugin.TextOf(entry.Parts); entry.Role == plugin.User && !strings.HasPrefix(text, " ") {
			lines = append(lines, text)
		}
	}
	return lines
}

// oldHistoryPath is where earlier releases kept the lines of every chat.
func oldHistoryPath(engine *pinch.Engine) string {
	return filepath.Join(engine.Config().StateDir, "chat-history")
}
