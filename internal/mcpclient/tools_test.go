package mcpclient

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/pinch/plugin"
)

func FuzzToolNamesAreValidAndUnique(f *testing.F) {
	f.Add("my.server", "files/read", "files.read")
	f.Add("9", "读", "写")
	f.Add(strings.Repeat("s", 80), strings.Repeat("t", 80)+"a", strings.Repeat("t", 80)+"b")
	f.Add("", "", "")
	valid := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)
	f.Fuzz(func(t *testing.T, server, one, other string) {
		taken := map[string]bool{}
		for _, tool := range []string{one, other, one} {
			if name := toolName(server, tool, taken); !valid.MatchString(name) || len("mcp__openclaw__"+name) > 64 {
				t.Errorf("got %q", name)
			}
		}
		if len(taken) != 3 {
			t.Errorf("got %v", taken)
		}
	})
}

func TestFilterPatterns(t *testing.T) {
	for pattern, want := range map[string]bool{"*": true, "a/*": true, "*[1]": true, "a/b[1]": true, "a": false, "a/?[1]": false, "[": false} {
		if got := matchesAny([]string{pattern}, "a/b[1]"); got != want {
			t.Errorf("%q: got %v", pattern, got)
		}
	}
}

func TestResults(t *testing.T) {
	parts, err := fromMCP(&mcp.CallToolResult{Content: []mcp.Content{
		&mcp.ImageContent{MIMEType: "image/png", Data: []byte{1}},
		&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte{1, 2}},
		&mcp.ResourceLink{Name: "log", URI: "demo://log"},
		&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{MIMEType: "text/plain", Blob: []byte("inside")}},
	}})
	want := []plugin.Part{
		{Image: &plugin.Image{MediaType: "image/png", Data: []byte{1}}},
		{Text: "(2 bytes of audio/wav, left out)"}, {Text: "Resource log: demo://log"}, {Text: "inside"},
	}
	if err != nil || !reflect.DeepEqual(parts, want) {
		t.Errorf("got %+v, %v", parts, err)
	}
	if parts, _ := fromMCP(&mcp.CallToolResult{StructuredContent: map[string]int{"n": 1}}); plugin.TextOf(parts) != `{"n":1}` {
		t.Errorf("structured: got %+v", parts)
	}
	if _, err := fromMCP(&mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "no"}}}); err == nil || err.Error() != "no" {
		t.Errorf("a failed tool: got %v", err)
	}
	long := &mcp.TextContent{Text: strings.Repeat("é", maxResultBytes/3)}
	parts, _ = fromMCP(&mcp.CallToolResult{Content: []mcp.Content{long, long, long}})
	if text := plugin.TextOf(parts); len(text) > maxResultBytes+100 || !strings.Contains(text, "(truncated") {
		t.Errorf("a long result has %d bytes", len(text))
	}
}

const workspaceSample = "\uFEFF{\"mcpServers\": {\r\n" + `
	"local": {"command": "${RUN:-works}", "env": {"KEY": "${KEY}/$KEY"}},
	"works": {"command": "missing"},
	"off": {"command": "works", "disabled": true},
	"unset": {"url": "${NOWHERE}"}}}`

func TestWorkspaceServersStartOnlyWhenEnabled(t *testing.T) {
	workspace := t.TempDir()
	withMachine(t, func(t *testing.T, machine *machine, m *Manager) {
		acquire := func(file string, enabled bool) *Lease {
			if err := os.WriteFile(filepath.Join(workspace, ".mcp.json"), []byte(file), 0o600); err != nil {
				t.Fatal(err)
			}
			cfg := commands("works")
			cfg.WorkspaceServers = enabled
			lease := m.Acquire(t.Context(), "s", cfg, workspace, plugin.Env{"KEY": "k"})
			lease.Release()
			return lease
		}
		acquire(workspaceSample, false)
		machine.expect(t, 1, 1)
		lease := acquire(workspaceSample, true)
		if names(lease) != "local__echo local__slow works__echo works__slow" || machine.started[1].env["KEY"] != "k/$KEY" ||
			len(lease.Notices) != 1 || !strings.Contains(lease.Notices[0], "NOWHERE") {
			t.Errorf("got %q, %q", names(lease), lease.Notices)
		}
		for file, want := range map[string]string{"{\n\ns3cret}": "line 3", `{"mcpServers":{"a":{"args":"s3cret"}}}`: "/mcpServers/a/args"} {
			lease := acquire(file, true)
			if notices := strings.Join(lease.Notices, ""); len(lease.Tools) != 2 || !strings.Contains(notices, want) || strings.Contains(notices, "s3cret") {
				t.Errorf("%s: got %q, %q", file, names(lease), notices)
			}
		}
	})
}

func FuzzWorkspaceFile(f *testing.F) {
	f.Add(workspaceSample[3:])
	f.Add(`{"mcpServers":{"a":{"command":"${"},"b":null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if servers, err := parseWorkspaceServers(text, nil); (servers == nil) == (err == nil) {
			t.Errorf("got %v, %v", servers, err)
		}
	})
}
