package service

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/pinch/plugin"
)

func awkwardSpec() Spec {
	return Spec{
		Argv: []string{"/my apps/100%/pinch", "--config", `/a "b" $HOME\<&>`},
		Env:  map[string]string{"PATH": `/x y:/"q"/%h`},
		Log:  "/log & more",
	}
}

func TestUnitQuoting(t *testing.T) {
	text, err := systemd(nil).Render(awkwardSpec())
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		`ExecStart=":/my apps/100%%/pinch" "--config" "/a \"b\" $HOME\\<&>"`,
		`Environment="PATH=/x y:/\"q\"/%%h"`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("want the line %s in:\n%s", line, text)
		}
	}
	if _, err := systemd(nil).Render(Spec{Argv: []string{"/pinch", "x\nExecStartPre=/other"}}); err == nil {
		t.Error("a line break was accepted")
	}
}

func TestPlistReadsBack(t *testing.T) {
	spec := awkwardSpec()
	text, err := launchd(nil).Render(spec)
	if err != nil {
		t.Fatal(err)
	}
	var plist struct {
		Argv    []string `xml:"dict>array>string"`
		Env     []string `xml:"dict>dict>string"`
		Strings []string `xml:"dict>string"`
	}
	if err := xml.Unmarshal([]byte(text), &plist); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(plist.Argv, spec.Argv) || !slices.Equal(plist.Env, []string{spec.Env["PATH"]}) || !slices.Contains(plist.Strings, spec.Log) {
		t.Errorf("read back %q", plist)
	}
}

func TestLaunchdSteps(t *testing.T) {
	home := t.TempDir()
	// Like the real one, it cannot boot out a service that is not loaded.
	const launchctl = "#!/bin/sh\necho \"$*\" >>\"$HOME/calls\"\n[ \"$1\" != bootout ]\n"
	if err := os.WriteFile(filepath.Join(home, "launchctl"), []byte(launchctl), 0o700); err != nil {
		t.Fatal(err)
	}
	m, err := For("darwin", plugin.Env{"HOME": home, "PATH": home})
	if err == nil {
		err = m.Install(t.Context(), awkwardSpec())
	}
	if err != nil {
		t.Fatal(err)
	}
	calls, _ := os.ReadFile(filepath.Join(home, "calls"))
	if want := fmt.Sprintf("bootstrap gui/%d %s\n", os.Getuid(), m.Path); !strings.HasSuffix(string(calls), want) {
		t.Errorf("the calls were:\n%swant them to end with: %s", calls, want)
	}
	if removed, err := m.Uninstall(t.Context()); !removed || err != nil || m.State(t.Context()) != NotInstalled {
		t.Errorf("removed: %v, %v", removed, err)
	}
}
