package google

import (
	"errors"
	"os"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func promptAfterOneTurn() plugin.Prompt {
	return plugin.Prompt{ID: "three", Text: "three", History: []plugin.PastMessage{
		{ID: "one", Message: plugin.TextMessage(plugin.User, "one")},
		{ID: "two", Message: plugin.TextMessage(plugin.Assistant, "two")},
	}}
}

// seededLaunch prepares a headless run with a history, and returns it with its record.
func seededLaunch(t *testing.T) (*plugin.Launch, string) {
	launch := newLaunch(t)
	launch.Config.LiveSession, launch.Plain, launch.Prompt = "none", true, new(promptAfterOneTurn())
	if err := prepare(launch); err != nil || hasPast(*launch.Prompt) {
		t.Fatalf("got %v, and the prompt %+v", err, launch.Prompt)
	}
	record, err := launchRecord(launch)
	if err != nil {
		t.Fatal(err)
	}
	return launch, record
}

func addToRecord(t *testing.T, record string, lines ...any) {
	t.Helper()
	if _, err := appendLines(record, lines); err != nil {
		t.Fatal(err)
	}
}

func TestWrittenMessagesAreNeitherPromptsNorAnswers(t *testing.T) {
	launch, record := seededLaunch(t)
	ref := plugin.SessionRef{ID: launch.SessionID, StateDir: launch.StateDir}
	if (sessionFiles{}).Check(ref) == nil {
		t.Error("a session in which no model has spoken can be resumed")
	}
	ref.Answered = time.Now().Add(-time.Minute)
	addToRecord(t, record, object{"id": "old", "type": "gemini", "timestamp": ref.Answered.Add(-time.Hour)})
	editor, _ := newRecordEditor(launch)
	if _, err := editor.apply(promptAfterOneTurn()); err != nil {
		t.Fatal(err)
	}
	if (sessionFiles{}).Check(ref) == nil || (sessionFiles{}).Received(ref, ref.Answered) {
		t.Error("the history was taken for a turn")
	}
}

func TestHistoryCannotFollowAnOpenCall(t *testing.T) {
	launch, record := seededLaunch(t)
	addToRecord(t, record, object{"id": "call", "type": "gemini", "timestamp": time.Now(), "toolCalls": []object{{}}})
	launch.Resume, launch.Prompt = true, new(promptAfterOneTurn())
	if err := takeHistory(launch); !errors.Is(err, plugin.ErrHistoryRefused) {
		t.Errorf("got %v", err)
	}
}

func TestHistorySurvivesHalfALine(t *testing.T) {
	record := write(t, t.TempDir()+"/record.jsonl", `{"id":"torn","ty`)
	addToRecord(t, record, object{"id": "whole"})
	if data, _ := os.ReadFile(record); len(standing(record)) != 1 {
		t.Errorf("the record is %s", data)
	}
}
