package google

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"example.com/pinch/plugin"
)

// Each session has a folder of its own, StateDir/sessions/<id>, which the CLI
// sees as the whole of its store. To resume it reads every session in that
// store, and its file tools may too.
const (
	projectName = "workspace"
	// keepSessions is as long as the CLI keeps its own. pinch reseeds an older one.
	keepSessions = 30 * 24 * time.Hour
	// maxRecordBytes fits a message with the most and the largest images.
	maxRecordBytes = 1 << 30
)

var errNoSession = errors.New("the CLI has no record of the session")

func sessionFolder(stateDir, id string) (string, error) {
	// The CLI would take a number for an index, and the id is part of a path.
	if parsed, err := uuid.Parse(id); err != nil || parsed.String() != id {
		return "", errNoSession
	}
	return filepath.Join(stateDir, "sessions", id), nil
}

// openSession readies the folder of the launch's session, choosing an id for a
// new one, and adds the flags that name it.
func openSession(launch *plugin.Launch, live bool) (string, error) {
	flag, open := "--resume", reopenSession
	if !launch.Resume {
		flag, open = "--session-id", createSession
		if launch.SessionID == "" {
			launch.SessionID = uuid.NewString()
		}
	}
	folder, err := sessionFolder(launch.StateDir, launch.SessionID)
	if err == nil {
		err = open(launch, folder)
	}
	if errors.Is(err, errNoSession) {
		return "", &plugin.Failure{Reason: plugin.SessionExpired, Message: err.Error()}
	}
	if !live {
		launch.Args = append(launch.Args, flag, launch.SessionID)
	}
	return folder, err
}

func createSession(launch *plugin.Launch, folder string) error {
	removeOldSessions(filepath.Dir(folder), time.Now())
	dir, err := filepath.EvalSymlinks(launch.Dir)
	if err != nil {
		return err
	}
	chats := filepath.Join(folder, projectName, "chats")
	if err := os.MkdirAll(chats, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(folder, projectName, ".project_root"), []byte(dir), 0o600); err != nil {
		return err
	}
	if launch.Config.LiveSession != liveProtocol {
		return nil
	}
	// Over ACP a new session would get an id of the CLI's choice, and after a slow
	// start the workspace's settings too. Loading an empty one has neither fault.
	now := time.Now().UTC()
	header, err := plugin.EncodeJSON(object{
		"sessionId": launch.SessionID, "projectHash": fmt.Sprintf("%x", sha256.Sum256([]byte(dir))),
		"startTime": now, "lastUpdated": now, "kind": "main",
	})
	if err != nil {
		return err
	}
	name := "session-" + now.Format("2006-01-02T15-04") + "-" + launch.SessionID[:8] + ".jsonl"
	return os.WriteFile(filepath.Join(chats, name), append(header, '\n'), 0o600)
}

// reopenSession removes the empty records that the CLI leaves each time it
// resumes. They have the session's id, and it loads whichever is newest.
func reopenSession(_ *plugin.Launch, folder string) error {
	record, err := findRecord(folder)
	if err != nil {
		return err
	}
	for _, path := range recordPaths(folder) {
		if path != record {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	return os.Chtimes(folder, time.Time{}, time.Now())
}

// removeOldSessions looks once a day. What it cannot remove waits for the next.
func removeOldSessions(sessions string, now time.Time) {
	stamp := sessions + ".swept"
	if info, err := os.Stat(stamp); err == nil && now.Sub(info.ModTime()) < 24*time.Hour || os.WriteFile(stamp, nil, 0o600) != nil {
		return
	}
	entries, _ := os.ReadDir(sessions)
	for _, entry := range entries {
		folder := filepath.Join(sessions, entry.Name())
		if !slices.ContainsFunc(append(recordPaths(folder), folder), func(path string) bool {
			info, err := os.Stat(path)
			return err != nil || now.Sub(info.ModTime()) < keepSessions
		}) {
			_ = os.RemoveAll(folder)
		}
	}
}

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
		for entry := range entries(path) {
			if entry.Type == "gemini" || slices.ContainsFunc(entry.Set.Messages, func(m message) bool { return m.Type == "gemini" }) {
				return path, nil
			}
		}
	}
	return "", errNoSession
}

type message struct {
	ID      string         `json:"id"`
	Type    string         `json:"type"`
	Time    time.Time      `json:"timestamp"`
	Content jsontext.Value `json:"content"`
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

// entries skips what it cannot read, as the CLI does.
func entries(path string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		file, err := os.Open(path)
		if err != nil {
			return
		}
		defer file.Close()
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
	_, err := recordOf(ref)
	return err
}

// Received replays the record. The CLI withdraws a prompt whose first request
// fails, but keeps one that got as far as a tool, or whose process was killed.
func (sessionFiles) Received(ref plugin.SessionRef, since time.Time) bool {
	path, err := recordOf(ref)
	if err != nil {
		return false
	}
	since = since.Truncate(time.Millisecond)
	var order []string
	recent := map[string]bool{}
	add := func(m message) {
		if _, known := recent[m.ID]; !known {
			order = append(order, m.ID)
			recent[m.ID] = !m.Time.Before(since) && m.isPrompt()
		}
	}
	for e := range entries(path) {
		switch {
		case e.RewindTo != "":
			order = order[:max(0, slices.Index(order, e.RewindTo))]
		case e.Patch.Remove != nil:
			order = slices.DeleteFunc(order, func(id string) bool { return slices.Contains(e.Patch.Remove, id) })
		case e.Set.Messages != nil:
			order = nil
			for _, m := range e.Set.Messages {
				add(m)
				order = append(order, m.ID)
			}
		case e.ID != "":
			add(e.message)
		}
	}
	return slices.ContainsFunc(order, func(id string) bool { return recent[id] })
}

func recordOf(ref plugin.SessionRef) (string, error) {
	folder, err := sessionFolder(ref.StateDir, ref.ID)
	if err != nil {
		return "", err
	}
	return findRecord(folder)
}
