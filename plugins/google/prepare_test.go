package google

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

const someID = "11111111-1111-4111-8111-111111111111"

func newLaunch(t *testing.T) *plugin.Launch {
	config := normalize(backend().Defaults)
	return &plugin.Launch{
		Config: config, Args: config.Args, Env: plugin.Env{"HOME": t.TempDir(), "GEMINI_API_KEY": "key"},
		Dir: t.TempDir(), TempDir: t.TempDir(), StateDir: t.TempDir(), Policy: plugin.Policy{Security: plugin.Deny},
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func reasonOf(err error) plugin.Reason {
	if failure, ok := errors.AsType[*plugin.Failure](err); ok {
		return failure.Reason
	}
	return ""
}

func TestNormalize(t *testing.T) {
	for args, want := range map[string]string{
		"--output-format json --prompt {prompt}":    "json --output-format json",
		"-o=stream-json {prompt} --debug":           "jsonl -o=stream-json --debug",
		"-p Briefly:{prompt}":                       "text --prompt=Briefly:",
		"--prompt={prompt} --output-format=json -d": "json --output-format=json -d",
	} {
		config := normalize(backend().Defaults.Merge(plugin.CLIConfig{Args: strings.Fields(args), Input: "arg"}))
		if got := config.Output + " " + strings.Join(config.Args, " "); got != want || config.Input != "stdin" || config.ResumeOutput != "jsonl" {
			t.Errorf("%s: got %q, input %s, resumeOutput %s", args, got, config.Input, config.ResumeOutput)
		}
	}
}

func TestChoosesTheProtocol(t *testing.T) {
	allowlist, full := plugin.Policy{Security: plugin.Allowlist}, plugin.Policy{Security: plugin.Full, Ask: plugin.AskOff}
	extraWords := []string{"--prompt=Briefly."}
	for _, test := range []struct {
		configured string
		launch     plugin.Launch
		want       string
	}{
		{liveProtocol, plugin.Launch{}, liveProtocol},
		{liveProtocol, plugin.Launch{Args: extraWords}, "none"},
		{liveProtocol, plugin.Launch{Args: extraWords, Policy: allowlist}, liveProtocol},
		{"none", plugin.Launch{Stay: true, Policy: full}, "none"},
		{"none", plugin.Launch{Images: true}, "refused"},
		{"none", plugin.Launch{Policy: allowlist}, "refused"},
	} {
		test.launch.Config.LiveSession = test.configured
		_, err := chooseProtocol(&test.launch)
		got := test.launch.Config.LiveSession
		if err != nil {
			got = "refused"
		}
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestConfiguredFlagsCannotLoosenThePolicy(t *testing.T) {
	launch := newLaunch(t)
	launch.Args = strings.Fields("--yolo --approval-mode=yolo --allowed-tools run_shell_command --admin-policy mine --include-directories / --debug")
	if err := prepare(launch); err != nil {
		t.Fatal(err)
	}
	args := strings.Join(launch.Args, " ")
	if !strings.HasPrefix(args, "--debug --skip-trust") || strings.Contains(args, "yolo") || strings.Contains(args, " mine") {
		t.Errorf("args = %s", args)
	}
}

func TestTheOwnersLoginIsLinkedAndNothingElseIsTaken(t *testing.T) {
	launch := newLaunch(t)
	home := launch.Env["HOME"]
	write(t, filepath.Join(home, ".gemini/settings.json"), "\uFEFF"+`{ // a comment
		"security": {"auth": {"selectedType": "oauth-personal"}}, /* another */ "privacy": {"usageStatisticsEnabled": false},
		"mcpServers": {"theirs": {"httpUrl": "http://127.0.0.1//x"}}}`)
	if reason := reasonOf(prepare(launch)); reason != plugin.Auth {
		t.Errorf("with no login the reason is %q", reason)
	}
	tokens := write(t, filepath.Join(home, ".gemini/oauth_creds.json"), "{}")
	write(t, filepath.Join(home, ".gemini/google_accounts.json"), `{"active":"me@example.com"}`)
	if account := (login{}).Account(launch.Env); account != "me@example.com" {
		t.Errorf("account = %q", account)
	}
	if err := prepare(launch); err != nil {
		t.Fatal(err)
	}
	if target, err := os.Readlink(filepath.Join(launch.Env[homeVariable], ".gemini/oauth_creds.json")); target != tokens {
		t.Errorf("the link leads to %q: %v", target, err)
	}
	settings, _ := plugin.ReadText(filepath.Join(launch.TempDir, settingsFile), maxSmallBytes)
	if !strings.Contains(settings, withGoogle) || !strings.Contains(settings, `"usageStatisticsEnabled":false`) || strings.Contains(settings, "theirs") {
		t.Errorf("settings = %s", settings)
	}
}

func TestSystemPoliciesRefuseAGuardedLaunch(t *testing.T) {
	folder := t.TempDir()
	if err := checkNoSystemPolicy(folder); err != nil {
		t.Error(err)
	}
	write(t, filepath.Join(folder, "company.toml"), "")
	if reason := reasonOf(checkNoSystemPolicy(folder)); reason != plugin.Unavailable {
		t.Errorf("reason = %q", reason)
	}
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"a @ b@, c@":          "a @ b@, c@",
		`bob@notes \@x @@"y"`: `bob\@notes \@x \@\@"y"`,
		"\n /init":            "\u200B\n /init",
		"? why":               "\u200B? why",
		"$help":               "$help",
	} {
		if headless, live := escape(text, false), escape(text, true); headless != want || live != text {
			t.Errorf("%q: got %q and %q", text, headless, live)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add(`@a \\@b @@c @"d e" @. /`)
	reference := regexp.MustCompile("(^|[^\\\\])@[^ \t\r\n,;!?()\\[\\]{}'`]")
	f.Fuzz(func(t *testing.T, text string) {
		escaped := escapeFileReferences(text)
		if reference.MatchString(escaped) || strings.ReplaceAll(escaped, `\`, "") != strings.ReplaceAll(text, `\`, "") {
			t.Errorf("%q became %q", text, escaped)
		}
	})
}

func storeRecord(t *testing.T, stateDir, name, text string) string {
	return write(t, filepath.Join(stateDir, "sessions", someID, projectName, "chats", name+".jsonl"), text)
}

func TestReceived(t *testing.T) {
	prompt := regexp.MustCompile(`"timestamp":"([^"]+)","type":"user"`)
	for name, want := range map[string]bool{"failed": false, "terminated": false, "killed": true, "live-failed": false, "live-terminated": true} {
		record := recorded(t, "record-"+name)
		prompts := prompt.FindAllSubmatch(record, -1)
		last, err := time.Parse(time.RFC3339, string(prompts[len(prompts)-1][1]))
		if err != nil {
			t.Fatal(err)
		}
		ref := plugin.SessionRef{ID: someID, StateDir: t.TempDir()}
		storeRecord(t, ref.StateDir, "a", string(record))
		if got := (sessionFiles{}).Received(ref, last); got != want || (sessionFiles{}).Received(ref, last.Add(time.Second)) {
			t.Errorf("%s: received = %v, or is true of a later time", name, got)
		}
	}
}

func TestResumeNeedsAnAnsweredRecordAndRemovesEmptyOnes(t *testing.T) {
	launch := newLaunch(t)
	launch.Resume = true
	empty := storeRecord(t, launch.StateDir, "b", `{"sessionId":"`+someID+`"}`)
	for _, launch.SessionID = range []string{"1", "../x", someID} {
		if reason := reasonOf(prepare(launch)); reason != plugin.SessionExpired {
			t.Errorf("%s: reason = %q", launch.SessionID, reason)
		}
	}
	answered := storeRecord(t, launch.StateDir, "a", string(recorded(t, "record-failed")))
	if err := prepare(launch); err != nil || exists(empty) || !exists(answered) || launch.SessionID != someID {
		t.Errorf("error %v, args %q, the empty record is left: %v", err, launch.Args, exists(empty))
	}
}

func TestCheckNoticesALostAnswer(t *testing.T) {
	const (
		earlier  = `{"id":"1","timestamp":"2027-01-04T10:00:00.000Z","type":"gemini","content":"a"}` + "\n"
		response = `{"id":"2","timestamp":"2027-01-04T11:00:00.000Z","type":"gemini","content":"b"}` + "\n"
		withCall = `{"id":"2","timestamp":"2027-01-04T11:00:00.000Z","type":"gemini","content":"b","toolCalls":[{"id":"c"}]}` + "\n"
	)
	padding := strings.Repeat(`{"$set":{}}`+"\n", recordTailBytes)
	for name, test := range map[string]struct {
		record string
		whole  bool
	}{
		"answered":              {earlier + response, true},
		"answered, far back":    {earlier + response + padding, true},
		"lost":                  {earlier + padding, false},
		"cut in the answer":     {earlier + response[:70], false},
		"cut after a tool call": {earlier + response + withCall, false},
	} {
		ref := plugin.SessionRef{ID: someID, StateDir: t.TempDir(), Answered: time.Date(2027, 1, 4, 11, 0, 0, 500, time.UTC)}
		storeRecord(t, ref.StateDir, "a", test.record)
		if err := (sessionFiles{}).Check(ref); (err == nil) != test.whole {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRemovingASessionTouchesNothingElse(t *testing.T) {
	state := t.TempDir()
	record := storeRecord(t, state, "a", "")
	other := write(t, filepath.Join(state, "sessions", "other", "file"), "")
	if err := os.Symlink(filepath.Dir(other), filepath.Join(state, "sessions", someID, homeFolder)); err != nil {
		t.Fatal(err)
	}
	err := removeSessions(t.Context(), plugin.Program{StateDir: state}, []plugin.SessionRef{{ID: ""}, {ID: ".."}, {ID: someID}, {ID: someID}})
	if err != nil || exists(record) || !exists(other) {
		t.Errorf("error %v; the record is left: %v, the other session: %v", err, exists(record), exists(other))
	}
}

func TestOnlyIdleSessionsAreRemoved(t *testing.T) {
	for idle, kept := range map[time.Duration]bool{keepSessions - time.Hour: true, keepSessions + time.Hour: false} {
		state := t.TempDir()
		record := storeRecord(t, state, "a", "")
		removeOldSessions(filepath.Join(state, "sessions"), time.Now().Add(idle))
		if exists(record) != kept {
			t.Errorf("after %v, kept = %v", idle, !kept)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(recorded(f, "record-killed"))
	f.Fuzz(func(t *testing.T, record []byte) {
		ref := plugin.SessionRef{ID: someID, StateDir: t.TempDir()}
		storeRecord(t, ref.StateDir, "a", string(record))
		if files := (sessionFiles{}); files.Received(ref, time.Time{}) && files.Check(ref) != nil {
			t.Error("a session that cannot be resumed holds a prompt")
		}
	})
}
