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

func TestTranscriptKeepsImagesAndWholeTools(t *testing.T) {
	const image = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cGljdHVyZQ=="}}`
	long := strings.Repeat("x", 5000)
	ref := new(rows).say("u1", "", "user", `[`+image+`,{"type":"document"},{"type":"text","text":"look"}]`).
		say("a1", "u1", "assistant", `[{"type":"tool_use","id":"1","name":"A","input":{"a":"`+long+`"}}]`).
		say("r1", "a1", "user", `[{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"`+long+`"},`+image+`]}]`).
		add("q", "r1", `"type":"attachment","attachment":{"type":"queued_command","commandMode":"prompt","prompt":"by the way"}`).save(t)
	if got, want := show(t, ref), " 2 user:[image/png picture](document, left out)look assistant:(A="+long+") user:by the way"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	transcript, _ := sessionFiles{}.Transcript(ref)
	if tool := transcript.Messages[1].Parts[0]; len(tool.Call.Args) < len(long) || len(tool.Result.Parts) != 2 || tool.Result.Parts[1].Image == nil {
		t.Errorf("the tool's arguments or image are missing: %+v, %+v", tool.Call, tool.Result)
	}
}

func TestCheckFindsALostAnswer(t *testing.T) {
	const (
		prompt  = `"type":"user","message":{"content":"ask"}`
		answer  = `"type":"assistant","message":{"content":"answer"}`
		preface = `"type":"assistant","message":{"content":"Let me look.","stop_reason":"tool_use"}`
		call    = `"type":"assistant","message":{"content":[{"type":"tool_use"}]}`
		result  = `"type":"user","message":{"content":[{"type":"tool_result"}]}`
		silence = `"type":"user","isMeta":true,"message":{"content":"` + silenceMark + `"}`
		failure = `"type":"assistant","isApiErrorMessage":true,"message":{"content":"API Error"}`
	)
	bulk := `"type":"attachment","attachment":{"text":"` + strings.Repeat("x", 5*firstTailBytes) + `"}`
	for name, tc := range map[string]struct {
		turn  []string
		whole bool
	}{
		"the whole turn":       {[]string{prompt, preface, call, result, answer}, true},
		"a long turn":          {[]string{prompt, bulk, answer, bulk}, true},
		"a silent ending":      {[]string{prompt, preface, call, result, silence}, true},
		"a failed turn after":  {[]string{prompt, answer, prompt, failure}, true},
		"nothing":              {nil, false},
		"only the prompt":      {[]string{prompt, bulk}, false},
		"only the first words": {[]string{prompt, preface}, false},
		"only a tool's result": {[]string{prompt, answer, call, result}, false},
		"only a later answer":  {[]string{prompt, prompt, answer}, false},
	} {
		r := new(rows).add(recordedPrompt, "", prompt).add("x", "x", bulk).add("x", "x", answer)
		sent := time.Unix(int64(len(r.lines)), 0)
		for _, fields := range tc.turn {
			id := "x"
			if fields == prompt {
				id = recordedPrompt
			}
			r.add(id, "x", fields)
		}
		ref := r.save(t)
		ref.Answered = sent
		if err := (sessionFiles{}).Check(ref); (err == nil) != tc.whole {
			t.Errorf("with %s: got %v", name, err)
		}
	}
}

func TestCheckReadsOnlyTheEndsOfALongTranscript(t *testing.T) {
	r := new(rows).say("u", "", "user", `"one"`)
	for range 20_000 {
		r.say("a", "u", "assistant", `"`+strings.Repeat("x", 500)+`"`)
	}
	sent := time.Unix(int64(len(r.lines)), 0)
	ref := r.say(recordedPrompt, "a", "user", `"two"`).say("b", recordedPrompt, "assistant", `"2"`).save(t)
	ref.Answered = sent
	allocations := testing.AllocsPerRun(1, func() {
		if files := (sessionFiles{}); files.Check(ref) != nil || !files.Received(ref, sent) {
			t.Error("the last turn was not found")
		}
	})
	if allocations > float64(len(r.lines)) {
		t.Errorf("%v allocations, so every row was parsed", allocations)
	}
}

func TestRemovalSparesWhatTheUserHasWorkedIn(t *testing.T) {
	own := func() *rows { return new(rows).say(recordedPrompt, "", "user", `"ask"`) }
	for name, tc := range map[string]struct {
		rows *rows
		kept bool
	}{
		"pinch's own":          {own().say("r", "", "user", `[{"type":"tool_result"}]`).say("i", "", "user", `"[Request interrupted by user]"`), false},
		"the user's own":       {new(rows).say("u", "", "user", `"ask"`), true},
		"a command":            {own().say("c", "", "user", `"<command-name>/review</command-name>"`), true},
		"work, then a summary": {own().say("u", "", "user", `"ask"`).add("b", "", `"type":"system","subtype":"compact_boundary"`), true},
	} {
		ref := tc.rows.save(t)
		missing, malformed := ref, ref
		missing.ID, malformed.ID = strings.ReplaceAll(sessionID, "1", "2"), ""
		err := removeSessions(t.Context(), plugin.Program{Env: ref.Env}, []plugin.SessionRef{missing, malformed, ref})
		if kept := (sessionFiles{}).Check(ref) == nil; err != nil || kept != tc.kept {
			t.Errorf("%s: kept is %t, with the error %v", name, kept, err)
		}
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
