package google

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
	"uuid"

	"example.com/pinch/plugin"
)

// Each session has a folder of its own, StateDir/sessions/<id>, which the CLI
// sees as the whole of its store. To resume it reads every session in that
// store, and its file tools may too.
const (
	projectName = "workspace"
	// keepSessions is as long as the CLI keeps its own. pinch reseeds an older one.
	keepSessions = 30 * 24 * time.Hour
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
	open := reopenSession
	if !launch.Resume {
		open = createSession
		launch.SessionID = cmp.Or(launch.SessionID, uuid.New().String())
	}
	folder, err := sessionFolder(launch.StateDir, launch.SessionID)
	if err == nil {
		err = open(launch, folder)
	}
	if errors.Is(err, errNoSession) {
		return "", &plugin.Failure{Reason: plugin.SessionExpired, Message: err.Error()}
	}
	if err != nil || live {
		return folder, err
	}
	flag := "--session-id"
	if launch.Resume || startsFromRecord(launch) {
		flag = "--resume"
	}
	launch.Args = append(launch.Args, flag, launch.SessionID)
	return folder, takeHistory(launch)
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
	if !startsFromRecord(launch) {
		return nil
	}
	now := time.Now().UTC()
	lines := []any{object{
		"sessionId": launch.SessionID, "projectHash": fmt.Sprintf("%x", sha256.Sum256([]byte(dir))),
		"startTime": now, "lastUpdated": now, "kind": "main",
	}}
	if launch.Plain {
		lines = append(lines, blankPreamble())
	}
	_, err = appendLines(newRecordPath(folder, launch.SessionID), lines)
	return err
}

// startsFromRecord reports whether pinch writes the start of a new session's record.
// Over ACP the CLI would otherwise choose the id, and after a slow start take the
// workspace's settings too. A headless run cannot resume a record with no message.
func startsFromRecord(launch *plugin.Launch) bool {
	return launch.Config.LiveSession == liveProtocol || launch.Plain || launch.Prompt != nil && len(launch.Prompt.History) > 0
}

// newRecordPath has the start and the end by which the CLI knows a session's file.
func newRecordPath(folder, id string) string {
	return filepath.Join(folder, projectName, "chats", "session-pinch-"+id[:8]+".jsonl")
}

// launchRecord returns the record of a launch whose session has been opened.
func launchRecord(launch *plugin.Launch) (string, error) {
	folder, err := sessionFolder(launch.StateDir, launch.SessionID)
	switch {
	case err != nil:
		return "", err
	case launch.Resume:
		return findRecord(folder)
	}
	return newRecordPath(folder, launch.SessionID), nil
}

// takeHistory moves the past out of a headless run's prompt, into its record.
func takeHistory(launch *plugin.Launch) error {
	if launch.Prompt == nil || !hasPast(*launch.Prompt) {
		return nil
	}
	editor, err := newRecordEditor(launch)
	if err == nil {
		*launch.Prompt, err = editor.apply(*launch.Prompt)
	}
	return err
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

// removeSessions erases the sessions' folders. The rest of what the CLI writes
// goes with each launch's home, and nobody but pinch works in these sessions.
func removeSessions(_ context.Context, program plugin.Program, sessions []plugin.SessionRef) error {
	var failures []error
	for _, session := range sessions {
		if folder, err := sessionFolder(program.StateDir, session.ID); err == nil {
			failures = append(failures, os.RemoveAll(folder))
		}
	}
	return errors.Join(failures...)
}

// removeOldSessions looks once a day. What it cannot remove waits for the next.
func removeOldSessions(sessions string, now time.Time) {
	stamp := sessions + ".swept"
	if info, err := os.Stat(stamp); err == nil && now.Sub(info.ModTime()) < 24*time.Hour {
		return
	}
	if err := os.WriteFile(stamp, nil, 0o600); err != nil {
		return
	}
	for _, id := range listSessions(filepath.Dir(sessions), now.Add(-keepSessions)) {
		_ = os.RemoveAll(filepath.Join(sessions, id))
	}
}

// listSessions returns the sessions that were last used before a time.
func listSessions(stateDir string, before time.Time) (ids []string) {
	mayBeLater := func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.ModTime().Before(before)
	}
	sessions := filepath.Join(stateDir, "sessions")
	entries, _ := os.ReadDir(sessions)
	for _, entry := range entries {
		folder := filepath.Join(sessions, entry.Name())
		if !mayBeLater(folder) && !slices.ContainsFunc(recordPaths(folder), mayBeLater) {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}
