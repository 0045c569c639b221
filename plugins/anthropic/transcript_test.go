package anthropic

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

const sessionID = "11111111-1111-4111-8111-111111111111"

// rows writes transcript rows, each a second after the one before.
type rows struct{ lines []string }

func (r *rows) add(id, parent, fields string) *rows {
	at := time.Unix(int64(len(r.lines)), 0).UTC().Format(time.RFC3339)
	r.lines = append(r.lines, fmt.Sprintf(`{"parentUuid":%q,"uuid":%q,"timestamp":%q,%s}`, parent, id, at, fields))
	return r
}

func (r *rows) say(id, parent, role, content string) *rows {
	return r.add(id, parent, fmt.Sprintf(`"type":%q,"message":{"content":%s}`, role, content))
}

func (r *rows) save(t *testing.T) plugin.SessionRef {
	home := t.TempDir()
	dir := filepath.Join(home, ".claude", "projects", projectName("/some/dir"))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, sessionID+".jsonl"), []byte(strings.Join(r.lines, "\n")+"\n{\"parentUuid\":\"cut"), 0o600); err != nil {
		t.Fatal(err)
	}
	return plugin.SessionRef{ID: sessionID, Dir: "/some/dir", Env: plugin.Env{"HOME": home}}
}

func show(t *testing.T, ref plugin.SessionRef) string {
	transcript, err := sessionFiles{}.Transcript(ref)
	if err != nil {
		t.Fatal(err)
	}
	shown := fmt.Sprint(transcript.Summary, " ", transcript.Foreign)
	for _, m := range transcript.Messages {
		shown += " " + string(m.Role) + ":"
		for _, p := range m.Parts {
			if shown += p.Text; p.Call != nil {
				shown += "(" + p.Call.Name + "=" + plugin.TextOf(p.Result.Parts) + ")"
			} else if p.Image != nil {
				shown += "[" + p.Image.MediaType + " " + string(p.Image.Data) + "]"
			}
		}
	}
	return shown
}

func TestTranscriptKeepsTheSummaryAndWhatItPreserved(t *testing.T) {
	r := new(rows).say("u1", "", "user", `"old"`).say("a1", "u1", "assistant", `"kept"`).
		add("b", "", `"type":"system","subtype":"compact_boundary","compactMetadata":{"preservedMessages":{"uuids":["a1"]}}`).
		add("s", "b", `"type":"user","isCompactSummary":true,"message":{"content":"SUMMARY"}`).
		say("c", "s", "user", `"<command-name>/compact</command-name>"`).
		add("m", "c", `"type":"user","isMeta":true,"message":{"content":"meta"}`).
		add("big", "m", `"type":"attachment","attachment":"`+strings.Repeat("x", 200_000)+`"`).
		say(recordedPrompt, "big", "user", `[{"type":"text","text":"new"}]`).
		say("t1", recordedPrompt, "assistant", `[{"type":"tool_use","id":"1","name":"A"}]`).
		say("t2", "t1", "assistant", `[{"type":"tool_use","id":"2","name":"B"}]`).
		say("r1", "t1", "user", `[{"type":"tool_result","tool_use_id":"1","content":"one"}]`).
		say("r2", "t2", "user", `[{"type":"tool_result","tool_use_id":"2","content":[{"type":"text","text":"two"}]}]`).
		say("a2", "r2", "assistant", `"done"`).
		add("e", "a2", `"type":"assistant","isApiErrorMessage":true,"message":{"content":"API Error"}`)
	ref := r.save(t)
	if got, want := show(t, ref), "SUMMARY 0 assistant:kept user:new assistant:(A=one)(B=two)done"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if files := (sessionFiles{}); !files.Received(ref, time.Unix(7, 0)) || files.Received(ref, time.Unix(8, 0)) {
		t.Error("the prompt was received at second 7")
	}
	ref.Before = time.Unix(2, 0)
	if got, want := show(t, ref), " 1 user:old assistant:kept"; got != want {
		t.Errorf("as it stood earlier: got %s, want %s", got, want)
	}
}

func TestTranscriptLeavesOutARewoundBranch(t *testing.T) {
	ref := new(rows).say("u1", "", "user", `"one"`).say("a1", "u1", "assistant", `"1"`).
		say("u2", "a1", "user", `"undone"`).say("a2", "u2", "assistant", `"2"`).say("u3", "a1", "user", `"redone"`).save(t)
	ref.ID = ""
	if got, want := show(t, ref), " 2 user:one assistant:1 user:redone"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTranscriptKeepsAPromptsImagesAndNamesATools(t *testing.T) {
	const image = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cGljdHVyZQ=="}}`
	ref := new(rows).say("u1", "", "user", `[`+image+`,{"type":"text","text":"look"}]`).
		say("a1", "u1", "assistant", `[{"type":"tool_use","id":"1","name":"A"}]`).
		say("r1", "a1", "user", `[{"type":"tool_result","tool_use_id":"1","content":[`+image+`]}]`).save(t)
	if got, want := show(t, ref), " 1 user:[image/png picture]look assistant:(A=(image, left out))"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCheck(t *testing.T) {
	ref := new(rows).say("u1", "", "user", `"one"`).save(t)
	ref.Dir = "/another/dir"
	if err := (sessionFiles{}).Check(ref); err != nil {
		t.Errorf("from another folder: %v", err)
	}
	ref.ID = "../" + projectName("/some/dir") + "/" + sessionID
	if (sessionFiles{}).Check(ref) == nil {
		t.Error("an id named a path")
	}
	if (sessionFiles{}).Check(new(rows).say("a9", "u9", "assistant", `"late"`).save(t)) == nil {
		t.Error("a transcript without its start passed")
	}
}

func TestProjectName(t *testing.T) {
	if got := projectName("/no such/é😀_1"); got != "-no-such-----1" {
		t.Errorf("got %s", got)
	}
}

func TestAnOverrideKeepsTheTransportAndThePolicysFlags(t *testing.T) {
	c := normalize(defaults().Merge(plugin.CLIConfig{
		Args: []string{"-p", "--output-format", "json", "--permission-mode=bypassPermissions", "--dangerously-skip-permissions", "--tools", "Bash", "Read", "--effort", "low"},
	}))
	launch := &plugin.Launch{Config: c, Args: c.ResumeArgs, Env: plugin.Env{}, TempDir: t.TempDir(), Thinking: plugin.ThinkAdaptive}
	mapThinking(launch)
	if err := prepare(launch); err != nil {
		t.Fatal(err)
	}
	_, modes := plugin.CutFlag(launch.Args, "--permission-mode", "--output-format", "--resume", "--effort")
	if fmt.Sprint(modes) != "[{sessionId} stream-json default]" || slices.Contains(launch.Args, "Bash") || slices.Contains(launch.Args, "--dangerously-skip-permissions") {
		t.Errorf("got %q", launch.Args)
	}
}

func FuzzTranscript(f *testing.F) {
	f.Add(strings.Join(new(rows).say("u", "", "user", `"one"`).say("a", "u", "assistant", `[{"type":"tool_use","id":"1"}]`).
		say("r", "a", "user", `[{"type":"tool_result","tool_use_id":"1"}]`).lines, "\n"))
	f.Fuzz(func(t *testing.T, text string) {
		var c conversation
		_ = scanRows(strings.NewReader(text), time.Time{}, c.add)
		for _, m := range c.transcript("id").Messages {
			if len(m.Parts) == 0 {
				t.Error("an empty message")
			}
		}
	})
}
