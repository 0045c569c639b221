package google

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/pinch/internal/acptest"
	"example.com/pinch/plugin"
	"example.com/pinch/plugins/acp"
)

// playACP replays an exchange with Gemini CLI 0.72.0, which called package modeltest.
func playACP(t *testing.T, name string) (*acptest.Playback, plugin.Reply, error) {
	data, err := os.ReadFile("testdata/acp-" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	launch := plugin.Launch{SessionID: someID, Config: plugin.CLIConfig{BundleMCPMode: "gemini-system-settings"}}
	return acptest.Play(t, acp.Protocol(backendQuirks()), strings.Split(strings.TrimSpace(string(data)), "\n"), launch, plugin.Prompt{Text: "hi"})
}

func TestACPTurn(t *testing.T) {
	p, reply, err := playACP(t, "tool")
	if got := strings.Join(p.Events, "|"); err != nil || got != "(|Let me |look.|call notes__find|)|=found it|(|~**Plan**\nanswer|~.|Found.|)" {
		t.Errorf("got %q, %v", got, err)
	}
	if want := (plugin.Reply{SessionID: someID, Usage: plugin.Usage{Input: 70, Output: 12, CacheRead: 40}, ContextTokens: 107}); reply != want {
		t.Errorf("reply = %+v", reply)
	}
	if strings.Contains(p.Sent[1], "secret") {
		t.Errorf("the bridge was named twice: %s", p.Sent[1])
	}
}

func TestReplayedHistoryIsNoAnswer(t *testing.T) {
	if p, _, err := playACP(t, "resume"); err != nil || strings.Join(p.Events, "") != "(A4)" {
		t.Errorf("got %q, %v", p.Events, err)
	}
}

func TestACPPermits(t *testing.T) {
	p, _, err := playACP(t, "permits")
	var got []string
	for _, use := range p.Asked {
		got = append(got, fmt.Sprintf("%s:%s:%s:%d", use.Kind, use.Command, use.Dir, len(use.Paths)))
	}
	const want = "exec:ls::0 exec:cat notes.txt:sub:0 read:::1 read:::1 read:::1 read:::1 read:::1 write:::1 edit:::1 web_fetch:::0 web_search:::0"
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q, %v", got, err)
	}
	if sent := strings.Join(p.Sent, ""); strings.Count(sent, `"proceed_once"`) != 5 || strings.Count(sent, `"cancel"`) != 6 {
		t.Errorf("we sent %s", sent)
	}
}

func TestACPFailures(t *testing.T) {
	for name, want := range map[string]plugin.Reason{
		"unauthorized": plugin.Auth, "no-model": plugin.ModelNotFound, "daily-quota": plugin.RateLimit, "cut": plugin.Network,
	} {
		_, _, err := playACP(t, name)
		if failure, ok := errors.AsType[*plugin.Failure](err); !ok || failure.Reason != want {
			t.Errorf("%s: got %#v", name, err)
		}
	}
	for name, want := range map[string]string{"empty": strings.Repeat("retry:server_error:0s", 3), "rate-limit": "retry:rate_limit:7s"} {
		if p, _, _ := playACP(t, name); strings.Join(p.Events, "") != want {
			t.Errorf("%s: its notices became %q", name, p.Events)
		}
	}
}

func TestACPNotes(t *testing.T) {
	for id, want := range map[string]string{
		"glob__call_1": "glob", "write_file__a__b": "write_file", "mcp_s_a__b__call_1": "mcp_s_a__b", "mcp_s_a__b__mcp_s_a__b_17_0": "mcp_s_a__b",
	} {
		if got := toolNameInID(id); got != want {
			t.Errorf("%s: got %s", id, got)
		}
	}
	for _, note := range []string{"", "ls [in sub]", "[in a] (b] (c)"} {
		if dir, ok := shellDir(note); ok {
			t.Errorf("%q was read as the folder %q", note, dir)
		}
	}
}

func TestOnlyTheCLIsOwnNoticesAreTakenForThem(t *testing.T) {
	for _, test := range []struct {
		text           string
		isThought, own bool
	}{
		{"[MODE_UPDATE] plan", false, true},
		{"[MODE_UPDATE] is a marker", false, false},
		{"[Retry 1/4] is what it prints", false, false},
		{"[Retry 1/4] SAFETY_BLOCKED. Retrying in 1s...", true, true},
		{"**Plan**\n[Retry 1/4]", true, false},
	} {
		if _, own := ownWords(test.text, test.isThought); own != test.own {
			t.Errorf("%q: own = %v", test.text, own)
		}
	}
}

func FuzzACPQuirks(f *testing.F) {
	f.Add("mcp_s_a__b__call_1")
	f.Add("[in a] (b)")
	f.Add("[Retry 1/4] SAFETY_BLOCKED. Retrying in 1s...")
	f.Fuzz(func(t *testing.T, text string) {
		dir, _ := shellDir(text)
		if !strings.HasPrefix(text, toolNameInID(text)) || !strings.Contains(text, dir) {
			t.Errorf("%q was misread", text)
		}
		if event, _ := ownWords(text, true); event.Kind == plugin.Retrying && event.Failure.Reason == plugin.Unknown {
			t.Errorf("unclassified: %v", event.Failure)
		}
	})
}
