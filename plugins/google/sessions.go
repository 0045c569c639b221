package google

import (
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
	flag, open := "--resume", reopenSession
	if !launch.Resume {
		flag, open = "--session-id", createSession
		if launch.SessionID == "" {
			launch.SessionID = uuid.New().String()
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
