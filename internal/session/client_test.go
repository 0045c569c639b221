package session

import (
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/internal/history"
	"example.com/pinch/internal/lane"
	"example.com/pinch/internal/progress"
	"example.com/pinch/internal/request"
	"example.com/pinch/internal/store"
	"example.com/pinch/plugin"
)

// A world is a store in a folder of its own.
type world struct {
	Sessions
	t    *testing.T
	path string
}

func newWorld(t *testing.T) *world {
	dir := t.TempDir()
	w := &world{t: t, path: filepath.Join(dir, "pinch.db")}
	db, err := store.Open(w.path)
	w.must(err)
	t.Cleanup(func() { _ = db.Close() })
	w.Sessions = Sessions{Store: db, Lanes: lane.New(t.TempDir()), Log: slog.New(slog.DiscardHandler)}
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func user(text string) plugin.Message      { return plugin.TextMessage(plugin.User, text) }
func assistant(text string) plugin.Message { return plugin.TextMessage(plugin.Assistant, text) }

// chat returns a request whose texts are the user's and the assistant's in turn.
func chat(texts ...string) *request.Request {
	req := &request.Request{}
	for i, text := range texts {
		req.Messages = append(req.Messages, plugin.TextMessage([]plugin.Role{plugin.User, plugin.Assistant}[i%2], text))
	}
	return req
}

func toolRun(result string) plugin.Part {
	return plugin.Part{Call: &plugin.ToolCall{ID: "run", Name: "act"}, Result: &plugin.ToolResult{CallID: "run", Parts: []plugin.Part{{Text: result}}}}
}

// open starts a turn, which the test's end closes at the latest.
func (w *world) open(req *request.Request) Conversation {
	w.t.Helper()
	conversation, err := w.Open(w.t.Context(), req, nil)
	w.must(err)
	w.t.Cleanup(conversation.Close)
	return conversation
}

// finish ends a turn as a CLI would that ran some tools and then replied, and returns the session's id.
func (w *world) finish(conversation Conversation, reply plugin.Message, runs ...plugin.Part) string {
	w.t.Helper()
	defer conversation.Close()
	w.must(conversation.Claim())
	for _, run := range runs {
		seq, err := conversation.NoteToolCall("cli/model", plugin.Part{Call: run.Call, Result: &plugin.ToolResult{}})
		w.must(err)
		w.must(conversation.NoteToolResult(seq, "cli/model", run))
	}
	answer := &Answer{
		Text: plugin.TextOf(reply.Parts), Parts: slices.Concat(conversation.EarlierToolRuns(), runs, reply.Parts),
		Backend: "cli", Binding: &history.Binding{SessionID: "own"},
	}
	for _, part := range reply.Parts {
		if part.Call != nil {
			answer.ToolCalls = append(answer.ToolCalls, *part.Call)
		}
	}
	attempt := progress.Attempt{
		Provider: "claude-cli", Model: "claude-sonnet-4-6", Outcome: "success", DurationMs: 1234,
		Context: history.Context{How: "reseeded", Reason: "history-edited"},
	}
	w.must(conversation.Commit(Turn{Start: time.Now(), Model: attempt.Ref(), Attempts: []progress.Attempt{attempt}, Answer: answer}))
	return conversation.OwnerID()
}

func (w *world) answer(req *request.Request, reply string, runs ...plugin.Part) (sessionID string) {
	w.t.Helper()
	return w.finish(w.open(req), assistant(reply), runs...)
}

// failAfter ends a turn in which a tool ran and nobody answered.
func (w *world) failAfter(req *request.Request, run plugin.Part) (sessionID string) {
	w.t.Helper()
	conversation := w.open(req)
	defer conversation.Close()
	_, err := conversation.NoteToolCall("cli/model", run)
	w.must(err)
	w.must(conversation.Commit(Turn{ToolRuns: []plugin.Part{run}}))
	return conversation.OwnerID()
}

func (w *world) stored(sessionID string) (messages []store.Message) {
	w.t.Helper()
	for message, err := range w.Store.Newest(sessionID, 0, 1<<30) {
		w.must(err)
		messages = append(messages, message)
	}
	slices.Reverse(messages)
	return messages
}

// shown returns the history that a model would be sent.
func (w *world) shown(conversation Conversation) (messages []plugin.Message) {
	w.t.Helper()
	for entry, err := range conversation.Past().Record.Newest(0) {
		w.must(err)
		messages = append(messages, entry.Message)
	}
	slices.Reverse(messages)
	return messages
}

func wordsOf(message plugin.Message) string { return strings.Join(textsOf(message.Parts), "+") }
