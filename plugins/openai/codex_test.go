package openai

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/pinch/plugin"
)

func TestCodexArgsBecomeTheAppServers(t *testing.T) {
	for given, want := range map[string]string{
		"":                         "app-server",
		"@openai/codex app-server": "@openai/codex app-server",
		"-c a=1":                   "-c a=1 app-server",
		"exec --json --sandbox workspace-write -c a=1 --config=b=2 --disable x": "app-server -c a=1 -c b=2 --disable x",
	} {
		config := normalizeCodex(plugin.CLIConfig{Args: strings.Fields(given), ModelArg: "-m", ResumeArgs: []string{"resume"}, LiveSession: "none"})
		if got := strings.Join(config.Args, " "); got != want || config.ModelArg != "" || config.ResumeArgs != nil || config.LiveSession != codexProtocol {
			t.Errorf("%q became %+v, want args %q", given, config, want)
		}
	}
}

func TestCodexThinking(t *testing.T) {
	for _, c := range []struct{ model, level, want string }{
		{"", "off", "low"}, {"", "minimal", "low"}, {"", "high", "high"}, {"", "adaptive", ""},
		{"gpt-5.5", "max", "xhigh"}, {"gpt-5.6-sol", "max", "max"}, {"gpt-6-sol", "max", "max"},
	} {
		launch := plugin.Launch{Model: c.model, Thinking: plugin.ThinkingLevel(c.level)}
		mapCodexThinking(&launch)
		var want []string
		if c.want != "" {
			want = []string{"-c", `model_reasoning_effort="` + c.want + `"`}
		}
		if !slices.Equal(launch.Args, want) {
			t.Errorf("%+v: got %q", c, launch.Args)
		}
	}
}

func TestCodexLoginStatus(t *testing.T) {
	for exit, want := range map[plugin.Exit]plugin.LoginStatus{
		{Code: 1, Stderr: "Not logged in\n"}:                      {},
		{Stderr: "Logged in using ChatGPT\n"}:                     {LoggedIn: true, Method: "subscription"},
		{Stderr: "Logged in using an API key - made-***ey-123\n"}: {LoggedIn: true, Method: "API key"},
	} {
		run := func(context.Context, ...string) (string, plugin.Exit, error) { return "", exit, nil }
		if got, err := (codexLogin{}).Status(t.Context(), plugin.Env{"HOME": t.TempDir()}, run); err != nil || got != want {
			t.Errorf("%+v: got %+v, %v", exit, got, err)
		}
	}
}

func TestCodexShellScript(t *testing.T) {
	for command, want := range map[string]string{
		`/bin/bash -lc ls`:                     "ls",
		`/bin/zsh -c 'cat a | wc; echo $(id)'`: "cat a | wc; echo $(id)",
		`/bin/bash -c "echo \"it's "'$HOME"'`:  `echo "it's $HOME"`,
		"/bin/sh -c 'a \\\nb'":                 "a \\\nb",
		`./bash -lc ls`:                        "",
		`/bin/python -c ls`:                    "",
		`/bin/bash -lc ls extra`:               "",
		`/bin/bash -lc ls; rm x`:               "",
		`/bin/bash -lc "$(id)"`:                "",
		`/bin/bash -lc 'open`:                  "",
		"/bin/bash -lc 'ls \\\r\nrm x'":        "",
	} {
		if want == "" {
			want = command
		}
		if got := shellScript(command); got != want {
			t.Errorf("%q: got %q, want %q", command, got, want)
		}
	}
}

// The policy must judge the very script that the shell runs.
func FuzzCodexShellScript(f *testing.F) {
	for _, seed := range []string{"ls", "it's", "a\\\nb", "a\r\nb", "~/{a,b} *", "", "é\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		command := "/bin/bash -lc '" + strings.ReplaceAll(script, "'", `'"'"'`) + "'"
		if got := shellScript(command); got != script && got != command {
			t.Errorf("%q was read as %q", script, got)
		}
	})
}

func writeCodexFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestCodexLeavesItsOwnHomeOnlyWhenItMust(t *testing.T) {
	for _, c := range []struct {
		file     string
		security plugin.Security
		plain    bool
		linked   bool
	}{
		{"AGENTS.md", plugin.Full, false, false},
		{"AGENTS.md", plugin.Deny, true, true},
		{"AGENTS.override.md", plugin.Deny, true, true},
		{"rules/default.rules", plugin.Deny, false, false},
		{"rules/default.rules", plugin.Deny, true, true},
		{"rules/default.rules", plugin.Allowlist, false, true},
	} {
		home := t.TempDir()
		for _, name := range []string{c.file, "config.toml", "catalog.json", "state_5.sqlite"} {
			writeCodexFile(t, filepath.Join(home, name), "")
		}
		launch := plugin.Launch{Env: plugin.Env{"CODEX_HOME": home}, StateDir: t.TempDir(), Plain: c.plain, Policy: plugin.Policy{Security: c.security}}
		if err := chooseCodexHome(&launch); err != nil || inLinkedCodexHome(&launch) != c.linked {
			t.Fatalf("%+v: runs in %s, %v", c, launch.Env["CODEX_HOME"], err)
		}
		if !c.linked {
			continue
		}
		var names []string
		entries, _ := os.ReadDir(launch.Env["CODEX_HOME"])
		for _, entry := range entries {
			names = append(names, entry.Name()+entry.Type().String()[:1])
		}
		want := "auth.jsonL auth.lockL catalog.jsonL config.tomlL"
		if c.plain {
			want = "auth.jsonL auth.lockL catalog.jsonL config.toml-"
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%+v: the home holds %s", c, got)
		}
	}
}

func TestCodexSessions(t *testing.T) {
	// The id is of 2027-01-04 UTC, and the folder of a zone that is a day ahead.
	ref := plugin.SessionRef{ID: "01a2e057-6fa2-7fb2-8d9c-723c1457bcd7", Env: plugin.Env{"HOME": t.TempDir()}, StateDir: t.TempDir()}
	var sessions codexSessions
	if sessions.Check(ref) == nil || sessions.Received(ref, time.Time{}) {
		t.Error("found a thread that has no rollout")
	}
	row := func(at, kind string) string {
		return `{"timestamp":"2027-01-04T` + at + `Z","type":"response_item","payload":{"type":"message","role":"user",` +
			`"internal_chat_message_metadata_passthrough":{"content_item_kinds":["` + kind + `"]}}}` + "\n"
	}
	writeCodexFile(t, filepath.Join(ref.Env["HOME"], ".codex/sessions/2027/01/05/rollout-2027-01-05T00-55-56-"+ref.ID+".jsonl"),
		row("10:56:00.100", "user.text")+row("10:57:00.000", "generic.turn_aborted")+`{"timestamp":"2027-`)
	if err := sessions.Check(ref); err != nil {
		t.Error(err)
	}
	sent := time.Date(2027, 1, 4, 10, 56, 0, 100_500_000, time.UTC)
	if !sessions.Received(ref, sent) || sessions.Received(ref, sent.Add(time.Second)) {
		t.Error("only the prompt of 10:56:00.100 should count as received")
	}
	if ref.ID = "*"; sessions.Check(ref) == nil {
		t.Error("a pattern passed for an id")
	}
}
